"""Which columns to solve for, when a penalty keeps most coefficients at 0."""

from __future__ import annotations

import numpy as np

from ..core.objective import Objective
from ..core.trimming import fill, kept_rows
from ..data.arrays import Floats, Mask
from ..data.conditioning import row_sizes

#: With no more columns than this, choosing among them costs more than it saves.
FEW_COLUMNS = 30
#: The size of the first set, and the least number of columns that may join at once.
BATCH = 20
#: A row counts as far to the extent that its size in scaled columns exceeds this.
NEAR = 3.0


def remoteness(objective: Objective) -> Floats:
    """Return 1 for an ordinary numerator row, and for a far row how many times farther it is."""
    return np.maximum(row_sizes(objective.p, objective.scale) / NEAR, 1)


def cautious_weights(far: Floats, nu: float) -> Floats:
    """Return a first w, in which far rows have no more influence than the others."""
    return fill(np.zeros(len(far)), far**-2, kept_rows(nu, len(far)), nu)[0] / len(far)


def cautious_duals(objective: Objective) -> tuple[Floats, Floats]:
    """Return such a w, and the uniform π of δ = 0."""
    n_q = objective.q.shape[0]
    return cautious_weights(remoteness(objective), objective.nu), np.full(n_q, 1 / n_q)


def first_columns(objective: Objective, delta: Floats, v: Floats) -> Mask:
    """Return the support of δ, the unpenalised columns, and the most promising others."""
    g = objective.regularizer
    if len(delta) <= FEW_COLUMNS or not g.is_sparse:
        return np.ones(len(delta), dtype=bool)
    columns = g.magnitudes(delta) > 0
    if g.radius == np.inf:
        columns |= g.weights == 0
    return columns | _strongest(objective, g.excess(v), ~columns, BATCH)


def entering(objective: Objective, columns: Mask, delta: Floats, v: Floats) -> Mask:
    """Return the worst violators of the dual constraints, at most doubling the support."""
    g = objective.regularizer
    excess = g.excess(v) - g.ball_multiplier(delta, v)
    limit = max(BATCH, int(np.count_nonzero(delta)))
    return _strongest(objective, excess, ~columns & (excess > 0), limit)


def _strongest(objective: Objective, excess: Floats, eligible: Mask, limit: int) -> Mask:
    """Return about `limit` eligible columns. A group's scores tie, so it stays whole."""
    if np.count_nonzero(eligible) <= limit:
        return eligible
    scores = excess / objective.regularizer.pooled(objective.scale)
    return eligible & (scores >= float(np.partition(scores[eligible], -limit)[-limit]))
