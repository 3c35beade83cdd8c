"""Compare what a `Solution` says about itself with its δ and its dual variables."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ..core.duality import lower_bound
from ..core.objective import Evaluation
from ..data.arrays import Floats
from ..data.foreign import on_host
from ..data.rounding import SUM_ROUNDING, WEIGHTLESS, clear_height, tie_width
from ..data.validation import check_vector
from ..problem import Problem
from ..solution import Solution

#: Stands in for a lower bound of −inf, which is always true.
NO_BOUND = -1e100


def proved_bound(problem: Problem, point: Evaluation, solution: Solution) -> float:
    """Return the lower bound that the solution's dual variables prove as they stand."""
    try:
        w, pi = _duals(problem, solution)
        if (program := problem.cone_program) is None:
            return lower_bound(problem.centred, w, pi, point.delta).value
        x = _cone_vector(solution, "cone_point", len(program.c))
        y = _cone_vector(solution, "cone_duals", len(program.b))
    except (TypeError, ValueError):
        return -math.inf
    return lower_bound(problem.centred, w, pi, point.delta, cones=(x, y)).value


def _cone_vector(solution: Solution, name: str, length: int) -> Floats:
    return check_vector(name, getattr(solution, name), length) if length else np.zeros(0)


def _duals(problem: Problem, solution: Solution) -> tuple[Floats, Floats]:
    duals = []
    for sample, name in enumerate(("keep_weights", "probabilities")):
        values = getattr(solution, name)
        duals.append(problem.per_row(name, values, sample))
        if np.asarray(on_host(name, values))[problem.sample_weight[sample] == 0].any():
            raise ValueError(f"its {name} are not 0 on the rows of weight 0")
    return duals[0], duals[1]


def false_claims(
    problem: Problem, point: Evaluation, solution: Solution, proved: float, allowed: float
) -> Iterator[str]:
    """Yield each claim that is off by more than `allowed`. Any NaN makes a claim false."""
    objective = problem.centred
    nu, log_ratios = objective.nu, point.log_ratios
    try:
        slack = problem.per_row("slack", solution.slack, 0)
        trimmed = problem.per_row("trimmed", solution.trimmed, 0) > 0
        w, pi = _duals(problem, solution)
        stated, t, bound = check_vector(
            "(objective, threshold, lower_bound)",
            [solution.objective, solution.threshold, max(solution.lower_bound, NO_BOUND)],
        )
    except (TypeError, ValueError) as error:
        yield str(error)
        return

    if abs(stated - point.value) > allowed:
        yield f"it states the objective {stated:.10g}, but its delta has {point.value:.10g}"
    normalizer = point.log_normalizer + problem.centre @ point.delta
    digits = SUM_ROUNDING * np.abs(problem.centre) @ np.abs(point.delta)
    if not abs(solution.log_normalizer - normalizer) <= allowed + digits:
        yield f"it states the log_normalizer {solution.log_normalizer:.10g}, not {normalizer:.10g}"
    # Each row is allowed its own rounding, which for a far row exceeds `allowed`.
    rounding = allowed + SUM_ROUNDING * np.abs(log_ratios)
    least = min(t, slack.min()) if problem.cone_program is None else slack.min()
    if least < -allowed or np.any(log_ratios < t - slack - rounding):
        yield "its threshold and slacks are infeasible in (8)"
    value = objective.p.weights @ slack - nu * t + point.penalty
    if abs(value - point.value) > allowed:
        yield f"its threshold and slacks give (8) the value {value:.10g}, not {point.value:.10g}"
    weightless = w <= WEIGHTLESS * objective.p.weights
    above = log_ratios - t - tie_width(t, point.value)
    may_tie = log_ratios - t < clear_height(t, point.value) - rounding
    if np.any(np.where(trimmed, t - log_ratios, weightless * above) > rounding):
        yield "the rows that it calls trimmed are not those above its threshold"
    elif np.any(trimmed & may_tie & ~weightless):
        yield "some rows that it calls trimmed carry weight"
    if not objective.keep_set.contains(w):
        yield (
            "its keep_weights must lie between 0 and each row's share of the weight, "
            f"and sum to nu = {nu:g} (sum {w.sum():g})"
        )
    elif solution.converged and (w - point.w) @ log_ratios > allowed:
        yield "its keep_weights do not keep the rows with the smallest log ratios"
    if objective.q.divergence(pi) == math.inf:
        yield "its probabilities are not a distribution"
    if bound > max(proved + allowed, NO_BOUND):
        yield f"it states the lower bound {bound:.10g}, but proves only {proved:.10g}"
    if solution.converged and not point.value - proved <= allowed:
        yield f"it claims to be optimal, but proves only a gap of {point.value - proved:.2g}"
