"""The solver to use when you have no reason to prefer one."""

from __future__ import annotations

from typing import Any

from ..certificate import DEFAULT_TOL
from ..core.curvature import DIRECT_COLUMNS
from ..data.arrays import Floats
from ..problem import Problem, check_problem
from ..solution import Solution
from .newton import solver as newton
from .run import Run, Start
from .subgradient import solver as subgradient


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
    one that finished.

    The parameters, result and errors are those of `solve_subgradient`.
    """
    check_problem(problem)
    options: dict[str, Any] = {
        "tol": tol,
        "max_iter": max_iter,
        "time_limit": time_limit,
        "strict": strict,
    }
    if problem.stream is not None:
        return newton.solve_newton(problem, **options, start=start, progress=progress)
    run = Run(problem, "newton", **options, progress=progress)
    delta, w = run.warm_start(start)
    return run.solve(lambda: _in_turn(run, delta, w))


def _in_turn(run: Run, delta: Floats, w: Floats | None) -> None:
    newton.minimise(run, delta, w)
    if not run.done and len(delta) <= DIRECT_COLUMNS and run.objective.cones is None:
        run.solver = "subgradient"
        subgradient.minimise(run, run.best_delta)
    if not run.done:
        from .reference import solver as reference

        if reference.size_of(run.problem) <= reference.MAX_SIZE:
            reference.minimise(run, reference.able_backends(run.problem))
