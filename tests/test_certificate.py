import numpy as np
import pytest
from scipy.special import rel_entr, softmax

from cvx_trimdre import (
    L1,
    ElasticNet,
    Problem,
    SquaredL2,
    UnboundedProblemError,
    certify,
    cross_validate_solvers,
    solve,
    solve_reference,
)
from cvx_trimdre.certificate import Proof, as_solution
from cvx_trimdre.core.duality import lower_bound
from cvx_trimdre.cross_validation.answers import false_claims

from instances import assert_optimal, dual_value, gaussians, objective, penalties

P, Q = gaussians()
UNIFORM = np.full(len(P), 0.9 / len(P))


@pytest.fixture(scope="module", params=penalties(4))
def solved(request):
    problem = Problem(P, Q, 0.9, penalties(4)[request.param])
    return problem, solve_reference(problem, tol=1e-9)


def test_an_optimum_is_certified_from_its_keep_weights_alone(solved):
    problem, best = solved
    assert_optimal(problem, certify(problem, best.delta, best.keep_weights))


def test_slightly_infeasible_dual_variables_are_repaired(solved):
    problem, best = solved
    pi = best.probabilities * (1 + 1e-5 * np.cos(np.arange(len(Q))))
    assert_optimal(problem, certify(problem, best.delta, best.keep_weights * (1 - 1e-9), pi))


def test_a_worse_delta_is_not_certified_by_the_optimal_duals(solved):
    problem, best = solved
    worse = certify(problem, 0.98 * best.delta, best.keep_weights, best.probabilities)
    assert not worse.converged
    # The bound is exact here, so it may pass the optimum by the last digit.
    assert worse.gap + 1e-15 >= worse.objective - best.objective > 1e-6


def test_no_dual_variables_prove_more_than_the_optimum(solved):
    problem, best = solved
    rng = np.random.default_rng(1)
    for _ in range(40):
        w = rng.normal(1, rng.choice([0.01, 1]), len(P)) * best.keep_weights * rng.choice([1, 1.1])
        delta, pi = rng.uniform(-0.1, 0.1, 4), rng.dirichlet(np.full(len(Q), rng.choice([1, 99])))
        result = certify(problem, delta, w, pi)
        assert result.lower_bound <= best.objective + 1e-10
        if result.lower_bound > -np.inf:
            proved = dual_value(problem, result.keep_weights, result.probabilities, delta)
            assert result.lower_bound == pytest.approx(proved, abs=1e-10)


def test_the_gap_bounds_the_divergence_from_the_optimal_distribution(solved):
    problem, best = solved
    for delta in np.random.default_rng(2).uniform(-0.12, 0.12, size=(20, 4)):
        divergence = rel_entr(best.probabilities, softmax(Q @ delta)).sum()
        assert objective(problem, delta) - best.objective >= 0.9 * divergence - 1e-7


def test_weights_that_do_not_sum_to_nu_prove_nothing():
    problem, pi = Problem(P, Q, 0.9, SquaredL2(1)), np.full(len(Q), 1 / len(Q))
    assert lower_bound(problem.centred, UNIFORM, pi, np.zeros(4)).value > -1
    assert lower_bound(problem.centred, UNIFORM * (1 - 1e-9), pi, np.zeros(4)).value == -np.inf


@pytest.mark.parametrize("units", [1e-14, 1, 1e9])
def test_zero_is_not_certified_for_a_real_shift_in_any_units(units):
    assert not certify(Problem(P * units, Q * units), np.zeros(4), UNIFORM).converged


def test_coefficients_that_the_duals_remove_become_exactly_zero():
    problem = Problem(P, Q, 0.9, L1(0.3))
    best = solve_reference(problem)
    result = certify(problem, best.delta + 1e-9, best.keep_weights)
    assert result.converged
    assert result.delta[2:].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0], UNIFORM), r"delta must be of shape \(4,\)"),
        (([0, 0, 0, np.nan], UNIFORM), "delta has NaN"),
        (([1, 1, 0, 0], UNIFORM), "outside the penalty's ball"),
        ((np.zeros(4), None, np.ones(len(Q))), "probabilities need their keep_weights"),
        ((np.zeros(4), UNIFORM[1:]), "keep_weights must be of shape"),
        ((np.zeros(4), UNIFORM, np.zeros(len(Q))), "probabilities must have a positive entry"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        certify(Problem(P, Q, penalty=L1(0.1, radius=1)), *arguments)


@pytest.mark.parametrize("penalty", [SquaredL2(1), ElasticNet(1, 1e-5)])
def test_a_delta_that_beats_zero_is_kept_however_slightly(penalty):
    problem = Problem(1e-4 * P, 1e-4 * Q, 1, penalty)
    delta = 1e-4 * (P.mean(axis=0) - Q.mean(axis=0)) / 2
    result = certify(problem, delta, np.full(len(P), 1 / len(P)))
    assert result.converged
    assert result.objective <= 0.99 * objective(problem, delta) < 0


def test_an_optimum_is_certified_from_delta_alone(solved):
    problem, best = solved
    result = certify(problem, best.delta)
    assert_optimal(problem, result)
    assert result.delta.tolist() == best.delta.tolist()


@pytest.mark.parametrize("share", [0, 0.9, 0.999])
def test_delta_alone_is_left_as_given_and_gets_its_true_gap(solved, share):
    problem, best = solved
    delta = share * best.delta + 1e-12
    result = certify(problem, delta, tol=1e-8)
    proved = dual_value(problem, result.keep_weights, result.probabilities, best.delta)
    assert result.delta.tolist() == delta.tolist()
    assert result.lower_bound == pytest.approx(proved, abs=1e-10)
    assert result.gap == pytest.approx(objective(problem, delta) - best.objective, abs=1e-8)
    assert not result.converged


def test_delta_alone_is_judged_by_its_own_gap_and_not_the_solvers(solved):
    problem, best = solved
    gap = objective(problem, 0.9 * best.delta) - best.objective
    assert certify(problem, 0.9 * best.delta, tol=1.02 * gap).converged
    assert not certify(problem, 0.9 * best.delta, tol=0.98 * gap).converged


def test_delta_alone_is_certified_under_constraints():
    problem = Problem(P, Q, constraints=lambda delta: [delta <= 0.2])
    result = certify(problem, solve_reference(problem, "scs").delta)
    assert result.converged
    assert cross_validate_solvers(problem, {"certified": lambda _: result}).agree


def test_delta_alone_has_no_gap_in_an_unbounded_problem():
    with pytest.raises(UnboundedProblemError):
        certify(Problem(P + 30, Q), np.ones(4))


def test_a_light_row_far_above_the_threshold_is_trimmed_though_the_proof_gives_it_weight():
    weights = np.r_[1e-7, np.ones(len(P))]
    problem = Problem(
        np.r_[[[4, 4, 0, 0]], P], Q, 0.9, SquaredL2(0.02), sample_weight=(weights, None)
    )
    best = solve(problem, tol=1e-10)
    w = best.keep_weights.copy()
    w[0] = problem.sample_weight[0][0]
    point = problem.centred.evaluate(best.delta)
    w = problem.centred.keep_set.nearest(w)
    proof = Proof(point, lower_bound(problem.centred, w, best.probabilities, best.delta))
    solution = as_solution(problem, proof, 1e-7)
    assert_optimal(problem, solution)
    assert solution.keep_weights[0] > 0.9 * problem.sample_weight[0][0]
    assert solution.trimmed[0]
    assert not list(false_claims(problem, point, solution, solution.lower_bound, 1e-6))
