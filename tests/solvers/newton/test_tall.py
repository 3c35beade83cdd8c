from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from cvx_trimdre import L1, Problem, QuadraticFeatures, SquaredL2, UnboundedProblemError, solve
from cvx_trimdre.core.streaming import planning
from cvx_trimdre.data.matrices.blocks import ArrayBlocks
from cvx_trimdre.solvers.newton.tall import passes

from instances import assert_optimal, gaussians, penalties

P, Q = gaussians(n=100_000, m=6)
TAILS = np.sqrt(np.random.default_rng(1).chisquare(2, (len(Q), 1)) / 2)
FAMILIES = {
    "gaussian": (P, Q),
    "log-normal": (np.exp(P), np.exp(Q)),
    "yes/no": (1.0 * (P > 0.5), 1.0 * (Q > 0.5)),
    "five points": (P.round().clip(-2, 2), Q.round().clip(-2, 2)),
    "heavy tails": (P / TAILS[: len(P)], Q / TAILS),
    "optimum at 0": (Q[::-1] + 0.02, Q),
    "far outliers": (np.where(np.arange(len(P))[:, None] < 900, 1e9 * np.abs(P), P), Q),
}
#: Enough rows for a rough pass, and so for a band.
LONG = gaussians(n=140_000, m=3)
IN_MEMORY = "cvx_trimdre.solvers.newton.tall.in_memory"


@pytest.fixture(autouse=True)
def only_passes(monkeypatch):
    """Take away what the passes fall back on."""
    monkeypatch.setattr("cvx_trimdre.solvers.newton.solver.direct", None)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("penalty", [SquaredL2(0.01), L1(0.01)])
def test_each_family_is_certified_in_few_passes(family, penalty):
    problem = Problem(*FAMILIES[family], 0.9, penalty)
    solution = solve(problem)
    assert_optimal(problem, solution)
    assert solution.n_iter <= 8


@pytest.mark.parametrize("name", penalties(6))
@pytest.mark.parametrize("nu", [0.5, 1])
def test_each_penalty_with_weights_some_of_which_are_0(name, nu):
    weights = [np.random.default_rng(0).poisson(1.5, len(x)) for x in (P, Q)]
    problem = Problem(P, Q, nu, penalties(6)[name], sample_weight=weights)
    assert_optimal(problem, solve(problem))


def test_storage_and_threads_change_nothing(monkeypatch):
    p, q = P[:, :3] * (P[:, :3] > 0), Q[:, :3] * (Q[:, :3] > 0)
    i, j = np.triu_indices(3)
    expected = Problem(p[:, i] * p[:, j], q[:, i] * q[:, j], 0.9, L1(0.01))
    for form in (QuadraticFeatures, lambda x: sparse.csc_array(x[:, i] * x[:, j])):
        assert_optimal(expected, solve(Problem(form(p), form(q), 0.9, L1(0.01))))
    for problem in (expected, Problem(*LONG)):
        results = []
        for threads in (1, 3):
            target = f"{IN_MEMORY}.blas_threads_released"
            monkeypatch.setattr(target, lambda threads=threads: nullcontext(threads))
            solution = solve(problem)
            results.append(np.r_[solution.delta, solution.slack, solution.keep_weights])
        np.testing.assert_array_equal(*results)


@pytest.fixture
def readings(monkeypatch):
    """The number of rows in each reading of a sample."""
    lengths, read = [], ArrayBlocks.map
    monkeypatch.setattr(ArrayBlocks, "map", lambda x, f: lengths.append(len(x)) or read(x, f))
    return lengths


@pytest.mark.parametrize("nu", [0.9, 1])
@pytest.mark.parametrize("kind", ["plain", "sorted", "weighted", "whole numbers"])
def test_the_whole_numerator_is_read_only_twice(nu, kind, readings):
    p, q = (np.round(100 * x).astype(int) for x in LONG) if kind == "whole numbers" else LONG
    p = p[p[:, 0].argsort()] if kind == "sorted" else p
    weights = np.random.default_rng(0).lognormal(size=len(p)) if kind == "weighted" else None
    problem = Problem(p, q, nu, SquaredL2(0.01), sample_weight=(weights, None))
    assert_optimal(problem, solve(problem))
    assert readings.count(len(p)) == 2


def test_a_band_allows_for_a_model_with_few_rows_a_column(monkeypatch):
    monkeypatch.setattr("cvx_trimdre.core.streaming.stream.MOST_ENTRIES", 0)  # As for 250 columns.
    problem = Problem(*gaussians(n=250_000, m=30), 0.9, SquaredL2(0.01))
    solution = solve(problem)
    assert_optimal(problem, solution)
    assert solution.n_iter <= 12  # A band that is too narrow costs a second round, and 16 in all.


def test_rows_that_cross_the_threshold_from_outside_the_band_are_noticed(monkeypatch, readings):
    monkeypatch.setattr(f"{IN_MEMORY}.STANDARD_ERRORS", 0.1)
    problem = Problem(*LONG)
    solution = solve(problem)
    assert_optimal(problem, solution)
    assert readings.count(len(LONG[0])) > 2
    assert min(record.objective for record in solution.history) >= solution.lower_bound


def test_a_band_that_is_cut_short_reports_the_true_objective():
    problem = Problem(*LONG)
    solution = solve(problem, max_iter=1, strict=False)
    assert solution.objective == pytest.approx(problem.objective(solution.delta), abs=1e-12)
    assert solution.objective == pytest.approx(solve(problem).objective, abs=1e-3)


def test_an_unbounded_mean_is_found_out():
    with pytest.raises(UnboundedProblemError) as caught:
        solve(Problem(LONG[0] + [9, 0, 0], LONG[1], 1))
    direction = caught.value.direction
    assert (LONG[0].mean(axis=0) + np.array([9, 0, 0])) @ direction > (LONG[1] @ direction).max()


def test_a_threshold_that_is_a_few_rows_off_leaves_the_clear_rows_trimmed(monkeypatch):
    rule = planning._rule

    def too_low(*arguments):
        found = rule(*arguments)
        return replace(found, level=found.level - 1e-4)

    monkeypatch.setattr(planning, "_rule", too_low)
    monkeypatch.setattr("cvx_trimdre.solvers.newton.tall.passes.EARLY_SHARE", 1e9)
    solution = solve(Problem(*LONG, 0.9, SquaredL2(0.01)))
    heights = LONG[0] @ solution.delta - solution.log_normalizer - solution.threshold
    assert solution.trimmed[heights > 0.01].all()


def test_a_delta_that_is_certified_but_worse_than_0_becomes_0(monkeypatch):
    solved = passes._solved

    def slightly_off(*arguments):
        delta, w, gain = solved(*arguments)
        return delta + 1e-11, w, gain

    monkeypatch.setattr(passes, "_solved", slightly_off)
    problem = Problem(*FAMILIES["optimum at 0"], 0.9, SquaredL2(0.01))
    solution = solve(problem)
    assert_optimal(problem, solution)
    assert not solution.delta.any()
