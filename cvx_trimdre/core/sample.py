"""A sample: feature rows with their weights, and the sums over them that everything else asks for.

Solvers and the proof reach rows through these methods alone. Each is one pass over the rows, which
either gives a number per row or a sum, so the rows may be stored in any way that can make a pass.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.arrays import Floats, Indices
from ..data.matrices.matrix import Dense, Entrywise, Matrix
from ..data.rounding import SUM_ROUNDING, TINY
from ..data.weights import normalised


@dataclass(frozen=True)
class Sample:
    """The rows of an n × m matrix F, with positive weights that sum to 1."""

    rows: Matrix
    weights: Floats

    @classmethod
    def of(cls, rows: Matrix, weights: Floats) -> Sample:
        """Return the sample without its rows of weight 0, which then affect no digit."""
        if weights.all():
            return cls(rows, weights)
        present = np.flatnonzero(weights)
        return cls(rows.view_rows(present), weights[present])

    def __len__(self) -> int:
        return self.rows.shape[0]

    @property
    def entry_bound(self) -> float:
        """An upper bound on every entry's absolute value, or inf if there is no cheap one."""
        return self.rows.entry_bound

    @property
    def is_on_device(self) -> bool:
        return not isinstance(self.weights, np.ndarray)

    def scores(self, delta: Floats, entrywise: Entrywise = None) -> Floats:
        """Return ``F @ delta``."""
        return self.rows.times(delta, entrywise)

    def total(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        """Return ``Σ_i w_i·F_i``."""
        return self.rows.transposed_times(w, entrywise)

    def scatter(self, w: Floats) -> Floats:
        """Return ``Σ_i w_i·(F_i − mean)(F_i − mean)ᵀ``, about the mean under w."""
        return self.rows.scatter(w)

    def row_sizes(self, scale: Floats) -> Floats:
        """Return each row's root mean square in scaled columns: about 1, except for far rows."""
        return np.sqrt(self.rows.mean_squares(scale))

    def softmax(self, scores: Floats) -> tuple[Floats, float]:
        """Return π ∝ weights·exp(scores), and the log of the weighted mean exponential."""
        return softmax(scores, self.weights, self._total_weight)

    def divergence(self, pi: Floats) -> float:
        """Return KL(π ‖ weights), or inf unless π is a distribution up to rounding."""
        if not (pi.min() >= 0 and abs(pi.sum() - 1) <= SUM_ROUNDING):
            return math.inf
        ratios = pi / self.weights
        return float(pi @ np.log(ratios.clip(TINY, out=ratios), out=ratios))

    def columns(self, columns: Indices) -> Sample:
        """Return the same rows in some of the columns."""
        return Sample(self.rows.columns(columns), self.weights)

    def select(self, rows: Indices) -> Sample:
        """Return the sample of some of the rows."""
        return Sample(self.rows.view_rows(rows), normalised(self.weights[rows]))

    def dense(self, centre: Floats) -> Sample:
        """Return the rows less a centre, in one array on the host."""
        return Sample(Dense(self.rows.block() - centre), np.asarray(self.weights))

    @cached_property
    def _total_weight(self) -> float:
        return float(self.weights.sum())


def softmax(scores: Floats, weights: Floats, total: float | None = None) -> tuple[Floats, float]:
    """Return π ∝ weights·exp(scores), and the log of the weighted mean exponential.

    The weights must be positive. Dividing by their `total` makes equal scores give exactly that
    score, however the weights were rounded.
    """
    top = scores[scores.argmax()]  # On short vectors, max takes three times as long.
    pi = scores - top
    np.exp(pi, out=pi)
    pi *= weights
    mass = pi.sum()
    pi *= 1 / mass
    return pi, float(top) + math.log(mass / (total or weights.sum()))
