"""The duality-gap certificate, which alone decides whether any solver has converged."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .core.duality import Bound, lower_bound, relative_gap, repaired
from .core.objective import Evaluation, Objective
from .data.arrays import Floats, Mask
from .data.rounding import (
    VALUE_ROUNDING,
    WEIGHTLESS,
    clear_height,
    magnitude,
    tie_width,
)
from .data.weights import with_absent_rows
from .problem import Problem
from .solution import LogRatio, Solution

DEFAULT_TOL = 1e-7
#: Exact zeros may cost at most this share of what δ gains over 0, however small that is.
ZEROS_COST = 1e-3
#: Where they cost more, as among nearly equal columns, those that are this much clearer are tried.
ZEROS_MARGINS = (1.0, 10.0, 100.0, 1000.0)


class Proof(NamedTuple):
    """A primal point, and a lower bound to compare it with."""

    point: Evaluation
    bound: Bound

    @property
    def relative_gap(self) -> float:
        return relative_gap(self.point.value, self.bound.value)


def prove(
    objective: Objective, delta: Floats, w: Floats | None, pi: Floats | None, tol: float
) -> Proof:
    """Make the best proof that a nearly optimal δ, w and π allow. The default ones are δ's own."""
    point = feasible_point(objective, delta)
    w = point.w if w is None else objective.keep_set.nearest(w)
    pi = point.pi if pi is None else pi / pi.sum()
    return polished(objective, Proof(point, lower_bound(objective, w, pi, point.delta)), tol)


@np.errstate(all="ignore")
def prove_interior(
    objective: Objective, delta: Floats, w: Floats, pi: Floats | None, tol: float
) -> Proof:
    """Try w with the rows that are clear of the threshold at their bounds, and then as it is.

    An interior point leaves every weight a little inside its bounds, which adds up in the gap.
    """
    point = objective.evaluate(delta)
    clear = np.abs(point.log_ratios - point.threshold) > math.sqrt(tol) * magnitude(point.value)
    # The rows near the threshold share what is left in the same proportions as before.
    left, given = point.w[~clear].sum(), w[~clear].sum()
    settled = np.where(clear, point.w, w * (left / given if given > 0 else 1))
    if (proof := prove(objective, delta, settled, pi, tol)).relative_gap <= tol:
        return proof
    return min(prove(objective, delta, w, pi, tol), proof, key=lambda x: x.relative_gap)


def feasible_point(objective: Objective, delta: Floats) -> Evaluation:
    """Evaluate P at a feasible point near δ. Where none is found, P is infinite."""
    nearest = objective.nearest(delta)
    if nearest is None:
        return objective.evaluate(delta)._replace(value=math.inf)
    return objective.evaluate(nearest)


def price_of_zeros(value: float, tol: float) -> float:
    """Return by how much P may rise from this value for the sake of exact zeros."""
    return min(tol * magnitude(value), ZEROS_COST * abs(value) + VALUE_ROUNDING)


def polished(objective: Objective, proof: Proof, tol: float) -> Proof:
    """Repair the dual variables if the gap needs it, and make exact the zeros that they show."""
    g, point = objective.regularizer, proof.point
    if proof.relative_gap > tol and proof.bound.value < objective.value_at_zero - tol:
        goal = point.value - tol * magnitude(point.value)
        proof = Proof(point, repaired(objective, point.delta, proof.bound, goal))
    if objective.user_model is not None:  # What follows takes g to be least at 0.
        return _snapped(objective, proof, tol)
    if proof.bound.value >= -tol and not point.value < -VALUE_ROUNDING:
        return Proof(objective.evaluate(np.zeros(len(point.delta))), proof.bound)
    if proof.relative_gap > tol:
        return proof
    for margin in ZEROS_MARGINS:
        removed = g.removed(point.delta, proof.bound.v, objective.scale, margin)
        if not point.delta[removed].any():
            break
        delta = np.where(removed, 0.0, point.delta)
        if delta.any() and g.ball_multiplier(point.delta, proof.bound.v) > 0:
            delta *= np.abs(point.delta).sum() / np.abs(delta).sum()  # Stay on the ball's surface.
        sparser = objective.evaluate(delta)
        if sparser.value <= point.value + price_of_zeros(point.value, tol):
            return Proof(sparser, proof.bound)
    return proof


def _snapped(objective: Objective, proof: Proof, tol: float) -> Proof:
    """Make exact the zeros and bounds that a user's cone program shows, if that keeps the proof."""
    assert objective.user_model is not None
    if proof.bound.cones is None or proof.relative_gap > tol:
        return proof
    delta = objective.user_model.program.snapped(proof.point.delta, proof.bound.cones[0])
    if np.array_equal(delta, proof.point.delta) or objective.violation(delta):
        return proof
    snapped = Proof(objective.evaluate(delta), proof.bound)
    is_cheap = snapped.point.value <= proof.point.value + price_of_zeros(proof.point.value, tol)
    return snapped if is_cheap and snapped.relative_gap <= tol else proof


def trimmed_rows(log_ratios: Floats, t: float, value: float, w: Floats, a: Floats) -> Mask:
    """Mark the rows that are clearly above the threshold, or above it and weightless.

    Rows that tie with t at the optimum scatter around it at a δ nearby. Most keep some weight.
    So may a light row that is clearly above it, at too little cost for the gap to show.
    `value` is P.
    """
    is_weightless = (log_ratios > t + tie_width(t, value)) & (w <= WEIGHTLESS * a)
    return is_weightless | (log_ratios > t + clear_height(t, value))


def as_solution(problem: Problem, proof: Proof, tol: float) -> Solution:
    """Write a proof out in the variables of (8)."""
    point, bound = proof
    a, b = problem.shares
    t = point.threshold
    log_ratio = LogRatio(point.delta, point.log_normalizer, problem.centre, problem.input_names)
    log_ratios = point.log_ratios if a.all() else log_ratio(problem.numerator)
    w = with_absent_rows(bound.w, a)
    return solution_of(
        problem,
        log_ratio,
        point.value,
        bound,
        tol,
        threshold=t,
        slack=np.maximum(t - log_ratios, 0),
        keep_weights=w,
        probabilities=with_absent_rows(bound.pi, b),
        trimmed=trimmed_rows(log_ratios, t, point.value, w, a),
    )


def solution_of(
    problem: Problem, log_ratio: LogRatio, value: float, bound: Bound, tol: float, **rows: Any
) -> Solution:
    """Return the solution at which P has this value, given its t and its results per row."""
    return Solution(
        delta=log_ratio.delta + 0.0,  # No −0.
        log_normalizer=log_ratio.log_normalizer + float(problem.centre @ log_ratio.delta),
        objective=value,
        lower_bound=bound.value,
        dual_residual=bound.residual,
        converged=relative_gap(value, bound.value) <= tol,
        lam=problem.penalty.lam if problem.penalty else 0.0,
        cone_point=bound.cones and bound.cones[0],
        cone_duals=bound.cones and bound.cones[1],
        centred_log_ratio=log_ratio,
        **rows,
    )
