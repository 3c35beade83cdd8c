"""Features for rows with missing cells: what they would be on average in the numerator.

Such a row then pulls neither way in that column, which is balanced on the values present.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Floats, Rows
from ..data.weights import column_quantiles
from ..tables.encoding import Encoding
from ..tables.table import zero_for_missing
from .features.base import FeatureMap

#: The values per column over which features of unknown form are averaged.
DONORS = 16


@dataclass(frozen=True)
class Fills:
    """The numerator's one-hot `means`, which suffice for linear features.

    Products also need the `covariance` of its standardised columns. Other features are averaged
    over `donors`, rows that hold evenly spaced quantiles of each input column.
    """

    means: Floats
    covariance: Floats | None = None
    donors: Floats | None = None

    @classmethod
    def fit(
        cls, encoding: Encoding, features: FeatureMap, x: Floats, weights: Floats, means: Floats
    ) -> Fills:
        """Learn from the numerator's encoded rows, for features that are not linear."""
        if features.degree == 2:
            assert features.units is not None
            present = ~np.isnan(x)[:, encoding.sources]
            z = (encoding.one_hot(x, means, dense=True) - means) / features.units[1]
            mass = present.T * weights @ present
            return cls(means, covariance=z.T * weights @ z / np.where(mass > 0, mass, np.inf))
        shares = ((np.arange(DONORS) + 0.5) / DONORS).tolist()
        quantiles = np.array(column_quantiles(x, weights[:, None] * ~np.isnan(x), shares))
        donors = np.random.default_rng(0).permuted(zero_for_missing(quantiles), axis=0)
        return cls(means, donors=donors)

    def corrected(self, encoding: Encoding, features: FeatureMap, x: Floats, f: Rows) -> Rows:
        """Correct `f` in place, the features of the encoded rows x filled with the means."""
        if features.degree == 1 or not (rows := np.isnan(x).any(axis=1)).any():
            return f
        missing = np.isnan(x[rows])
        if self.covariance is not None:
            i, j = np.triu_indices(len(self.means))
            affected = missing[:, encoding.sources[i]] | missing[:, encoding.sources[j]]
            f[rows, len(self.means) :] += np.where(affected, self.covariance[i, j], 0.0)
        elif self.donors is not None:
            filled = (np.where(missing, donor, x[rows]) for donor in self.donors)
            total = sum(features(encoding.one_hot(own, dense=True)) for own in filled)
            f[rows] = total / len(self.donors)
        return f
