"""Hold what a `Solution` says about itself against its δ and its dual variables."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ..core.duality import in_keep_set, in_simplex, lower_bound
from ..core.objective import Evaluation, Objective
from ..data.validation import check_vector
from ..problem import Problem
from ..solution import Solution

#: Stands in for a lower bound of −inf, which is always true.
NO_BOUND = -1e100


def proved_bound(objective: Objective, point: Evaluation, solution: Solution) -> float:
    """Return the lower bound that the solution's dual variables prove as they stand."""
    try:
        w = check_vector("keep_weights", solution.keep_weights, len(point.w))
        pi = check_vector("probabilities", solution.probabilities, len(point.pi))
    except (TypeError, ValueError):
        return -math.inf
    return lower_bound(objective, w, pi, point.delta).value


def false_claims(
    problem: Problem, point: Evaluation, solution: Solution, proved: float, allowed: float
) -> Iterator[str]:
    """Yield each claim that is off by more than `allowed`. Any NaN makes a claim false."""
    objective = problem._objective
    nu, log_ratios, n = objective.nu, point.log_ratios, len(point.w)
    try:
        slack = check_vector("slack", solution.slack, n)
        w = check_vector("keep_weights", solution.keep_weights, n)
        pi = check_vector("probabilities", solution.probabilities, len(point.pi))
        trimmed = check_vector("trimmed", solution.trimmed, n) > 0
        stated, t, bound = check_vector(
            "(objective, threshold, lower_bound)",
            [solution.objective, solution.threshold, max(solution.lower_bound, NO_BOUND)],
        )
    except (TypeError, ValueError) as error:
        yield str(error)
        return

    if abs(stated - point.value) > allowed:
        yield f"it states the objective {stated:.10g}, but its delta has {point.value:.10g}"
    normalizer = point.log_normalizer + problem._centre @ point.delta
    digits = 1e-12 * np.abs(problem._centre) @ np.abs(point.delta)
    if not abs(solution.log_normalizer - normalizer) <= allowed + digits:
        yield f"it states the log_normalizer {solution.log_normalizer:.10g}, not {normalizer:.10g}"
    # Each row is allowed its own rounding, which for a far row exceeds `allowed`.
    rounding = allowed + 1e-12 * np.abs(log_ratios)
    if min(t, slack.min()) < -allowed or np.any(log_ratios < t - slack - rounding):
        yield "its threshold and slacks are infeasible in (8)"
    value = slack.mean() - nu * t + objective.regularizer.evaluate(point.delta)[0]
    if abs(value - point.value) > allowed:
        yield f"its threshold and slacks give (8) the value {value:.10g}, not {point.value:.10g}"
    if np.any(np.where(trimmed, t - log_ratios, log_ratios - t) > rounding):
        yield "the rows that it calls trimmed are not those above its threshold"
    if not in_keep_set(w, nu):
        yield f"its keep_weights must lie in [0, 1/n] and sum to nu = {nu:g} (sum {w.sum():g})"
    elif (w - point.w) @ log_ratios > allowed:
        yield "its keep_weights do not keep the rows with the smallest log ratios"
    if not in_simplex(pi):
        yield "its probabilities are not a distribution"
    if bound > max(proved + allowed, NO_BOUND):
        yield f"it states the lower bound {bound:.10g}, but proves only {proved:.10g}"
    if solution.converged and not point.value - proved <= allowed:
        yield f"it claims to be optimal, but proves only a gap of {point.value - proved:.2g}"
