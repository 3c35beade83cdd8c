"""The part of the terms that is linear in the features, which counts towards `coef_`.

`coef_` is then the least-squares line through the log ratio, over the numerator's rows. It means
the same whichever terms were chosen, and is the log ratio's own slope if that is linear.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats
from .influence import LEAST_RIDGE, Influence, WeightedRows
from .matrices import chosen_columns, densest_columns


class Projection(NamedTuple):
    """The numerator's regression of k terms on the m columns before them.

    `inverse` (m × m) is that of those columns' covariance, and `slopes` (m × k) are the terms'.
    `linear_part` and `residuals` are the slopes and each row's residual of the terms' fitted sum.
    """

    rows: WeightedRows
    inverse: Floats
    slopes: Floats
    linear_part: Floats
    residuals: Floats

    @classmethod
    def of(cls, influence: Influence, delta: Floats, k: int) -> Projection | None:
        """Regress the last k columns. Rare levels of a sparse matrix have no part in it."""
        if not k:
            return None
        p, m = influence.numerator, len(delta) - k
        columns = np.union1d(densest_columns(p.features), np.arange(m, m + k))
        rows = p._replace(features=chosen_columns(p.features, columns), mean=p.mean[columns])
        covariance, used = rows.scatter(p.weights), columns[:-k]
        ridge = 2 * max(influence.ridge, LEAST_RIDGE) * np.eye(len(used))
        inverse, slopes = np.zeros((m, m)), np.zeros((m, k))
        inverse[np.ix_(used, used)] = own = np.linalg.inv(covariance[:-k, :-k] + ridge)
        slopes[used] = own @ covariance[:-k, -k:]
        linear_part = slopes @ delta[m:]
        residuals = p.deviations(np.append(-linear_part, delta[m:]))
        return cls(p, inverse, slopes, linear_part, residuals)
