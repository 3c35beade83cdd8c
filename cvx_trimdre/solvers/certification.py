"""`certify`: the proof for a δ that was found elsewhere, with or without its dual variables."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..certificate import DEFAULT_TOL, Proof, as_solution, prove_interior
from ..core.duality import Bound, relative_gap
from ..core.streaming.planning import snapshot_at
from ..data.arrays import Floats
from ..data.validation import check_number
from ..data.weights import without_absent_rows
from ..problem import Problem, check_coefficients, check_problem
from ..solution import Solution
from .automatic import solve
from .newton.tall.lazy import LazyRun, lazy_solution

#: Where a solve's own gap leaves the verdict on δ open, a second aims at this share of `tol`.
CLOSER = 0.01


def certify(
    problem: Problem,
    delta: ArrayLike,
    keep_weights: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    *,
    tol: float = DEFAULT_TOL,
) -> Solution:
    """Return the `Solution` that δ and the dual variables prove.

    With δ alone, the dual variables are those of `solve`, so this takes as long as that does. δ is
    left as given, and the gap is how far its objective is from the optimum, to within `tol`.

    Dual variables that are given are first moved onto their constraints, so approximate ones serve.
    Where they show that a coefficient, or all of δ, belongs at 0, it is set to 0. For a penalty or
    constraints written in CVXPY, the cones' dual variables are found here. For rows in Dask,
    δ must come alone.

    Parameters
    ----------
    problem : Problem
    delta : array-like of shape (m,)
    keep_weights : array-like of shape (n_p,), optional
        The w of (9).
    probabilities : array-like of shape (n_q,), optional
        The π that goes with w. The default is proportional to the rows' weights times
        ``exp(F_q δ)``.
    tol : float
        The gap, relative to ``max(1, |objective|)``, that counts as converged.

    Returns
    -------
    Solution
        With ``converged=False`` where the proof falls short. That is not an error.

    Raises
    ------
    UnboundedProblemError
        If δ comes alone, and the problem has no optimum.
    ValueError
        If δ is infeasible.
    """
    check_problem(problem, None if keep_weights is None else "certify with keep_weights")
    tol = check_number("tol", tol, positive=True)
    coefficients = check_coefficients(problem, "delta", delta)
    objective = problem.centred if problem.stream is None else problem.stream.drawn
    if violation := objective.violation(coefficients, tol):
        raise ValueError(f"delta {violation}")
    if keep_weights is None and probabilities is not None:
        raise ValueError("probabilities need their keep_weights; pass both, or delta alone")
    with np.errstate(all="ignore"):
        if problem.stream is not None:
            run = LazyRun(problem, "certify", CLOSER * tol, None, None, strict=False)
            run.solve_from(coefficients)
            snapshot = snapshot_at(problem.stream, coefficients)
            return lazy_solution(problem, run.lifted, snapshot, tol)
        if keep_weights is None:
            return as_solution(problem, _against_best_bound(problem, coefficients, tol), tol)
        w, pi = problem.per_row("keep_weights", keep_weights, 0), None
        if probabilities is not None:
            pi = problem.per_row("probabilities", probabilities, 1).clip(0)
            if not pi.any():
                raise ValueError("probabilities must have a positive entry")
        return as_solution(problem, prove_interior(objective, coefficients, w, pi, tol), tol)


def _against_best_bound(problem: Problem, delta: Floats, tol: float) -> Proof:
    point = problem.centred.evaluate(delta)
    best = solve(problem, tol=tol, strict=False)
    may_be_optimal = point.value < best.objective or relative_gap(point.value, best.objective) < tol
    if may_be_optimal and relative_gap(point.value, best.lower_bound) > tol:
        closer = solve(problem, tol=CLOSER * tol, strict=False, start=best)
        best = max(best, closer, key=lambda solution: solution.lower_bound)
    duals = vars(best)["keep_weights"], vars(best)["probabilities"]  # These stay on their device.
    w, pi = map(without_absent_rows, duals, problem.shares)
    v = problem.centred.imbalance(w, pi)
    x, y = best.cone_point, best.cone_duals
    cones = None if x is None or y is None else (x, y)
    return Proof(point, Bound(w, pi, v, best.lower_bound, best.dual_residual, cones=cones))
