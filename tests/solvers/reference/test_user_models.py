"""Penalties and constraints that users write in CVXPY."""

import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from models import LAM, MODELS, Written, model_problem, plain_optimum

from cvx_trimdre import (
    L1,
    ConvergenceError,
    InfeasibleProblemError,
    Penalty,
    Problem,
    SquaredL2,
    UnboundedProblemError,
    certify,
    solve,
    solve_algorithm1,
    solve_newton,
    solve_path,
    solve_reference,
    solve_subgradient,
)
from cvx_trimdre.core.conic.backends import choose
from cvx_trimdre.regularizer import Regularizer

from instances import assert_unbounded, gaussians, objective, random_weights

P, Q = gaussians(n=80, m=6)
SEPARATE = P + np.array([0, 0, 30, 0, 0, 0])


def nonnegative(delta):
    return [delta >= 0]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_optimum_is_that_of_an_independent_model_in_any_units(name, weighted):
    rng = np.random.default_rng(5)
    weights = tuple(rng.lognormal(size=len(x)) * (rng.random(len(x)) > 0.1) for x in (P, Q))
    weights = weights if weighted else None
    expected = plain_optimum(name, P, Q, weights=weights)
    for unit in (1, 1e4, 1e-4):
        problem = model_problem(name, P, Q, unit=unit, weights=weights)
        solution = solve(problem)
        assert solution.converged
        assert solution.objective == pytest.approx(expected, abs=1e-7)
        assert solution.lower_bound == pytest.approx(expected, abs=1e-7)
        assert problem.objective(solution.delta) == pytest.approx(expected, abs=1e-7)
        if constraints := MODELS[name][1]:
            delta = cp.Constant(unit * solution.delta)
            assert max(np.max(c.violation()) for c in constraints(delta)) < 1e-7


@pytest.mark.parametrize("unit", [1e-4, 1e4, 1e8])
@pytest.mark.parametrize(
    ("name", "rewritten"),
    [
        ("sign", lambda u: {"constraints": nonnegative}),
        ("box without 0", lambda u: {"constraints": lambda d: [d >= 0.5 / u, d <= 0.8 / u]}),
        ("ball", lambda u: {"constraints": lambda d: [cp.norm2(d) <= 0.4 / u]}),
        ("fused lasso", lambda u: {"penalty": Written(LAM * u, cp.tv)}),
        ("nuclear norm", lambda u: {"penalty": Written(LAM * u, MODELS["nuclear norm"][0])}),
        ("p-norm", lambda u: {"penalty": Written(LAM * u, MODELS["p-norm"][0])}),
        (
            "Huber",
            lambda u: {"penalty": Written(LAM * u**2, lambda d: cp.sum(cp.huber(d, 0.2 / u)))},
        ),
    ],
)
def test_the_unit_may_stand_in_the_models_constants(name, rewritten, unit):
    solution = solve(Problem(P * unit, Q * unit, **rewritten(unit)))
    assert solution.objective == pytest.approx(plain_optimum(name, P, Q), abs=1e-7)


@pytest.mark.parametrize("name", ["equality", "nuclear norm", "semidefinite", "power cone"])
@pytest.mark.parametrize("backend", choose(None))
def test_each_back_end_solves_the_cones_that_it_has(backend, name):
    problem = model_problem(name, P, Q)
    if backend == "ecos" and name != "equality":
        with pytest.raises(ValueError, match=r"'ecos' lacks .* cones.*'clarabel', 'scs'"):
            solve_reference(problem, backend)
    else:
        expected = plain_optimum(name, P, Q)
        assert solve_reference(problem, backend).objective == pytest.approx(expected, abs=1e-7)


def test_a_binding_bound_on_a_yes_no_column_has_a_closed_form():
    p, q = np.arange(100) < 70, np.arange(50) < 10
    solution = solve(Problem(p, q, 1, constraints=lambda d: [d <= -1]))
    assert solution.delta == pytest.approx([-1])
    assert solution.objective == pytest.approx(0.7 + np.log(0.8 + 0.2 / np.e))


def test_the_threshold_is_negative_where_the_constraints_force_a_poor_fit():
    solution = solve(Problem(P, Q, 0.5, constraints=lambda d: [d[0] <= -2]))
    assert solution.threshold < 0 < solution.objective
    assert solution.objective == pytest.approx(objective(Problem(P, Q, 0.5), solution.delta))


@pytest.mark.parametrize("seed", range(4))
def test_dependent_columns_and_uneven_weights_are_certified(seed):
    rng = np.random.default_rng(seed)
    p, q = (np.c_[x, x[:, 0], np.full(len(x), 3.0)] for x in gaussians(seed, n=60, m=3))
    weights = random_weights(rng, len(p)), random_weights(rng, len(q))
    solution = solve(Problem(p, q, 0.9, Written(0.05, cp.tv), sample_weight=weights))
    assert solution.objective == pytest.approx(
        plain_optimum("fused lasso", p, q, weights=weights), abs=1e-6
    )


@pytest.mark.skipif(
    tuple(map(int, cp.__version__.split(".")[:2])) < (1, 10),
    reason="older CVXPY cannot copy an indicator",
)
def test_an_indicator_is_a_constraint():
    penalty = Written(1, lambda d: cp.transforms.indicator([d >= 0]))
    expected = plain_optimum("sign", P, Q)
    assert solve(Problem(P, Q, 0.9, penalty)).objective == pytest.approx(expected, abs=1e-7)


def test_a_far_bound_still_ends_a_ray():
    problem = Problem(SEPARATE, Q, constraints=lambda d: [d <= 1e12])
    assert not problem.centred.falls_forever(np.eye(6)[2])


@pytest.mark.parametrize("far", [1e9, 1e15, np.inf])
def test_far_bounds_are_no_constraint(far):
    upper = np.array([0.2, *[far] * 5])
    solution = solve(Problem(P, Q, constraints=lambda d: [cp.abs(d) <= upper]))
    expected = solve(Problem(P, Q, constraints=lambda d: [d[0] <= 0.2]))
    assert solution.objective == pytest.approx(expected.objective, abs=1e-7)


def test_a_problem_keeps_the_values_that_its_constraints_were_built_with():
    cap = cp.Parameter(value=0.2)
    problem = Problem(P, Q, constraints=lambda d: [d <= cap])
    cap.value = 5.0
    assert solve(problem).delta.max() == pytest.approx(0.2)


def test_certify_proves_an_optimum_and_no_other_delta():
    problem = model_problem("box", P, Q)
    best = solve(problem)
    assert certify(problem, best.delta, best.keep_weights).converged
    worse = certify(problem, 0.9 * best.delta, best.keep_weights)
    assert not worse.converged
    assert worse.lower_bound <= best.objective + 1e-9
    assert problem.objective(1.001 * best.delta) == np.inf
    with pytest.raises(ValueError, match=r"delta breaks the constraints.*0\.02"):
        certify(problem, 1.1 * best.delta, best.keep_weights)


def test_a_spent_budget_gives_a_feasible_delta_and_a_true_bound():
    problem = model_problem("box without 0", P, Q)
    with pytest.raises(ConvergenceError, match="max_iter=2") as caught:
        solve(problem, max_iter=2)
    solution = caught.value.solution
    assert solution.delta.min() >= 0.5 - 1e-9
    assert solution.lower_bound <= plain_optimum("box without 0", P, Q) < solution.objective


@pytest.mark.parametrize("unit", [1, 1e4])
def test_a_fused_path_runs_from_equal_coefficients_to_different_ones(unit):
    path = solve_path(Problem(P[:40] * unit, Q[:40] * unit, 0.9, Written(1, cp.tv)))
    assert all(solution.converged for solution in path)
    steps = np.ptp(path.deltas, axis=1) * unit
    assert steps[0] < 1e-5 < steps[20] < steps[-1]


@dataclass(frozen=True)
class Boxed(L1):
    def constraints(self, delta):
        return [cp.abs(delta) <= 0.2]


@dataclass(frozen=True)
class Shifted(SquaredL2):
    def expression(self, delta):
        return self.lam * cp.sum_squares(delta - 1)


@dataclass(frozen=True)
class Ball(Penalty):
    def regularizer(self, n_features):
        return Regularizer(np.zeros(n_features), radius=0.5)

    def expression(self, delta):
        return 0

    def constraints(self, delta):
        return [cp.norm1(delta) <= 0.5]


@dataclass(frozen=True)
class SignedRidge(SquaredL2):
    def regularizer(self, n_features):
        return Regularizer(np.zeros(n_features), ridge=self.lam)

    def constraints(self, delta):
        return [delta >= 0]


@pytest.mark.parametrize("solver", [solve_subgradient, solve_algorithm1])
@pytest.mark.parametrize("penalty", [Boxed(0.1), Shifted(0.1), SignedRidge(0.1), Written(1, cp.tv)])
def test_the_first_order_solvers_refuse_by_name_with_advice_that_works(solver, penalty):
    for problem, cause in [
        (Problem(P, Q, 0.9, penalty), type(penalty).__name__),
        (Problem(P, Q, constraints=lambda d: [cp.sum(d) <= 1]), "constraints"),
    ]:
        with pytest.raises(ValueError, match=f"{solver.__name__} .*{cause}.*; use solve$"):
            solver(problem)
        assert solve(problem).solver == "newton"


def test_a_penaltys_own_methods_are_obeyed():
    assert np.abs(solve(Problem(P, Q, 0.9, Boxed(0.05))).delta).max() == pytest.approx(0.2)
    assert solve(Problem(P, Q, 0.9, Shifted(1e4))).delta == pytest.approx(np.ones(6), abs=1e-3)
    assert np.abs(solve_newton(Problem(P, Q, 0.9, Ball(0))).delta).sum() == pytest.approx(0.5)


@pytest.mark.parametrize("unit", [1, 1e4])
@pytest.mark.parametrize(
    "constraints",
    [
        lambda d: [d >= 1, cp.sum(d) <= 1],
        lambda d: [d[0] == 1, d[0] == 1 + 1e-5],
        lambda d: [cp.norm2(d) <= 1, d[1] >= 2],
        lambda d: [cp.exp(d[0]) <= 0.5, d[0] >= 0],
        lambda d: [cp.diag(d) >> 0, d[2] <= -1],
    ],
)
def test_constraints_that_cannot_be_met_are_proved_so(constraints, unit):
    problem = Problem(SEPARATE * unit, Q * unit, constraints=lambda d: constraints(unit * d))
    with pytest.raises(InfeasibleProblemError, match="no delta meets") as caught:
        solve(problem, strict=False)
    y, program = pickle.loads(pickle.dumps(caught.value)).cone_duals, problem.cone_program
    assert np.abs(program.A.T @ y).max() < -1e-5 * program.b @ y
    assert not program.proves_infeasible(-y)


def test_constraints_that_leave_one_point_are_feasible():
    solution = solve(Problem(P, Q, constraints=lambda d: [d >= 0.1, cp.sum(d) <= 0.6]))
    assert solution.delta == pytest.approx(np.full(6, 0.1))


@pytest.mark.parametrize("unit", [1, 1e4])
@pytest.mark.parametrize(
    "constraints", [nonnegative, lambda d: [d >= 1], lambda d: [d[2] == d[3], cp.abs(d[0]) <= 1]]
)
def test_an_unbounded_direction_respects_the_constraints(constraints, unit):
    plain = Problem(SEPARATE * unit, Q * unit)
    with pytest.raises(UnboundedProblemError, match="nor a constraint") as caught:
        solve(Problem(SEPARATE * unit, Q * unit, constraints=lambda d: constraints(unit * d)))
    direction = caught.value.direction
    assert_unbounded(plain, direction)
    far = cp.Constant(1 + 1e4 * direction / np.abs(direction).max())
    assert max(np.max(c.violation()) for c in constraints(far)) < 1e-4


@pytest.mark.parametrize(
    ("penalty", "constraints"),
    [
        (None, lambda d: [cp.abs(d) <= 3]),
        (None, lambda d: [d[2] <= 0]),
        (Written(1e-3, cp.sum_squares), None),
        (Written(0.1, lambda d: cp.sum(d**4)), None),
    ],
)
def test_a_constraint_or_a_curved_penalty_bounds_separate_samples(penalty, constraints):
    problem = Problem(SEPARATE, Q, 0.9, penalty, constraints=constraints)
    assert solve(problem).converged
    assert not problem.centred.falls_forever(np.eye(6)[2])


def test_a_weak_quartic_penalty_is_not_taken_for_a_linear_one():
    # Its optimum is too deep for the back ends, whose best point must still have a true bound.
    problem = Problem(SEPARATE, Q, 0.9, Written(1e-6, lambda d: cp.sum(d**4)))
    solution = solve_reference(problem, "clarabel", strict=False)
    assert solution.lower_bound <= problem.objective(180 * np.eye(6)[2])
    assert not problem.centred.falls_forever(np.eye(6)[2])


def test_columns_in_very_different_units_are_proved_unbounded():
    units = 10.0 ** np.array([-4, 4, 0, -4, 4, 2])
    with pytest.raises(UnboundedProblemError) as caught:
        solve(model_problem("fused lasso", SEPARATE * units, Q * units))
    assert_unbounded(Problem(SEPARATE * units, Q * units), caught.value.direction)


def test_a_penalty_that_grows_linearly_may_leave_the_problem_unbounded():
    with pytest.raises(UnboundedProblemError):
        solve(model_problem("Huber", SEPARATE, Q))


@pytest.mark.parametrize(
    ("function", "constraints", "error", "message"),
    [
        (lambda d: -cp.norm1(d), None, ValueError, "expression is not convex"),
        (cp.abs, None, ValueError, r"one real number.*shape \(6,\)"),
        (lambda d: np.ones(2), None, TypeError, "CVXPY expression, not ndarray"),
        (lambda d: cp.norm1(d - cp.Variable(6, integer=True)), None, ValueError, "integer"),
        (None, [], TypeError, "constraints must be a function"),
        (None, lambda d: d >= 0, TypeError, "a list .* not Inequality"),
        (None, lambda d: None, TypeError, "a list .* not NoneType"),
        (None, lambda d: [d >= 0, True], TypeError, "item 1 is bool"),
        (None, lambda d: [cp.norm2(d) >= 1], ValueError, "item 0 of constraints is not convex"),
        (None, lambda d: [d <= cp.Variable(boolean=True)], ValueError, "boolean"),
        (None, lambda d: [cp.FiniteSet(d, [0, 1])], ValueError, "integer"),
        (None, lambda d: [d <= cp.Parameter(name="cap")], ValueError, "cap, which has no value"),
        (None, lambda d: [d <= np.nan], ValueError, "NaN"),
    ],
)
def test_a_bad_model_is_named_before_any_solve(function, constraints, error, message):
    with pytest.raises(error, match=message):
        Problem(P, Q, 0.9, function and Written(1, function), constraints=constraints)
