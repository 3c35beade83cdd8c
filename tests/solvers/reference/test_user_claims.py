"""What is claimed about a user's model is true, however the model is written."""

from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest
from models import Written
from scipy.optimize import minimize

from cvx_trimdre import (
    ConvergenceError,
    InfeasibleProblemError,
    Penalty,
    Problem,
    SquaredL2,
    UnboundedProblemError,
    cross_validate_solvers,
    solve,
    solve_path,
    solve_reference,
)

RNG = np.random.default_rng(0)
P, Q = RNG.normal(size=(60, 4)) + np.array([0.8, 0.4, -0.5, 0]), RNG.normal(size=(70, 4))


def powers(k):
    return lambda d: cp.sum(cp.abs(d) ** k)


def inverses(d):
    return cp.sum(cp.inv_pos(d))


def barrier(d):
    return -cp.sum(cp.log(d))


def epigraph(function, lam, unit=1):
    t = cp.Variable()
    penalty = Written(lam, lambda d: t)
    return Problem((P + 5) * unit, Q * unit, 0.9, penalty, constraints=lambda d: [function(d) <= t])


@pytest.mark.parametrize(
    ("penalty", "constraints"),
    [
        (Written(0.05, powers(3)), lambda d: [d[0] >= 3000]),
        (None, lambda d: [d[0] >= 30, cp.exp(d[0]) <= cp.Variable()]),
        (None, lambda d: [d[0] >= 1e7, cp.square(d[0]) <= cp.Variable()]),
    ],
)
def test_huge_epigraph_variables_are_not_infeasible(penalty, constraints):
    program = Problem(P, Q, 0.9, penalty, constraints=constraints).cone_program
    assert program.infeasibility_proof() is None


def test_a_far_bound_under_a_cubic_penalty_is_solved():
    far = Problem(
        P * 1e-4, Q * 1e-4, 0.9, Written(5e-14, powers(3)), constraints=lambda d: [d[0] >= 3000]
    )
    near = Problem(P, Q, 0.9, Written(0.05, powers(3)), constraints=lambda d: [d[0] >= 0.3])
    assert solve(far).objective == pytest.approx(solve(near).objective, abs=1e-7)


@pytest.mark.parametrize("function", [barrier, inverses, lambda d: -cp.sum(cp.sqrt(d))])
def test_constraints_outside_the_penaltys_domain_are_infeasible(function):
    with pytest.raises(InfeasibleProblemError):
        solve(Problem(P, Q, 0.9, Written(1, function), constraints=lambda d: [d[0] <= -1]))


@pytest.mark.parametrize("lam", [1e-5, 1e-12])
@pytest.mark.parametrize(
    "function",
    [cp.sum_squares, powers(1.5), lambda d: cp.sum(cp.exp(d)), lambda d: -cp.sum(cp.entr(d))],
)
def test_a_superlinear_epigraph_ends_every_ray(function, lam):
    assert not epigraph(function, lam).centred.falls_forever(np.ones(4))


@pytest.mark.parametrize(("lam", "unit"), [(1e-5, 1), (0.1, 1e4)])
def test_a_ridge_in_epigraph_form_is_bounded(lam, unit):
    expected = solve(Problem((P + 5) * unit, Q * unit, 0.9, SquaredL2(lam))).objective
    solution = solve_reference(epigraph(cp.sum_squares, lam, unit), "clarabel", strict=False)
    assert solution.lower_bound - 1e-7 * abs(expected) <= expected
    assert expected <= solution.objective + 1e-7 * abs(expected)


def test_a_parabola_holds_no_slanted_ray():
    p, q = np.c_[P[:, 0] + 6, np.zeros(60)], np.c_[Q[:, 0], np.zeros(70)]
    penalty = Written(1e-6, lambda d: cp.abs(d[1]))
    problem = Problem(p, q, 0.9, penalty, constraints=lambda d: [cp.square(d[0]) <= d[1]])
    assert not problem.centred.falls_forever(np.array([1e-5, 1]))
    with suppress(ConvergenceError):
        solve_reference(problem, "clarabel")


@pytest.mark.parametrize(
    "function",
    [
        cp.norm2,
        barrier,
        inverses,
        cp.log_sum_exp,
        lambda d: cp.square(d[0]),
        lambda d: cp.abs(d[0]) ** 1.5,
        lambda d: cp.sum(cp.huber(d)),
        lambda d: cp.normNuc(cp.reshape(d, (2, 2), order="C")),
    ],
)
def test_true_rays_through_curved_cones_are_proved(function):
    with pytest.raises(UnboundedProblemError):
        solve(epigraph(function, 0.01))


@pytest.mark.parametrize(
    "function", [barrier, lambda d: -cp.log_det(cp.reshape(d, (2, 2), order="C") + np.eye(2))]
)
def test_the_path_of_a_barrier_is_bounded(function, monkeypatch):
    monkeypatch.setattr("cvx_trimdre.solvers.path.solver.N_LAMS", 3)
    path = solve_path(Problem(P, Q, 0.9, Written(0.05, function)))
    assert [solution.converged for solution in path] == [True] * 3


def test_a_huge_cost_does_not_make_rounding_a_slope():
    problem = Problem(P, Q, 0.9, Written(9e16, barrier))
    assert not problem.centred.falls_forever(np.ones(4))


@pytest.mark.parametrize("unit", [1e4, 1e5])
def test_the_exact_optimum_in_a_small_ball_agrees(unit):
    exact = solve(Problem(P, Q, constraints=lambda d: [cp.norm2(d) <= 0.3])).delta / unit
    ball = Problem(P * unit, Q * unit, constraints=lambda d: [cp.sum_squares(d) <= 0.09 / unit**2])
    report = cross_validate_solvers(ball, {"exact": lambda _: exact * (1 - 1e-12)})
    assert report.agree
    assert np.linalg.norm(report.rows[0].delta) * unit <= 0.3 + 1e-9


def test_a_tiny_ball_is_not_met_by_rounding_in_its_square():
    problem = Problem(P, Q, constraints=lambda d: [cp.sum_squares(d) <= 1e-14])
    assert problem.objective([1e-6, 0, 0, 0]) == np.inf


def test_a_path_keeps_the_values_that_the_problem_was_built_with():
    cap, width, floor = cp.Parameter(value=0.4), cp.Parameter(value=0.1, nonneg=True), -np.ones(4)
    penalty = Written(0.5, lambda d: cp.sum(cp.huber(d, width)))
    problem = Problem(P, Q, 0.9, penalty, constraints=lambda d: [d <= cap, d >= floor])
    expected = solve(problem).objective
    cap.value, width.value, floor[:] = 5.0, 3.0, 0
    assert solve(problem).objective == pytest.approx(expected, abs=1e-7)
    assert solve_path(problem, [0.5])[0].objective == pytest.approx(expected, abs=1e-7)
    assert solve(problem.with_penalty(None)).delta.max() == pytest.approx(0.4)


def test_a_penalty_may_have_its_own_init():
    class Generalised(Penalty):
        def __init__(self, lam, matrix):
            super().__init__(lam)
            self.matrix = matrix

        def expression(self, delta):
            return self.lam * cp.norm1(self.matrix @ delta)

    path = solve_path(Problem(P, Q, 0.9, Generalised(1, np.diff(np.eye(4), axis=0))), [0.1])
    expected = solve(Problem(P, Q, 0.9, Written(0.1, cp.tv))).objective
    assert path[0].objective == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        lambda u: {"constraints": lambda d: [cp.square(d) <= 0.09 / u**2]},
        lambda u: {"constraints": lambda d: [cp.sum_squares(d) <= 0.09 / u**2]},
        lambda u: {"constraints": lambda d: [cp.sum(cp.huber(d, 0.1 / u)) <= 0.05 / u**2]},
        lambda u: {"penalty": Written(0.05 * u**1.5, powers(1.5))},
        lambda u: {"penalty": Written(0.05 * u**3, powers(3))},
        lambda u: {"penalty": Written(0.05 * u**np.e, powers(np.e))},
        lambda u: {"penalty": Written(0.05 * u**4, lambda d: cp.sum(d**4))},
        lambda u: {"penalty": Written(0.05 / u, inverses)},
    ],
)
def test_squares_and_powers_are_certified_in_any_units(model):
    values = [solve(Problem(P * u, Q * u, **model(u))).objective for u in (1, 1e-4, 1e-2, 1e2, 1e4)]
    assert np.ptp(values) < 1e-7


@pytest.mark.parametrize(("radius", "shift"), [(1e-4, 0), (1e-2, 0), (1e3, 5), (1e6, 0)])
@pytest.mark.parametrize(("squared", "plain"), [(cp.square, cp.abs), (cp.sum_squares, cp.norm2)])
def test_a_bound_on_squares_of_any_size_is_that_on_their_roots(squared, plain, radius, shift):
    expected = solve(Problem(P + shift, Q, constraints=lambda d: [plain(d) <= radius])).objective
    solution = solve(Problem(P + shift, Q, constraints=lambda d: [squared(d) <= radius**2]))
    assert solution.objective == pytest.approx(expected, abs=1e-7, rel=1e-7)


def test_a_delta_is_called_infeasible_only_with_a_proof():
    exact = solve(Problem(P + 5, Q, 0.9, SquaredL2(1e-5))).delta
    assert not epigraph(cp.sum_squares, 1e-5).centred.user_model.breaks(exact, 1e-6)
    t = cp.Variable()
    ball = Problem(P, Q, constraints=lambda d: [cp.norm2(d) <= t, t <= 0.3])
    outside = 1.001 * solve(ball).delta
    assert cross_validate_solvers(ball, {"outside": lambda _: outside}).verdict == "disagree"


def test_a_far_bound_on_a_power_is_no_constraint():
    solution = solve(Problem(P, Q, constraints=lambda d: [d**4 <= 1e24]))
    assert solution.objective == pytest.approx(solve(Problem(P, Q)).objective, abs=1e-7)


@pytest.mark.parametrize("k", [1.0003, 1.667, np.e])
@pytest.mark.parametrize("is_norm", [False, True])
def test_an_exponent_that_cvxpy_rounds_is_solved_as_written(k, is_norm):
    def value(delta):
        penalty = np.sum(np.abs(delta) ** k) ** (1 / k if is_norm else 1)
        return 0.05 * penalty - np.mean(P @ delta) + np.log(np.mean(np.exp(Q @ delta)))

    written = Written(0.05, (lambda d: cp.pnorm(d, k)) if is_norm else powers(k))
    solution = solve(Problem(P, Q, 1, written))
    least = minimize(value, solution.delta, method="Nelder-Mead", tol=1e-10).fun
    assert solution.objective == pytest.approx(value(solution.delta), abs=1e-12)
    assert solution.objective - 1e-7 <= solution.lower_bound <= least + 1e-12
