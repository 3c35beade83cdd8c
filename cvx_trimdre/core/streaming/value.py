"""P at a given δ, for rows that are read in passes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...data.arrays import Floats
from ...data.rounding import SUM_ROUNDING, magnitude
from .model import SmallModel
from .planning import plan
from .stream import Stream

#: Each pass finds the threshold some ten times more closely, and P a hundred times.
MAX_PASSES = 10


@np.errstate(all="ignore")
def value_at(stream: Stream, delta: Floats) -> float:
    """Return the value of (8) at δ, moving the threshold until that stops falling."""
    model, value, step = SmallModel.of_draws(stream), math.inf, delta
    for _ in range(MAX_PASSES):
        w = model.objective.evaluate(delta).w
        snapshot = stream.snapshot(*plan(model, delta, w, step, careful=True))
        if snapshot.value == math.inf:  # A row that was not drawn has dwarfed the guess of A(δ).
            model = replace(model, offset=model.offset + snapshot.q.top - snapshot.q_pass.origin)
            continue
        if snapshot.value >= value - SUM_ROUNDING * magnitude(snapshot.value):
            return min(value, snapshot.value)
        model, value, step = SmallModel.of(snapshot), snapshot.value, np.zeros(len(delta))
    return value
