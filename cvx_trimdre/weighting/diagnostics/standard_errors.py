"""The standard errors of `RobustDensityRatio`'s coefficients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...data.arrays import Floats
from ..design import Design
from ..influence import Sensitivity
from ..projection import Projection
from ..thresholds import FEW_ROWS, LEVEL_LEVERAGE, MAX_FEATURES

#: A bias of this many standard errors lowers a 95% interval's coverage to 93%.
HARMLESS_BIAS = 0.4


def coefficient_std_errors(
    sensitivity: Callable[[], Sensitivity], design: Design, projection: Projection | None
) -> Floats | None:
    """Return each feature's standard error, in the input's units, or None if none holds.

    One Newton step without the penalty shows how far the penalty has moved the coefficients. An
    error is NaN if even the weak ridge has moved its coefficient by more than that, since the data
    then hardly determine it.
    """
    if len(design.scale) > MAX_FEATURES:
        return None
    (p, q), leverages, changes, ridge_pull, penalty_pull = sensitivity()
    if min(p.size, q.size) < FEW_ROWS:
        return None
    of_numerator = p.influences(1.0, leverages[0].clip(None, LEVEL_LEVERAGE))
    of_denominator = q.influences(1.0, leverages[1].clip(None, LEVEL_LEVERAGE))
    scatter = p.scatter(of_numerator.variances) + q.scatter(of_denominator.variances)
    if projection is not None:
        m = len(projection.slopes)
        changes = changes[:m] + projection.slopes @ changes[m:]
    response = _in_input_units(design, changes)
    variances = np.vecdot(response @ scatter, response)
    if projection is not None:  # A numerator row moves the terms' line too, by its residual.
        rows, padding = projection.rows, ((0, 0), (0, len(design.terms)))
        line = _in_input_units(design, np.pad(projection.inverse, padding))
        of_line = rows.influences(projection.residuals, rows.shares.clip(None, LEVEL_LEVERAGE))
        both = of_numerator.values * of_line.values / rows.counts
        apart = np.outer(rows.mean - p.mean, both @ rows.features - both.sum() * rows.mean)
        variances += 2 * np.vecdot(response @ (rows.scatter(both) + apart), line)
        variances += np.vecdot(line @ rows.scatter(of_line.variances), line)
    std_errors = np.sqrt(variances.clip(0))

    if penalty_pull is not None and any(abs(response @ penalty_pull) > HARMLESS_BIAS * std_errors):
        return None
    return np.where(np.abs(response @ ridge_pull) < std_errors, std_errors, np.nan)


def _in_input_units(design: Design, changes: Floats) -> Floats:
    """Turn each column, a change in δ, into the change in `coef_`."""
    m = len(design.features.names)
    columns = changes[:m].T / design.scale[:m]
    return np.array([design.features.in_input_units(column) for column in columns]).T
