"""Problem (8), written in CVXPY."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ...core.conic.backends import choose, run_backend
from ...core.conic.guards import BackendError
from ...core.conic.writing import write_program
from ...data.arrays import Floats, Mask
from ...data.matrices.conditioning import median_and_spread
from ...data.memory import require_memory
from ...problem import Problem, check_problem

#: Rows of a larger size, in scaled columns, ruin a back end's accuracy unless rescaled.
FAR = 1e3
#: CVXPY's copies of the data and a back end's factors, in numbers per entry, as measured.
COPIES = 45


@dataclass(frozen=True)
class Model:
    """The parts of (8), as CVXPY objects. Rows of weight 0 are left out.

    Attributes
    ----------
    delta : Expression of shape (m,)
        δ in the units of the input: a diagonal scaling of the variable that is solved for.
    threshold : Variable
        t ≥ 0. With constraints, or a penalty that only CVXPY can express, t is free.
    slack : Variable of shape (n_p,)
        ε ≥ 0.
    log_ratio : concave Expression of shape (n_p,)
        log r at the numerator's rows.
    log_normalizer : convex Expression
        A(δ), so that ``rows @ delta - log_normalizer`` is log r at any rows.
    constraints : list
        First ``log_ratio ≥ t − ε``, then those of far denominator rows and of the penalty.
    cvxpy_problem : cvxpy.Problem
    """

    delta: Any
    threshold: Any
    slack: Any
    log_ratio: Any
    log_normalizer: Any
    constraints: list[Any]
    cvxpy_problem: Any

    def solve(self, objective: Any = None, constraints: Iterable[Any] = ()) -> float:
        """Solve with another objective or more constraints, and return the optimal value.

        It tries each back end, with settings that suit these exponential cones better than
        CVXPY's defaults, and leaves the answer in each part's `value`. There is no certificate.

        Raises
        ------
        cvxpy.SolverError
            If no back end reports an optimum.
        """
        if objective is None:
            objective = self.cvxpy_problem.objective
        changed = cp.Problem(objective, [*self.constraints, *constraints])
        for backend in choose(None, changed):
            with suppress(BackendError), np.errstate(all="ignore"):
                _, is_solved = run_backend(changed, backend, math.inf, math.inf)
                if is_solved:
                    return float(changed.value)
        raise cp.SolverError(
            "no back end found an optimum; the model may be infeasible or unbounded"
        )


class Conditioned(NamedTuple):
    """Centred rows and their weights, with scales for columns, constraints and log ratios."""

    p: Floats
    q: Floats
    a: Floats
    b: Floats
    centre: Floats
    scale: Floats
    p_divisors: Floats
    q_divisors: Floats
    unit: float

    @property
    def far(self) -> Mask:
        """The denominator rows that are too large to exponentiate as they are."""
        return self.q_divisors > min(1, self.unit)


def build_model(problem: Problem) -> Model:
    """Return (8) as a CVXPY model, to read, to extend or to solve yourself.

    A model that you change or solve is your own, and carries no certificate.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    Model

    Raises
    ------
    ProblemTooLargeError
        If the model would not fit in memory.
    """
    check_problem(problem, "build_model")
    return write_model(problem, conditioned(problem))


def write_model(problem: Problem, data: Conditioned) -> Model:
    """Equation (8). Scaling a variable, or dividing a constraint, changes only the rounding."""
    n_p, m = data.p.shape
    delta = cp.multiply(data.unit / data.scale, cp.Variable(m, name="scaled_delta"))
    # t ≥ 0 cuts off no optimum if g is least at δ = 0, which a user's need not be.
    t = cp.Variable(name="t", nonneg=problem.cone_program is None)
    if data.unit != 1:
        t = data.unit * t
    slack = cp.Variable(n_p, name="slack", nonneg=True)
    if np.any(data.p_divisors != 1):
        slack = cp.multiply(data.p_divisors, slack)

    log_normalizer = cp.log_sum_exp(data.q @ delta + np.log(data.b))
    definitions: list[Any] = []
    if data.far.any():
        log_normalizer, definitions = far_log_normalizer(data, delta)
    elif data.unit < 1:
        log_normalizer = shallow_log_normalizer(data, delta)
    log_ratio = data.p @ delta - log_normalizer

    penalty, restrictions = _write_penalty(problem, delta, data.unit)
    objective = data.a @ slack - problem.nu * t + penalty
    constraints = [(log_ratio - (t - slack)) / data.p_divisors >= 0, *definitions, *restrictions]

    cvxpy_problem = cp.Problem(cp.Minimize(objective / data.unit), constraints)
    uncentred = log_normalizer + data.centre @ delta
    return Model(delta, t, slack, log_ratio, uncentred, constraints, cvxpy_problem)


def _write_penalty(problem: Problem, delta: Any, unit: float) -> tuple[Any, list[Any]]:
    if problem.cone_program is not None:
        return write_program(problem.cone_program, delta, unit)
    if (penalty := problem.penalty) is None:
        return 0.0, []
    if unit >= 1:
        return penalty.expression(delta), penalty.constraints(delta)
    # With the unit inside λ, the variables that CVXPY adds for the penalty are near 1 too.
    magnified = penalty.with_lam(penalty.lam / unit)
    return unit * magnified.expression(delta), penalty.constraints(delta)


def far_log_normalizer(data: Conditioned, delta: Any) -> tuple[Any, list[Any]]:
    """Return A ≥ A(δ) and its constraints, which keep far rows out of the exponential cones."""
    far, a = data.far, data.unit * cp.Variable(name="log_normalizer")
    u = cp.Variable(int(far.sum()), name="far_log_ratios")
    log_ratios = u if far.all() else cp.hstack([data.q[~far] @ delta - a, u])
    log_b = np.log(np.concatenate([data.b[~far], data.b[far]]))
    return a, [
        (data.q[far] @ delta - a - u) / data.q_divisors[far] <= 0,
        cp.log_sum_exp(log_ratios + log_b) <= 0,
    ]


def shallow_log_normalizer(data: Conditioned, delta: Any) -> Any:
    """Return A(δ) to second order, for log ratios so small that exponential cones drown them."""
    mean = data.b @ data.q
    deviations = np.sqrt(data.b / data.unit)[:, None] * (data.q - mean)
    return mean @ delta + data.unit / 2 * cp.sum_squares(deviations @ delta)


def conditioned(problem: Problem, unit: float = 1.0) -> Conditioned:
    """Return the rows in the form that back ends solve well, for log ratios of about `unit`."""
    objective = problem.centred
    n, m = len(objective.p) + len(objective.q), problem.n_features
    require_memory(COPIES * n * (m + 10), f"A CVXPY model of {n:,} × {m:,} entries", "use solve")
    centre = median_and_spread(objective.q.rows, objective.q.weights)[0]
    scale = objective.regularizer.scale(objective.spread, unit)
    if problem.cone_program is not None:
        scale = problem.cone_program.scale
    p, q = objective.p.dense(centre), objective.q.dense(centre)
    p_sizes, q_sizes = p.row_sizes(scale), q.row_sizes(scale)
    return Conditioned(
        p=p.rows.block(),
        q=q.rows.block(),
        a=p.weights,
        b=q.weights,
        centre=problem.centre + centre,
        scale=scale,
        # A numerator row's slack may be as large as the row, so its constraint is scaled half way.
        p_divisors=unit * np.where(p_sizes > FAR, np.sqrt(p_sizes), 1),
        q_divisors=unit * np.where(q_sizes > FAR, q_sizes, 1),
        unit=unit,
    )


def write_slope_model(problem: Problem, data: Conditioned) -> tuple[Any, Any]:
    """Return a direction d, and the problem of minimising P's slope at infinity along it.

    It is (8) with a maximum in place of the log-sum-exp, over a box of scaled directions.
    """
    n_p, m = data.p.shape
    scaled, top = cp.Variable(m, bounds=[-1, 1]), cp.Variable()
    t, slack = cp.Variable(), cp.Variable(n_p, nonneg=True)
    d = cp.multiply(1 / data.scale, scaled)
    if problem.cone_program is None:
        penalty, restrictions = _write_penalty(problem, d, 1.0)  # A norm is its own slope.
    else:
        penalty, restrictions = write_program(problem.cone_program.recession, d)
    slope = data.a @ slack - problem.nu * (t - top) + penalty
    constraints = [
        (data.p @ d - (t - slack)) / data.p_divisors >= 0,
        (data.q @ d - top) / data.q_divisors <= 0,
        *restrictions,
    ]
    return d, cp.Problem(cp.Minimize(slope), constraints)
