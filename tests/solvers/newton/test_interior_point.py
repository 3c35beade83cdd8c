import numpy as np
import pytest

from cvx_trimdre import L1, GroupLasso, Problem, QuadraticFeatures, RBFFeatures, solve
from cvx_trimdre.certificate import as_solution
from cvx_trimdre.core.objective import Unbounded
from cvx_trimdre.datasets import make_markov_networks
from cvx_trimdre.solvers.newton.interior_point.solver import minimise
from cvx_trimdre.solvers.search import Search

from instances import assert_optimal, assert_unbounded, gaussians, penalties, random_weights

P, Q = gaussians(m=6)


def alone(problem):
    search = Search(problem.centred, 1e-7)
    with np.errstate(all="ignore"):
        minimise(search)
    assert search.n_iter <= 40
    return as_solution(problem, search.proof, 1e-7)


@pytest.mark.parametrize("name", penalties(6))
@pytest.mark.parametrize("nu", [0.07, 0.9, 0.999, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_it_certifies_every_penalty_by_itself(name, nu, weighted):
    rng = np.random.default_rng(0)
    weights = [random_weights(rng, len(x)) for x in (P, Q)] if weighted else None
    problem = Problem(P, Q, nu, penalties(6)[name], sample_weight=weights)
    assert_optimal(problem, alone(problem))


def test_it_proves_a_problem_unbounded():
    problem = Problem(*gaussians(n=30, m=60), 0.9, L1(0.01))
    with pytest.raises(Unbounded) as caught:
        alone(problem)
    assert_unbounded(problem, caught.value.direction)


@pytest.mark.parametrize(
    "penalty", [L1(1e-4), L1(0, radius=300), GroupLasso(2e-4, np.arange(200) // 4)]
)
def test_solve_takes_few_steps_on_ill_conditioned_kernels(penalty):
    p, q = gaussians(n=300)
    kernels = RBFFeatures().fit(p[:200]).transform
    problem = Problem(kernels(p), kernels(q), 0.9, penalty)
    solution = solve(problem)
    assert_optimal(problem, solution)
    assert solution.n_iter < 100
    assert np.count_nonzero(solution.delta) < 150


def test_zeros_are_exact_at_a_shallow_optimum():
    p, q, _ = make_markov_networks(500, 25, random_state=8)
    rows = map(QuadraticFeatures, (np.vstack([p, np.full(25, 10)]), q))
    solution = alone(Problem(*rows, 0.9, L1(np.geomspace(0.4, 0.02, 60)[25], radius=30)))
    assert -1e-6 < solution.objective < 0
    assert np.count_nonzero(solution.delta) < 50  # Of 325; the optimum has 13.
