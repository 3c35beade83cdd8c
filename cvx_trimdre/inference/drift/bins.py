"""A column in narrow bins, which stand for its values. They never depend on the rows' labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.arrays import Floats, Indices, Mask
from ...data.rounding import TINY
from ...tables.columns import Column
from ...tables.samples import Samples
from ...weighting.diagnostics.distributions import distance, histogram
from .blocks import ROWS_AT_ONCE, RowBlocks
from .result import ColumnShares

#: A number gets about this many bins, each of half the rows that lie beyond an atom's last knot.
BINS = 200
#: Distribution functions are compared at up to this many values, which is exact to about 0.0001.
GRID = 20_000
#: A column's range is cut into this many equal stretches, of which few hold the end of a bin.
STRETCHES = 2**15


@dataclass(frozen=True)
class BinnedColumn:
    """A column's bins, which are its levels or end at these `values`, and each place's bin.

    `codes` has the shape of the blocks, and is the number of bins for a missing cell. `size` is
    the distance between the samples' distributions. It and `shares` include the outliers.
    """

    place: int
    column: Column
    values: Floats
    codes: NDArray[Any]
    size: float
    shares: ColumnShares | None

    @classmethod
    def of(cls, samples: Samples, j: int, kept: Sequence[Mask], blocks: RowBlocks) -> BinnedColumn:
        """Bin a column. `kept` marks each sample's rows that are compared."""
        column, cells = samples.encoding.columns[j], [x[:, j] for x in samples.values]
        is_category = column.kind == "category"
        grid = np.arange(len(column.levels), dtype=float) if is_category else _grid(cells, kept)
        totals = _totals(cells, samples.weights, grid)
        values = grid if is_category else _ends(grid, totals.sum(axis=0)[:-1])
        empty_place = np.array([np.nan])
        codes = np.concatenate([_codes(x, values) for x in (*cells, empty_place)])

        shares = totals / totals.sum(axis=1, keepdims=True).clip(TINY)
        running = shares.cumsum(axis=1)
        size, shown = distance(running[0], running[1], is_category), None
        if is_category:
            shown = ColumnShares(column, None, shares[:, :-1])
        elif len(grid):
            running[:, -2] = running[:, -1]
            bars = histogram(j, grid, running[:, :-1])
            shown = ColumnShares(column, bars.edges, bars.shares)
        return cls(j, column, values, codes[blocks.rows], size or 0.0, shown)


def _grid(cells: Sequence[Floats], kept: Sequence[Mask]) -> Floats:
    """Return the distinct values of the rows kept, or of a draw of them and the extremes."""
    present = [rows & ~np.isnan(x) for x, rows in zip(cells, kept, strict=True)]
    n, random, found = sum(map(np.count_nonzero, present)), np.random.default_rng(0), []
    for x, rows in zip(cells, present, strict=True):
        values = x[rows]
        if n > GRID and len(values):
            drawn = random.choice(values, GRID * len(values) // n)
            values = np.append(drawn, [values.min(), values.max()])
        found.append(values)
    return np.unique(np.concatenate(found))


def _totals(cells: Sequence[Floats], weights: Sequence[Floats], grid: Floats) -> Floats:
    """Return each sample's weight up to each value from the one before, and beyond the last."""
    edges = np.concatenate([[-np.inf], np.nextafter(grid, np.inf), [np.inf]])
    totals = np.empty((2, len(grid) + 1))
    for own, x, w in zip(totals, cells, weights, strict=True):
        if np.ptp(w):
            own[:] = np.histogram(x, edges, weights=w / w.mean())[0]
        else:  # Sorting is several times as fast without weights.
            own[:] = np.diff(np.sort(x).searchsorted(edges))
    return totals


def _ends(grid: Floats, totals: Floats) -> Floats:
    """Return the values at which bins of equal weight end. A heavy value has a bin to itself."""
    if len(grid) <= BINS:
        return grid
    shares = totals / totals.sum()
    steps = (BINS * shares.cumsum()).round(6) // 1
    is_end = np.diff(steps, prepend=0) > 0
    is_end[:-1] |= BINS * shares[1:] > 1
    is_end[[0, -1]] = True
    return np.asarray(grid[is_end])


def _codes(x: Floats, ends: Floats) -> NDArray[Any]:
    """Return ``ends.searchsorted(x)``, in a quarter of its time and less of its memory.

    A table gives the bin of each stretch that lies within one. Only the other cells are searched.
    """
    codes = np.zeros(len(x), np.min_scalar_type(len(ends)))
    if not len(ends):
        return codes
    width = float(ends[-1] - ends[0]) or 1.0

    def stretches(values: Floats) -> Indices:  # NaN gets the last, like the last end.
        inside = np.fmin(values, ends[-1]).clip(ends[0])
        return np.asarray((inside - ends[0]) / width * STRETCHES, np.intp)

    n_ends = np.bincount(stretches(ends))
    bins = np.where(n_ends, -1, n_ends.cumsum())
    for start in range(0, len(x), ROWS_AT_ONCE):
        cells = x[start : start + ROWS_AT_ONCE]
        found = bins.take(stretches(cells))
        unknown = np.flatnonzero(found < 0)
        found[unknown] = ends.searchsorted(cells[unknown])
        codes[start : start + ROWS_AT_ONCE] = found
    return codes
