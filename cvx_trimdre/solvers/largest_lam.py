"""The least λ at which a sparse penalty sets every penalised coefficient to 0."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..certificate import DEFAULT_TOL, Proof, prove
from ..matrices import Dense
from ..objective import Objective, Unbounded
from ..problem import Problem
from ..regularizer import Regularizer
from ..trimming import keep_weights
from . import newton
from .run import Run, unbounded_error
from .working_set import cautious_duals

#: The search ends when the bounds on λ agree to this share.
PRECISION = 1e-6
MAX_ROUNDS, MAX_STEPS = 30, 300


@np.errstate(all="ignore")
def largest_lam(problem: Problem) -> tuple[float, Floats, Floats]:
    """Return that λ for a problem whose own λ is 1, with the δ and the w that are optimal there.

    It is ``min over W of ‖F_pᵀw − ν·mean(F_q)‖``, in the penalty's dual norm. Every w bounds it
    from above, and every direction from below. Both come from the problem with the denominator
    replaced by its mean, whose loss is P's slope at 0 (Dinkelbach's method).
    """
    objective, g = problem._objective, problem._objective.regularizer
    norm, penalised = Regularizer(g.weights, groups=g.groups), g.weights > 0
    zero = np.zeros(len(penalised))

    def dual_norm(v: Floats) -> float:
        return float(np.max(norm.magnitudes(v)[penalised] / g.weights[penalised]))

    w, uniform = cautious_duals(objective)
    if not penalised.all():
        free = objective.restricted(np.flatnonzero(~penalised))
        try:
            point, bound = _solved(problem, replace(free, origin=None))
        except Unbounded as found:
            raise unbounded_error(problem, free.embed(found.direction)) from None
        w = bound.w
        if point.delta.any():
            v, delta = objective.imbalance(w, bound.pi), free.embed(point.delta)
            return max(0.0, dual_norm(v - g.ball_multiplier(delta, v) * g.signs(v))), delta, w

    mean = objective.q.transposed_times(uniform)
    flat = replace(objective, q=Dense(mean[None]))
    lower, upper = 0.0, dual_norm(flat.imbalance(w, np.ones(1)))
    for _ in range(MAX_ROUNDS):
        if upper - lower <= PRECISION * upper:
            break
        lam = max(lower, upper / 4)
        ridge = (upper * float(g.weights.max())) ** 2
        surrogate = replace(flat, regularizer=replace(norm, weights=lam * g.weights, ridge=ridge))
        point, bound = _solved(problem, surrogate)
        width = upper - lower
        if (size := norm.evaluate(point.delta)[0]) > 0:
            scores = objective.p.times(point.delta) - mean @ point.delta
            lower = max(lower, float(keep_weights(scores, objective.nu) @ scores) / size)
        balanced = np.all(np.abs(bound.v) <= 10 * PRECISION * objective.spread, where=~penalised)
        if balanced and dual_norm(bound.v) < upper:
            upper, w = dual_norm(bound.v), bound.w
        if lower == 0 and _needs_no_penalty(objective, w):
            return 0.0, zero, w
        if upper - lower == width:
            break
    return upper, zero, w


def _needs_no_penalty(objective: Objective, w: Floats) -> bool:
    zero = np.zeros(len(objective.spread))
    bare = replace(objective, regularizer=Regularizer(zero))
    return len(zero) < len(w) and prove(bare, zero, w, None, DEFAULT_TOL).bound.value > -DEFAULT_TOL


def _solved(problem: Problem, objective: Objective) -> Proof:
    """Return the best proof within a fixed budget. What is built on it is certified later."""
    run = Run.auxiliary(problem, objective, PRECISION**2, MAX_STEPS)
    newton.minimise(run, run.best_delta, None)
    return run.best_proof()
