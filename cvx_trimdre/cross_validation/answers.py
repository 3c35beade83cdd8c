"""Run one solver, and work out what its answer shows before it is compared with any other."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ..core.objective import Evaluation
from ..data.rounding import magnitude
from ..data.validation import check_vector
from ..errors import ConvergenceError, InfeasibleProblemError, UnboundedProblemError
from ..problem import Problem, check_coefficients
from ..solution import Solution
from .claims import false_claims, proved_bound

#: From a problem to a `Solution` or a bare δ.
Solver: TypeAlias = Callable[[Problem], Any]

#: Ten times the solvers' default tolerance. A `Solution` does not say at which tolerance it
#: converged, so its claims are never judged more strictly than this.
DEFAULT_CHECK_TOL = 1e-6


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
