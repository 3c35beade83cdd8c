import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp

from cvx_trimdre import (
    Problem,
    ProblemTooLargeError,
    SquaredL2,
    build_model,
    solve,
    solve_reference,
)
from cvx_trimdre.core.conic import backends
from cvx_trimdre.datasets import make_outlier_setting

from instances import assert_optimal, gaussians, penalties

P, Q = gaussians(n=80)


@pytest.mark.parametrize("name", penalties(4))
@pytest.mark.parametrize("backend", backends.choose(None))
def test_each_back_end_certifies(backend, name):
    problem = Problem(P, Q, 0.9, penalties(4)[name])
    solution = solve_reference(problem, backend.upper())
    assert solution.solver == f"reference ({backend})"
    assert_optimal(problem, solution)


def test_the_next_back_end_is_tried_when_one_falls_short(monkeypatch):
    monkeypatch.setitem(backends.BACKENDS, "clarabel", (backends.BACKENDS["clarabel"][0], 1))
    solution = solve_reference(Problem(P, Q))
    assert solution.converged
    assert "clarabel" not in solution.solver


def test_unknown_and_missing_back_ends_are_named(monkeypatch):
    with pytest.raises(ValueError, match=r"backend must be one of .*not 'mosek'"):
        solve_reference(Problem(P, Q), "mosek")
    monkeypatch.setattr(backends, "_installed", lambda: ["clarabel", "scs"])
    with pytest.raises(ValueError, match="'ecos' is not installed; `pip install ecos`"):
        solve_reference(Problem(P, Q), "ecos")


def test_a_large_problem_is_refused_with_the_way_out():
    with pytest.raises(ProblemTooLargeError, match=r"limit is .*max_size=None.*use solve,"):
        solve_reference(Problem(*gaussians(n=100_000)))
    with pytest.raises(ProblemTooLargeError, match="limit is 100"):
        solve_reference(Problem(P, Q), max_size=100)


def test_the_model_solves_in_the_users_units():
    problem = Problem(P * 1e3 + 5, Q * 1e3 + 5, 0.9, SquaredL2(1e4))
    model, expected = build_model(problem), solve(problem)
    assert model.cvxpy_problem.solve("CLARABEL") == pytest.approx(expected.objective, abs=1e-6)
    np.testing.assert_allclose(model.delta.value, expected.delta, atol=1e-6)
    np.testing.assert_allclose(model.log_ratio.value, expected.log_ratio(P * 1e3 + 5), atol=1e-2)


def test_the_log_normalizer_is_in_the_users_units():
    p, q = P * 1e3 + 5e3, Q * 1e3 + 5e3
    model = build_model(Problem(p, q))
    model.solve()
    expected = logsumexp(q @ model.delta.value, b=1 / len(q))
    assert model.log_normalizer.value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_a_constraint_of_ones_own_equals_dropping_the_column(seed):
    p, q, _, _ = make_outlier_setting(200, 6, random_state=seed)
    model, expected = build_model(Problem(p, q)), solve(Problem(p[:, 1:], q[:, 1:])).objective
    assert model.solve(constraints=[model.delta[0] == 0]) == pytest.approx(expected, abs=1e-6)


def test_fixing_the_threshold_at_its_optimum_gives_the_same_delta_from_problem_7():
    model, expected = build_model(Problem(P, Q)), solve(Problem(P, Q))
    model.solve(cp.Minimize(cp.sum(model.slack)), [model.threshold == expected.threshold])
    np.testing.assert_allclose(model.delta.value, expected.delta, atol=2e-3)


def test_a_changed_model_without_an_optimum_raises():
    model = build_model(Problem(P, Q))
    with pytest.raises(cp.SolverError, match="no back end found an optimum"):
        model.solve(constraints=[model.threshold <= -1])
