"""What differences between two samples look like when nothing has changed.

The rows of each sample are dealt at random into blocks, and only the blocks' sums are resampled.
If both samples have one distribution, so have the blocks, and permuting their labels is a valid
test whose cost does not grow with the rows. In small samples each row is a block.

Under design weights the labels are not exchangeable. There each block's sum is multiplied by a
random normal number instead: the multiplier bootstrap.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats
from ...data.rounding import SOLVED_ROUNDING
from ...tables.table import Table

#: With the observed labels that makes 2,000 draws, which resolve p = 0.05 to within 0.005.
DRAWS = 1999
#: A stricter level gets more draws, so that this many lie beyond its limit. That takes memory in
#: proportion, and so the level has a maximum.
DRAWS_BEYOND, MAX_LEVEL = 10, 0.999
#: So many blocks in all, and in the smaller sample, lose next to no power against single rows.
BLOCKS, LEAST_BLOCKS = 1000, 40
#: A sample is thinned to this multiple of the other. More rows would cut an error by under 0.5%.
MAX_IMBALANCE = 100
#: Counted rows are repeated, and so are thinned to about this many.
MAX_REPEATS = 500_000


@dataclass(frozen=True)
class RowBlocks:
    """Both samples' rows in g blocks of k places, the numerator's blocks first.

    `values` has the shape (d, g, k), and `weights` (g, k). An empty place has NaN and weight 0.
    """

    values: Floats
    weights: Floats
    n_numerator: int
    exchangeable: bool

    @classmethod
    def of(cls, p: Table, q: Table, random: np.random.Generator) -> RowBlocks:
        p, q = _single_rows(p, q.n_rows, random), _single_rows(q, p.n_rows, random)
        size = max(1, min((len(p) + len(q)) // BLOCKS, min(len(p), len(q)) // LEAST_BLOCKS))
        counts = [math.ceil(len(x) / size) for x in (p, q)]
        values = np.full((p.values.shape[1], sum(counts), size), np.nan)
        weights = np.zeros((sum(counts), size))
        for table, first, count in zip((p, q), (0, counts[0]), counts, strict=True):
            place, block = np.divmod(random.permutation(len(table)), count)
            values[:, first + block, place] = table.values.T
            weights[first + block, place] = table.weights * table.size
        return cls(values, weights, counts[0], not (np.ptp(p.weights) or np.ptp(q.weights)))

    @property
    def sides(self) -> tuple[slice, slice]:
        return slice(None, self.n_numerator), slice(self.n_numerator, None)

    @property
    def sizes(self) -> list[float]:
        """What each sample is worth in rows."""
        return [float(self.weights[side].sum()) for side in self.sides]


def _single_rows(table: Table, other_rows: float, random: np.random.Generator) -> Table:
    """Repeat counted rows, and keep a random part of a sample that is needlessly large."""
    most = MAX_IMBALANCE * other_rows
    if table.counted:
        most = min(most, max(MAX_REPEATS, len(table)))
    elif len(table) <= most:
        return table
    counts = np.rint(table.weights * table.size) if table.counted else np.ones(len(table))
    counts = random.binomial(counts.astype(np.int64), min(1.0, most / table.n_rows))
    rows = np.repeat(np.arange(len(table)), counts)
    return Table.of(
        table.values[rows], np.ones(len(rows)) if table.counted else table.weights[rows]
    )


@dataclass(frozen=True)
class Resampler:
    """The `contrast` of blocks that gives the difference in means, and random `draws` of it."""

    blocks: RowBlocks
    contrast: Floats
    draws: Floats

    @classmethod
    def of(cls, blocks: RowBlocks, level: float, random: np.random.Generator) -> Resampler:
        n_draws = max(DRAWS, round(DRAWS_BEYOND / (1 - level)) - 1)
        g, (n_p, n_q) = len(blocks.weights), blocks.sizes
        contrast = np.where(np.arange(g) < blocks.n_numerator, 1 / n_p, -1 / n_q)
        if blocks.exchangeable:
            draws = np.tile(contrast, (n_draws, 1))
            random.permuted(draws, axis=1, out=draws)
        else:
            draws = random.normal(0, np.abs(contrast), (n_draws, g))
        return cls(blocks, contrast, draws)

    def standardised(self, sums: Floats) -> tuple[Floats, Floats]:
        """Return m differences in standard errors, and the largest of them in each draw.

        `sums` has the shape (g, m): each block's weighted sums of statistics whose pooled mean
        is 0.
        """
        squares = sums**2
        if self.blocks.exchangeable:
            variance = drawn_variance = self.contrast.var() * squares.sum(axis=0)
        else:
            drawn_variance = self.contrast**2 @ squares
            # A sample that by chance lacks a rare level would otherwise seem to have no variance.
            variance = np.maximum(drawn_variance, self._pooled_variance(squares))
        observed = np.abs(self.contrast @ sums) * _inverse_root(variance)
        drawn = self.draws @ (sums * _inverse_root(drawn_variance))
        return observed, np.abs(drawn, out=drawn).max(axis=1)

    def _pooled_variance(self, squares: Floats) -> Floats:
        """Return the difference's variance if every row of both samples had the same."""
        masses = np.square(self.blocks.weights).sum(axis=1)
        return np.asarray(squares.sum(axis=0) / masses.sum() * (self.contrast**2 @ masses))


def _inverse_root(variance: Floats) -> Floats:
    """The statistics are of order 1, so one that varies only by rounding is constant."""
    return np.asarray(np.where(variance > SOLVED_ROUNDING**2, variance, np.inf) ** -0.5)


def adjusted_p_values(observed: Floats, largest: Floats) -> Floats:
    """Return how often the largest difference of a draw reaches each observed one."""
    reached = largest >= observed[:, None] - SOLVED_ROUNDING
    return np.asarray((1 + reached.sum(axis=1)) / (1 + len(largest)))
