"""A column in narrow bins, which stand for its values. They never depend on the rows' labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from ...data.arrays import Floats, Indices, Mask
from ...data.rounding import SOLVED_ROUNDING, TINY
from ...data.weights import normalised
from ...tables.columns import Column
from ...tables.samples import Samples
from ...weighting.diagnostics.distributions import distance, histogram
from ...weighting.thresholds import FEW_ROWS, ROUGH_ROWS
from .blocks import ROWS_AT_ONCE, RowBlocks
from .result import ColumnShares

#: A number gets about this many bins, each of half the rows that lie beyond the last knot.
NARROW_BINS = 200
#: A wide table's number gets only one in so many of the bins and of the steps.
WIDE_STRIDE = 5
#: Up to this many values each get a bin, if they have a few rows on average.
MOST_VALUES = 1000
#: Chance is taken out of a category's size for the levels with under this share of the rows.
COMMON_SHARE = 0.1


@dataclass(frozen=True)
class BinnedColumn:
    """A column's bins, which are its levels or end at these `values`, and each place's bin.

    `codes` has the shape of the blocks, and is the number of bins for a missing cell. `size` is
    the distance between the samples' distributions, times the lesser share of rows `present`. Those
    and each sample's `shares` up to each value of the `grid`, and beyond it, include the outliers.
    Where `are_values`, each bin holds only one.
    """

    place: int
    column: Column
    values: Floats
    codes: NDArray[Any]
    are_values: bool
    present: float
    size: float
    grid: Floats
    shares: Floats

    @classmethod
    def of(
        cls, samples: Samples, j: int, kept: Sequence[Mask], blocks: RowBlocks, sizes: Floats
    ) -> BinnedColumn:
        """Bin a column of samples of these effective sizes. `kept` marks the rows compared."""
        column, cells = samples.encoding.columns[j], [x[:, j] for x in samples.values]
        is_category = column.kind == "category"
        ordered = list(map(np.sort, cells))
        grid = np.arange(float(column.width)) if is_category else _grid(cells, ordered, kept)
        parts = zip(cells, ordered, samples.weights, strict=True)
        totals = np.array([_totals(*own, grid) for own in parts])
        most_values = np.clip(sizes.sum() / FEW_ROWS, NARROW_BINS, MOST_VALUES)
        are_values = is_category or len(grid) <= most_values
        values = grid if are_values else _ends(grid, (sizes @ totals)[:-1], blocks.wide)
        empty_place = np.full(1, len(values), np.min_scalar_type(len(values)))
        codes = np.concatenate([*(_codes(x, values) for x in cells), empty_place])[blocks.rows]

        shares = totals / totals.sum(axis=1, keepdims=True).clip(TINY)
        running, present = shares.cumsum(axis=1), totals.sum(axis=1)
        size = distance(running[0], running[1], is_category) or 0.0
        if is_category and size:
            size = _beyond_chance(size, shares, sizes * present)
        least = float(present.min())
        return cls(j, column, values, codes, are_values, least, least * size, grid, shares)

    def as_shares(self) -> ColumnShares:
        """Return what a report draws of a column that has values."""
        if self.column.kind == "category":
            return ColumnShares(self.column, None, self.shares[:, :-1])
        running = self.shares.cumsum(axis=1)
        running[:, -2] = running[:, -1]
        bars = histogram(self.place, self.grid, running[:, :-1])
        return ColumnShares(self.column, bars.edges, bars.shares)

    def size_with(self, p: float, q: float) -> float:
        """Return a category's size, which is no less than the gap in any of its shares."""
        return max(self.size, self.present * abs(p - q))


def _beyond_chance(variation: float, shares: Floats, sizes: Floats) -> float:
    """Take from a total variation what dealing the rare levels' rows at random would give.

    Chance acts only on the rows that did not move, so a category that is all new keeps its 1.
    """
    rows, chance = sizes @ shares, sizes[0] / sizes.sum()
    rows = rows[(rows > 0) & (rows < COMMON_SHARE * sizes.sum())].clip(1)
    # De Moivre's mean absolute deviation of a binomial count.
    k = np.floor(rows * chance) + 1
    log_ways = gammaln(rows + 1) - gammaln(k) - gammaln(rows - k + 1)
    log_chances = xlogy(k, chance) + xlogy(rows - k + 1, 1 - chance)
    expected = float(np.exp(log_ways + log_chances).sum() * np.sum(1 / sizes))
    is_beyond = variation > expected + SOLVED_ROUNDING
    return (variation - expected) / (1 - expected) if is_beyond else 0.0


def _grid(cells: Sequence[Floats], ordered: Sequence[Floats], kept: Sequence[Mask]) -> Floats:
    """Return the distinct values over the kept rows' range, or enough to stand for all."""
    found = []
    for x, values, rows in zip(cells, ordered, kept, strict=True):
        least, most = (f.reduce(x, where=rows, initial=np.nan) for f in (np.fmin, np.fmax))
        values = values[values.searchsorted(least) : values.searchsorted(most, "right")]
        values = values[np.diff(values, prepend=-np.inf) > 0]
        found += [values[:: len(values) // ROUGH_ROWS + 1], values[-1:]]
    return np.unique(np.concatenate(found))


def _totals(x: Floats, ordered: Floats, weights: Floats, grid: Floats) -> Floats:
    """Return a sample's share up to each value from the one before, and beyond the last."""
    edges = np.concatenate([[-np.inf], np.nextafter(grid, np.inf), [np.inf]])
    if np.ptp(weights):
        return np.asarray(np.histogram(x, edges, weights=normalised(weights))[0])
    return np.asarray(np.diff(ordered.searchsorted(edges)) / len(x))  # Several times as fast.


def _ends(grid: Floats, totals: Floats, wide: bool) -> Floats:
    """Return the values at which bins of equal weight end. A heavy value has a bin to itself."""
    shares, n_bins = totals / totals.sum(), NARROW_BINS // (WIDE_STRIDE if wide else 1)
    steps = (n_bins * shares.cumsum()).round(6) // 1
    is_end = np.diff(steps, prepend=0) > 0
    is_end[:-1] |= n_bins * shares[1:] > 1
    is_end[[0, -1]] = True
    return np.asarray(grid[is_end])


def _codes(x: Floats, ends: Floats) -> NDArray[Any]:
    """Return ``ends.searchsorted(x)``, which would make a comparison a sixth slower.

    A table gives the bin of each equal stretch that lies within one. Other cells are searched.
    """
    if len(x) < ROWS_AT_ONCE or len(ends) < 2:
        return ends.searchsorted(x).astype(np.min_scalar_type(len(ends)))

    def stretches(values: Floats) -> Indices:  # NaN gets the last, like the last end.
        inside = np.fmin(values, ends[-1]).clip(ends[0])
        return np.asarray((inside - ends[0]) / np.ptp(ends) * ROWS_AT_ONCE, np.intp)

    n_ends = np.bincount(stretches(ends))
    codes = np.where(n_ends, -1, n_ends.cumsum()).take(stretches(x))
    unknown = np.flatnonzero(codes < 0)
    codes[unknown] = ends.searchsorted(x[unknown])
    return codes.astype(np.min_scalar_type(len(ends)))
