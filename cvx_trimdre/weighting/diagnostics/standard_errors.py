"""The standard errors of `RobustDensityRatio`'s coefficients."""

from __future__ import annotations

import numpy as np

from ...data.arrays import Floats
from ..design import Design
from ..influence import Influence
from ..projection import Projection

#: Beyond this many features, inverting an m × m matrix could take longer than the fit.
MAX_FEATURES = 3000
#: A sample that is worth fewer rows says too little about its own spread.
LEAST_ROWS = 10
#: A bias of this many standard errors lowers a 95% interval's coverage to 93%.
HARMLESS_BIAS = 0.4
#: Leaving out the only row of a level would move its coefficient without bound. Capping the
#: leverage keeps that from spilling into the other levels' errors.
MAX_LEVERAGE = 0.5


def coefficient_std_errors(
    influence: Influence, design: Design, delta: Floats, projection: Projection | None
) -> Floats | None:
    """Return each feature's standard error, in the input's units, or None if none holds.

    `delta` is the fitted δ of the design's matrix. One Newton step without the penalty shows how
    far the penalty has moved it. An error is NaN if even the default ridge has moved its
    coefficient by more than that, since the data then hardly determine it.
    """
    p, q = influence.numerator, influence.denominator
    if len(delta) > MAX_FEATURES or min(p.size, q.size) < LEAST_ROWS:
        return None
    of_numerator = p.influences(1.0, p.shares.clip(None, MAX_LEVERAGE))
    of_denominator = q.influences(1.0, influence.leverage.clip(None, MAX_LEVERAGE))
    scatter = p.scatter(of_numerator.variances) + q.scatter(of_denominator.variances)
    changes, m = influence.inverse, len(delta) - len(design.terms)
    if projection is not None:
        changes = changes[:m] + projection.slopes @ changes[m:]
    response = _in_input_units(design, changes)
    variances = np.vecdot(response @ scatter, response)
    if projection is not None:  # A numerator row moves the terms' line too, by its residual.
        line = _in_input_units(design, np.pad(projection.inverse, ((0, 0), (0, len(design.terms)))))
        cross = of_numerator.variances * projection.residuals
        variances += 2 * np.vecdot(response @ p.scatter(cross), line)
        variances += np.vecdot(line @ p.scatter(cross * projection.residuals), line)
    std_errors = np.sqrt(variances.clip(0))

    bias = response @ influence.imbalance
    ridge_bias = response @ (2 * influence.ridge * delta)
    determined = np.abs(ridge_bias) < std_errors
    if influence.shrunk and np.any(np.abs(bias - ridge_bias) > HARMLESS_BIAS * std_errors):
        return None
    return np.where(determined, std_errors, np.nan)


def _in_input_units(design: Design, changes: Floats) -> Floats:
    """Turn each column, a change in δ, into the change in `coef_`."""
    m = len(design.features.names)
    columns = changes[:m].T / design.scale[:m]
    return np.array([design.features.in_input_units(column) for column in columns]).T
