"""L-BFGS, which goes first where the penalty is smooth. On tall data it does all the work."""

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


def lbfgs(oracle: Oracle, search: Search) -> None:
    """Take quasi-Newton steps until the kinks, which many rows make tiny, start to matter.

    SciPy's L-BFGS calls a second BLAS, whose threads fight NumPy's and triple the time.
    """
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    for _ in range(MAX_STEPS):
        start = oracle.best
        gap = float(start.gradient @ start.gradient)
        search.step(gap)
        # Where the optimum is shallow, δ = 0 is within the tolerance, but a step does better.
        if gap < PROMISING * search.tol * oracle.size and oracle.delta.any():
            search.attempt(oracle.delta, *oracle.best_duals)
        if search.done:
            return
        direction = _two_loops(start.gradient, pairs)
        for length in LENGTHS:
            if (cut := oracle(start.x - length * direction)) is oracle.best:
                break
        else:
            return
        step, change = cut.x - start.x, cut.gradient - start.gradient
        if step @ change > 0:
            pairs.append((step, change))


def _two_loops(gradient: Floats, pairs: deque[tuple[Floats, Floats]]) -> Floats:
    """Multiply by the inverse Hessian that recent steps and changes of gradient imply."""
    if not pairs:
        return gradient / max(1.0, float(np.linalg.norm(gradient)))
    direction, shares = gradient.copy(), []
    for step, change in reversed(pairs):
        shares.append(step @ direction / (step @ change))
        direction -= shares[-1] * change
    step, change = pairs[-1]
    direction *= step @ change / (change @ change)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - change @ direction / (step @ change)) * step
    return direction
