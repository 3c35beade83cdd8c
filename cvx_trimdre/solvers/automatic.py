"""The solver to use when you have no reason to prefer one."""

from __future__ import annotations

from ..certificate import DEFAULT_TOL
from ..core.curvature import DIRECT_COLUMNS
from ..data.arrays import Floats
from ..problem import Problem
from ..solution import Solution
from .newton import solver as newton
from .run import Run, Start
from .subgradient import solver as subgradient

#: With this many columns for each row, one cone program of all the rows is quicker than the steps.
WIDE = 5


def solve(
    problem: Problem,
    *,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = 100_000,
    time_limit: float | None = None,
    strict: bool = True,
    start: Start = None,
    progress: bool = False,
) -> Solution:
    """Solve (8) by the quickest method for the problem's shape, and certify the result.

    That is `solve_newton`. Should it stall, `solve_subgradient` takes over on problems of up to
    1,000 columns, and then `solve_reference` on those within its limit. `Solution.solver` names the
    one that finished. The reference goes first for a CVXPY model of far more columns than rows.

    Parameters
    ----------
    problem : Problem
    tol : float
        The certified gap to reach, relative to ``max(1, |objective|)``.
    max_iter : int or None
    time_limit : float or None
        In seconds. It is checked between iterations.
    strict : bool
        If False, return an uncertified solution where True raises `ConvergenceError`.
    start : array-like of shape (m,) or Solution, optional
        Where to begin, if that is better than δ = 0. Newton's method uses a solution's w too.
    progress : bool
        Show a progress bar with the gap, on standard error.

    Returns
    -------
    Solution

    Raises
    ------
    UnboundedProblemError
        With a direction that proves it.
    InfeasibleProblemError
        With the proof that no δ meets the constraints.
    ConvergenceError
        If no certificate was found within the budget.
    ProblemTooLargeError
        If the work would not fit in memory.
    """
    return newton.solve_by(_in_turn, problem, start, tol, max_iter, time_limit, strict, progress)


def _in_turn(run: Run, delta: Floats, w: Floats | None) -> None:
    has_cones = run.objective.cones is not None
    is_wide = len(delta) > WIDE * (len(run.objective.p) + len(run.objective.q))
    if not (has_cones and is_wide and _suits_reference(run)):
        newton.minimise(run, delta, w)
    if not run.done and len(delta) <= DIRECT_COLUMNS and not has_cones:
        run.solver = "subgradient"
        subgradient.minimise(run, run.starting_point(run.best_delta))
    if not run.done and _suits_reference(run):
        from .reference import solver as reference

        reference.minimise(run, reference.able_backends(run.problem))


def _suits_reference(run: Run) -> bool:
    from .reference import solver as reference

    return reference.size_of(run.problem) <= reference.MAX_SIZE
