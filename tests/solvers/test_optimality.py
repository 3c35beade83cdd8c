"""One list of problems that every certified solver must get right."""

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_wine

from cvx_trimdre import (
    L1,
    ConvergenceError,
    ElasticNet,
    GroupLasso,
    Problem,
    SquaredL2,
    UnboundedProblemError,
    solve,
    solve_newton,
    solve_reference,
    solve_subgradient,
)

from instances import (
    assert_optimal,
    assert_unbounded,
    dual_value,
    gaussians,
    penalties,
    random_problem,
)

SOLVERS = [solve_reference, solve_subgradient, solve_newton, solve]
#: On a budget that Newton's method spends, `solve` takes the very steps of `solve_newton`.
on_a_budget = pytest.mark.parametrize("solver", [solve_reference, solve_subgradient, solve])
P, Q = gaussians()


@pytest.fixture(params=SOLVERS)
def solver(request):
    return request.param


def proved(solver, *arguments):
    problem = Problem(*arguments)
    solution = solver(problem)
    assert_optimal(problem, solution)
    return solution


def yes_no(yes, n):
    return (np.arange(n) < yes) * 1.0


@pytest.mark.parametrize(("nu", "lam"), [(1, 0), (0.9, 0), (0.85, 0), (1, 0.1), (0.9, 0.05)])
def test_one_yes_no_column_has_a_closed_form(solver, nu, lam):
    # Trimming takes 1 − ν from the share of yes, and the ℓ1 penalty takes λ.
    share, base = (0.7 - (1 - nu) - lam) / nu, 0.2
    divergence = share * np.log(share / base) + (1 - share) * np.log((1 - share) / (1 - base))
    solution = proved(solver, yes_no(70, 100), yes_no(10, 50), nu, L1(lam))
    assert solution.objective == pytest.approx(-nu * divergence, abs=1e-7)
    assert solution.delta[0] == pytest.approx(np.log(share / (1 - share) * 4), abs=2e-3)
    assert solution.threshold == pytest.approx(np.log(share / base), abs=2e-3)
    assert not solution.trimmed.any()  # Every yes ties with the threshold.


@pytest.mark.parametrize(
    ("penalty", "delta", "value"),
    [
        (SquaredL2(0.5), [1.5, -2], -3.125),
        (ElasticNet(2, 0.875), [0, -0.5], -0.0625),
        (L1(0.5, radius=3), [0, -3], -4.5),
        (GroupLasso(2.6, ["a", "a"]), [0, 0], 0),
    ],
)
def test_one_row_in_each_sample_has_a_closed_form(solver, penalty, delta, value):
    solution = proved(solver, [[4, -3]], [[1, 1]], 0.5, penalty)  # The loss is −(1.5, −2)·δ.
    assert solution.objective == pytest.approx(value, abs=1e-6)
    np.testing.assert_allclose(solution.delta, delta, atol=2e-3)


@pytest.mark.parametrize("name", penalties(4))
def test_the_solution_is_a_point_of_problem_8(solver, name):
    solution = proved(solver, P, Q, 0.87, penalties(4)[name])
    log_ratios, t = solution.log_ratio(P), solution.threshold
    assert solution.objective < 0 < t
    assert t == pytest.approx(np.sort(log_ratios)[173])
    np.testing.assert_allclose(solution.slack, np.maximum(t - log_ratios, 0), atol=1e-12)
    np.testing.assert_allclose(log_ratios, P @ solution.delta - solution.log_normalizer, atol=1e-12)
    assert np.exp(solution.log_ratio(Q)).mean() == pytest.approx(1)
    assert 26 - 4 <= solution.trimmed.sum() <= 26
    assert log_ratios[solution.trimmed].min() > t


@pytest.mark.parametrize("shift", [0, 0.1])
def test_trimming_hides_a_small_shift(solver, shift):
    solution = proved(solver, Q + np.array([shift, 0, 0, 0]), Q)
    assert not solution.delta.any()
    assert not solution.trimmed.any()
    assert solution.objective == solution.threshold == 0


@pytest.mark.parametrize(
    "penalty", [L1(0.2), ElasticNet(0.3, 0.8), GroupLasso(0.3, np.arange(40) // 2)]
)
def test_removed_coefficients_are_exactly_zero(solver, penalty):
    delta = proved(solver, *gaussians(n=400, m=40, shift=1.2), 0.9, penalty).delta
    assert np.flatnonzero(delta).tolist() == [0, 1]


def test_shifts_units_and_row_order_change_nothing(solver):
    units, offset = np.array([1e-7, 1e7, 1, -3]), np.array([0, 1e9, 1e7, 5])
    plain = proved(solver, P, Q)
    moved = proved(solver, (P * units + offset)[::-1], Q * units + offset)
    assert moved.objective == pytest.approx(plain.objective, abs=2e-7)
    np.testing.assert_allclose(moved.delta * units, plain.delta, atol=2e-3)


def test_repeated_and_constant_columns_leave_the_distribution_unique(solver):
    plain = proved(solver, P, Q)
    padded = proved(solver, *(np.c_[x, x[:, 0], np.full(len(x), 4.2)] for x in (P, Q)))
    assert np.abs(padded.probabilities - plain.probabilities).sum() < 1e-3


def test_a_category_that_the_numerator_lacks_reaches_the_infimum(solver):
    solution = proved(solver, yes_no(0, 30), yes_no(10, 40))
    assert solution.objective == pytest.approx(0.9 * np.log(30 / 40), abs=1e-7)


def test_a_rare_category_that_the_denominator_lacks_is_trimmed(solver):
    solution = proved(solver, np.c_[P, yes_no(8, len(P))], np.c_[Q, yes_no(0, len(Q))])
    assert not solution.keep_weights[:8].any()


@pytest.mark.parametrize("far", [1e3, 1e8, 1e13])
def test_trimmed_outliers_count_the_same_however_far(solver, far):
    near_p, far_p = P.copy(), P.copy()
    near_p[:9, 0], far_p[:9, 0] = 50, far
    solution = proved(solver, far_p, Q, 0.9, L1(0.03))
    assert solution.objective == pytest.approx(solve(Problem(near_p, Q, 0.9, L1(0.03))).objective)
    assert solution.trimmed[:9].all()


@pytest.mark.parametrize("far", [1e3, 1e8])
@pytest.mark.parametrize("side", [0, 1])
def test_outliers_that_trimming_cannot_remove_pin_their_coefficient(solver, far, side):
    samples = [P.copy(), Q.copy()]
    samples[side][:3, 0] = far if side else -far
    assert proved(solver, *samples, 0.9, SquaredL2(0.01)).delta[0] < 10 / far


def test_a_mostly_constant_column_with_outliers(solver):
    p, q = (np.c_[x, np.full(len(x), 3.0)] for x in (P, Q))
    p[:3] += 1e9 * np.array([1, 0.3, -1, 0.5, 2])
    assert proved(solver, p, q, 0.9, SquaredL2(0.003)).trimmed[:3].all()


@pytest.mark.parametrize("lam", [1, 1e-4])
def test_separated_samples_in_raw_units(solver, lam):
    x, y = load_wine(return_X_y=True)
    assert proved(solver, x[y == 0], x[y == 2], 0.9, SquaredL2(lam)).objective < -100


@pytest.mark.parametrize("name", ["ridge", "elastic", "ball"])
def test_more_columns_than_rows(solver, name):
    assert proved(solver, *gaussians(n=25, m=90), 0.8, penalties(90)[name]).objective < 0


def test_a_linear_program_gives_the_least_lam_that_bounds_the_problem(solver):
    p, q = gaussians(n=30, m=40)
    balance, n = np.c_[p.T, -0.9 * q.T], len(p) + len(q)
    least = linprog(
        np.r_[np.zeros(n), 1],
        A_ub=np.c_[np.r_[balance, -balance], -np.ones(80)],
        b_ub=np.zeros(80),
        A_eq=[np.arange(n + 1) < 30, (np.arange(n + 1) >= 30) & (np.arange(n + 1) < n)],
        b_eq=[0.9, 1],
        bounds=[(0, 1 / 30)] * 30 + [(0, None)] * (len(q) + 1),
    ).fun
    proved(solver, p, q, 0.9, L1(1.02 * least))
    problem = Problem(p, q, 0.9, L1(0.98 * least))
    with pytest.raises(UnboundedProblemError, match="Raise lam") as caught:
        solver(problem)
    assert_unbounded(problem, caught.value.direction)


def test_an_unbounded_problem_names_the_column_even_when_not_strict(solver):
    problem = Problem(P + np.array([0, 0, 30, 0]), Q)
    with pytest.raises(UnboundedProblemError, match=r"along columns? 2") as caught:
        solver(problem, strict=False)
    assert_unbounded(problem, caught.value.direction)


@pytest.mark.parametrize("seed", range(300))
def test_solvers_agree_on_random_problems(seed):
    problem, solutions, unbounded = random_problem(seed, weighted=seed >= 200), [], 0
    for solver in (solve_reference, solve_subgradient, solve_newton):
        try:
            solutions.append(solver(problem))
        except UnboundedProblemError as error:
            assert_unbounded(problem, error.direction)
            unbounded += 1
    assert unbounded in (0, 3)
    for solution in solutions:
        assert_optimal(problem, solution)
        size = max(1, abs(solution.objective))
        assert solution.objective <= 0 <= solution.threshold
        assert problem.sample_weight[0] @ solution.trimmed <= 1 - problem.nu + 1e-12
        assert max(other.lower_bound for other in solutions) <= solution.objective + 1e-9 * size


@pytest.mark.parametrize("name", penalties(5))
@pytest.mark.parametrize("change", [np.asarray, np.exp, np.round])
def test_tall_problems(name, change):
    p, q = (change(x / 1.5) for x in gaussians(n=60_000, m=5))
    p[:600, 0] = 1e6
    proved(solve_newton, p, q, 0.9, penalties(5)[name])


@pytest.mark.parametrize("solver", [solve_newton, solve_subgradient])
def test_a_tall_problem_whose_sample_is_separable(solver):
    p, q = gaussians(n=60_000, m=2)
    p[:, 1], q[:, 1] = 1, yes_no(3, len(q))
    p[:9000, 1] = 0
    assert proved(solver, p, q).delta[1] > 9


@pytest.mark.parametrize("name", penalties(12))
def test_newton_steps_and_repairs_need_no_square_matrix(monkeypatch, name):
    monkeypatch.setattr("cvx_trimdre.core.curvature.ALWAYS_DIRECT", 0)
    monkeypatch.setattr("cvx_trimdre.solvers.newton.active_set.ALWAYS_DIRECT", 0)
    monkeypatch.setattr("cvx_trimdre.core.curvature.DIRECT_COLUMNS", 0)
    monkeypatch.delattr("cvx_trimdre.data.matrices.matrix.Matrix.scatter")
    proved(solve_newton, *gaussians(m=12), 0.9, penalties(12)[name])


def test_solve_falls_back_on_each_other_solver_in_turn(monkeypatch):
    monkeypatch.setattr("cvx_trimdre.solvers.newton.direct.minimise", lambda *_: None)
    assert proved(solve, P, Q).solver == "subgradient"
    monkeypatch.setattr("cvx_trimdre.solvers.subgradient.solver.minimise", lambda *_: None)
    assert proved(solve, P, Q).solver == "reference (clarabel)"


@pytest.mark.parametrize("name", ["none", "ridge", "l1"])
@pytest.mark.parametrize("fill", [1e13, 1e20])
@on_a_budget
def test_far_rows_that_cancel_give_no_false_certificate(solver, name, fill):
    p, q = P * [1, -1, 1, 1], Q.copy()
    p[0], q[0], q[1] = fill, fill, -fill
    problem = Problem(p, q, 0.9, penalties(4)[name])
    witness = problem.objective([0.5, -0.5, 0, 0])
    assert witness < -0.1
    assert solver(problem, strict=False, max_iter=500).lower_bound <= witness


@pytest.mark.parametrize("radius", [1e-3, 0.5])
def test_a_small_ball_leaves_exact_zeros(solver, radius):
    p, q = gaussians(n=300, m=50, shift=0)
    p += np.random.default_rng(0).uniform(0, 0.5, 50)
    delta = proved(solver, p, q, 1, L1(0, radius=radius)).delta
    assert np.all((delta == 0) | (np.abs(delta) > 1e-3 * radius))
    assert np.count_nonzero(delta) < 15


@pytest.mark.parametrize("seed", range(5))
def test_every_solver_trims_the_same_rows_and_they_carry_no_weight(seed):
    problem = Problem(*gaussians(seed, n=300, m=25), 0.9, L1(0.02))
    first, *others = solutions = [solver(problem) for solver in SOLVERS]
    assert 15 < first.trimmed.sum() < 30  # Several rows tie with the threshold.
    assert all(np.array_equal(first.trimmed, other.trimmed) for other in others)
    assert max(s.keep_weights[s.trimmed].max() for s in solutions) <= 1e-6 / 300


def test_a_shallow_optimum_is_not_replaced_by_zero(solver):
    # To first order in the unit, the loss is linear and δ is half the difference of the means.
    delta = proved(solver, 1e-4 * P, 1e-4 * Q, 1, SquaredL2(1)).delta
    np.testing.assert_allclose(delta, 1e-4 * (P.mean(axis=0) - Q.mean(axis=0)) / 2, atol=1e-6)


@pytest.mark.parametrize("penalty", [ElasticNet(1, 1e-5), L1(0, radius=1e-4)])
def test_nor_is_a_shallow_sparse_optimum(solver, penalty):
    assert proved(solver, 1e-4 * P, 1e-4 * Q, 0.9, penalty).objective < -1e-10


@pytest.mark.parametrize("unit", [1e8, 1e11, 1e23])
@pytest.mark.parametrize("penalty", [SquaredL2(0.01), ElasticNet(0.02), L1(0, radius=100)])
@on_a_budget
def test_a_bound_holds_in_other_arithmetic_however_large_the_columns(solver, penalty, unit):
    problem = Problem(P * unit, Q * unit, 0.9, penalty)
    solution = solver(problem, strict=False, max_iter=300)
    proof = solution.keep_weights, solution.probabilities, solution.delta
    assert solution.lower_bound <= dual_value(problem, *proof) + 1e-8
    assert solution.converged or solution.dual_residual > 0


def test_rounding_that_drowns_a_ridge_is_named():
    p, q = gaussians(n=50, m=2)
    with pytest.raises(ConvergenceError, match="huge columns"):
        solve(Problem(p * 1e23, q * 1e23, 0.9, SquaredL2(0.01)))
