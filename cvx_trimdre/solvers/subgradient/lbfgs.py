"""L-BFGS, which goes first. On tall data it does all the work.

Under an ℓ1 norm each step keeps to one orthant, as in Andrew and Gao's OWL-QN (2007).
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.curvature import factorise
from ...core.objective import Objective
from ...data.arrays import Floats, Mask
from ..search import Search
from .oracle import Oracle

#: Smooth problems take far fewer steps. The memory is the method's customary one.
MAX_STEPS, MEMORY = 60, 10
#: The shares of a step that are tried. Needing a shorter one shows that the kinks matter.
LENGTHS = (1, 1 / 4, 1 / 16)
#: A certificate is tried where the estimated gap is this share of the tolerance.
PROMISING = 0.25
#: From this many rows for each column, trimming's kinks are so fine that L-BFGS pays under ℓ1 too.
SMOOTH_ROWS = 50

#: A step, the change of gradient over it, and their product.
Pair = tuple[Floats, Floats, float]


class Outlook(NamedTuple):
    """At the oracle's best point: about its gap, its least subgradient, and where a step leads."""

    gap: float
    slope: Floats
    target: Floats


def suits(objective: Objective) -> bool:
    """Whether P's only kinks are those of single coefficients at 0, and trimming's fine ones."""
    g = objective.regularizer
    is_smooth = not g.is_sparse or len(objective.p) >= SMOOTH_ROWS * len(g)
    return is_smooth and not (g.is_confined or g.has_groups or objective.user_model)


def minimise(oracle: Oracle, search: Search) -> None:
    """Step until the search is done, or the kinks start to matter."""
    for gap, _, _ in steps(oracle):
        search.step(gap)
        # Where the optimum is shallow, δ = 0 is within the tolerance, but a step does better.
        if gap < PROMISING * search.tol * oracle.size and oracle.delta.any():
            if len(oracle.delta) < len(search.best_delta):  # Other columns may have to join.
                return
            search.attempt(oracle.delta, *oracle.best_duals)
        if search.done:
            return


def steps(oracle: Oracle, hessian: Floats | None = None) -> Iterator[Outlook]:
    """Yield the outlook and then step, until the kinks, which many rows make tiny, start to matter.

    `hessian` is a first guess of the curvature in scaled columns, in place of the identity.
    SciPy's L-BFGS calls a second BLAS, whose threads fight NumPy's and triple the time.
    """
    pairs: deque[Pair] = deque(maxlen=MEMORY)
    g = oracle.objective.regularizer
    kinks, is_penalised = g.weights / oracle.objective.scale, g.penalised
    inverse = _Inverse(hessian)
    for _ in range(MAX_STEPS):
        start = oracle.best
        steepest = start.gradient - (start.x == 0) * start.gradient.clip(-kinks, kinks)
        orthant = np.where(start.x == 0, -steepest, start.x)
        inverse.restrict(~is_penalised | (orthant != 0))
        # Among correlated columns, the Hessian turns some that would enter against their orthant.
        while (turned := is_penalised & (start.x == 0) & (inverse(steepest) * orthant > 0)).any():
            inverse.restrict(inverse.free & ~turned)
        trials = start.x - np.outer(LENGTHS, _two_loops(steepest, pairs, inverse))
        trials[is_penalised & (trials * orthant <= 0)] = 0
        yield Outlook(float(steepest.dot(inverse(steepest))), steepest, trials[0])
        for x in trials:
            if (cut := oracle(x)) is oracle.best:
                break
        else:
            return
        step, change = cut.x - start.x, cut.gradient - start.gradient
        change -= kinks * (np.sign(cut.x) - np.sign(start.x))
        change[is_penalised & (step == 0)] = 0
        if (curvature := float(step.dot(change))) > 0:
            pairs.append((step, change, curvature))


class _Inverse:
    """Solves with a Hessian on the columns that are free to move. With none, it does nothing."""

    def __init__(self, hessian: Floats | None) -> None:
        self.hessian, self.free = hessian, np.zeros(0, dtype=bool)

    def restrict(self, free: Mask) -> None:
        if self.hessian is not None and not np.array_equal(free, self.free):
            self.free, self.solve = free, factorise(self.hessian[np.ix_(free, free)])

    def __call__(self, x: Floats) -> Floats:
        if self.hessian is None:
            return x
        solved = np.zeros(len(x))
        if self.free.any():
            solved[self.free] = self.solve(x[self.free])
        return solved


def _two_loops(gradient: Floats, pairs: deque[Pair], inverse: _Inverse) -> Floats:
    """Multiply by the inverse Hessian that recent steps and changes of gradient imply."""
    if not pairs:
        direction = inverse(gradient)
        return direction / math.sqrt(max(1.0, direction.dot(gradient)))
    direction, shares = gradient.copy(), []
    for step, change, curvature in reversed(pairs):
        shares.append(step.dot(direction) / curvature)
        direction -= shares[-1] * change
    _, change, curvature = pairs[-1]
    direction = inverse(direction)
    direction *= curvature / (change.dot(inverse(change)) or curvature)  # 0 if none of it is free.
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - change.dot(direction) / curvature) * step
    return direction
