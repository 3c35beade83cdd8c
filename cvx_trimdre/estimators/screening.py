"""Fences beyond which a value is an outlier. Both samples always share a fence.

Setting aside the same region from both changes their density ratio elsewhere only by a constant.
The weights then describe the numerator rows that are kept.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Mask
from ..data.conditioning import sample_rows

#: The standard normal's 90% quantile.
Z90 = 1.28
#: A column's plain fence lies this many widths of the samples' 10–90% ranges beyond them.
WIDTHS = 1.5
#: A skewed column's fence is that of a log-normal at this many σ, for σ up to the second value.
SKEWED_SIGMAS, MAX_SKEW = 5.0, 1.5
#: A column is mostly one value if that has over half of each sample. Its other values get a
#: fence of their own, between these multiples of their lower quartile distance from it.
SPARSE_REACH = (10.0, 200.0)
#: In such a column, up to three values are codes (99 for "unknown") if they lie five times as far
#: out as the rest, of which there are more than ten.
MAX_CODES, CODE_JUMP, HANDFUL = 3, 5.0, 10
#: A cluster of this share of one sample drags a decile along, and needs a fence of its own: this
#: many of the opposite half's lengths from the median, if little lies near that in either sample.
CLUSTER_SHARES, CLUSTER_DISTANCE, LITTLE = (0.05, 0.25), 4.0, 0.1
#: A log ratio's fence moves out with skew, by at most this factor.
MAX_STRETCH = 4.0
#: Features count as skewed from this stretch; sampling and a few outliers cause less.
SKEWED = 1.3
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


def _is_sparse(ordered: Floats) -> bool:
    """Whether one value fills most of a sorted column."""
    mode = ordered[len(ordered) // 2]
    count = ordered.searchsorted(mode, "right") - ordered.searchsorted(mode)
    return bool(2 * count > len(ordered))


def column_fence(p: Floats, q: Floats) -> Fence:
    """Return the fence of an input column, from its sorted values in both samples."""
    low, high = -_upper_fence(-p[::-1], -q[::-1]), _upper_fence(p, q)
    if _is_sparse(p) and _is_sparse(q):
        mode = q[len(q) // 2]
        reach = _sparse_reach(np.sort(np.abs(np.concatenate([p[p != mode], q[q != mode]]) - mode)))
        low, high = min(low, mode - reach), max(high, mode + reach)
    return _short_of_clusters(padded(low, high), p, q)


def _short_of_clusters(fence: Fence, p: Floats, q: Floats) -> Fence:
    """Pull a fence in, to exclude a detached cluster that only one of two sorted samples has."""
    low, high = fence
    for x, other in ((p, q), (q, p)):
        low, high = max(low, -_cluster_edge(-x[::-1], -other)), min(high, _cluster_edge(x, other))
    return Fence(float(low), float(high))


def _cluster_edge(ordered: Floats, other: Floats) -> float:
    low, centre, _ = deciles(ordered)
    edge = centre + (CLUSTER_DISTANCE + ROUNDING) * (centre - low)
    valley, count = edge - (centre - low), int(np.sum(ordered > edge))
    share = count / len(ordered)
    if centre == low or count <= HANDFUL or not CLUSTER_SHARES[0] <= share <= CLUSTER_SHARES[1]:
        return math.inf
    nearby = max(np.mean(ordered > valley) - share, np.mean(other > valley))
    shared = np.sum(other > edge) > HANDFUL  # Then it is a subgroup that weights can match.
    return edge if nearby < LITTLE * share and not shared else math.inf


def _sparse_reach(distances: Floats) -> float:
    """Return how far from its usual value a column may go, given its sorted other distances."""
    if not len(distances):
        return 0.0
    quartile = distances[(len(distances) - 1) // 4]
    least, most = (multiple * float(quartile) for multiple in SPARSE_REACH)
    reach = min(max(least, _upper_fence(distances, distances)), most)
    for last in np.flatnonzero(distances[1:] > (CODE_JUMP + ROUNDING) * distances[:-1]):
        if last >= HANDFUL and len(np.unique(distances[last + 1 :])) <= MAX_CODES:
            return min(reach, (1 + WIDTHS) * float(distances[last]))
    return reach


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


class Tails(NamedTuple):
    """What each feature's distribution means for the log ratio's."""

    #: False for a yes/no feature, or one that is mostly one value. Its rare rows lie far from
    #: the others however clean they are, so its term says nothing of outliers.
    telling: Mask
    #: How much longer the feature's longer half is than its shorter.
    stretch: Floats

    @classmethod
    def of(cls, p: Floats, q: Floats) -> Tails:
        p, q = (np.sort(x[sample_rows(len(x), SHAPE_ROWS)], axis=0) for x in (p, q))
        pairs = list(zip(p.T, q.T, strict=True))
        telling = [len(np.union1d(*x)) > 2 and not any(map(_is_sparse, x)) for x in pairs]
        return cls(np.array(telling), np.array([min(map(_two_sided_stretch, x)) for x in pairs]))


def _two_sided_stretch(ordered: Floats) -> float:
    low, centre, high = deciles(ordered)
    return max(
        _lopsidedness(low, centre, high, MAX_STRETCH),
        _lopsidedness(-high, -centre, -low, MAX_STRETCH),
    )


class ScoreScreen(NamedTuple):
    """A fence on the log ratio that some coefficients give to standardised features."""

    direction: Floats
    fence: Fence

    @classmethod
    def of(cls, p: Floats, q: Floats, delta: Floats, tails: Tails) -> ScoreScreen:
        direction = delta * tails.telling
        # Skewed features of opposite signs add up to a log ratio that looks symmetric, yet has
        # long tails on both sides.
        least = float(np.average(tails.stretch, weights=direction**2)) if direction.any() else 1.0
        least = least if least > SKEWED else 1.0

        def upper(low: float, centre: float, high: float) -> float:
            return high + (high - centre) * max(
                least, _lopsidedness(low, centre, high, MAX_STRETCH)
            )

        scores = np.sort(p @ direction), np.sort(q @ direction)
        quantiles = list(map(deciles, scores))
        low = -max(upper(-high, -centre, -low) for low, centre, high in quantiles)
        return cls(
            direction, _short_of_clusters(padded(low, max(upper(*x) for x in quantiles)), *scores)
        )

    @classmethod
    def of_clusters(cls, p: Floats, q: Floats, tails: Tails) -> ScoreScreen:
        """Look for a detached cluster along the difference of the samples' medians.

        One that cancels the difference of their means would hide from any fitted direction.
        """
        medians = [np.median(x[sample_rows(len(x), SHAPE_ROWS)], axis=0) for x in (p, q)]
        direction = (medians[0] - medians[1]) * tails.telling
        scores = np.sort(p @ direction), np.sort(q @ direction)
        return cls(direction, _short_of_clusters(Fence(-math.inf, math.inf), *scores))

    def excludes(self, features: Floats) -> Mask:
        return self.fence.excludes(features @ self.direction)


def _lopsidedness(low: float, centre: float, high: float, most: float) -> float:
    """Return how many times longer the upper half is than the lower, between 1 and `most`."""
    if high - centre >= most * (centre - low):
        return most
    return max(1.0, (high - centre) / (centre - low))


def padded(low: float, high: float) -> Fence:
    """Return the fence, with room for rounding."""
    margin = ROUNDING * (high - low) + 1e-14 * max(abs(low), abs(high))
    return Fence(float(low - margin), float(high + margin))
