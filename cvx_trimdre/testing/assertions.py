"""The cross-check as an assertion, over many problems."""

from __future__ import annotations

from collections.abc import Mapping

from ..cross_validation import cross_validate_solvers
from ..cross_validation.answers import DEFAULT_CHECK_TOL, Solver
from ..problem import Problem
from .diagnosis import diagnose
from .problems import standard_problems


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
        With each problem that failed and why. A slip is named if the answers are optimal for the
        slipped problems; to tell that from a stop at δ = 0, the solver may get one more problem.
        Otherwise the message says on which problems the solver has not converged.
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
        report = cross_validate_solvers(problem, {"solver": solver}, tol=tol)
        if not report["solver"].passed:
            failures[name] = report
    if failures:
        lines = [f"the solver fails {len(failures)} of {len(problems)} problems at tol={tol:g}:"]
        lines += [f"  {name}: {report['solver'].reasons[0]}" for name, report in failures.items()]
        raise AssertionError("\n".join([*lines, *diagnose(solver, problems, failures, tol)]))
