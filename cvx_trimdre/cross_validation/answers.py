"""Run one solver, and work out what its answer shows before it is compared with any other."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ..core.duality import lower_bound
from ..core.objective import Evaluation
from ..data.arrays import Floats
from ..data.foreign import on_host
from ..data.rounding import SUM_ROUNDING, WEIGHTLESS, clear_height, magnitude, tie_width
from ..data.validation import check_vector
from ..errors import ConvergenceError, InfeasibleProblemError, UnboundedProblemError
from ..problem import Problem, check_coefficients
from ..solution import Solution

#: From a problem to a `Solution` or a bare δ.
Solver: TypeAlias = Callable[[Problem], Any]

#: Ten times the solvers' default tolerance. A `Solution` does not say at which tolerance it
#: converged, so its claims are never judged more strictly than this.
DEFAULT_CHECK_TOL = 1e-6
#: Stands in for a lower bound of −inf, which is always true.
NO_BOUND = -1e100


@dataclass
class SolverAnswer:
    """What one solver gave. A fault is something false, and a doubt is a lack of an answer."""

    name: str
    seconds: float = 0.0
    faults: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    unbounded: bool = False
    infeasible: bool = False
    point: Evaluation | None = None
    solution: Solution | None = None
    bound: float = -math.inf

    @property
    def gave_up(self) -> bool:
        """Whether the solver itself says that its δ may not be optimal."""
        return self.solution is not None and not self.solution.converged


def ask(problem: Problem, name: str, solver: Solver, tol: float) -> SolverAnswer:
    """Run the solver, and check its proofs and its claims."""
    answer, started = SolverAnswer(name), time.perf_counter()
    try:
        result = solver(problem)
    except Exception as error:  # A solver's failure is a finding, whatever its kind.
        result = error
    answer.seconds = time.perf_counter() - started
    try:
        with np.errstate(all="ignore"):
            if isinstance(result, Exception):
                _read_error(problem, result, answer, tol)
            else:
                _read_result(problem, result, answer, tol)
    except (TypeError, ValueError) as error:
        answer.faults.append(f"its answer is not usable: {error}")
    return answer


def _read_error(problem: Problem, error: Exception, answer: SolverAnswer, tol: float) -> None:
    if isinstance(error, UnboundedProblemError):
        direction = check_vector("direction", error.direction, problem.n_features)
        answer.unbounded = problem.centred.falls_forever(direction)
        if not answer.unbounded:
            answer.faults.append("it calls the problem unbounded, but its direction is no proof")
    elif isinstance(error, InfeasibleProblemError):
        if (program := problem.cone_program) is not None:
            y = check_vector("cone_duals", error.cone_duals, len(program.b))
            answer.infeasible = program.proves_infeasible(y)
        if not answer.infeasible:
            answer.faults.append("it calls the problem infeasible, but its cone_duals are no proof")
    else:
        answer.doubts.append(f"it raised {type(error).__name__}: {error}")
        if isinstance(error, ConvergenceError) and isinstance(error.solution, Solution):
            _read_result(problem, error.solution, answer, tol)


def _read_result(problem: Problem, result: Any, answer: SolverAnswer, tol: float) -> None:
    answer.solution = solution = result if isinstance(result, Solution) else None
    delta = check_coefficients(problem, "delta", result if solution is None else solution.delta)
    if violation := problem.centred.violation(delta, tol):
        # That no feasible point was found nearby does not show that there is none.
        model = problem.centred.user_model
        if model is None or model.breaks(delta, tol):
            reasons = answer.doubts if answer.gave_up else answer.faults
            reasons.append(f"its delta {violation}")
        else:
            answer.doubts.append(
                "its delta is shown neither to meet the constraints nor to break them"
            )
        return
    answer.point = point = problem.centred.evaluate(delta)
    if solution is not None:
        allowed = max(tol, DEFAULT_CHECK_TOL) * magnitude(point.value)
        answer.bound = proved_bound(problem, point, solution)
        answer.faults += false_claims(problem, point, solution, answer.bound, allowed)


def proved_bound(problem: Problem, point: Evaluation, solution: Solution) -> float:
    """Return the lower bound that the solution's dual variables prove as they stand."""
    try:
        w, pi = _duals(problem, solution)
        if (program := problem.cone_program) is None:
            return lower_bound(problem.centred, w, pi, point.delta).value
        given: Any = solution.cone_point, solution.cone_duals
        x = check_vector("cone_point", given[0], len(program.c))
        y = check_vector("cone_duals", given[1], len(program.b)) if len(program.b) else np.zeros(0)
    except (TypeError, ValueError):
        return -math.inf
    return lower_bound(problem.centred, w, pi, point.delta, cones=(x, y)).value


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
