"""P at a given δ, for rows that are read in passes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...data.arrays import Floats
from ...data.rounding import SUM_ROUNDING, magnitude
from .model import SmallModel
from .planning import plan
from .stream import Snapshot, Stream

#: Each pass finds the threshold some ten times more closely, and P a hundred times.
MAX_PASSES = 10


@np.errstate(all="ignore")
def snapshot_at(stream: Stream, delta: Floats) -> Snapshot:
    """Return a pass at δ, moving the threshold until the value of (8) stops falling."""
    model, step, snapshots = (
        SmallModel.of_draws(stream.drawn, stream.draws),
        delta,
        list[Snapshot](),
    )
    for _ in range(MAX_PASSES):
        value = snapshots[-1].value if snapshots else math.inf
        w = model.objective.evaluate(delta).w
        snapshot = stream.snapshot(*plan(model, delta, w, step, careful=True))
        snapshots = [*snapshots[-1:], snapshot]
        if snapshot.value == math.inf:  # A row that was not drawn has dwarfed the guess of A(δ).
            model = replace(model, offset=model.offset + snapshot.q.top - snapshot.q_pass.origin)
        elif snapshot.value >= value - SUM_ROUNDING * magnitude(snapshot.value):
            break
        else:
            model, step = SmallModel.of(snapshot), np.zeros(len(delta))
    return min(snapshots, key=lambda x: x.value)
