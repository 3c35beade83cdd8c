"""Fences beyond which a value is an outlier. Both samples always share a fence.

Setting aside the same region from both changes their density ratio only by a constant, so a
fence that catches clean rows costs precision and adds no bias.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Mask
from ..conditioning import sample_rows

#: The standard normal's 90% quantile.
Z90 = 1.28
#: A column's plain fence lies this many widths of the samples' 10–90% ranges beyond them.
WIDTHS = 1.5
#: A skewed column's fence is that of a log-normal at this many σ, for σ up to the second value.
SKEWED_SIGMAS, MAX_SKEW = 5.0, 1.5
#: A column is mostly one value if that value has this share of each sample. Its other values
#: may be this many times their own lower quartile away.
MOSTLY, SPARSE_REACH = 0.8, 200.0
#: A log ratio's fence moves out with skew, by at most this factor.
MAX_STRETCH = 4.0
#: Whole numbers can fall exactly on a fence. This keeps them inside it in any units.
ROUNDING = 1e-6
#: Rows that suffice to tell what kind of values a feature has.
SHAPE_ROWS = 10_000


class Fence(NamedTuple):
    """The least and the greatest value that is not an outlier."""

    low: float
    high: float

    def excludes(self, values: Floats) -> Mask:
        return (values < self.low) | (values > self.high)


def deciles(ordered: Floats) -> tuple[float, float, float]:
    """Return the 10, 50 and 90% quantiles by nearest rank. Interpolating would flag yes/no rows."""
    tenth = math.ceil(len(ordered) / 10) - 1
    return ordered[tenth], ordered[(len(ordered) - 1) // 2], ordered[-1 - tenth]


def is_sparse(p: Floats, q: Floats) -> bool:
    """Whether one value fills most of both sorted columns."""
    mode = q[len(q) // 2]
    return all(
        x.searchsorted(mode, "right") - x.searchsorted(mode) >= MOSTLY * len(x) for x in (p, q)
    )


def has_tails(p: Floats, q: Floats) -> Mask:
    """Mark the features in which a row's log ratio can show it to be an outlier.

    A yes/no feature, or one that is mostly one value, puts its rare rows far from the others
    however clean they are. It counts only if the denominator has no such rows to match them.
    """
    marks = q.min(axis=0) == q.max(axis=0)
    p, q = (np.sort(x[sample_rows(len(x), SHAPE_ROWS)], axis=0) for x in (p, q))
    for j, columns in enumerate(zip(p.T, q.T, strict=True)):
        marks[j] |= len(np.union1d(*columns)) > 2 and not any(is_sparse(x, x) for x in columns)
    return np.asarray(marks)


def column_fence(p: Floats, q: Floats) -> Fence:
    """Return the fence of an input column, from its sorted values in both samples."""
    low, high = -_upper_fence(-p[::-1], -q[::-1]), _upper_fence(p, q)
    if is_sparse(p, q):
        mode = q[len(q) // 2]
        distances = np.abs(np.concatenate([p[p != mode], q[q != mode]]) - mode)
        if len(distances):
            reach = SPARSE_REACH * np.quantile(distances, 0.25, method="lower")
            low, high = min(low, mode - reach), max(high, mode + reach)
    return _padded(low, high)


def _upper_fence(p: Floats, q: Floats) -> float:
    quantiles = deciles(p), deciles(q)
    bottom, top = min(x[0] for x in quantiles), max(x[2] for x in quantiles)
    plain = top + WIDTHS * (top - bottom)
    widest = max(plain, *(_skewed_fence(*x) for x in quantiles))
    # A tail goes on without a break. Values beyond a gap that doubles the distance are not one.
    tail = np.sort(np.concatenate([x[x.searchsorted(top) :] for x in (p, q)])) - bottom
    breaks = (tail[1:] > (2 + ROUNDING) * tail[:-1]) & (
        tail[1:] > (1 + ROUNDING) * (plain - bottom)
    )
    return max(plain, min(widest, bottom + tail[breaks.argmax()])) if breaks.any() else widest


def _skewed_fence(low: float, centre: float, high: float) -> float:
    skew = max(math.log(_lopsidedness(low, centre, high, math.exp(Z90 * MAX_SKEW))) / Z90, 1e-6)
    return centre + (high - centre) * math.expm1(SKEWED_SIGMAS * skew) / math.expm1(Z90 * skew)


def score_fence(p: Floats, q: Floats) -> Fence:
    """Return the fence of the log ratios of both samples."""
    quantiles = [deciles(np.sort(x)) for x in (p, q)]

    def upper(low: float, centre: float, high: float) -> float:
        return high + (high - centre) * _lopsidedness(low, centre, high, MAX_STRETCH)

    return _padded(
        -max(upper(-h, -c, -low) for low, c, h in quantiles), max(upper(*x) for x in quantiles)
    )


def _lopsidedness(low: float, centre: float, high: float, most: float) -> float:
    """Return how many times longer the upper half is than the lower, between 1 and `most`."""
    if high - centre >= most * (centre - low):
        return most
    return max(1.0, (high - centre) / (centre - low))


def _padded(low: float, high: float) -> Fence:
    margin = ROUNDING * (high - low)
    return Fence(float(low - margin), float(high + margin))
