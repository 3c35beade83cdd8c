"""Users' models in the fast solvers, on each kind of rows."""

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from models import MODELS, Written, model_problem, plain_optimum
from scipy import sparse
from scipy.special import rel_entr

import cvx_trimdre as dre

from instances import gaussians

P, Q = gaussians(n=80, m=6)
TALL = gaussians(n=51_000, m=6)
STORAGE = {"tall": np.asarray, "dask": lambda x: da.from_array(x, (30_000, -1))}


def assert_proved(p, q, problem, solution):
    """Check the proof as the manual does, for equal weights."""
    program, x, y = problem.cone_program, solution.cone_point, solution.cone_duals
    w, pi = np.asarray(solution.keep_weights), np.asarray(solution.probabilities)
    v = np.pad((w @ p - problem.nu * pi @ q) / program.scale, (0, len(x) - p.shape[1]))
    conjugate = x @ program.P @ x / 2 + program.b @ y - program.offset
    bound = -problem.nu * rel_entr(pi, 1 / len(pi)).sum() - conjugate
    assert w.sum() == pytest.approx(problem.nu, abs=1e-10)
    assert 0 <= w.min() <= w.max() <= (1 + 1e-10) / len(w)
    assert program.is_dual_feasible(y)
    assert np.abs(program.P @ x + program.c + program.A.T @ y - v).max() <= 1e-8
    assert abs(problem.objective(solution.delta) - bound) <= 2e-7


@pytest.mark.parametrize("name", MODELS)
def test_newton_alone_reaches_the_optimum_of_an_independent_model(name):
    problem = model_problem(name, P, Q)
    solution = dre.solve_newton(problem)
    assert solution.objective == pytest.approx(plain_optimum(name, P, Q), abs=1e-7)
    assert_proved(P, Q, problem, solution)


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("name", ["box without 0", "equality", "nuclear norm", "entropy"])
def test_past_the_references_limit(storage, name):
    problem = model_problem(name, *map(STORAGE[storage], TALL))
    assert_proved(*TALL, problem, dre.solve(problem))


@pytest.mark.parametrize("storage", STORAGE)
def test_errors_keep_their_proofs_past_the_references_limit(storage):
    p, q = map(STORAGE[storage], TALL)
    problem = dre.Problem(p, q, constraints=lambda d: [d >= 1, cp.sum(d) <= 1])
    with pytest.raises(dre.InfeasibleProblemError) as error:
        dre.solve(problem)
    assert problem.cone_program.proves_infeasible(error.value.cone_duals)
    for constraints in (lambda d: [d >= 1], lambda d: [d >= 0, d[0] <= d[1] - 1]):
        with pytest.raises(dre.UnboundedProblemError) as error:
            dre.solve(dre.Problem(p + 20, q, constraints=constraints))
        direction = error.value.direction
        assert direction.min() >= -1e-9 * direction.max()
        assert np.min((TALL[0] + 20) @ direction) > np.max(TALL[1] @ direction)


@pytest.mark.parametrize("solver", [dre.solve_newton, dre.solve_subgradient])
@pytest.mark.parametrize("penalty", [None, dre.L1(0.02), dre.ElasticNet(0.05)])
@pytest.mark.parametrize("unit", [1, 1e3])
def test_bounds_are_met_exactly(solver, penalty, unit):
    def bounds(d):
        return [d[1:] >= 0, d <= 0.25 / unit, d[5] == 0.1 / unit]

    p, q = P * unit * [1, -1, 1, 1, 1, 1], Q * unit
    problem = dre.Problem(p, q, 0.9, penalty, constraints=bounds)
    solution = solver(problem)
    assert solution.delta[[0, 1, 5]].tolist() == [0.25 / unit, 0, 0.1 / unit]
    assert solution.objective == pytest.approx(dre.solve_reference(problem).objective, abs=2e-7)
    assert_proved(p, q, problem, solution)


def test_signs_beside_other_constraints_give_exact_zeros():
    problem = dre.Problem(
        P * [1, -1, 1, 1, 1, 1], Q, constraints=lambda d: [d >= 0, cp.sum(d) <= 0.2]
    )
    assert dre.solve(problem).delta[1] == 0


def test_signs_on_more_sparse_columns_than_rows():
    rng = np.random.default_rng(0)
    p, q = (sparse.csr_array((rng.random((300, 1200)) < share) * 1.0) for share in (0.03, 0.02))
    problem = dre.Problem(p, q, 0.9, dre.L1(0.03), constraints=lambda d: [d >= 0])
    solution = dre.solve_newton(problem)
    assert solution.delta.any()
    assert_proved(p, q, problem, solution)


def test_a_path_in_dask():
    rows = gaussians(n=3000, m=6)
    here, there = (
        dre.solve_path(dre.Problem(*x, 0.9, Written(1, cp.tv)), [0.1, 0.03])
        for x in (rows, map(STORAGE["dask"], rows))
    )
    assert [x.objective for x in there] == pytest.approx([x.objective for x in here], abs=2e-7)


@pytest.mark.parametrize("nu", [0.853, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_loss_is_a_convex_cvxpy_expression(nu, weighted):
    weights = [np.arange(len(x)) % 3 for x in (P, Q)] if weighted else None
    problem, delta = (
        dre.Problem(P, Q, nu, dre.ElasticNet(0.1), sample_weight=weights),
        cp.Variable(6),
    )
    cost = dre.trimmed_loss(P @ delta, Q @ delta, nu, sample_weight=weights) + 0.05 * cp.norm1(
        delta
    )
    cost += 0.05 * cp.sum_squares(delta)
    optimum = cp.Problem(cp.Minimize(cost)).solve("CLARABEL")
    assert optimum == pytest.approx(dre.solve(problem).objective, abs=1e-6)
    delta.value = np.full(6, 0.1)
    assert cost.value == pytest.approx(problem.objective(delta.value), abs=1e-6)
    with pytest.raises(ValueError, match="numerator_scores must be one-dimensional"):
        dre.trimmed_loss(P @ cp.Variable((6, 2)), Q @ delta)


def test_a_linear_constraint_that_cvxpy_writes_with_variables_is_no_bound():
    problem = dre.Problem(P + 5, Q, constraints=lambda d: [cp.cumsum(d) <= 1, cp.cumsum(d) >= -1])
    expected = dre.solve_reference(problem).objective
    assert dre.solve_newton(problem).objective == pytest.approx(expected, rel=2e-7)


@pytest.mark.parametrize("solver", [dre.solve, dre.solve_subgradient, dre.solve_reference])
def test_bounds_that_cross_are_proved_infeasible(solver):
    with pytest.raises(dre.InfeasibleProblemError):
        solver(dre.Problem(P, Q, constraints=lambda d: [d >= 1, d <= 0]))
