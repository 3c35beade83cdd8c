from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from cvx_trimdre import L1, Problem, SquaredL2, UnboundedProblemError, solve, solve_path

from instances import assert_optimal, assert_unbounded, gaussians, penalties, penalty_parts

P, Q = gaussians(m=6)


def least_lam_for_zero(problem):
    """min over W of the dual norm of F_pᵀw − ν·mean(F_q), by a conic solver."""
    p, q, lam = problem.numerator, problem.denominator, cp.Variable()
    w = cp.Variable(len(p), bounds=[0, 1 / len(p)])
    v = p.T @ w - problem.nu * q.mean(axis=0)
    weights, groups, *_ = penalty_parts(replace(problem.penalty, lam=1), p.shape[1])
    limits = [cp.norm2(v[g]) <= lam * weights[g[0]] for g in groups]
    return cp.Problem(cp.Minimize(lam), [cp.sum(w) == problem.nu, *limits]).solve("CLARABEL")


@pytest.mark.parametrize("name", [name for name in penalties(6) if name != "none"])
def test_every_point_is_optimal_for_its_lam(name):
    problem = Problem(P, Q, 0.9, penalties(6)[name])
    path = solve_path(problem)
    assert path.deltas.shape == (50, 6)
    assert np.all(np.diff(path.lams) < 0)
    assert path.unbounded_at is None
    for solution in path:
        assert_optimal(Problem(P, Q, 0.9, replace(problem.penalty, lam=solution.lam)), solution)


@pytest.mark.parametrize("nu", [0.7, 0.9, 1])
@pytest.mark.parametrize(
    "penalty",
    [penalties(6)[name] for name in ("l1", "ball", "elastic", "group")]
    + [L1(1, weights=[1, 3, 0.1, 0, 2, 0])],
)
def test_a_sparse_path_starts_where_delta_becomes_zero(penalty, nu):
    q = np.c_[Q[:200, :2], P[:, 2:]]  # The last four columns alone give no reason to leave 0.
    problem = Problem(P, q, nu, penalty)
    path = solve_path(problem)
    assert path[0].lam == pytest.approx(least_lam_for_zero(problem), rel=1e-4)
    assert not path[0].delta.any()
    assert path[1].delta.any()


def test_unpenalised_columns_are_fitted_from_the_start():
    path = solve_path(Problem(P, Q, 0.9, L1(1, weights=[0, 1, 1, 1, 1, 1])))
    assert np.flatnonzero(path[0].delta).tolist() == [0]
    assert np.count_nonzero(path[1].delta) > 1


def test_a_path_that_is_zero_throughout_has_one_point():
    (solution,) = solve_path(Problem(Q + 0.02, Q, 0.9, L1(1)))
    assert solution.lam == 0
    assert not solution.delta.any()


def test_the_path_stops_where_the_problem_turns_unbounded():
    problem = Problem(*gaussians(n=30, m=60), 0.9, L1(1))
    path = solve_path(problem)
    assert 1 < len(path) < 50
    assert path.unbounded_at < path[-1].lam
    assert "unbounded" in repr(path)
    assert_unbounded(problem.with_penalty(L1(path.unbounded_at)), path.direction)
    with pytest.raises(UnboundedProblemError):
        solve_path(problem, [path.unbounded_at])


def test_given_lams_are_sorted_and_warm_started(capsys):
    problem, lams = Problem(P, Q, 0.9, L1(1)), np.linspace(0.01, 0.1, 20)
    path = solve_path(problem, lams)
    assert capsys.readouterr() == ("", "")
    np.testing.assert_array_equal(path.lams, lams[::-1])
    cold = [solve(problem.with_penalty(L1(lam))) for lam in lams]
    assert sum(s.n_iter for s in path) < sum(s.n_iter for s in cold)


def test_progress_shows_the_gap(capsys):
    solve_path(Problem(P, Q, 0.9, SquaredL2(1)), [1, 0.1], progress=True)
    assert "lam 0.1, gap" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("penalty", "lams", "message"),
    [
        (None, None, "no penalty"),
        (L1(1), [0.1, -1], "lams must all be at least 0"),
        (L1(1), [], "lams is empty"),
        (L1(1), [np.nan], "lams has NaN"),
        (L1(1, weights=np.zeros(6)), None, "weights are all 0"),
    ],
)
def test_bad_input_is_named(penalty, lams, message):
    with pytest.raises(ValueError, match=message):
        solve_path(Problem(P, Q, 0.9, penalty), lams)


def test_rows_that_tie_on_an_unpenalised_yes_no_column_choose_their_weights():
    p, q = (np.c_[x[:, 0] > 0, x[:, 1:]] for x in gaussians(n=400, m=4, shift=1.2))
    path = solve_path(Problem(p, q, 0.9, L1(1, weights=[0, 1, 1, 1])))
    below = solve(Problem(p, q, 0.9, L1(0.98 * path[0].lam, weights=[0, 1, 1, 1])), tol=1e-11)
    assert np.flatnonzero(path[0].delta).tolist() == [0]
    assert np.abs(below.delta[1:]).max() > 1e-3


def test_identical_wide_samples_need_no_penalty():
    x = gaussians(n=30, m=40)[0]
    assert solve_path(Problem(x, x, 0.9, L1(1))).lams.tolist() == [0]
