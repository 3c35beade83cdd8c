"""Both samples' rows in blocks. Only the blocks' sums are resampled, however many the rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.arrays import Floats, Indices
from ...data.weights import effective_size
from ...tables.table import Table

#: So many blocks in all, and in the smaller sample, lose next to no power against single rows.
BLOCKS, LEAST_BLOCKS = 1000, 40
#: A table is wide beyond this many columns. Its statistics are then so many that it gets a quarter
#: of the blocks, which makes the clearest of them about 2% less so.
WIDE, WIDE_BLOCKS = 75, 250
#: A sample is thinned to this multiple of the other. More rows would cut an error by under 0.5%.
MAX_IMBALANCE = 100
#: Counted rows are repeated, and so are thinned to about this many.
MAX_REPEATS = 500_000
#: Work on about this many rows at once stays in the cache.
ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class RowBlocks:
    """g blocks of k places, the numerator's blocks first.

    Each place has one of the `rows`, counted through both samples, or else −1 and no weight. A
    sample's `weights` add up to its effective number of rows or clusters, so that a pooled mean
    leans on the sample that knows it better. `least_size` is the smaller effective number of rows.
    Blocks of different `units` are independent, and each of the places' `clusters` is in one unit.
    `weighted` says that the rows have design weights.
    """

    rows: Indices
    weights: Floats
    n_numerator: int
    least_size: float
    units: Indices
    clusters: Indices | None
    weighted: bool
    wide: bool

    @classmethod
    def of(
        cls, p: Table, q: Table, clusters: Indices | None, wide: bool, random: np.random.Generator
    ) -> RowBlocks:
        """Deal two tables' rows into blocks. Their values are the rows' numbers."""
        tables = _single_rows(p, q.n_rows, random), _single_rows(q, p.n_rows, random)
        n_blocks = WIDE_BLOCKS if wide else BLOCKS
        if clusters is None:
            places = _dealt([len(x) for x in tables], n_blocks, random)
            units = np.arange(sum(map(len, places)))
        else:
            places, units = _by_cluster([clusters[x.values] for x in tables], n_blocks, random)
        pairs = list(zip(tables, places, strict=True))
        rows = np.vstack([np.append(x.values, -1)[own] for x, own in pairs])
        weights = np.vstack(
            [np.append(x.weights * effective_draws(x, clusters), 0)[own] for x, own in pairs]
        )
        weighted = any(np.ptp(x.weights) for x in tables)
        least_size = min(x.size for x in tables)
        labels = None if clusters is None else clusters[rows]
        return cls(rows, weights, len(places[0]), least_size, units, labels, weighted, wide)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def sides(self) -> tuple[slice, slice]:
        return slice(None, self.n_numerator), slice(self.n_numerator, None)

    @cached_property
    def masses(self) -> Floats:
        return np.asarray(self.weights.sum(axis=1))

    def chunks(self) -> Iterator[slice]:
        step = math.ceil(min(ROWS_AT_ONCE / self.rows.shape[1], WIDE_BLOCKS))
        return (slice(start, start + step) for start in range(0, len(self), step))

    def totals(self, codes: NDArray[Any], n_codes: int) -> Floats:
        """Return each block's weight at each code, given every place's: shape (g, n_codes)."""
        totals = np.empty((len(self), n_codes))
        for chunk in self.chunks():
            own = totals[chunk]
            cells = codes[chunk] + n_codes * np.arange(len(own))[:, None]
            own.ravel()[:] = np.bincount(cells.ravel(), self.weights[chunk].ravel(), own.size)
        return totals

    def by_sample(self, totals: Floats) -> Floats:
        """Add up each sample's blocks."""
        return np.array([totals[side].sum(axis=0) for side in self.sides])


def effective_draws(table: Table, clusters: Indices | None) -> float:
    """Return the effective number of rows or clusters, in a table of the rows' numbers."""
    if clusters is None:
        return table.size
    return effective_size(np.bincount(clusters[table.values], table.weights).astype(float))


def _single_rows(table: Table, other_rows: float, random: np.random.Generator) -> Table:
    """Repeat counted rows, and keep a random part of a sample that is needlessly large."""
    most = min(MAX_IMBALANCE * other_rows, max(MAX_REPEATS, len(table)))
    order = np.arange(len(table)) if table.order is None else table.order
    counts = np.rint(table.counts[order]).astype(np.int64)
    if table.n_rows > most:
        counts = random.binomial(counts, most / table.n_rows)
    rows = np.repeat(order, counts)
    weights = np.ones(len(rows)) if table.counted else table.weights[rows]
    return Table.of(table.values[rows], weights)


def _dealt(lengths: Sequence[int], most: int, random: np.random.Generator) -> list[Indices]:
    """Deal each sample's rows at random. In small samples each row is a block."""
    size = max(1, min(sum(lengths) // most, min(lengths) // LEAST_BLOCKS))
    places = []
    for n in lengths:
        own = np.full((size, math.ceil(n / size)), -1)
        own.ravel()[:n] = random.permutation(n)
        places.append(own.T.copy())
    return places


def _by_cluster(
    clusters: Sequence[Indices], most: int, random: np.random.Generator
) -> tuple[list[Indices], Indices]:
    """Deal the clusters into units, and cut each sample's part of a unit into blocks.

    A typical unit gets two blocks or more, which show how much alike its rows are.
    """
    unit_of = random.permutation(max(x.max() for x in clusters) + 1) % most
    size = max(1, sum(map(len, clusters)) // (2 * most))
    places, units = [], []
    for own in clusters:
        shuffled = random.permutation(len(own))
        rows = shuffled[np.argsort(unit_of[own[shuffled]], kind="stable")]
        counts = np.bincount(unit_of[own])
        n_blocks = -(-counts // size)
        empty = n_blocks * size - counts
        places.append(np.insert(rows, counts.cumsum().repeat(empty), -1).reshape(-1, size))
        units.append(np.arange(len(counts)).repeat(n_blocks))
    return places, np.unique(np.concatenate(units), return_inverse=True)[1]
