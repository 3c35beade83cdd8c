"""The paper's Algorithm 1, "gradient ascent and trimming"."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..certificate import DEFAULT_TOL
from ..data.arrays import Floats
from ..data.validation import check_count, check_number
from ..problem import Problem, refuse_user_model
from ..solution import Solution
from .run import Run, Start
from .search import Stop


def solve_algorithm1(
    problem: Problem,
    step: float | Callable[[int], float] = 1.0,
    max_iter: int = 3000,
    *,
    tol: float = DEFAULT_TOL,
    time_limit: float | None = None,
    strict: bool = False,
    start: Start = None,
    progress: bool = False,
) -> Solution:
    """Run Algorithm 1 for its whole budget, and return its best iterate with an honest gap.

    Two slips of the printed algorithm are fixed: its gradient has a second factor 1/n_p, and
    its best objective leaves out the penalty. With a radius, each step is projected on the ball.

    This is the one solver that is not strict by default. It does not rescale the columns, and
    it does not notice an unbounded problem, where its gap is infinite.

    Parameters
    ----------
    problem : Problem
    step : float or callable
        Iteration k = 1, 2, … has the step size ``step / k``, or ``step(k)``.
    max_iter, tol, time_limit, strict, start, progress
        As in `solve`.

    Returns
    -------
    Solution
        Look at `converged` and `gap` before you trust it.

    Raises
    ------
    ValueError
        For a penalty or constraints that only CVXPY can express.
    ConvergenceError
        Only if `strict`.
    """
    refuse_user_model(problem, "solve_algorithm1")
    max_iter = check_count("max_iter", max_iter)
    run = Run(problem, "algorithm1", tol, max_iter, time_limit, strict, progress)
    if not callable(step):
        check_number("step", step, positive=True)
    delta = run.given_start(start)
    return run.solve(lambda: _ascend(run, delta, step))


def _ascend(run: Run, delta: Floats, step: float | Callable[[int], float]) -> Stop | None:
    objective, g = run.objective, run.objective.regularizer
    point = objective.evaluate(delta)  # Keeps the share ν with the smallest log ratios.
    run.offer(objective, delta, point.value)
    while not run.done:
        k = run.n_iter + 1
        size = check_number(f"step({k})", step(k)) if callable(step) else step / k
        gradient = objective.imbalance(point.w, point.pi) - point.penalty_subgradient
        delta = g.project(delta + size * gradient)
        if not np.isfinite(delta).all():
            return Stop.OVERFLOW
        point = objective.evaluate(delta)
        run.offer(objective, delta, point.value)
        run.step()
    return None
