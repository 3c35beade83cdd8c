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
    factors: Sequence[PairFactor],
    found: Sequence[list[Difference]],
    blocks: RowBlocks,
    resampler: Resampler,
) -> None:
    """Score the sum of the squared differences along the columns' principal axes, after all else.

    It is added to what was `found` in the column that differs most. If that column has most of the
    sum's excess, the score counts for its own clearest difference.
    """
    factors = [x for x in factors if not x.is_curved]
    if len({x.binned.place for x in factors}) < 2:
        return
    sums = np.array([np.vecdot(x.heights.take(x.binned.codes), blocks.weights) for x in factors]).T
    sums /= np.linalg.norm(sums, axis=0).clip(TINY)
    root = np.linalg.cholesky(sums.T @ sums + AXIS_RIDGE * np.eye(len(factors)))
    score = resampler.score_of_sum(np.linalg.solve(root, sums.T).T)

    share = blocks.n_numerator / len(blocks)
    excesses = blocks.by_sample(sums)[0] ** 2 / (share * (1 - share)) - 1
    by_column = np.bincount([x.binned.place for x in factors], excesses)
    column = int(by_column.round(6).argmax())
    own = max(found[column], key=lambda x: x.score)
    if by_column[column] < by_column.sum() / 2:
        size = next(x.binned.size for x in factors if x.binned.place == column)
        own = Difference(score, JOINT_SHIFT, None, [None, None], size)
    found[column].append(own._replace(score=score))
