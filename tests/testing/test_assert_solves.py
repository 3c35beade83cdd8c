from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from cvx_trimdre import L1, Problem, solve, solve_algorithm1, solve_subgradient
from cvx_trimdre.testing import assert_solves, standard_problems

EASY = dict(list(standard_problems().items())[:6])


def slipped(nu=lambda nu, n: nu, lam=lambda nu, n: 1, order=1, sign=1):
    def solver(problem):
        samples, n = (problem.numerator, problem.denominator)[::order], len(problem.numerator)
        factor, penalty = lam(problem.nu, n), problem.penalty
        penalty = penalty and replace(penalty, lam=factor * penalty.lam)
        return sign * solve(Problem(*samples, nu(problem.nu, n), penalty)).delta

    return solver


def test_a_model_typed_from_the_paper_passes():
    def typed(problem):
        centre = problem.denominator.mean(axis=0)
        p, q, penalty = problem.numerator - centre, problem.denominator - centre, problem.penalty
        delta, t = cp.Variable(p.shape[1]), cp.Variable()
        loss = cp.mean(cp.pos(t - p @ delta)) + problem.nu * (cp.log_sum_exp(q @ delta) - t)
        if penalty is not None:
            loss += penalty.lam * (cp.norm1 if isinstance(penalty, L1) else cp.sum_squares)(delta)
        cp.Problem(cp.Minimize(loss)).solve("CLARABEL", max_step_fraction=0.8)
        return delta.value

    assert_solves(typed, tol=1e-5)


def test_our_solver_passes():
    assert_solves(solve_subgradient)


@pytest.mark.parametrize(
    ("solver", "slip"),
    [
        (slipped(nu=lambda nu, n: 1 - nu or 1), "nu is taken as the share trimmed"),
        (slipped(nu=lambda nu, n: 1), "nu is ignored"),
        (slipped(nu=lambda nu, n: int(nu * n) / n), "rounded to whole rows"),
        (slipped(lam=lambda nu, n: 0.5), "lam is halved"),
        (slipped(lam=lambda nu, n: nu), "lam is scaled by nu"),
        (slipped(lam=lambda nu, n: 1 / n), "lam is divided by n"),
        (slipped(sign=-1), "the sign of delta is flipped"),
        (slipped(order=-1), "swapped"),
    ],
)
def test_the_slip_is_named(solver, slip):
    with pytest.raises(AssertionError, match=f"Likely slip: .*{slip}"):
        assert_solves(solver, problems=EASY)


def test_a_rough_solver_passes_at_its_own_tolerance_and_is_accused_of_no_slip():
    def rough(problem):
        return solve(problem).delta + 0.01 * np.cos(np.arange(problem.n_features))

    assert_solves(rough, tol=1e-2, problems=EASY)
    with pytest.raises(AssertionError, match=r"(?s)fails 6 of 6 .*ridge: .*No common slip"):
        assert_solves(rough, problems=EASY)


def failure(solver, **options):
    with pytest.raises(AssertionError) as raised:
        assert_solves(solver, **options)
    return str(raised.value)


def test_algorithm_1_is_told_where_it_has_not_converged():
    names = ("ridge", "mixed units", "far outliers")
    problems = {name: standard_problems()[name] for name in names}
    message = failure(lambda problem: solve_algorithm1(problem).delta, tol=1e-4, problems=problems)
    assert "Likely slip" not in message
    assert "not converged on: mixed units, far outliers." in message
    assert "delta = 0 on far outliers." in message


@pytest.mark.parametrize("share", [0, 1e-9, 0.5, 0.9])
def test_a_solver_that_stops_short_is_accused_of_no_slip(share):
    message = failure(lambda problem: share * solve(problem).delta, tol=1e-4, problems=EASY)
    assert "Likely slip" not in message
    assert "not converged on: untrimmed, trimmed, ridge" in message


def test_a_crash_fails_with_its_message():
    message = failure(lambda problem: 1 / 0, problems=EASY)
    assert "untrimmed: it raised ZeroDivisionError" in message
    assert "not converged" not in message


@pytest.mark.parametrize(("solver", "problems"), [(np.zeros(4), None), (solve, {}), (solve, [1])])
def test_bad_arguments_are_refused(solver, problems):
    with pytest.raises(TypeError, match=r"solver must|problems must"):
        assert_solves(solver, problems=problems)
