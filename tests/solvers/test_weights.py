"""Row weights, through every solver, the path and the proof."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cvx_trimdre import (
    L1,
    Problem,
    QuadraticFeatures,
    SquaredL2,
    UnboundedProblemError,
    build_model,
    certify,
    cross_validate_solvers,
    solve,
    solve_algorithm1,
    solve_newton,
    solve_path,
    solve_reference,
    solve_subgradient,
)

from instances import assert_optimal, assert_unbounded, gaussians, objective, penalties

P, Q = gaussians(n=90)
A, B = (np.random.default_rng(1).integers(0, 4, len(x)) for x in (P, Q))
every_solver = pytest.mark.parametrize("solver", [solve_reference, solve_subgradient, solve_newton])


def counted(penalty, nu=0.87):
    """The problem with counts as weights, and with its rows repeated."""
    repeated = Problem(P.repeat(A, axis=0), Q.repeat(B, axis=0), nu, penalty)
    return Problem(P, Q, nu, penalty, sample_weight=(A, B)), repeated


@every_solver
@pytest.mark.parametrize("name", penalties(4))
def test_whole_numbers_equal_repeated_rows(solver, name):
    weighted, repeated = counted(penalties(4)[name])
    solution, expected = solver(weighted), solve(repeated)
    assert_optimal(weighted, solution)
    assert objective(repeated, solution.delta) == pytest.approx(expected.objective, abs=2e-7)
    assert solution.threshold == pytest.approx(expected.threshold, abs=2e-3)
    assert np.all(solution.log_ratio(P) >= solution.threshold - solution.slack - 1e-12)


def test_algorithm_1_takes_the_steps_of_the_repeated_rows():
    deltas = (solve_algorithm1(x, max_iter=30).delta for x in counted(SquaredL2(0.1)))
    np.testing.assert_allclose(*deltas, atol=1e-12)


def test_the_model_has_the_optimum_of_the_repeated_rows():
    weighted, repeated = counted(L1(0.05))
    value = build_model(weighted).cvxpy_problem.solve("CLARABEL")
    assert value == pytest.approx(solve(repeated).objective, abs=1e-6)


@pytest.mark.parametrize("penalty", [L1(1), L1(1, weights=[0, 1, 1, 1]), SquaredL2(1)])
def test_a_path_and_its_largest_lam_are_those_of_the_repeated_rows(penalty):
    weighted, repeated = map(solve_path, counted(penalty))
    np.testing.assert_allclose(weighted.lams, repeated.lams, rtol=1e-5)
    np.testing.assert_allclose(weighted.deltas, repeated.deltas, atol=2e-3)


@every_solver
@pytest.mark.parametrize("name", ["none", "l1"])
def test_a_weight_of_0_equals_an_absent_row_however_far(solver, name):
    far = np.full((200, 4), 1e140) * np.resize([1, -1], (200, 1))
    weights = [np.r_[np.zeros(200), np.ones(len(x))] for x in (P, Q)]
    padded = Problem(np.r_[far, P], np.r_[far, Q], 0.9, penalties(4)[name], sample_weight=weights)
    solution, expected = solver(padded), solver(Problem(P, Q, 0.9, penalties(4)[name]))
    np.testing.assert_allclose(solution.delta, expected.delta, atol=1e-6)
    assert not solution.keep_weights[:200].any()
    assert not solution.probabilities[:200].any()
    assert certify(padded, solution.delta, solution.keep_weights, solution.probabilities).converged


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, QuadraticFeatures])
def test_absent_rows_of_a_matrix_too_large_to_copy(monkeypatch, form):
    penalty = L1(0.05)
    expected = solve(Problem(form(P[A > 0]), form(Q[B > 0]), 0.9, penalty))
    monkeypatch.setattr("cvx_trimdre.data.matrices.matrix.SMALL", 0)
    p, q = np.where(A[:, None], P, 1e70), np.where(B[:, None], Q, -1e70)
    solution = solve(Problem(form(p), form(q), 0.9, penalty, sample_weight=(A > 0, B > 0)))
    np.testing.assert_allclose(solution.delta, expected.delta, atol=1e-6)


@pytest.mark.parametrize("factor", [1e-300, 0.37, 1e307])
def test_the_scale_of_the_weights_changes_nothing(factor):
    scaled = solve(Problem(P, Q, sample_weight=(factor * A, B / factor)))
    np.testing.assert_allclose(scaled.delta, solve(Problem(P, Q, sample_weight=(A, B))).delta)


@every_solver
@pytest.mark.parametrize("name", penalties(4))
def test_weights_over_eight_orders_of_magnitude_are_certified(solver, name):
    p, q = gaussians(n=400)
    weights = [10 ** np.random.default_rng(0).uniform(-4, 4, len(x)) for x in (p, q)]
    problem = Problem(p, q, 0.9, penalties(4)[name], sample_weight=weights)
    assert_optimal(problem, solver(problem))


@pytest.mark.parametrize("seed", range(11))
def test_the_reference_certifies_far_rows_of_tiny_weight(seed):
    rng = np.random.default_rng(seed)
    p, q = rng.normal(size=(100, 5)) * 0.8 + 0.2, rng.normal(size=(100, 5))
    p[:3] *= 1e6
    problem = Problem(p, q, 0.9, L1(0.2), sample_weight=(10 ** rng.uniform(-8, 0, 100), None))
    assert_optimal(problem, solve_reference(problem))


def test_the_cross_check_ignores_absent_rows_but_for_weight_put_on_them():
    p = np.r_[P / 10, np.full((1, 4), -1e150)]
    problem = Problem(p, Q / 10, sample_weight=(np.arange(len(p)) < len(P), None))
    right = solve(problem)
    wrong = replace(right, keep_weights=np.append(right.keep_weights[:-1], 5))
    report = cross_validate_solvers(problem, {"right": solve, "wrong": lambda _: wrong})
    assert [row.name for row in report.rows if row.passed] == ["reference", "right"]


def test_dual_variables_in_another_order_than_their_frame_are_refused():
    problem = Problem(pd.DataFrame(P), pd.DataFrame(Q))
    solution = solve(problem)
    with pytest.raises(ValueError, match="the index of keep_weights differs"):
        certify(problem, solution.delta, pd.Series(solution.keep_weights)[::-1])


@every_solver
def test_the_weights_decide_whether_a_problem_is_unbounded(solver):
    p, q = [0.0, 1, 9], [-1.0, 0, 2, 50]
    problem = Problem(p, q, 1, sample_weight=([1, 1, 1], [1, 1, 1, 0]))
    with pytest.raises(UnboundedProblemError) as caught:
        solver(problem)
    assert_unbounded(problem, caught.value.direction)
    for weights in (([9, 9, 1], [1, 1, 1, 0]), (None, [1, 1, 1, 1e-6])):
        problem = Problem(p, q, 1, sample_weight=weights)
        assert_optimal(problem, solver(problem))


@pytest.mark.parametrize("spread", [0.5, 4])
def test_tall_weighted_problems(spread):
    p, q = gaussians(n=60_000, m=5)
    weights = [np.random.default_rng(0).lognormal(0, spread, len(x)) for x in (p, q)]
    problem = Problem(p, q, 0.9, L1(0.01), sample_weight=weights)
    assert_optimal(problem, solve(problem))
