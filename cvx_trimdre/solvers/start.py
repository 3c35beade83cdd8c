"""A first w, in which far rows have no more influence than the others."""

from __future__ import annotations

import numpy as np

from ..core.objective import Objective
from ..data.arrays import Floats

#: A row counts as far to the extent that its size in scaled columns exceeds this.
NEAR = 3.0


def remoteness(objective: Objective) -> Floats:
    """Return 1 for an ordinary numerator row, and for a far row how many times farther it is."""
    return np.maximum(objective.p.row_sizes(objective.scale) / NEAR, 1)


def cautious_weights(objective: Objective, far: Floats | None = None) -> Floats:
    """Return the w that keeps a share of each row in inverse proportion to its remoteness²."""
    far = remoteness(objective) if far is None else far
    rates = objective.p.weights / far**2
    return objective.keep_set.fill(np.zeros_like(far), rates, objective.nu)[0]
