"""The cross-check as an assertion, over many problems."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ..cross_validation import SolverResult, cross_validate_solvers
from ..cross_validation.answers import DEFAULT_CHECK_TOL, Solver
from ..problem import Problem
from .problems import standard_problems
from .slips import likely_slips


def assert_solves(
    solver: Solver, tol: float = DEFAULT_CHECK_TOL, *, problems: Mapping[str, Problem] | None = None
) -> None:
    """Assert that a solver finds the optimum of each of a set of problems.

    Parameters
    ----------
    solver : callable
        Takes a `Problem`, and returns δ or a `Solution`. It reads the problem's `numerator`,
        `denominator`, `nu` and `penalty`.
    tol : float
        As in `cross_validate_solvers`.
    problems : mapping of names to problems, optional
        The default is `standard_problems()`. Pass some of those, or your own.

    Raises
    ------
    AssertionError
        With each problem that failed and why, and the slip that explains the most of them.

    Examples
    --------
    >>> from cvx_trimdre import solve
    >>> assert_solves(lambda problem: solve(problem).delta, tol=1e-5)
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    if not callable(solver):
        raise TypeError(f"solver must be a function of a Problem, not {type(solver).__name__}")
    if problems is None:
        problems = standard_problems()
    if not isinstance(problems, Mapping) or not problems:
        raise TypeError("problems must map at least one name to a Problem")
    failures = {}
    for name, problem in problems.items():
        row = cross_validate_solvers(problem, {"solver": solver}, tol=tol)["solver"]
        if not row.passed:
            failures[name] = row
    if failures:
        lines = [f"the solver fails {len(failures)} of {len(problems)} problems at tol={tol:g}:"]
        lines += [f"  {name}: {row.reasons[0]}" for name, row in failures.items()]
        raise AssertionError("\n".join([*lines, _diagnosis(problems, failures)]))


def _diagnosis(problems: Mapping[str, Problem], failures: Mapping[str, SolverResult]) -> str:
    # Of slips that explain equally many failures, the one that fitted best comes first.
    votes: Counter[str] = Counter()
    for name, row in failures.items():
        if row.delta is not None and row.gap is not None:
            votes.update(likely_slips(problems[name], row.delta, row.gap))
    for slip, count in votes.most_common(1):
        # A slip may fit one problem by chance.
        if 2 * count >= len(failures):
            return f"Likely slip: {slip}. That explains {count} of the failures."
    return "No common slip explains this. If the gaps are small, iterate longer or raise tol."
