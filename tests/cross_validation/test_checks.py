import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from cvx_trimdre import (
    L1,
    Problem,
    ProblemTooLargeError,
    UnboundedProblemError,
    cross_validate_solvers,
    solve,
    solve_algorithm1,
)

from instances import gaussians, penalties

P, Q = gaussians(n=100)
UNITS = [np.ones(4), np.full(4, 1e-6), np.array([1e6, 1e-4, 1, 1e3])]


def in_units(units, nu=0.9, lam=0.1):
    return Problem(P * units, Q * units, nu, L1(lam, weights=units))


def misprinted(units):
    """Algorithm 1 with the printed gradient, whose first term has a second 1/n_p."""
    delta = np.zeros(4)
    for k in range(1, 500):
        kept = P[np.argsort(P @ delta)[:90]].sum(axis=0) / 100
        delta += (kept / 100 - 0.9 * softmax(Q @ delta) @ Q - 0.1 * np.sign(delta)) / k
    return delta / units


def tampered(**changes):
    def solver(units):
        solution = solve(in_units(units))
        return replace(solution, **{k: f(getattr(solution, k)) for k, f in changes.items()})

    return solver


def overclaiming(units):
    return replace(solve(in_units(units)), probabilities=np.full(len(Q), 1 / len(Q)))


WRONG = {
    "wrong nu": (lambda u: solve(in_units(u, nu=0.88)).delta, "its objective is"),
    "wrong nu, whole": (lambda u: solve(in_units(u, nu=0.88)), "sum to nu = 0.9"),
    "halved lam": (lambda u: solve(in_units(u, lam=0.05)).delta, "its objective is"),
    "halved lam, whole": (lambda u: solve(in_units(u, lam=0.05)), "it states the objective"),
    "flipped sign": (lambda u: -solve(in_units(u)).delta, "its fitted distribution"),
    "misprint": (misprinted, "its objective is"),
    "moved": (lambda u: solve(in_units(u)).delta + [0.003, 0, 0, 0] / u, "its objective is"),
    "NaN": (lambda u: np.full(4, np.nan), "delta has NaN"),
    "short": (lambda u: np.zeros(3), "delta must be of shape (4,)"),
    "nothing": (lambda u: None, "not usable"),
    "crash": (lambda u: 1 / 0, "it raised ZeroDivisionError"),
    "false claim": (
        lambda u: replace(solve_algorithm1(in_units(u), max_iter=2), converged=True),
        "claims to be optimal",
    ),
    "no proof": (overclaiming, "claims to be optimal"),
    "false bound": (tampered(lower_bound=lambda x: x + 0.01), "states the lower bound"),
    "NaN objective": (tampered(objective=lambda x: np.nan), "has NaN"),
    "false A": (tampered(log_normalizer=lambda x: x + 0.01), "states the log_normalizer"),
    "false slack": (tampered(slack=lambda x: x[::-1]), "infeasible in (8)"),
    "false t": (tampered(threshold=lambda x: x - 0.01), "give (8) the value"),
    "false trimmed": (tampered(trimmed=lambda x: x[::-1]), "calls trimmed"),
    "false w": (tampered(keep_weights=lambda x: x[::-1]), "do not keep the rows"),
}


@pytest.mark.parametrize("units", UNITS)
def test_each_wrong_solver_is_rejected_with_its_reason(units):
    solvers = {name: lambda _, f=f: f(units) for name, (f, _) in WRONG.items()}
    report = cross_validate_solvers(in_units(units), solvers | {"right": solve})
    assert not report.agree
    assert [row.name for row in report.rows if row.passed] == ["reference", "right"]
    for name, (_, reason) in WRONG.items():
        assert reason in " ".join(report[name].reasons), name
        assert f"{name}: {report[name].reasons[0]}" in str(report)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["agree"] is False


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_delta_outside_the_ball_is_rejected(unit):
    problem = Problem(P * unit, Q * unit, 0.9, L1(0, radius=0.5 / unit))
    report = cross_validate_solvers(problem, {"mine": lambda p: solve(p).delta * (1 + 1e-6)})
    assert "outside the penalty's ball" in report["mine"].reasons[0]


@pytest.mark.parametrize("name", penalties(4))
def test_our_solvers_agree(name):
    report = cross_validate_solvers(Problem(P, Q, 0.9, penalties(4)[name]))
    assert report.agree
    assert [row.name for row in report.rows] == ["reference", "subgradient", "newton"]
    assert [row.trimmed_difference for row in report.rows] == [0, 0, 0]
    assert not report.notes


def test_a_solver_that_ignores_the_weights_is_rejected():
    weights = np.exp(P[:, 2]), np.where(np.arange(len(Q)) < 9, 0, np.exp(-Q[:, 3]))
    ignoring = solve(Problem(P, Q, 0.9, L1(0.05)))
    solvers = {"whole": lambda _: ignoring, "delta": lambda _: ignoring.delta, "right": solve}
    report = cross_validate_solvers(Problem(P, Q, 0.9, L1(0.05), sample_weight=weights), solvers)
    assert [row.name for row in report.rows if row.passed] == ["reference", "right"]


def test_two_different_optima_agree_and_the_flat_columns_are_named():
    names = ["<b>", "b", "c", "d", "copy"]
    problem = Problem(*(pd.DataFrame(np.c_[x, x[:, 0]], columns=names) for x in (P, Q)))
    other = solve(problem).delta + np.array([2, 0, 0, 0, -2])
    report = cross_validate_solvers(problem, {"<i>": lambda _: other})
    assert report.agree
    assert "flat" in report.notes[0]
    assert all(name in report.notes[0] for name in ("'<b>'", "'copy'"))
    assert "<b>" not in report._repr_html_()
    assert ">&lt;i&gt;</td>" in report._repr_html_()


def test_solvers_agree_that_a_problem_is_unbounded_only_by_proving_it():
    problem = Problem(P + 20, Q)
    assert "each proves that the problem is unbounded" in str(cross_validate_solvers(problem))
    report = cross_validate_solvers(problem, {"paper": solve_algorithm1})
    assert "proved to be unbounded" in report["paper"].reasons[0]


def test_a_false_claim_of_unboundedness_is_rejected():
    def gives_up(problem):
        raise UnboundedProblemError("unbounded", np.ones(4))

    report = cross_validate_solvers(Problem(P, Q), {"mine": gives_up})
    assert report["reference"].passed
    assert "direction is no proof" in report["mine"].reasons[0]


def test_ctrl_c_is_not_a_failed_row():
    def interrupted(problem):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cross_validate_solvers(Problem(P, Q), {"mine": interrupted})


@pytest.mark.parametrize("solvers", [[solve], {"mine": np.zeros(4)}, {}, {"reference": solve}])
def test_bad_solvers_are_refused(solvers):
    with pytest.raises((TypeError, ValueError), match="solvers"):
        cross_validate_solvers(Problem(P, Q), solvers)


def test_a_problem_too_large_for_the_reference_is_refused():
    with pytest.raises(ProblemTooLargeError):
        cross_validate_solvers(Problem(P, Q), max_size=10)
