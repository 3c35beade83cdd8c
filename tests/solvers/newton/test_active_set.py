import numpy as np
import pytest

from cvx_trimdre import L1, ElasticNet, Problem, SquaredL2, solve
from cvx_trimdre.certificate import as_solution
from cvx_trimdre.solvers.newton.active_set import minimise
from cvx_trimdre.solvers.search import Search

from instances import assert_optimal, gaussians

P, Q = gaussians(m=12)


def from_lam(lam, problem, **budget):
    start, search = solve(problem.with_lam(lam)), Search(problem.centred, 1e-7, **budget)
    minimise(search, start.delta, start.keep_weights)
    return search


@pytest.mark.parametrize("kind", [L1, ElasticNet, SquaredL2])
@pytest.mark.parametrize("nu", [0.8, 0.873, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_it_certifies_a_nearby_lam_by_itself(kind, nu, weighted):
    rng = np.random.default_rng(0)
    weights = [rng.uniform(0.2, 2, len(x)) for x in (P, Q)] if weighted else None
    problem = Problem(P, Q, nu, kind(0.04), sample_weight=weights)
    search = from_lam(0.045, problem)
    assert_optimal(problem, as_solution(problem, search.proof, 1e-7))


@pytest.mark.parametrize(("before", "after"), [(0.06, 0.04), (0.04, 0.06)])
def test_columns_enter_and_leave_the_support(before, after):
    problem = Problem(P, Q, 0.9, L1(after))
    solution = as_solution(problem, from_lam(before, problem).proof, 1e-7)
    assert_optimal(problem, solution)
    change = np.count_nonzero(solution.delta) - np.count_nonzero(
        solve(problem.with_lam(before)).delta
    )
    assert np.sign(change) == np.sign(before - after)


def test_repeated_rows_and_columns_in_odd_units_do_not_stop_it():
    units = 10.0 ** np.arange(-6, 7)
    p, q = (np.tile(np.c_[x, x[:, 0]], (2, 1)) * units for x in (P, Q))
    problem = Problem(p, q, 0.9, L1(0.04, weights=units))
    assert_optimal(problem, as_solution(problem, from_lam(0.042, problem).proof, 1e-7))


def test_it_gives_up_at_once_on_a_far_start():
    problem = Problem(*gaussians(n=2000, m=12), 0.9, SquaredL2(0.001))
    search = from_lam(10.0, problem)
    assert search.n_iter <= 1
    assert not search.certified


def test_it_keeps_to_the_budget():
    problem = Problem(P, Q, 0.9, L1(0.04))
    assert from_lam(0.06, problem).n_iter > 1
    assert from_lam(0.06, problem, max_iter=1).n_iter == 1
