"""The reference solver: the CVXPY model of (8), solved by a conic back end and certified."""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp
import numpy as np

from ...certificate import DEFAULT_TOL, prove_interior
from ...core.conic.backends import choose, run_backend
from ...core.conic.guards import BackendError
from ...core.conic.writing import write_program
from ...core.objective import LARGE
from ...core.sample import softmax
from ...data.arrays import Floats
from ...data.memory import ProblemTooLargeError
from ...data.validation import check_count
from ...problem import Problem, check_problem
from ...solution import Solution
from ..run import Run
from .model import Conditioned, Model, conditioned, write_model, write_slope_model

#: At this size a solve takes up to a minute; docs/benchmarks.md has the measurements.
MAX_SIZE = 2_000_000
#: A row's cones and constraints cost about as much as this many columns.
ROW_COST = 30
#: At less than this depth, log ratios are below about 1e-3 and A(δ) is nearly quadratic.
SHALLOW = 1e-6
#: Each finds an optimum about ten times deeper. More only chase an objective that has no bottom.
MAX_RESCALINGS = 12


def solve_reference(
    problem: Problem,
    backend: str | None = None,
    *,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = None,
    time_limit: float | None = None,
    strict: bool = True,
    max_size: int | None = MAX_SIZE,
) -> Solution:
    """Solve the model of `build_model` with a conic solver, and certify the result.

    Parameters
    ----------
    problem : Problem
    backend : {"clarabel", "ecos", "scs"} or None
        In any letter case. None tries those that are installed and have the problem's cones, in
        this order, until one certifies.
    tol, strict
        As in `solve`.
    max_iter : int or None
        The back ends' iterations, in total.
    time_limit : float or None
        In seconds. ECOS has no clock, so it finishes a solve that it has begun.
    max_size : int or None
        Refuse a problem whose ``(n_p + n_q)·(m + 30)`` is larger. None lifts the limit.

    Returns
    -------
    Solution

    Raises
    ------
    UnboundedProblemError, InfeasibleProblemError, ConvergenceError, ProblemTooLargeError
    """
    check_problem(problem, "solve_reference")
    run = Run(problem, "reference", tol, max_iter, time_limit, strict)
    backends = able_backends(problem, backend)
    check_size(problem, max_size)
    run.given_start(None)  # This raises for an infeasible problem.
    return run.solve(lambda: minimise(run, backends))


def able_backends(problem: Problem, backend: str | None = None) -> list[str]:
    """Return the back ends that can take the problem: all of them, or the one that is named."""
    if problem.cone_program is None:
        return choose(backend)
    cost, constraints = write_program(problem.cone_program, cp.Variable(problem.n_features))
    return choose(backend, cp.Problem(cp.Minimize(cost), constraints))


def size_of(problem: Problem) -> int:
    """Return the measure of a problem that the reference solver's time follows."""
    return (len(problem.centred.p) + len(problem.centred.q)) * (problem.n_features + ROW_COST)


def check_size(problem: Problem, max_size: int | None) -> None:
    """Refuse a problem that would take the reference solver too long."""
    size = size_of(problem)
    rows = size // (problem.n_features + ROW_COST)
    if max_size is not None and size > check_count("max_size", max_size):
        raise ProblemTooLargeError(
            f"the problem is too large for the reference solver: {rows:,} rows × "
            f"({problem.n_features:,} columns + {ROW_COST}) = {size:,}, and the limit is "
            f"{max_size:,}. Pass max_size=None to lift the limit, or use solve, which "
            "proves its answers in the same way"
        )


def minimise(run: Run, backends: list[str]) -> None:
    """Try the back ends in turn, until the run is done."""
    problem, data = run.problem, conditioned(run.problem)
    for backend in backends:
        run.solver = f"reference ({backend})"
        _attempt(run, data, backend)
        # A very deep or shallow optimum is out of reach until the model is scaled to it.
        for _ in range(MAX_RESCALINGS):
            unit = -run.best_value / LARGE
            if run.done or unit < 2 * data.unit:
                break
            data = conditioned(problem, unit)
            _attempt(run, data, backend)
        if not run.done and 0 < -run.best_bound < SHALLOW:
            _attempt(run, conditioned(problem, -run.best_bound), backend)
        if run.done:
            return


def _attempt(run: Run, data: Conditioned, backend: str) -> None:
    """Try to certify an optimum, and failing that, to prove that there is none."""
    problem, model = run.problem, write_model(run.problem, data)
    if _solved(run, model.cvxpy_problem, backend):
        w, pi = _duals(problem, data, model)
        run.submit(prove_interior(run.objective, model.delta.value, w, pi, run.tol))
    if not run.done and run.objective.regularizer.is_norm and run.best_bound == -math.inf:
        direction, slope_model = write_slope_model(problem, data)
        if _solved(run, slope_model, backend):
            run.objective.check_bounded(direction.value)


def _solved(run: Run, model: Any, backend: str) -> bool:
    """Run a back end within the remaining budget, and say whether it left finite values."""
    seconds = max(run.time_limit - run.seconds, 1e-3)
    try:
        run.n_iter += run_backend(model, backend, run.max_iter - run.n_iter, seconds)[0]
    except BackendError:
        return False
    return all(np.isfinite(variable.value).all() for variable in model.variables())


def _duals(problem: Problem, data: Conditioned, model: Model) -> tuple[Floats, Floats | None]:
    """Read w and π off the model's multipliers."""
    w = np.nan_to_num(model.constraints[0].dual_value).clip(0) / data.p_divisors
    total = w.sum() or 1.0  # At t = 0 the multipliers sum to more than ν.
    far, pi = data.far, None
    if far.any():
        pi = np.zeros(len(far))
        multipliers = np.nan_to_num(model.constraints[1].dual_value).clip(0)
        pi[far] = multipliers / data.q_divisors[far] / total
        if not far.all():
            near = softmax(data.q[~far] @ model.delta.value, data.b[~far])[0]
            pi[~far] = max(1 - pi[far].sum(), 0) * near
    return w * (problem.nu / total), pi
