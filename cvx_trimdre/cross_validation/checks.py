"""Run solvers on one problem, and judge their objectives, their optima and their claims."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..core.objective import Evaluation
from ..data.rounding import magnitude
from ..data.validation import check_vector
from ..errors import UnboundedProblemError
from ..problem import Problem, check_coefficients, check_problem, describe_columns
from ..solution import Solution
from ..solvers.newton.solver import solve_newton
from ..solvers.reference.solver import MAX_SIZE, check_size, solve_reference
from ..solvers.run import progress_bar
from ..solvers.subgradient.solver import solve_subgradient
from .claims import false_claims, proved_bound
from .report import CrossValidationReport, SolverResult

#: The gap that any solver is allowed, relative to max(1, |P|).
TOLERANCE = 1e-6
#: A difference in a coefficient, times its column's spread, that is worth a note.
VISIBLE = 0.05
DEFAULT_SOLVERS: Mapping[str, Callable[[Problem], Any]] = {
    "subgradient": solve_subgradient,
    "newton": solve_newton,
}


@dataclass
class _Answer:
    """What one solver gave, before it is compared with the others."""

    name: str
    seconds: float = 0.0
    reasons: list[str] = field(default_factory=list)
    unbounded: bool = False
    point: Evaluation | None = None
    solution: Solution | None = None
    bound: float = -math.inf


def cross_validate_solvers(
    problem: Problem,
    solvers: Mapping[str, Callable[[Problem], Any]] | None = None,
    *,
    max_size: int | None = MAX_SIZE,
    progress: bool = False,
) -> CrossValidationReport:
    """Check that solvers reach the same optimum as the CVXPY reference, and tell the truth.

    This is not k-fold validation. Each solver's δ must pass three checks:

    1. P(δ) is within ``1e-6·max(1, |P|)`` of the best certified lower bound.
    2. Its fitted distribution π is as close to the reference's as that gap implies. The δ
       themselves may differ, since the optimal δ need not be unique.
    3. If it returns a `Solution`, the objective, t, slacks, weights and bound in it are true.

    Parameters
    ----------
    problem : Problem
    solvers : mapping of names to callables, optional
        Each takes the problem and returns a `Solution` or a bare δ. One that raises is a failed
        row. The default is the subgradient and the Newton solver. The reference always runs.
    max_size : int or None
        As in `solve_reference`.
    progress : bool
        Show a progress bar over the solvers, on standard error.

    Returns
    -------
    CrossValidationReport

    Raises
    ------
    ProblemTooLargeError
        If the problem is past the reference solver's limit.
    """
    check_problem(problem)
    if solvers is None:
        solvers = DEFAULT_SOLVERS
    if not isinstance(solvers, Mapping) or not all(map(callable, solvers.values())):
        raise TypeError(
            'solvers must map names to callables, as in {"mine": lambda problem: delta}'
        )
    if not solvers:
        raise ValueError("solvers is empty, so there is nothing to compare with the reference")
    if "reference" in solvers:
        raise ValueError("solvers cannot use the name 'reference', which always runs")
    check_size(problem, max_size)

    everyone: dict[str, Callable[[Problem], Any]] = {
        "reference": partial(solve_reference, max_size=max_size),
        **solvers,
    }
    answers = []
    with progress_bar("cross-validate", " solvers", len(everyone), shown=progress) as bar:
        for name, solver in everyone.items():
            bar.set_postfix_str(f"running {name}")
            answers.append(_ask(problem, str(name), solver))
            bar.update()
    bound, unbounded = max(a.bound for a in answers), any(a.unbounded for a in answers)
    with np.errstate(all="ignore"):
        rows = tuple(_judge(problem, a, answers[0].point, bound, unbounded) for a in answers)
    return CrossValidationReport(repr(problem), rows, bound, tuple(_flat_notes(problem, rows)))


def _ask(problem: Problem, name: str, solver: Callable[[Problem], Any]) -> _Answer:
    answer, started = _Answer(name), time.perf_counter()
    try:
        result = solver(problem)
    except UnboundedProblemError as error:
        result = error
    except Exception as error:  # A solver's failure is a finding, whatever its kind.
        reason = f"it raised {type(error).__name__}: {error}"
        return _Answer(name, time.perf_counter() - started, [reason])
    answer.seconds = time.perf_counter() - started
    try:
        with np.errstate(all="ignore"):
            _read(problem, result, answer)
    except (TypeError, ValueError) as error:
        answer.reasons.append(f"its answer is not usable: {error}")
    return answer


def _read(problem: Problem, result: Any, answer: _Answer) -> None:
    objective, g, m = problem.centred, problem.centred.regularizer, problem.n_features
    if isinstance(result, UnboundedProblemError):
        answer.unbounded = objective.falls_forever(check_vector("direction", result.direction, m))
        if not answer.unbounded:
            answer.reasons.append("it calls the problem unbounded, but its direction is no proof")
        return
    answer.solution = solution = result if isinstance(result, Solution) else None
    delta = check_coefficients(problem, "delta", result if solution is None else solution.delta)
    if violation := g.violation(delta):
        answer.reasons.append(f"its delta {violation}")
        return
    answer.point = point = objective.evaluate(delta)
    if solution is not None:
        answer.bound = proved_bound(problem, point, solution)
        answer.reasons += false_claims(problem, point, solution, answer.bound, _allowed(point))


def _allowed(point: Evaluation) -> float:
    return TOLERANCE * magnitude(point.value)


def _judge(
    problem: Problem, answer: _Answer, reference: Evaluation | None, bound: float, unbounded: bool
) -> SolverResult:
    point, reasons = answer.point, []
    figures: dict[str, Any] = {}
    if point is not None:
        figures = {"delta": point.delta, "objective": point.value, "gap": point.value - bound}
        if unbounded:
            reasons.append("it returns a delta, but the problem is proved to be unbounded")
        elif bound == -math.inf:
            reasons.append("no solver gave a lower bound to hold its objective against")
        elif not abs(point.value - bound) <= _allowed(point) < math.inf:
            reasons.append(
                f"its objective is {point.value - bound:.2g} from the certified lower bound, "
                f"and {_allowed(point):.2g} is allowed"
            )
    if point is not None and reference is not None:
        figures |= _distances(problem, point, reference)
        # Pinsker's inequality, with P(δ) − P* ≥ ν·KL(π* ‖ π_δ).
        limit = sum(math.sqrt(2 * _allowed(x) / problem.nu) for x in (point, reference))
        if not figures["probability_distance"] <= limit:
            reasons.append(
                f"its fitted distribution is {figures['probability_distance']:.2g} from the "
                f"reference's, and {limit:.2g} is allowed"
            )
    return SolverResult(
        answer.name,
        answer.seconds,
        (*reasons, *answer.reasons),
        answer.unbounded,
        solution=answer.solution,
        **figures,
    )


def _distances(problem: Problem, point: Evaluation, reference: Evaluation) -> dict[str, Any]:
    t, t_reference = (problem.centred.keep_set.threshold(x.log_ratios) for x in (point, reference))
    above, above_reference = point.log_ratios - t, reference.log_ratios - t_reference
    # Log ratios are accurate only to about the square root of the gap.
    untied = np.minimum(np.abs(above), np.abs(above_reference)) > math.sqrt(_allowed(reference))
    effects = np.abs(point.delta - reference.delta) * problem.centred.spread
    return {
        "probability_distance": float(np.abs(point.pi - reference.pi).sum()),
        "delta_distance": float(effects.max()),
        "threshold_distance": abs(t - t_reference),
        "trimmed_difference": int(np.sum(untied & (above * above_reference < 0))),
    }


def _flat_notes(problem: Problem, rows: tuple[SolverResult, ...]) -> Iterator[str]:
    reference = rows[0].delta
    for row in rows[1:]:
        if row.passed and row.delta is not None and reference is not None:
            effects = np.abs(row.delta - reference) * problem.centred.spread
            if effects.max() > VISIBLE:
                yield (
                    f"The optimum is flat: {row.name} and the reference differ in "
                    f"{describe_columns(problem, effects)}, and both are optimal."
                )
