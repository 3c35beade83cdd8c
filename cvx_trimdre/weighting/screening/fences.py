"""A column's ordinary range, and the regions into which its far values fall."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.rounding import SHARE_ROUNDING, SINGLE_EPSILON
from ...tables.table import Distribution, Table

#: A fence lies this many widths of the samples' 10–90% ranges beyond them: 5σ for a Gaussian.
WIDTHS = 1.5
#: Values are detached if they lie this many times as far out as the last one before them.
JUMP = 2.5
#: A group of far values may be codes if it has at most this many, with as many rows for each.
REPEATS = 3
#: Whole numbers can fall exactly on a limit. This keeps them inside it in any units.
PADDING = 1e-6


def distributions(tables: Sequence[Table], column: int) -> list[Distribution]:
    return [Distribution.of(x.values[:, column], x.weights) for x in tables]


class Region(NamedTuple):
    """An interval of far values in one column. A tail is one that joins the ordinary values."""

    column: int
    low: float
    high: float
    is_tail: bool

    def holds(self, x: Floats) -> Mask:
        return (x[:, self.column] >= self.low) & (x[:, self.column] <= self.high)


def in_regions(x: Floats, regions: Collection[Region]) -> Mask:
    cells = np.zeros(x.shape, dtype=bool)
    for region in regions if len(x) else ():
        cells[:, region.column] |= region.holds(x)
    return cells


class Span(NamedTuple):
    """The central values of both samples, and the width by which distances are judged."""

    low: float
    high: float
    width: float

    @classmethod
    def of(cls, samples: Sequence[Distribution], share: float) -> Span:
        """Span both samples but for `share` at each end."""
        ends = np.array([sample.central(share) for sample in samples])
        low, high = ends[:, 0].min(), ends[:, 1].max()
        if high - low > SHARE_ROUNDING * abs(high):
            return cls(low, high, high - low)
        # The column is mostly one value. A small step away from it gives the scale.
        steps = [Distribution.of(np.abs(x.values - low), x.weights) for x in samples]
        steps = [x.within(SHARE_ROUNDING * abs(low) + math.ulp(0), math.inf) for x in steps]
        return cls(low, high, min((x.central(0.25)[0] for x in steps if x), default=0.0))

    @property
    def fence(self) -> tuple[float, float]:
        reach = (WIDTHS + PADDING) * self.width + SHARE_ROUNDING * max(-self.low, self.high)
        if not self.width and self.low % 1:  # The one value may come again in single precision.
            reach = SINGLE_EPSILON * abs(self.low)
        return self.low - reach, self.high + reach

    def regions(self, column: int, values: Floats) -> Iterator[Region]:
        """Split the values beyond the fence at each jump in their distance from the span.

        `values` must hold those, and the outermost values within the fence.
        """
        margin = math.sqrt(JUMP)  # A region reaches half way to the next, on a log scale.
        for sign, end, fence in zip((-1, 1), (self.low, self.high), self.fence, strict=True):
            if not (is_far := sign * values > sign * fence).any():
                continue
            origin = end - sign * self.width
            reach, distances = sign * (fence - origin), sign * (values - origin)
            last = distances.max(where=distances <= reach, initial=self.width)
            far = np.unique(distances[is_far])
            jumps = np.flatnonzero(far > (JUMP + PADDING) * np.append(last, far[:-1]))
            for i, run in enumerate(np.split(far, jumps)):
                if len(run):
                    inner = np.nextafter(fence, sign * math.inf)
                    if i and run[0] / margin > reach:
                        inner = origin + sign * run[0] / margin
                    low, high = sorted([inner, origin + sign * run[-1] * margin])
                    yield Region(column, float(low), float(high), is_tail=i == 0)


def is_continuous(samples: Sequence[Distribution]) -> bool:
    """Whether a column has a spread of its own in each sample, and more than two values."""
    if not all(samples):
        return False
    quartiles = (sample.central(0.25) for sample in samples)
    spread = all(high - low > SHARE_ROUNDING * abs(high) for low, high in quartiles)
    return spread and any(np.count_nonzero(np.diff(x.values)) > 1 for x in samples)


def ordinary_span(samples: Sequence[Distribution]) -> Span:
    """Return the span of both samples' 10–90% ranges, which no detached group drags along."""
    middle = Span.of(samples, 1 / 3)  # Groups are detached from the central thirds.
    low, high = -math.inf, math.inf
    for region in middle.regions(0, np.concatenate([sample.values for sample in samples])):
        if region.is_tail:
            continue
        if region.low > middle.high:
            high = min(high, region.low)
        else:
            low = max(low, region.high)
    if (low, high) != (-math.inf, math.inf):
        samples = [sample.within(low, high) for sample in samples]
    return Span.of(samples, 0.1)
