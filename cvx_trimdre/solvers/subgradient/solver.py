"""A first-order solver of (9): Shor's r-algorithm, on a working set of columns."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...certificate import DEFAULT_TOL
from ...data.arrays import Floats
from ...data.memory import require_memory
from ...problem import Problem, refuse_user_model
from ...solution import Solution
from ..run import Run, Start
from ..search import CAUTION, Search
from ..working_set import Candidate, WorkingSet, needs_working_set
from . import lbfgs
from .oracle import FIRST_CHARGE, Oracle
from .r_algorithm import STALLED, r_algorithm

#: Accuracies at which the working set is looked at, before the final one.
ROUGH_LEVELS = (1e-2, 1e-4)
#: An accuracy counts as reached when a search promises less than this share of it. A failed
#: certificate costs as much as dozens of searches.
REACHED = 0.1
#: The growth of the charge for an infeasible δ, whenever that proves too low.
CHARGE_GROWTH = 4.0
#: The metric, the remembered cuts and their copies amount to this many m × m matrices.
SQUARES = 20


def solve_subgradient(
    problem: Problem,
    *,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = 100_000,
    time_limit: float | None = None,
    strict: bool = True,
    start: Start = None,
    progress: bool = False,
) -> Solution:
    """Solve (8) by stepping along the subgradients of (9). There is nothing to tune.

    It uses no second derivatives. It keeps a square matrix of the columns in play, so past a
    thousand non-zero coefficients `solve_newton` is the better choice. Of users' models it takes
    bounds and signs.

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
    ValueError
        For any other model of a user's.
    """
    refuse_user_model(problem, "solve_subgradient", takes_bounds=True)
    run = Run(problem, "subgradient", tol, max_iter, time_limit, strict, progress)
    delta = run.given_start(start)
    return run.solve(lambda: minimise(run, delta))


def minimise(search: Search, delta: Floats) -> None:
    """Work from δ, until the search is done or stuck."""
    objective = search.objective
    if (rough := objective.rough()) is not objective and lbfgs.suits(rough):
        lbfgs.minimise(oracle := Oracle(rough, search, delta), search)
        delta = oracle.delta
        if not search.done:
            search.revalue()
    if not search.done:
        v = np.zeros(len(delta))
        if needs_working_set(objective):
            v = objective.imbalance(objective.cautious_weights(), objective.evaluate(delta).pi)
        working = WorkingSet(objective, delta, v)
        working.drive(search, _candidates(search, working, delta))
    if search.proof is not None and not search.best_delta.any():
        _step_from_zero(search, search.proof.bound.v)


def _step_from_zero(search: Search, v: Floats) -> None:
    """Offer one proximal step, as δ = 0 is certified at once where the optimum is shallow."""
    objective, g = search.objective, search.objective.regularizer
    delta = g.inside(g.split(v, g.pooled(objective.scale) ** 2)[0])
    search.offer(objective, delta, objective.evaluate(delta).value)


def _candidates(search: Search, working: WorkingSet, delta: Floats) -> Iterator[Candidate]:
    """Minimise afresh whenever columns join, or the charge for an infeasible δ is too low."""
    charge = FIRST_CHARGE
    levels = [] if working.columns.all() else [x for x in ROUGH_LEVELS if x > search.tol]
    while not search.done:
        oracle = Oracle(working.part, search, delta[working.columns], charge)
        for candidate in _descend(oracle, search, levels):
            yield candidate
            if working.joined.any():
                break
        delta = oracle.objective.embed(oracle.delta)
        if oracle.charge_too_low:
            delta, charge = search.objective.regularizer.inside(delta), CHARGE_GROWTH * charge
        elif working.part is oracle.objective:
            return
        elif working.nearly_settled:
            levels = levels[1:]


def _descend(oracle: Oracle, search: Search, rough_levels: list[float]) -> Iterator[Candidate]:
    """Minimise on fixed columns, and yield a candidate at each level of accuracy."""

    def candidate(accuracy: float, promising: bool) -> Candidate:
        delta = oracle.objective.embed(oracle.delta)
        return Candidate(delta, delta, *oracle.averaged_duals(accuracy), promising)

    m = len(oracle.delta)
    require_memory(
        SQUARES * m * m,
        f"solve_subgradient on {m:,} columns",
        "use solve_newton, which needs far less",
    )
    if lbfgs.suits(oracle.objective):
        lbfgs.minimise(oracle, search)
    levels, trigger = list(rough_levels), REACHED * search.tol
    for decrease in r_algorithm(oracle, search):
        if levels and decrease < REACHED * levels[0] * oracle.size:
            level = levels.pop(0)
            # Cuts that are less accurate than P is deep would let in columns at random.
            if oracle.best.value < -level:
                yield candidate(level, promising=False)
        elif decrease < trigger * oracle.size:
            trigger = max(trigger / CAUTION, STALLED)
            yield candidate(search.tol, promising=True)
