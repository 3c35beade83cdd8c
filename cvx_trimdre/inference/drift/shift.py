"""A small shift in many columns at once, which the largest of their differences misses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...data.rounding import TINY
from .blocks import RowBlocks
from .differences import Difference, PairFactor
from .resampling import Resampler
from .result import JOINT_SHIFT

#: Added to the variance along each principal axis. Without it the axes of least variance would
#: drown the rest, and with far more the few of most. On text embeddings this found the most.
AXIS_RIDGE = 5.0


def joint_shift(
    factors: Sequence[PairFactor], blocks: RowBlocks, resampler: Resampler
) -> tuple[PairFactor, Difference] | None:
    """Score the sum of the squared differences along the columns' principal axes.

    It is put down to the factor that differs most, and must be scored after all else.
    """
    factors = [x for x in factors if not x.is_curved]
    if len({x.binned.place for x in factors}) < 2:
        return None
    sums = np.array([np.vecdot(x.heights.take(x.binned.codes), blocks.weights) for x in factors]).T
    sums /= np.linalg.norm(sums, axis=0).clip(TINY)
    root = np.linalg.cholesky(sums.T @ sums + AXIS_RIDGE * np.eye(len(factors)))
    score = resampler.score_of_sum(np.linalg.solve(root, sums.T).T)
    clearest = factors[int(np.abs(blocks.by_sample(sums)[0]).round(6).argmax())]
    return clearest, Difference(score, JOINT_SHIFT, None, [None, None], clearest.binned.size)
