"""`RobustDensityRatio`'s `coef_`, and its standard errors.

The part of the terms that is linear in the features counts towards `coef_`. That is then the
least-squares line through the log ratio, over the numerator's rows. It means the same whichever
terms were chosen, and is the log ratio's own slope if that is linear.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats
from .design import Design
from .influence import LEAST_RIDGE, Influence, Sensitivity, WeightedRows
from .matrices import chosen_columns, densest_columns
from .thresholds import FEW_ROWS, LEVEL_LEVERAGE, MAX_FEATURES

#: A bias of this many standard errors lowers a 95% interval's coverage to 93%.
HARMLESS_BIAS = 0.4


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


def coefficient_std_errors(
    sensitivity: Callable[[], Sensitivity], design: Design, projection: Projection | None
) -> Floats:
    """Return each feature's standard error, in the input's units, or NaN if none holds.

    One Newton step without the penalty shows how far the penalty has moved the coefficients. An
    error is NaN if even the weak ridge has moved its coefficient by more than that, since the data
    then hardly determine it.
    """
    none = np.full(len(design.features.names), np.nan)
    if len(design.scale) > MAX_FEATURES:
        return none
    (p, q), leverages, changes, ridge_pull, penalty_pull = sensitivity()
    if min(p.size, q.size) < FEW_ROWS:
        return none
    of_numerator = p.influences(1.0, leverages[0].clip(None, LEVEL_LEVERAGE))
    of_denominator = q.influences(1.0, leverages[1].clip(None, LEVEL_LEVERAGE))
    scatter = p.scatter(of_numerator**2 / p.counts) + q.scatter(of_denominator**2 / q.counts)
    if projection is not None:
        m = len(projection.slopes)
        changes = changes[:m] + projection.slopes @ changes[m:]
    response = _in_input_units(design, changes)
    variances = np.vecdot(response @ scatter, response)
    if projection is not None:  # A numerator row moves the terms' line too, by its residual.
        rows, padding = projection.rows, ((0, 0), (0, len(design.terms)))
        line = _in_input_units(design, np.pad(projection.inverse, padding))
        of_line = rows.influences(projection.residuals, rows.shares.clip(None, LEVEL_LEVERAGE))
        both = of_numerator * of_line / rows.counts
        apart = np.outer(rows.mean - p.mean, both @ rows.features - both.sum() * rows.mean)
        variances += 2 * np.vecdot(response @ (rows.scatter(both) + apart), line)
        variances += np.vecdot(line @ rows.scatter(of_line**2 / rows.counts), line)
    std_errors = np.sqrt(variances.clip(0))

    if penalty_pull is not None and any(abs(response @ penalty_pull) > HARMLESS_BIAS * std_errors):
        return none
    return np.where(np.abs(response @ ridge_pull) < std_errors, std_errors, np.nan)


def _in_input_units(design: Design, changes: Floats) -> Floats:
    """Turn each column, a change in δ, into the change in `coef_`."""
    m = len(design.features.names)
    columns = changes[:m].T / design.scale[:m]
    return np.array([design.features.in_input_units(column) for column in columns]).T
