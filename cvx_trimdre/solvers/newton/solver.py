"""A second-order solver: the method of multipliers, with semismooth Newton steps inside."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...certificate import DEFAULT_TOL
from ...data.arrays import Floats
from ...problem import Problem, check_problem
from ...solution import Solution
from ..run import Run, Start
from ..search import Search
from . import direct
from .tall import in_memory, on_device
from .tall.lazy import LazyRun

#: It works on a run from a δ, and from its w if that is known.
Method = Callable[[Run, Floats, Floats | None], None]


def solve_newton(
    problem: Problem,
    *,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = 2000,
    time_limit: float | None = None,
    strict: bool = True,
    start: Start = None,
    progress: bool = False,
) -> Solution:
    """Solve (8) by second-order methods, chosen by the problem's shape and how it goes.

    The method of multipliers goes first, and holds nothing of size m × m beyond 1,000 columns. An
    interior-point method takes over where that is slow, and an active-set method near the optimum.
    Tall data and Dask's are read in a few passes, each of which leaves a small problem for those.
    Under a user's CVXPY model, each of the multipliers' steps is a small cone program.

    Parameters
    ----------
    problem, tol, max_iter, time_limit, strict, start, progress
        As in `solve`.

    Returns
    -------
    Solution

    Raises
    ------
    UnboundedProblemError, InfeasibleProblemError, ConvergenceError, ProblemTooLargeError
    """
    return solve_by(minimise, problem, start, tol, max_iter, time_limit, strict, progress)


def solve_by(method: Method, problem: Problem, start: Start, *options: Any) -> Solution:
    """Solve by the method, with the options of a `Run`. Rows in Dask are always read in passes."""
    check_problem(problem)
    if problem.stream is not None:
        return LazyRun(problem, "newton", *options).solve_from(start)
    run = Run(problem, "newton", *options)
    delta, w = run.warm_start(start)
    return run.solve(lambda: method(run, delta, w))


def minimise(search: Search, delta: Floats, w: Floats | None) -> None:
    """Work from δ, and from w if that is known, until the search is done or stuck."""
    if search.objective.q.is_on_device:
        delta, w = on_device.minimise(search, delta, w)
    elif search.objective.is_tall:
        in_memory.minimise(search, delta)
        delta, w = search.starting_point(search.best_delta), None
    if not search.done:
        direct.minimise(search, delta, w)
