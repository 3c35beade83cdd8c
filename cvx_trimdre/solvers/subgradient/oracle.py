"""Subgradients of P in scaled columns, and the average of them that makes a proof."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ...core.objective import Objective
from ...data.arrays import Floats
from ...data.matrices.matrix import SMALL
from ...data.rounding import magnitude
from ..search import Search

#: Ordinary rows give subgradients shorter than this, in scaled columns.
STEEP = 10.0
#: The charge for an infeasible δ, until that proves too low.
FIRST_CHARGE = 4.0
#: A proof needs up to m + 1 cuts that touch the optimum, and most recent cuts do not.
CUTS_PER_COLUMN, SPARE_CUTS = 4, 50


class Cut(NamedTuple):
    """P and one of its subgradients at the scaled point x."""

    x: Floats
    value: float
    gradient: Floats


class Oracle:
    """Evaluates P at ``δ = x / scale``, and remembers the best point and the recent cuts.

    The ball becomes a `charge` for each radius beyond it. That is exact if ``charge > |P*|``,
    because P is convex and P(0) = 0. Bounds become one for each scaled unit beyond them, which
    must exceed P's slope there.
    """

    def __init__(
        self, objective: Objective, search: Search, delta: Floats, charge: float = FIRST_CHARGE
    ) -> None:
        self.objective, self.search, self.charge = objective, search, charge
        self.cuts: deque[Cut] = deque(maxlen=CUTS_PER_COLUMN * len(delta) + SPARE_CUTS)
        # The latest cuts' w and π are kept while they are small, and else computed again.
        self._duals: deque[tuple[Floats, Floats]]
        self._duals = deque(maxlen=SMALL // (len(objective.p) + len(objective.q)))
        self.best = Cut(delta, math.inf, delta)
        self.charge_too_low = False
        self(delta * objective.scale)

    def __call__(self, x: Floats) -> Cut:
        objective, g = self.objective, self.objective.regularizer
        delta = x / objective.scale
        point = objective.evaluate(delta)
        value = point.value
        gradient = point.penalty_subgradient - objective.imbalance(point.w, point.pi)
        needed = -value if g.has_ball else 0.0
        if g.is_confined and not g.contains(delta):
            beyond, outwards = g.beyond(delta, objective.scale)
            if not g.has_ball:
                needed = np.max(-gradient * outwards / objective.scale**2)
            value += self.charge * beyond
            gradient += self.charge * outwards
        else:
            self.search.offer(objective, delta, value)
        cut = Cut(x, value, gradient / objective.scale)
        self.cuts.append(cut)
        self._duals.append((point.w, point.pi))
        if value < self.best.value:
            self.best, self.best_duals = cut, (point.w, point.pi)
            self.charge_too_low = g.is_confined and needed > self.charge / 2
            if objective.slope(value, point.pi) < 0:
                self.search.objective.check_bounded(objective.embed(delta))
        return cut

    @property
    def delta(self) -> Floats:
        return self.best.x / self.objective.scale

    @property
    def size(self) -> float:
        return magnitude(self.best.value)

    def averaged_duals(self, tol: float) -> tuple[Floats, Floats]:
        """Return the w and π of the shortest average of the cuts that nearly touch the best point.

        This is what settles ties, with no tolerance on which rows tie.
        """
        from scipy.optimize import nnls

        cuts = [self.best, *self.cuts]
        x, values, gradients = (np.array(part) for part in zip(*cuts, strict=True))
        errors = self.best.value - values - np.einsum("ij,ij->i", gradients, self.best.x - x)
        # A far row makes a cut steep. Its share in the average, and so its error's, will be small.
        norms = np.linalg.norm(gradients, axis=1)
        close = np.flatnonzero(errors <= tol * self.size / 2 * np.maximum(1, norms / STEEP))
        typical = min(float(np.median(norms[close])), STEEP) or 1.0
        system = np.vstack([gradients[close].T / typical, np.ones(len(close))])
        lengths = np.linalg.norm(system, axis=0)
        target = np.append(np.zeros(len(system) - 1), 1.0)
        try:
            shares = nnls(system / lengths, target, maxiter=10 * len(close))[0] / lengths
        except (RuntimeError, ValueError):  # Cuts too nearly parallel to weigh, or overflowed.
            return self.best_duals
        if not shares.any():
            return self.best_duals
        w, pi = (np.zeros_like(dual) for dual in self.best_duals)
        for index, share in zip(close.tolist(), shares / shares.sum(), strict=True):
            if share > 0:
                own_w, own_pi = self._duals_of(cuts[index], age=len(cuts) - index)
                w += share * own_w
                pi += share * own_pi
        return w, pi

    def _duals_of(self, cut: Cut, age: int) -> tuple[Floats, Floats]:
        if cut is self.best:
            return self.best_duals
        if age <= len(self._duals):
            return self._duals[-age]
        point = self.objective.evaluate(cut.x / self.objective.scale)
        return point.w, point.pi
