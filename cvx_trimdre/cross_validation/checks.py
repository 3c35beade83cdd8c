"""Run solvers on one problem, and judge their objectives, their optima and their claims."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..certificate import DEFAULT_TOL
from ..core.objective import Evaluation
from ..data.foreign import on_host
from ..data.rounding import RESIDUAL_ROUNDING, VALUE_ROUNDING, magnitude
from ..data.validation import check_number
from ..problem import Problem, check_problem
from ..solvers.automatic import solve
from ..solvers.newton.solver import solve_newton
from ..solvers.reference.solver import MAX_SIZE, check_size, solve_reference
from ..solvers.run import progress_bar
from ..solvers.subgradient.solver import solve_subgradient
from .answers import DEFAULT_CHECK_TOL, Solver, SolverAnswer, ask
from .flatness import explain_difference
from .report import CrossValidationReport, SolverResult

#: Our solvers aim at this share of the gap that is allowed, which leaves the rest to the others.
HEADROOM = 0.1
#: One closer look finds a shallow optimum's depth, and a second solves to a share of it.
CLOSER_LOOKS = 2
DEFAULT_SOLVERS: Mapping[str, Solver] = {"subgradient": solve_subgradient, "newton": solve_newton}
OURS = (solve, solve_newton, solve_reference, solve_subgradient)
#: The share of a shallow optimum's depth that a δ may miss. Near the optimum P is about
#: quadratic, so this allows an error of a tenth in δ.
DEPTH_SHARE = 0.01


class Evidence(NamedTuple):
    """The optimum lies between `bound` and `best`, unless it is proved not to exist."""

    bound: float
    best: float
    #: P(0), from which the optimum's depth is measured.
    origin: float
    #: Differences in P of up to this are rounding.
    noise: float
    tol: float
    unbounded: bool
    infeasible: bool

    @classmethod
    def of(cls, problem: Problem, answers: Sequence[SolverAnswer], tol: float) -> Evidence:
        origin = problem.objective(np.zeros(problem.n_features))
        bound = max(answer.bound for answer in answers)
        # A δ just outside the constraints may lie below the optimum, unless the bound is near.
        model = problem.centred.user_model
        values = [
            point.value
            for point in (answer.point for answer in answers if answer.point is not None)
            if model is None
            or point.value - bound <= tol * magnitude(point.value)
            or model.is_plainly_feasible(point.delta)
        ]
        best = max(bound, min([origin, *filter(math.isfinite, values)]))
        # A user's constraints hold only as nearly as a back end meets them.
        rounding = VALUE_ROUNDING if problem.cone_program is None else RESIDUAL_ROUNDING
        return cls(
            bound=bound,
            best=best,
            origin=origin,
            noise=rounding * magnitude(best),
            tol=tol,
            unbounded=any(answer.unbounded for answer in answers),
            infeasible=any(answer.infeasible for answer in answers),
        )

    @property
    def depth(self) -> float:
        """How much better than δ = 0 the best δ is."""
        return self.origin - self.best

    @property
    def is_shallow(self) -> bool:
        """Whether δ = 0 is not optimal, yet within the tolerance."""
        return self.noise < self.depth <= self.tol * magnitude(self.best)

    @property
    def allowed(self) -> float:
        """The gap within which a δ counts as optimal."""
        if self.is_shallow:
            return max(DEPTH_SHARE * self.depth, self.noise)
        return self.tol * magnitude(self.best if self.best < math.inf else 0.0)


def cross_validate_solvers(
    problem: Problem,
    solvers: Mapping[str, Solver] | None = None,
    *,
    tol: float = DEFAULT_CHECK_TOL,
    max_size: int | None = MAX_SIZE,
    progress: bool = False,
) -> CrossValidationReport:
    """Check that solvers reach the same optimum as the CVXPY reference, and tell the truth.

    This is not k-fold validation. Each solver's δ must pass three checks:

    1. It is feasible, and P(δ) is within ``tol·max(1, |P|)`` of the best certified lower bound.
       Where even δ = 0 is that near without being optimal, P(δ) must be within a hundredth of
       the optimum's depth.
    2. Its fitted distribution π is as close to the reference's as that gap implies. The δ
       themselves may differ, since the optimal δ need not be unique.
    3. If it returns a `Solution`, the objective, t, slacks, weights and bound in it are true.

    Parameters
    ----------
    problem : Problem
    solvers : mapping of names to callables, optional
        Each takes the problem and returns a `Solution` or a bare δ. The reference always runs.
        The default is the Newton solver, and the subgradient solver where that takes the model.
    tol : float
        The gap that is allowed. A first-order method may need 1e-4.
    max_size : int or None
        As in `solve_reference`.
    progress : bool
        Show a progress bar over the solvers, on standard error.

    Returns
    -------
    CrossValidationReport
        Its verdict is "inconclusive" if a solver raised, or fell short and said so, while
        nothing is shown to be wrong.

    Raises
    ------
    ProblemTooLargeError
        If the problem is past the reference solver's limit.
    """
    check_problem(problem, "cross_validate_solvers")
    tol = check_number("tol", tol, positive=True)
    defaults = DEFAULT_SOLVERS if problem.centred.cones is None else {"newton": solve_newton}
    others = defaults if solvers is None else _checked(solvers)
    check_size(problem, max_size)
    reference: Solver = partial(solve_reference, max_size=max_size)
    everyone = {"reference": reference, **others}

    answers, own_tol = [], min(DEFAULT_TOL, HEADROOM * tol)
    with progress_bar("cross-validate", " solvers", len(everyone), shown=progress) as bar:
        for name, solver in everyone.items():
            bar.set_postfix_str(f"running {name}")
            answers.append(ask(problem, str(name), _tightened(solver, own_tol), tol))
            bar.update()
    with np.errstate(all="ignore"):
        for _ in range(CLOSER_LOOKS):
            answers = _look_closer(problem, list(everyone.values()), answers, tol)
        evidence = Evidence.of(problem, answers, tol)
        rows = tuple(_judge(problem, answer, answers[0], evidence) for answer in answers)
        notes = tuple(_notes(problem, rows, evidence))
    return CrossValidationReport(repr(problem), rows, evidence.bound, notes, evidence.allowed)


def _checked(solvers: Any) -> Mapping[str, Solver]:
    if not isinstance(solvers, Mapping) or not all(map(callable, solvers.values())):
        raise TypeError(
            'solvers must map names to callables, as in {"mine": lambda problem: delta}'
        )
    if not solvers:
        raise ValueError("solvers is empty, so there is nothing to compare with the reference")
    if "reference" in solvers:
        raise ValueError("solvers cannot use the name 'reference', which always runs")
    return solvers


def _is_ours(solver: Solver) -> bool:
    """Whether it is one of the package's certified solvers, with its tolerance left open."""
    if isinstance(solver, partial):
        return "tol" not in solver.keywords and _is_ours(solver.func)
    return any(solver is ours for ours in OURS)


def _tightened(solver: Solver, tol: float) -> Solver:
    options = {"tol": tol, "strict": False}
    return partial(solver, **options) if _is_ours(solver) else solver


def _look_closer(
    problem: Problem, solvers: list[Solver], answers: list[SolverAnswer], tol: float
) -> list[SolverAnswer]:
    """Where the optimum is shallow, or may be, run our solvers again to a share of its depth."""
    evidence = Evidence.of(problem, answers, tol)
    depth = evidence.depth if evidence.is_shallow else evidence.origin - evidence.bound
    if not (evidence.is_shallow or evidence.noise < depth <= tol * magnitude(evidence.best)):
        return answers
    target = max(HEADROOM * DEPTH_SHARE * depth, evidence.noise)
    closer = []
    for solver, answer in zip(solvers, answers, strict=True):
        is_coarse = answer.point is not None and answer.point.value - evidence.bound > target
        if _is_ours(solver) and is_coarse:
            again = ask(problem, answer.name, _tightened(solver, target), tol)
            again.seconds += answer.seconds
            again.bound = max(again.bound, answer.bound)
            answer = again
        closer.append(answer)
    return closer


def _judge(
    problem: Problem, answer: SolverAnswer, reference: SolverAnswer, evidence: Evidence
) -> SolverResult:
    faults, doubts = list(answer.faults), list(answer.doubts)
    figures: dict[str, Any] = {}
    if answer.unbounded and evidence.infeasible:
        faults.append("it calls the problem unbounded, but the problem is proved to be infeasible")
    if (point := answer.point) is not None:
        gap = point.value - evidence.bound
        figures = {"delta": point.delta, "objective": point.value, "gap": gap}
        shortfalls = list(_objective_shortfalls(point, evidence))
        if reference.point is not None:
            figures |= _distances(problem, answer, reference, evidence)
            # Pinsker's inequality, with P(δ) − P* ≥ ν·KL(π* ‖ π_δ).
            gaps = evidence.allowed, max(evidence.allowed, reference.point.value - evidence.bound)
            limit = sum(math.sqrt(2 * gap / problem.nu) for gap in gaps)
            if not (distance := figures["probability_distance"]) <= limit:
                shortfalls.append(
                    f"its fitted distribution is {distance:.2g} from the reference's, "
                    f"and {limit:.2g} is allowed"
                )
        if _is_refuted(point, evidence) and not answer.gave_up:
            faults = shortfalls + faults
        else:
            doubts += shortfalls
        if shortfalls and answer.gave_up and not answer.doubts:
            doubts.append("it says itself that it has not converged")
    return SolverResult(
        answer.name,
        answer.seconds,
        reasons=(*faults, *doubts),
        unbounded=answer.unbounded,
        infeasible=answer.infeasible,
        inconclusive=bool(doubts) and not faults,
        solution=answer.solution,
        **figures,
    )


def _is_refuted(point: Evaluation, evidence: Evidence) -> bool:
    """Whether δ is shown not to be optimal. A loose bound alone shows nothing."""
    if evidence.unbounded or evidence.infeasible or not math.isfinite(point.value):
        return True
    return not evidence.bound - evidence.allowed <= point.value <= evidence.best + evidence.allowed


def _objective_shortfalls(point: Evaluation, evidence: Evidence) -> Iterator[str]:
    gap = point.value - evidence.bound
    if evidence.unbounded or evidence.infeasible:
        kind = "infeasible" if evidence.infeasible else "unbounded"
        yield f"it returns a delta, but the problem is proved to be {kind}"
    elif evidence.bound == -math.inf and _is_refuted(point, evidence):
        yield f"its objective is {point.value - evidence.best:.2g} above that of another delta"
    elif evidence.bound == -math.inf:
        yield "no solver gave a lower bound to compare its objective with"
    elif not abs(gap) <= evidence.allowed:
        yield (
            f"its objective is {gap:.2g} from the certified lower bound, "
            f"and {evidence.allowed:.2g} is allowed"
        )


def _distances(
    problem: Problem, answer: SolverAnswer, reference: SolverAnswer, evidence: Evidence
) -> dict[str, Any]:
    point, other = answer.point, reference.point
    assert point is not None
    assert other is not None
    t, t_other = point.threshold, other.threshold
    marks, other_marks = (
        np.asarray(on_host("trimmed", getattr(x.solution, "trimmed", ())))
        for x in (answer, reference)
    )
    present = problem.sample_weight[0] > 0
    if marks.shape == other_marks.shape == present.shape:
        differs = present & (marks != other_marks)
    else:
        # A bare δ does not say which rows tie, and its log ratios are right to about √gap.
        above, above_other = point.log_ratios - t, other.log_ratios - t_other
        untied = np.minimum(np.abs(above), np.abs(above_other)) > math.sqrt(evidence.allowed)
        differs = untied & (above * above_other < 0)
    effects = np.abs(point.delta - other.delta) * problem.centred.spread
    return {
        "probability_distance": float(np.abs(point.pi - other.pi).sum()),
        "delta_distance": float(effects.max()),
        "threshold_distance": abs(t - t_other),
        "trimmed_difference": int(differs.sum()),
    }


def _notes(problem: Problem, rows: tuple[SolverResult, ...], evidence: Evidence) -> Iterator[str]:
    if evidence.is_shallow:
        yield (
            f"The optimum is only {evidence.depth:.2g} below the objective at delta = 0, so a gap "
            f"of {evidence.allowed:.2g} is allowed in place of tol."
        )
    reference, *others = rows
    for row in others:
        if reference.passed and row.passed and reference.delta is not None:
            assert row.delta is not None
            if note := explain_difference(problem, row.name, row.delta, reference.delta):
                yield note
