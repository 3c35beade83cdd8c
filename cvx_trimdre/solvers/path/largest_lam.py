"""The least λ at which a sparse penalty sets every penalised coefficient to 0."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...certificate import DEFAULT_TOL, Proof, prove
from ...core.objective import Objective, Unbounded
from ...core.trimming import threshold
from ...data.arrays import Floats
from ...data.matrices import Dense
from ...problem import Problem
from ...regularizer import Regularizer
from ..newton import solver as newton
from ..run import Run, unbounded_error
from ..working_set import cautious_duals

#: The search ends when the bounds on λ agree to this share.
PRECISION = 1e-6
#: Or when λ is this small beside the columns' spreads, and so is 0 but for rounding.
NOTHING = 1e-7
MAX_ROUNDS, MAX_STEPS = 30, 300


@np.errstate(all="ignore")
def largest_lam(problem: Problem) -> tuple[float, Floats, Floats]:
    """Return that λ for a problem whose own λ is 1, with the δ and the w that are optimal there.

    It is ``min ‖F_pᵀw − ν·F_qᵀπ‖`` over the optimal w, in the penalty's dual norm. The value
    returned is that of the w returned, so it is never too small.
    """
    objective = problem._objective
    free = objective.regularizer.weights == 0
    delta, (w, pi) = np.zeros(len(free)), cautious_duals(objective)
    point = objective.evaluate(delta)
    if free.any():
        part = objective.restricted(np.flatnonzero(free))
        try:
            point, bound = _solved(problem, replace(part, origin=None))
        except Unbounded as found:
            raise unbounded_error(problem, part.embed(found.direction)) from None
        delta, w, pi = part.embed(point.delta), bound.w, bound.pi

    # Only the rows that tie with the threshold have a choice of weight. At δ = 0, all do.
    tied = np.abs(point.log_ratios - threshold(point.log_ratios, objective.nu)) <= PRECISION
    share = float(tied.mean())
    nu = min(1.0, w[tied].sum() / share)
    target = -objective.imbalance(w * ~tied, pi) / (share * nu)
    rows = objective.p if tied.all() else objective.p.rows(np.flatnonzero(tied))
    slope = replace(objective, p=rows, q=Dense(target[None]), nu=nu)
    lam, tied_weights = _least_dual_norm(problem, slope, w[tied] / share)
    w[tied] = share * tied_weights
    if not delta.any() and _needs_no_penalty(objective, w):
        lam = 0.0
    return share * lam, delta, w


def _least_dual_norm(problem: Problem, slope: Objective, w: Floats) -> tuple[float, Floats]:
    """Minimise the dual norm of v over W, by Dinkelbach's method, and return it with its w.

    The denominator is one row, so the loss is homogeneous. Every w then bounds the least norm
    from above, and every direction from below; a solve with a ridge added gives one of each.
    """
    g = slope.regularizer
    norm, penalised = Regularizer(g.weights, groups=g.groups), g.weights > 0

    def dual_norm(v: Floats) -> float:
        return float(np.max(norm.magnitudes(v)[penalised] / g.weights[penalised]))

    lower, upper = 0.0, dual_norm(slope.imbalance(w, np.ones(1)))
    for _ in range(MAX_ROUNDS):
        width = upper - lower
        if width <= PRECISION * upper or np.all(upper * g.weights <= NOTHING * slope.spread):
            break
        weights, ridge = max(lower, upper / 4) * g.weights, (upper * g.weights.max()) ** 2
        surrogate = replace(slope, regularizer=replace(norm, weights=weights, ridge=ridge))
        point, bound = _solved(problem, surrogate)
        if (size := norm.evaluate(point.delta)[0]) > 0:
            lower = max(lower, float(point.w @ point.log_ratios) / size)
        balanced = np.all(np.abs(bound.v) <= 10 * PRECISION * slope.spread, where=~penalised)
        if balanced and dual_norm(bound.v) < upper:
            upper, w = dual_norm(bound.v), bound.w
        if upper - lower == width:
            break
    return upper, w


def _needs_no_penalty(objective: Objective, w: Floats) -> bool:
    n_q, m = objective.q.shape
    v = objective.imbalance(w, np.full(n_q, 1 / n_q))
    if np.any(np.abs(v) > np.sqrt(DEFAULT_TOL) * objective.spread):
        return False
    bare = replace(objective, regularizer=Regularizer(np.zeros(m)))
    return prove(bare, np.zeros(m), w, None, DEFAULT_TOL).bound.value >= -DEFAULT_TOL


def _solved(problem: Problem, objective: Objective) -> Proof:
    """Return the best proof within a fixed budget. What is built on it is certified later."""
    run = Run.auxiliary(problem, objective, PRECISION**2, MAX_STEPS)
    newton.minimise(run, run.best_delta, None)
    return run.best_proof()
