"""L-BFGS, which goes first. On tall data it does all the work.

Under an ℓ1 norm each step keeps to one orthant, as in Andrew and Gao's OWL-QN (2007).
"""

from __future__ import annotations

from collections import deque

import numpy as np

from ...data.arrays import Floats
from ..search import Search
from .oracle import Oracle

#: Smooth problems take far fewer steps. The memory is the method's customary one.
MAX_STEPS, MEMORY = 60, 10
#: The shares of a step that are tried. Needing a shorter one shows that the kinks matter.
LENGTHS = (1, 1 / 4, 1 / 16)
#: A certificate is tried where the estimated gap is this share of the tolerance.
PROMISING = 0.25

#: A step, the change of gradient over it, and their product.
Pair = tuple[Floats, Floats, float]


def lbfgs(oracle: Oracle, search: Search) -> None:
    """Take quasi-Newton steps until the kinks, which many rows make tiny, start to matter.

    SciPy's L-BFGS calls a second BLAS, whose threads fight NumPy's and triple the time.
    """
    pairs: deque[Pair] = deque(maxlen=MEMORY)
    g = oracle.objective.regularizer
    kinks, is_penalised = g.weights / oracle.objective.scale, g.penalised
    for _ in range(MAX_STEPS):
        start = oracle.best
        steepest = start.gradient - (start.x == 0) * start.gradient.clip(-kinks, kinks)
        orthant = np.where(start.x == 0, -steepest, start.x)
        gap = float(steepest.dot(steepest))
        search.step(gap)
        # Where the optimum is shallow, δ = 0 is within the tolerance, but a step does better.
        if gap < PROMISING * search.tol * oracle.size and oracle.delta.any():
            if oracle.objective is not search.objective:  # Other columns may have to join.
                return
            search.attempt(oracle.delta, *oracle.best_duals)
        if search.done:
            return
        direction = _two_loops(steepest, pairs)
        for length in LENGTHS:
            x = start.x - length * direction
            x[is_penalised & (x * orthant <= 0)] = 0
            if (cut := oracle(x)) is oracle.best:
                break
        else:
            return
        step, change = cut.x - start.x, cut.gradient - start.gradient
        change -= kinks * (np.sign(cut.x) - np.sign(start.x))
        change[is_penalised & (step == 0)] = 0
        if (curvature := float(step.dot(change))) > 0:
            pairs.append((step, change, curvature))


def _two_loops(gradient: Floats, pairs: deque[Pair]) -> Floats:
    """Multiply by the inverse Hessian that recent steps and changes of gradient imply."""
    if not pairs:
        return gradient / max(1.0, float(np.linalg.norm(gradient)))
    direction, shares = gradient.copy(), []
    for step, change, curvature in reversed(pairs):
        shares.append(step.dot(direction) / curvature)
        direction -= shares[-1] * change
    _, change, curvature = pairs[-1]
    direction *= curvature / change.dot(change)
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - change.dot(direction) / curvature) * step
    return direction
