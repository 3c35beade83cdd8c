"""The least λ at which a sparse penalty sets every penalised coefficient to 0."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...certificate import DEFAULT_TOL, Proof, prove
from ...core.objective import Objective, Unbounded
from ...core.sample import Sample
from ...data.arrays import Floats
from ...data.matrices.matrix import Dense
from ...regularizer import Regularizer
from ..newton.solver import minimise
from ..search import Search

#: The search ends when the bounds on λ agree to this share.
PRECISION = 1e-6
#: Or when λ is this small beside the columns' spreads, and so is 0 but for rounding.
NOTHING = 1e-7
#: An unpenalised column counts as balanced within this share of its spread.
BALANCED = 10 * PRECISION
#: Until a better lower bound is known, a round tries this share of the upper one.
FIRST_GUESS = 0.25
#: The search converges superlinearly, so these limits only end one that rounding has stalled.
MAX_ROUNDS, MAX_STEPS = 30, 300


@np.errstate(all="ignore")
def largest_lam(objective: Objective) -> tuple[float, Floats, Floats]:
    """Return that λ for an objective whose own λ is 1, with the δ and w that are optimal there.

    It is ``min ‖F_pᵀw − ν·F_qᵀπ‖`` over the optimal w, in the penalty's dual norm. The value
    returned is that of the w returned, so it is never too small.
    """
    delta, w, pi, log_ratios = _fit_unpenalised(objective)
    # Only the rows that tie with the threshold have a choice of weight. At δ = 0, all do.
    tied = np.abs(log_ratios - objective.keep_set.threshold(log_ratios)) <= PRECISION
    share = float(objective.p.weights[tied].sum())
    # The loss's derivative along a direction, over that share, is an objective itself. The tied
    # rows are still trimmed. All other terms are linear, like the log normaliser of a single row.
    nu = min(1.0, w[tied].sum() / share)
    linear = -objective.imbalance(np.where(tied, 0.0, w), pi) / (share * nu)
    rows = objective.p if tied.all() else objective.p.select(np.flatnonzero(tied))
    derivative = replace(objective, p=rows, q=Sample(Dense(linear[None]), np.ones(1)), nu=nu)
    lam, tied_weights = _least_dual_norm(derivative, w[tied] / share)
    w = w.copy()
    w[tied] = share * tied_weights
    if not delta.any() and _needs_no_penalty(objective, w):
        lam = 0.0
    return share * lam, delta, w


def _fit_unpenalised(objective: Objective) -> tuple[Floats, Floats, Floats, Floats]:
    """Return δ, w, π and the log ratios at the optimum over the unpenalised columns alone."""
    free = np.flatnonzero(~objective.regularizer.penalised)
    if not len(free):
        zero, ties = np.zeros(len(objective.spread)), np.zeros_like(objective.p.weights)
        return zero, objective.cautious_weights(), objective.q.weights, ties
    part = objective.restricted(free)
    try:
        point, bound = _solved(replace(part, origin=None))
    except Unbounded as found:
        raise Unbounded(part.embed(found.direction)) from None
    return part.embed(point.delta), bound.w, bound.pi, point.log_ratios


def _least_dual_norm(derivative: Objective, w: Floats) -> tuple[float, Floats]:
    """Minimise the dual norm of v over W, by Dinkelbach's method, and return it with its w.

    The loss is homogeneous. Every w then bounds the least norm from above, and every direction
    from below; a solve with a ridge added gives one of each.
    """
    g, spread = derivative.regularizer, derivative.spread
    limits = g.magnitudes(g.boundary(np.ones(len(g))))  # The dual ball's extent in each column.
    lower, upper = 0.0, g.dual_norm(derivative.imbalance(w, derivative.q.weights))
    for _ in range(MAX_ROUNDS):
        width = upper - lower
        if width <= PRECISION * upper or np.all(upper * limits <= NOTHING * spread):
            break
        weights = max(lower, FIRST_GUESS * upper) * g.weights
        trial = Regularizer(weights, ridge=(upper * limits.max()) ** 2, groups=g.groups)
        point, bound = _solved(replace(derivative, regularizer=trial))
        if (size := g.norm(point.delta)) > 0:
            lower = max(lower, float(point.w @ point.log_ratios) / size)
        balanced = np.all(np.abs(bound.v) <= BALANCED * spread, where=~g.penalised)
        if balanced and g.dual_norm(bound.v) < upper:
            upper, w = g.dual_norm(bound.v), bound.w
        if upper - lower == width:
            break
    return upper, w


def _needs_no_penalty(objective: Objective, w: Floats) -> bool:
    v = objective.imbalance(w, objective.q.weights)
    if np.any(np.abs(v) > np.sqrt(DEFAULT_TOL) * objective.spread):
        return False
    zero = np.zeros(len(v))
    bare = replace(objective, regularizer=Regularizer(zero))
    return prove(bare, zero, w, None, DEFAULT_TOL).bound.value >= -DEFAULT_TOL


def _solved(objective: Objective) -> Proof:
    """Return the best proof within a fixed budget. What is built on it is certified later."""
    search = Search(objective, PRECISION**2, MAX_STEPS)
    minimise(search, search.best_delta, None)
    return search.best_proof()
