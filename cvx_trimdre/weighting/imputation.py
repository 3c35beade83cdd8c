"""Features for rows with missing cells: what they would be on average in the numerator.

Such a row then pulls neither way in that column, which is balanced on the values present. The
exception is gaps that the other columns explain, since the values present then contradict those.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Mask, Rows
from ..data.weights import column_quantiles, draw_rows
from ..tables.encoding import Encoding
from ..tables.table import Table, moments, zero_for_missing
from .features.base import FeatureMap

#: The values per column over which features of unknown form are averaged.
DONORS = 16
#: Gaps are related to the other columns if those put them this many standard errors from the
#: values present (p < 0.001), and explain at least this share of the column's variance.
RELATED, EXPLAINED = 3.3, 0.25
#: A rough regression must put them this far, which it does for one unrelated column in twenty.
SUSPECT = 2.0
#: Keeps a regression on standardised columns solvable when some are constant or derived.
RIDGE = 1e-8
#: A regression on the other columns needs this many rows for each, and gains nothing from more
#: than the second number in all.
ROWS_PER_COLUMN, DRAWN_ROWS = 10, 20_000


@dataclass(frozen=True)
class Imputation:
    """The numerator's one-hot `means`, which suffice for linear features.

    Products also need the `covariance` of its standardised columns. Other features are averaged
    over `donors`, rows that hold evenly spaced quantiles of each input column. The gaps of the
    `related` columns take a predicted mean, since the values present do not stand for them.
    """

    means: Floats
    covariance: Floats | None = None
    donors: Floats | None = None
    related: tuple[int, ...] = ()

    @classmethod
    def fit(
        cls, encoding: Encoding, features: FeatureMap, x: Floats, weights: Floats, means: Floats
    ) -> Imputation:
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


def fills_of_related_gaps(
    encoding: Encoding,
    tables: Sequence[Table],
    screened: Callable[[Floats], Floats],
    shared: Collection[object],
) -> dict[int, float]:
    """Return the mean that a regression predicts for each column's gaps, where they are related.

    The features take the values once they are `screened`. The gaps of the `shared` columns have an
    indicator, which makes their fill immaterial.
    """
    numbers = [j for j, column in enumerate(encoding.columns) if column.kind != "category"]
    fills: dict[int, float] = {}
    for table in tables:
        rows, weights = draw_rows(table.weights, DRAWN_ROWS)
        x = table.values[rows]
        if not (gaps := np.isnan(x)[:, numbers]).any():
            continue
        x = screened(x)[:, numbers]
        size, present = min(table.size, len(rows)), ~np.isnan(x)
        is_judged = gaps.any(axis=0) & (
            size * (weights @ present) >= ROWS_PER_COLUMN * len(numbers)
        )
        is_judged &= np.array([j not in shared for j in numbers], dtype=bool)
        if not is_judged.any():
            continue
        mean, variance = moments(x, weights)
        z = zero_for_missing((x - mean) / np.sqrt(np.where(variance > 0, variance, np.inf)))
        gram = z.T * weights @ z + RIDGE * np.eye(len(numbers))
        # One inverse regresses every column on the others. Its gaps count as 0 there, so it only
        # shows which columns need a regression of their own.
        precision = np.linalg.inv(gram)
        rough = z - z @ precision / precision.diagonal()
        for k in np.flatnonzero(is_judged).tolist():
            have, lack = weights * present[:, k], weights * gaps[:, k]
            if abs(_Shift.of(rough[:, k], have, lack, size).z_score) < SUSPECT:
                continue
            shift = _Shift.of(_predicted(z, gram, k, weights, present[:, k]), have, lack, size)
            if shift.explained > EXPLAINED and abs(shift.z_score) > RELATED:
                fills[numbers[k]] = mean[k] + shift.size * np.sqrt(variance[k])
    return fills


def _predicted(z: Floats, gram: Floats, k: int, weights: Floats, present: Mask) -> Floats:
    """Return column k's regression on the others, fitted to the rows in which it is present."""
    absent, mass = z[~present], weights @ present
    mean = (weights * present) @ z / mass
    scatter = gram - absent.T * weights[~present] @ absent - mass * np.outer(mean, mean)
    others = np.arange(len(mean)) != k
    slopes = np.zeros(len(mean))
    slopes[others] = np.linalg.solve(scatter[np.ix_(others, others)], scatter[others, k])
    return z @ slopes


class _Shift(NamedTuple):
    """How far the gaps' predictions lie from the rest, and the variance that those explain."""

    size: float
    z_score: float
    explained: float

    @classmethod
    def of(cls, predicted: Floats, present: Floats, gaps: Floats, n_rows: float) -> _Shift:
        predicted = predicted - present @ predicted / present.sum()
        explained = float(present @ predicted**2 / present.sum())
        size = float(gaps @ predicted / gaps.sum())
        error = math.sqrt(explained * (1 / gaps.sum() + 1 / present.sum()) / n_rows)
        return cls(size, size / (error or math.inf), explained)
