"""The cross-check says only what it has shown."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from models import Written, model_problem

from cvx_trimdre import (
    L1,
    ElasticNet,
    InfeasibleProblemError,
    Problem,
    SquaredL2,
    cross_validate_solvers,
    solve,
    solve_algorithm1,
    solve_reference,
)
from cvx_trimdre.core.conic import backends

from instances import gaussians

P, Q = gaussians(n=80, m=6)
LASSO = Problem(P, Q, 0.9, L1(0.05))


def bare(**deltas):
    return {name: lambda _, delta=delta: delta for name, delta in deltas.items()}


def passed(report):
    return [row.name for row in report.rows if row.passed]


def test_tol_admits_a_first_order_method_and_still_rejects_a_slip():
    rough = solve_algorithm1(LASSO, max_iter=100).delta
    solvers = bare(rough=rough, slipped=solve(LASSO.with_penalty(L1(0.1))).delta)
    assert passed(cross_validate_solvers(LASSO, solvers)) == ["reference"]
    assert passed(cross_validate_solvers(LASSO, solvers, tol=1e-3)) == ["reference", "rough"]


def test_our_solvers_meet_a_tight_tol():
    report = cross_validate_solvers(LASSO, tol=1e-9)
    assert report.agree
    assert report.allowed_gap == 1e-9


@pytest.mark.parametrize("tol", [0, np.nan, "1e-3"])
def test_a_bad_tol_is_named(tol):
    with pytest.raises((TypeError, ValueError), match="tol"):
        cross_validate_solvers(LASSO, tol=tol)


@pytest.mark.parametrize(
    "solver",
    [partial(solve, max_iter=1), partial(solve_algorithm1, max_iter=2), lambda problem: 1 / 0],
)
def test_giving_up_is_inconclusive_until_another_solver_is_wrong(solver):
    report = cross_validate_solvers(LASSO, {"quits": solver})
    assert report.verdict == report.to_dict()["verdict"] == "inconclusive"
    assert not report.agree
    assert "DISAGREE" not in str(report)
    both = cross_validate_solvers(LASSO, {"quits": solver} | bare(wrong=np.zeros(6)))
    assert both.verdict == "disagree"


def test_a_reference_that_gives_up_blames_no_one(monkeypatch):
    for name, (call, _) in backends.BACKENDS.items():
        monkeypatch.setitem(backends.BACKENDS, name, (call, 1))
    report = cross_validate_solvers(LASSO)
    assert (report.verdict, passed(report)) == ("inconclusive", ["subgradient", "newton"])
    right = solve(LASSO).delta
    assert cross_validate_solvers(LASSO, bare(right=right)).verdict == "inconclusive"
    report = cross_validate_solvers(LASSO, bare(right=right, wrong=-right))
    assert (report.verdict, report["right"].inconclusive) == ("disagree", True)


@pytest.mark.parametrize("unit", [1e-3, 1e-4, 1e-5])
@pytest.mark.parametrize("nu", [1, 0.9])
@pytest.mark.parametrize("l1_share", [0, 0.1])
def test_a_shallow_optimum_is_judged_against_its_depth(unit, nu, l1_share):
    problem = Problem(P * unit, Q * unit, nu, ElasticNet(1, l1_share * unit))
    assert cross_validate_solvers(problem).agree
    delta = solve(problem, tol=1e-4 * unit**2).delta
    report = cross_validate_solvers(problem, bare(a=delta, b=-delta, c=0 * delta, d=2 * delta))
    assert (report.verdict, passed(report)) == ("disagree", ["reference", "a"])
    assert "in place of tol" in report.notes[0]


def test_an_optimum_at_zero_is_judged_by_tol():
    problem = Problem(P, Q, 0.9, L1(5))
    assert cross_validate_solvers(problem, bare(near=np.full(6, 1e-9))).agree


@pytest.mark.parametrize(
    "penalty", [SquaredL2(1e-9), ElasticNet(0.01, 1 - 1e-7), Written(1e-9, cp.sum_squares)]
)
def test_a_repeated_column_is_not_flat_under_a_ridge(penalty):
    problem = Problem(*(np.c_[x, x[:, 0]] for x in (P, Q)), 0.9, penalty)
    other = solve_reference(problem).delta + 0.1 * (np.eye(7)[0] - np.eye(7)[6])
    report = cross_validate_solvers(problem, bare(other=other))
    assert report.agree
    assert "less than the tolerance" in report.notes[0]
    assert "flat" not in str(report)


def test_a_nearly_repeated_column_is_not_flat():
    p, q = (np.c_[x[:, :2], x[:, 0] + 1e-3 * x[:, 2]] for x in (P, Q))
    other = solve(Problem(p, q)).delta + np.array([0.1, 0, -0.1])
    report = cross_validate_solvers(Problem(p, q), bare(other=other), tol=1e-4)
    assert report.agree
    assert "flat" not in str(report)


def test_the_report_counts_the_rows_that_solutions_mark_differently():
    solution = solve(LASSO)
    log_ratios = solution.log_ratio(P)
    report = cross_validate_solvers(
        LASSO, bare(ties=replace(solution, trimmed=log_ratios > solution.threshold - 1e-6))
    )
    assert report.verdict == "disagree"
    assert report["ties"].trimmed_difference >= 1


@pytest.mark.parametrize("name", ["monotone", "box without 0", "nuclear norm"])
def test_a_fast_solver_agrees_with_the_reference_on_a_users_model(name):
    report = cross_validate_solvers(model_problem(name, P, Q))
    assert report.agree
    assert report["newton"].solution.solver == "newton"
    assert ("subgradient" in [row.name for row in report.rows]) == (name == "box without 0")


@pytest.mark.parametrize("unit", [1, 1e4])
def test_a_users_delta_must_be_feasible(unit):
    problem = model_problem("sign", P, Q, unit=unit)
    right, free = solve(problem).delta, solve(Problem(P * unit, Q * unit)).delta
    deltas = bare(right=right - 1e-9 / unit, free=free, clipped=free.clip(0))
    report = cross_validate_solvers(problem, deltas)
    assert passed(report) == ["reference", "right"]
    assert "breaks the constraints" in report["free"].reasons[0]
    assert "its objective is" in report["clipped"].reasons[0]


@pytest.mark.parametrize("name", ["box", "ball", "fused lasso", "nuclear norm", "Huber", "entropy"])
def test_forged_cone_duals_are_rejected(name):
    problem = model_problem(name, P, Q)
    solution = solve(problem)
    y = solution.cone_duals
    forgeries = {"negated": -y, "halved": y / 2, "missing": None, "short": y[1:]}
    solutions = {key: replace(solution, cone_duals=x) for key, x in forgeries.items()}
    report = cross_validate_solvers(problem, bare(honest=solution, **solutions))
    assert passed(report) == ["reference", "honest"]
    assert all("proves only" in report[key].reasons[0] for key in forgeries)


def test_duals_that_balance_but_leave_the_cone_prove_nothing():
    problem = Problem(P, Q, constraints=lambda d: [d <= 0.2, d >= -0.2])
    solution = solve(problem)
    # Taking the same from both sides' multipliers keeps Aᵀy, and would raise the bound.
    forged = replace(solution, cone_duals=solution.cone_duals - 1e-3)
    report = cross_validate_solvers(problem, bare(forged=forged))
    assert report.verdict == "disagree"
    assert report.lower_bound <= solution.objective + 1e-9


def test_huge_duals_that_cancel_hide_no_residual():
    extra = cp.Variable()
    program = Problem(P, Q, constraints=lambda d: [d[0] == extra, d[0] == extra]).cone_program
    x = np.zeros(len(program.c))
    assert program.minorant(x, np.array([1.0, -1.0])).conjugate == 0
    assert program.minorant(x, np.array([1e12 + 1, -1e12])).conjugate == np.inf


def test_infeasibility_counts_only_with_its_proof():
    def claims(problem):
        raise InfeasibleProblemError("infeasible", np.ones(len(problem.cone_program.b)))

    impossible = Problem(P, Q, constraints=lambda d: [d >= 1, d <= 0])
    assert "each proves that the problem is infeasible" in str(cross_validate_solvers(impossible))
    assert cross_validate_solvers(impossible, bare(mine=np.ones(6))).verdict == "disagree"
    report = cross_validate_solvers(model_problem("box", P, Q), {"mine": claims})
    assert "no proof" in report["mine"].reasons[0]
