"""What differences between two samples look like when nothing has changed.

If both samples have one distribution, so have their blocks, and permuting the blocks' labels is
an exact test. Under clusters the blocks are not exchangeable. There each independent unit's part of
a difference gets a random sign instead: the wild bootstrap. Design weights make those parts so
skewed that signs would raise false alarms, and there the multipliers are normal.
"""

from __future__ import annotations

import numpy as np

from ...data.arrays import Floats
from ...weighting.thresholds import TIE
from .blocks import RowBlocks
from .variance import PooledVariance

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
        n_p, n_q = blocks.by_sample(blocks.masses)
        self._exchangeable = blocks.exchangeable
        self._contrast = np.where(blocks.in_numerator, 1 / n_p, -1 / n_q)
        self._contrast_variance = self._contrast.var()
        self._units = blocks.membership
        self._pooled = PooledVariance(blocks, self._contrast)
        self._row_variance = self._pooled.of_independent_rows if blocks.weighted else 0.0
        if blocks.exchangeable:
            self._draws = np.tile(self._contrast.astype(np.float32), (n_draws, 1))
            random.permuted(self._draws, axis=1, out=self._draws)
        elif blocks.weighted:
            self._draws = random.standard_normal((n_draws, self._units.shape[0]), np.float32)
        else:
            signs = np.array([-1, 1], np.float32)
            self._draws = random.choice(signs, (n_draws, self._units.shape[0]))
        self._largest = np.zeros(n_draws)
        self._waiting: list[tuple[Floats, Floats]] = []
        self._n_waiting = 0

    def scores(
        self,
        sums: Floats,
        counts: Floats | float = 1.0,
        variances: Floats | float = 0.0,
        drawn_counts: float | None = None,
    ) -> Floats:
        """Score m statistics whose pooled mean is 0, given each block's sums: shape (g, m).

        Under design weights, a sample that lacks a share's rows does not show how heavy they would
        be. They are given no less than its typical weight, if `variances` has that of a row.
        Their draws take `drawn_counts` if that is given, and are not made if it is infinite.
        """
        least = np.broadcast_to(variances, sums.shape[1]) * self._row_variance
        scores: Floats = np.zeros(sums.shape[1]) - 2 * np.log(counts)
        handicaps = scores.copy() if drawn_counts is None else 0 * scores - 2 * np.log(drawn_counts)
        for start in range(0, len(scores), AT_ONCE):
            some = slice(start, start + AT_ONCE)
            observed, parts = self._standardised(sums[:, some].astype(float), least[some])
            scores[some] += observed**2
            if drawn_counts != np.inf:
                self._waiting.append((parts.astype(np.float32), handicaps[some]))
                self._n_waiting += len(observed)
            if self._n_waiting >= AT_ONCE:
                self._draw()
        return scores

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
            drawn += handicaps.astype(np.float32)
            self._largest = np.maximum(self._largest, drawn.max(axis=1))
            self._waiting, self._n_waiting = [], 0

    def _parts(self, sums: Floats) -> Floats:
        """Return what draws multiply: the blocks' sums, or the units' parts of the difference."""
        return sums if self._exchangeable else self._units @ (self._contrast[:, None] * sums)

    def _standardised(self, sums: Floats, least: Floats) -> tuple[Floats, Floats]:
        """Return the observed differences, and their parts, in standard errors."""
        parts = self._parts(sums)
        if self._exchangeable:
            variance = drawn_variance = self._contrast_variance * _squares(sums)
        else:
            drawn_variance = _squares(parts)
            variance = np.max([drawn_variance, self._pooled.of(sums), least], axis=0)
        observed = self._contrast @ sums * self._inverse_root(variance)
        return observed, parts * self._inverse_root(drawn_variance)

    def _inverse_root(self, variance: Floats) -> Floats:
        varies = variance > CONSTANT * self._pooled.of_independent_rows
        return np.asarray(np.where(varies, variance, np.inf) ** -0.5)


def _squares(sums: Floats) -> Floats:
    return np.asarray(np.einsum("gm,gm->m", sums, sums))
