from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse

from cvx_trimdre import L1, Problem, QuadraticFeatures, SquaredL2, solve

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
    deltas = []
    for threads in (1, 3):
        target = "cvx_trimdre.solvers.newton.tall.in_memory.blas_threads_released"
        monkeypatch.setattr(target, lambda threads=threads: nullcontext(threads))
        deltas.append(solve(expected).delta)
    np.testing.assert_array_equal(*deltas)
