"""What differences between two samples look like when nothing has changed.

If both samples have one distribution, so have their blocks, and permuting the blocks' labels is
an exact test. Under clusters the blocks are not exchangeable. There each independent unit's part of
a difference gets a random sign instead: the wild bootstrap. Design weights make those parts so
skewed that signs would raise false alarms, and there the multipliers are normal.
"""

from __future__ import annotations

import numpy as np

from ...data.arrays import Floats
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
#: Scores that differ by less are equal, but for that rounding.
TIE = 1e-3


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

    def scores(
        self, sums: Floats, counts: Floats | float = 1.0, variances: Floats | float = 0.0
    ) -> Floats:
        """Score m statistics whose pooled mean is 0, given each block's sums: shape (g, m).

        Under design weights, a sample that lacks a share's rows does not show how heavy they would
        be. They are given no less than its typical weight, if `variances` has that of a row.
        """
        least = np.broadcast_to(variances, sums.shape[1]) * self._row_variance
        scores: Floats = np.zeros(sums.shape[1]) - 2 * np.log(counts)
        for start in range(0, len(scores), AT_ONCE):
            some = slice(start, start + AT_ONCE)
            observed, drawn = self._standardised(sums[:, some].astype(float), least[some])
            drawn *= drawn
            drawn += scores[some].astype(np.float32)
            self._largest = np.maximum(self._largest, drawn.max(axis=1))
            scores[some] += observed**2
        return scores

    def p_value(self, score: float) -> float:
        """Return how often a draw's largest score, of all scored so far, reaches this one."""
        reached = int(np.count_nonzero(self._largest >= score - TIE))
        return (1 + reached) / (1 + len(self._largest))

    def _standardised(self, sums: Floats, least: Floats) -> tuple[Floats, Floats]:
        """Return the differences in standard errors: those observed, and those of each draw."""
        if self._exchangeable:
            parts = sums
            variance = drawn_variance = self._contrast.var() * _squares(sums)
        else:
            parts = self._units @ (self._contrast[:, None] * sums)
            drawn_variance = _squares(parts)
            variance = np.max([drawn_variance, self._pooled.of(sums), least], axis=0)
        observed = self._contrast @ sums * self._inverse_root(variance)
        scaled = parts * self._inverse_root(drawn_variance)
        return observed, self._draws @ scaled.astype(np.float32)

    def _inverse_root(self, variance: Floats) -> Floats:
        varies = variance > CONSTANT * self._pooled.of_independent_rows
        return np.asarray(np.where(varies, variance, np.inf) ** -0.5)


def _squares(sums: Floats) -> Floats:
    return np.asarray(np.einsum("gm,gm->m", sums, sums))
