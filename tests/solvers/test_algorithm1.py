import numpy as np
import pytest
from scipy.special import softmax

from cvx_trimdre import L1, ConvergenceError, Problem, SquaredL2, solve, solve_algorithm1

from instances import gaussians, penalties

P, Q = gaussians()


def test_iterates_are_those_of_the_paper():
    delta = np.array([0.1, 0.2, 0, -0.1])
    result = solve_algorithm1(Problem(P, Q, 0.9, SquaredL2(0.1)), 0.3, 3, start=delta)
    for k in (1, 2, 3):
        kept = P[np.argsort(P @ delta)[:180]]
        delta = delta + 0.3 / k * (kept.sum(0) / 200 - 0.9 * softmax(Q @ delta) @ Q - 0.2 * delta)
    np.testing.assert_allclose(result.delta, delta, atol=1e-12)


@pytest.mark.parametrize("name", penalties(4))
def test_it_nears_the_optimum_with_an_honest_gap(name):
    problem = Problem(P, Q, 0.9, penalties(4)[name])
    result, best = solve_algorithm1(problem), solve(problem)
    assert result.n_iter == 3000
    assert result.lower_bound <= best.objective + 1e-10
    assert best.lower_bound - 1e-10 <= result.objective <= best.objective + 1e-3


def test_an_unbounded_problem_has_an_infinite_gap():
    problem = Problem(P + 20, Q, 0.9, L1(0.1))
    assert solve_algorithm1(problem, max_iter=50).gap == np.inf
    with pytest.raises(ConvergenceError, match="gap is inf"):
        solve_algorithm1(problem, max_iter=50, strict=True)


def test_steps_that_overflow_leave_the_best_iterate():
    result = solve_algorithm1(Problem(P, Q, 0.9, SquaredL2(1)), step=lambda k: 1e100)
    assert result.objective == 0
    assert not result.converged


@pytest.mark.parametrize("step", [0, np.nan, "fast", lambda k: -1])
def test_a_bad_step_is_named(step):
    with pytest.raises((TypeError, ValueError), match="step"):
        solve_algorithm1(Problem(P, Q), step)
