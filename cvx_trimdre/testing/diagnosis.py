"""Why a solver fails: it solves another problem, or it has not converged."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..certificate import DEFAULT_TOL
from ..cross_validation import CrossValidationReport, cross_validate_solvers
from ..cross_validation.answers import Solver
from ..data.rounding import magnitude
from ..errors import ConvergenceError, InfeasibleProblemError, UnboundedProblemError
from ..problem import Problem
from ..solvers.automatic import solve
from .problems import telling_problem

#: A δ that misses narrowly is nearly optimal under many a small slip. One explains it only if it
#: leaves less than this share of the gap.
UNEXPLAINED = 0.05


def diagnose(
    solver: Solver,
    problems: Mapping[str, Problem],
    failures: Mapping[str, CrossValidationReport],
    tol: float,
) -> Iterator[str]:
    """Yield a sentence on the answers that a slip explains, and one on those that fall short."""
    missed = {name: report for name, report in failures.items() if _misses_optimum(report)}
    fits = {name: _fitting_slips(problems[name], report, tol) for name, report in missed.items()}
    slip = _likely_slip(solver, list(fits.values()), tol)
    explained = [name for name in missed if any(fit.slip == slip for fit in fits[name])]
    if explained:
        yield f"Likely slip: {slip}. That explains {len(explained)} of the failures."
    unexplained = [name for name in missed if name not in explained]
    if not unexplained:
        return
    opening = "Otherwise the" if explained else "No common slip explains this. The"
    yield f"{opening} solver has not converged on: {', '.join(map(str, unexplained))}."
    deltas = {name: missed[name]["solver"].delta for name in unexplained}
    stuck = [name for name, delta in deltas.items() if delta is not None and not delta.any()]
    if stuck:
        where = "all of these" if stuck == unexplained else ", ".join(map(str, stuck))
        yield f"It returned delta = 0 on {where}. Its first steps may be too long, or overflow."
    if stuck != unexplained:
        yield "Where the gaps are small, iterate longer or raise tol."


def _misses_optimum(report: CrossValidationReport) -> bool:
    """Whether the fault is in δ, and not an error or a false claim."""
    gap = report["solver"].gap
    return gap is not None and gap > report.allowed_gap and report["reference"].passed


def _likely_slip(solver: Solver, fits: list[list[SlipMatch]], tol: float) -> str | None:
    """Return the slip that explains the most failures, if an answer other than 0 bears it out."""
    # Of slips that explain equally many failures, the one that fitted best comes first.
    votes = Counter(slip for own in fits for slip in dict.fromkeys(fit.slip for fit in own))
    # A slip may fit one problem by chance.
    common = [slip for slip, count in votes.most_common() if 2 * count >= len(fits)]
    shown = {fit.slip for own in fits for fit in own if fit.is_telling}
    if common and shown.isdisjoint(common):
        problem = telling_problem()
        report = cross_validate_solvers(problem, {"solver": solver}, tol=tol)
        if _misses_optimum(report):
            shown = {fit.slip for fit in _fitting_slips(problem, report, tol) if fit.is_telling}
    return next((slip for slip in common if slip in shown), None)


class SlipMatch(NamedTuple):
    """A slip under which a δ is optimal."""

    slip: str
    gap: float
    #: Whether a solver that never left δ = 0 would have missed. If not, the fit shows nothing.
    is_telling: bool


def _fitting_slips(problem: Problem, report: CrossValidationReport, tol: float) -> list[SlipMatch]:
    """Return the slips under which the solver's δ is optimal to `tol`, the best fit first."""
    delta, gap = report["solver"].delta, report["solver"].gap
    assert delta is not None
    assert gap is not None
    readings = [("the sign of delta is flipped", problem, -delta)]
    readings += [(slip, slipped, delta) for slip, slipped in _slipped_problems(problem)]
    fits = []
    for slip, slipped, answer in readings:
        try:
            bound = solve(slipped, tol=min(DEFAULT_TOL, UNEXPLAINED * tol)).lower_bound
        except (ConvergenceError, InfeasibleProblemError, UnboundedProblemError):
            continue
        allowed = tol * magnitude(bound)
        left, at_zero = (slipped.objective(x) - bound for x in (answer, 0 * answer))
        if left <= min(allowed, UNEXPLAINED * gap):
            fits.append(SlipMatch(slip, left, is_telling=UNEXPLAINED * at_zero > allowed))
    return sorted(fits, key=lambda fit: fit.gap)


def _slipped_problems(problem: Problem) -> Iterator[tuple[str, Problem]]:
    nu, n = problem.nu, len(problem.sample_weight[0])
    swapped = _changed(
        problem,
        numerator=problem.denominator,
        denominator=problem.numerator,
        sample_weight=problem.sample_weight[::-1],
    )
    yield "the numerator and the denominator are swapped, which about flips the sign", swapped
    if nu < 1:
        yield (
            "nu is taken as the share trimmed, but it is the share kept",
            _changed(problem, nu=1 - nu),
        )
        yield "nu is ignored, so nothing is trimmed", _changed(problem, nu=1)
    for rows in {math.floor(nu * n), math.ceil(nu * n)} - {0}:
        if not math.isclose(rows, nu * n):
            slip = "nu*n is rounded to whole rows, but the last row kept counts fractionally"
            yield slip, _changed(problem, nu=rows / n)
    if (penalty := problem.penalty) is None:
        return
    factors = {
        "lam is halved, as in a ridge with a factor 1/2": 0.5,
        "lam is doubled": 2.0,
        "lam is scaled by nu, as when the loss is a mean over the rows kept and not all": nu,
        "lam is divided by n, as when the loss is a sum and not a mean": 1 / n,
        "lam is multiplied by n, as when the loss is divided by n twice": n,
        "lam is ignored": 0.0,
    }
    for slip, factor in factors.items():
        yield slip, problem.with_lam(factor * penalty.lam)


def _changed(problem: Problem, **changes: Any) -> Problem:
    names = ("numerator", "denominator", "nu", "penalty", "sample_weight", "constraints")
    arguments = {name: getattr(problem, name) for name in names}
    return Problem(**arguments | changes)
