"""Why a solver fails: it solves another problem, or it has not converged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from ..cross_validation import CrossValidationReport, cross_validate_solvers
from ..cross_validation.answers import Solver
from ..problem import Problem
from .problems import telling_problem
from .slips import SlipMatch, fitting_slips


def diagnose(
    solver: Solver,
    problems: Mapping[str, Problem],
    failures: Mapping[str, CrossValidationReport],
    tol: float,
) -> Iterator[str]:
    """Yield a sentence on the answers that a slip explains, and one on those that fall short."""
    missed = {name: report for name, report in failures.items() if _misses_optimum(report)}
    fits = {name: _fits(problems[name], report, tol) for name, report in missed.items()}
    slip = _likely_slip(solver, list(fits.values()), tol)
    explained = [name for name in missed if any(fit.slip == slip for fit in fits[name])]
    if explained:
        yield f"Likely slip: {slip}. That explains {len(explained)} of the failures."
    unexplained = [name for name in missed if name not in explained]
    if not unexplained:
        return
    opening = "Otherwise the" if explained else "No common slip explains this. The"
    yield f"{opening} solver has not converged on: {_listed(unexplained)}."
    deltas = {name: missed[name]["solver"].delta for name in unexplained}
    stuck = [name for name, delta in deltas.items() if delta is not None and not delta.any()]
    if stuck:
        where = "all of these" if stuck == unexplained else _listed(stuck)
        yield f"It returned delta = 0 on {where}. Its first steps may be too long, or overflow."
    if stuck != unexplained:
        yield "Where the gaps are small, iterate longer or raise tol."


def _misses_optimum(report: CrossValidationReport) -> bool:
    """Whether the fault is in δ, and not an error or a false claim."""
    gap = report["solver"].gap
    return gap is not None and gap > report.allowed_gap and report["reference"].passed


def _fits(problem: Problem, report: CrossValidationReport, tol: float) -> list[SlipMatch]:
    row = report["solver"]
    assert row.delta is not None
    assert row.gap is not None
    return fitting_slips(problem, row.delta, row.gap, tol)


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
            shown = {fit.slip for fit in _fits(problem, report, tol) if fit.is_telling}
    return next((slip for slip in common if slip in shown), None)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(str, names))
