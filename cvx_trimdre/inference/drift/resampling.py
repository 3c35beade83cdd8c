"""What differences between two samples look like when nothing has changed.

If both samples have one distribution, so have their blocks, and permuting the blocks' labels is
an exact test. Under clusters the blocks are not exchangeable. There each independent unit's part of
a difference gets a random sign instead: the wild bootstrap. Design weights make those parts so
skewed that signs would raise false alarms, and there the multipliers are normal.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...data.arrays import Floats
from ...data.rounding import SOLVED_ROUNDING
from ...weighting.thresholds import TIE
from .blocks import RowBlocks

#: With the observed labels that makes 2,000 draws, which resolve p = 0.05 to within 0.005.
DRAWS = 1999
#: A stricter level gets more draws, so that this many lie beyond its limit. That takes memory in
#: proportion, and so the level has a maximum.
DRAWS_BEYOND, MAX_LEVEL = 10, 0.999
#: The statistics whose draws are held at once.
AT_ONCE = 1000
#: Statistics are of order 1 in single precision, so this variance in a row is rounding.
CONSTANT = 1e-8


class Resampler:
    """Scores differences, and keeps the largest score of each random draw.

    A score is a difference's square in standard errors, less 2·log of the number of differences
    with which it shares one test's false alarms.
    """

    def __init__(self, blocks: RowBlocks, level: float, random: np.random.Generator) -> None:
        n_draws = max(DRAWS, round(DRAWS_BEYOND / (1 - level)) - 1)
        (n_p, n_q), g = blocks.by_sample(blocks.masses), len(blocks)
        self._exchangeable = blocks.clusters is None and not blocks.weighted
        self._contrast = np.where(np.arange(g) < blocks.n_numerator, 1 / n_p, -1 / n_q)
        self._units = sparse.csr_array((np.ones(g), (blocks.units, np.arange(g))))
        self._pooled = PooledVariance(blocks, self._units, self._contrast)
        self._row_variance = self._pooled.of_independent_rows if blocks.weighted else 0.0
        shape = n_draws, self._units.shape[0]
        if self._exchangeable:
            self._draws = np.tile(self._contrast.astype(np.float32), (n_draws, 1))
            random.permuted(self._draws, axis=1, out=self._draws)
        elif blocks.weighted:
            self._draws = random.standard_normal(shape, np.float32)
        else:
            self._draws = random.choice(np.array([-1, 1], np.float32), shape)
        self._largest = np.zeros(n_draws)
        self._waiting: list[tuple[Floats, Floats]] = []

    def scores(
        self,
        sums: Floats,
        counts: Floats | float = 1.0,
        least: Floats | float = 0.0,
        draw: bool = True,
    ) -> Floats:
        """Score m statistics whose pooled mean is 0, given each block's sums: shape (g, m).

        Under design weights, a sample that lacks a share's rows does not show how heavy they would
        be. They are given no less than its typical weight, if `least` has the variance of a row.
        """
        observed, parts = self._standardised(sums.astype(float), least * self._row_variance)
        handicaps = np.broadcast_to(2 * np.log(counts), observed.shape)
        if draw:
            self._waiting.append((parts.astype(np.float32), handicaps))
        if sum(len(x) for _, x in self._waiting) >= AT_ONCE:
            self._draw()
        return np.asarray(observed**2 - handicaps)

    def score_of_sum(self, sums: Floats) -> float:
        """Score the sum of some statistics' squared differences, after all other statistics.

        That has a scale of its own, so each of its values gets the largest score that is as rare.
        """
        self._draw()
        drawn = _squares((self._draws @ self._parts(sums).astype(np.float32)).T)
        observed = float(np.square(self._contrast @ sums).sum())
        values, n = np.append(drawn, observed), len(drawn)
        reached = n - np.sort(drawn).searchsorted(values * (1 - TIE))
        largest = np.sort(self._largest)[::-1]
        scores = np.append(largest[0] + 1, largest)[reached]
        self._largest = np.maximum(self._largest, scores[:-1])
        return float(scores[-1])

    def p_value(self, score: float) -> float:
        """Return how often a draw's largest score, of all scored so far, reaches this one."""
        self._draw()
        reached = int(np.count_nonzero(self._largest >= score - TIE))
        return (1 + reached) / (1 + len(self._largest))

    def _draw(self) -> None:
        """Score the waiting statistics' draws. One large product is quicker than many."""
        if self._waiting:
            parts, handicaps = map(np.hstack, zip(*self._waiting, strict=True))
            drawn = self._draws @ parts
            drawn *= drawn
            drawn -= handicaps.astype(np.float32)
            self._largest = np.maximum(self._largest, drawn.max(axis=1))
            self._waiting = []

    def _parts(self, sums: Floats) -> Floats:
        """Return what draws multiply: the blocks' sums, or the units' parts of the difference."""
        return sums if self._exchangeable else self._units @ (self._contrast[:, None] * sums)

    def _standardised(self, sums: Floats, least: Floats | float) -> tuple[Floats, Floats]:
        """Return the observed differences, and their parts, in standard errors."""
        parts = self._parts(sums)
        if self._exchangeable:
            variance = drawn_variance = self._contrast.var() * _squares(sums)
        else:
            drawn_variance = _squares(parts)
            variance = np.maximum(drawn_variance, self._pooled.of(sums)).clip(least)
        observed = self._contrast @ sums * self._inverse_root(variance)
        return observed, parts * self._inverse_root(drawn_variance)

    def _inverse_root(self, variance: Floats) -> Floats:
        varies = variance > CONSTANT * self._pooled.of_independent_rows
        return np.asarray(np.where(varies, variance, np.inf) ** -0.5)


class PooledVariance:
    """The least variance of a difference, since a sample that lacks a rare level shows none.

    A row's value is its cluster's part plus its own, each of one variance in both samples. A
    weighted sum's expected square is then those variances times its `loads`: the sums of its
    rows' and its clusters' squared weights. The squares within units, and those of the units'
    means, give two equations for the two variances, as in a one-way analysis of variance.
    """

    def __init__(self, blocks: RowBlocks, units: sparse.csr_array, contrast: Floats) -> None:
        self._rows = np.vecdot(blocks.weights, blocks.weights)
        self.of_independent_rows = float(contrast**2 @ self._rows)
        self._units, self._masses = units, blocks.masses
        self._equations: Floats | None = None
        if blocks.clusters is None:
            return
        places = np.indices(blocks.rows.shape)[0].ravel(), blocks.clusters.ravel()
        parts = sparse.csr_array((blocks.weights.ravel(), places))
        self._loads = np.array([self.of_independent_rows, np.square(contrast @ parts).sum()])
        of_blocks = np.column_stack([self._rows, parts.power(2).sum(axis=1)])
        of_units = np.column_stack([units @ self._rows, (units @ parts).power(2).sum(axis=1)])
        equations = self._squares(of_blocks, of_units)
        scale = np.abs(equations[1]).max() * (self._rows / self._masses).sum()
        if abs(np.linalg.det(equations)) > SOLVED_ROUNDING * scale:  # Else each row is a cluster.
            self._equations = equations

    def of(self, sums: Floats) -> Floats:
        """Return the variance for m statistics, given each block's sums: shape (g, m)."""
        squares = sums**2
        if self._equations is None:
            return np.asarray(squares.sum(axis=0) / self._rows.sum() * self.of_independent_rows)
        found = self._squares(squares, (self._units @ sums) ** 2)
        return np.asarray(self._loads @ np.linalg.solve(self._equations, found).clip(0))

    def _squares(self, of_blocks: Floats, of_units: Floats) -> Floats:
        """Return the sum of squares within units, and that of the units' means."""
        unit_masses = self._units @ self._masses
        within = 1 / self._masses @ of_blocks - 1 / unit_masses @ of_units
        return np.array([within, unit_masses**-2 @ of_units])


def _squares(sums: Floats) -> Floats:
    return np.asarray(np.einsum("gm,gm->m", sums, sums))
