"""Passes over columns that the drawn rows say little about."""

import dask.array as da
import numpy as np
import pytest

from cvx_trimdre import L1, Problem, SquaredL2, solve


def in_dask(*samples):
    return [da.from_array(x, chunks=(50_000, -1)) for x in samples]


@pytest.mark.parametrize("penalty", [None, L1(1e-5), SquaredL2(1e-6)])
def test_a_level_of_five_rows_costs_no_more_passes(penalty):
    rng = np.random.default_rng(0)
    p, q = np.zeros((2, 100_000, 2))
    p[:, 0], q[:, 0] = rng.normal(0.3, size=len(p)), rng.normal(size=len(q))
    q[rng.choice(len(q), 5), 1] = 1
    held, streamed = (solve(Problem(*x, 0.9, penalty)) for x in ((p, q), in_dask(p, q)))
    assert streamed.objective == pytest.approx(held.objective, abs=1e-7)
    assert max(held.n_iter, streamed.n_iter) <= 8


def test_full_one_hot_columns_do_not_drift_along_their_sum():
    levels = np.arange(20_000) % 2
    solution = solve(Problem(*in_dask(np.eye(2)[0 * levels], np.eye(2)[levels]), nu=1))
    assert solution.objective == pytest.approx(-np.log(2), abs=1e-7)
    assert solution.n_iter <= 15


def test_columns_that_only_the_numerators_draw_has_cost_no_more_passes():
    rng = np.random.default_rng(0)
    p, q = (30.0 * (rng.random((100_000, 8)) < share) for share in (2e-3, 1e-4))
    solution = solve(Problem(p, q, 1, SquaredL2(1e-6)))
    np.testing.assert_allclose(solution.probabilities @ q, p.mean(axis=0), rtol=0.02)
    assert solution.n_iter <= 6


def test_a_good_start_is_not_given_up_for_a_draw_that_misses_far_rows():
    rng = np.random.default_rng(0)
    p, q = (10.0 * (rng.random((200_000, 4)) < share) for share in (0.02, 0.005))
    q[rng.choice(len(q), 4), np.arange(4)] = 500
    problem = Problem(p, q, nu=1, penalty=SquaredL2(1e-6))
    cold = solve(problem)
    warm = solve(problem, start=0.999 * cold.delta)
    assert warm.objective == pytest.approx(cold.objective, abs=1e-7)
    assert warm.n_iter <= 3
