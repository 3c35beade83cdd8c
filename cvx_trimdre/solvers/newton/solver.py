"""A second-order solver: the method of multipliers, with semismooth Newton steps inside."""

from __future__ import annotations

from ...certificate import DEFAULT_TOL
from ...core.objective import Unbounded
from ...data.arrays import Floats
from ...problem import Problem, refuse_user_model
from ...solution import Solution
from ..run import Run, Start
from ..search import Search
from . import multipliers
from .tall import descend_smoothly, is_tall, subsample

#: The accuracy, and the most steps, of a start found on a sample of the rows.
PILOT_TOL, PILOT_STEPS = 3e-3, 30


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
    """Solve (8) by Newton's method on an augmented Lagrangian of (9).

    It takes tens of steps where `solve_subgradient` takes hundreds, and holds nothing of size
    m × m beyond 1,000 columns. The parameters, result and errors are those of
    `solve_subgradient`. A `Solution` as `start` lends its dual variables as well as its δ.
    """
    refuse_user_model(problem, "solve_newton")
    run = Run(problem, "newton", tol, max_iter, time_limit, strict, progress)
    delta, w = run.warm_start(start)
    return run.solve(lambda: minimise(run, delta, w))


def minimise(search: Search, delta: Floats, w: Floats | None) -> None:
    """Work from δ, and from w if that is known, until the search is done or stuck."""
    if w is not None and not delta.any():  # All rows tie at 0, where only a known w helps.
        search.attempt(delta, w, None)
    if not search.done and is_tall(search.objective):
        delta, w = descend_smoothly(search, delta if delta.any() else _rough_solution(search))
    if not search.done:
        multipliers.minimise(search, delta, w)


def _rough_solution(search: Search) -> Floats:
    """Solve the problem roughly on a sample of its rows."""
    pilot = Search(subsample(search.objective), PILOT_TOL, PILOT_STEPS)
    try:
        multipliers.minimise(pilot, pilot.best_delta, None)
    except Unbounded:  # A sample may be separable where the whole is not.
        return search.best_delta
    return pilot.best_delta
