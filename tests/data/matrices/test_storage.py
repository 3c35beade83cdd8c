"""One seeded list of problems, in every kind of storage and with every penalty."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from cvx_trimdre import (
    Problem,
    certify,
    solve,
    solve_algorithm1,
    solve_path,
    solve_reference,
    solve_subgradient,
)

from instances import assert_optimal, gaussians, objective, penalties, random_weights
from libraries import LIBRARIES, arrays_of

ON_THE_HOST = {
    "list": np.ndarray.tolist,
    "float32": lambda x: x.astype("f4"),
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "polars": partial(pl.DataFrame, orient="row"),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "dask": partial(da.from_array, chunks=(150, -1)),
}


def seeded_problems():
    """Rows, ν and weights. Single precision holds the rows exactly, so all storages have them."""
    rng = np.random.default_rng(0)
    p, q = gaussians(1, m=6)
    p[:, 2:] -= p[:, 2:].mean(axis=0) - q[:, 2:].mean(axis=0)  # A sparse penalty drops these.
    far = p + 100
    far[:5] += 1e4
    weights = random_weights(rng, len(p)) * (np.arange(len(p)) % 7 > 0), rng.lognormal(size=len(q))
    problems = {
        "plain": (p, q, 0.9, None),
        "offset, outliers and weights": (far, q + 100, 0.8, weights),
        "ties": (p > 0.5, q > 0.5, 0.937, None),
        "a working set of columns": (*gaussians(2, m=36), 1, None),
    }
    return {
        name: (p.astype("f4").astype(float), q.astype("f4").astype(float), nu, weights)
        for name, (p, q, nu, weights) in problems.items()
    }


PROBLEMS = seeded_problems()


@pytest.fixture(params=[*ON_THE_HOST, *LIBRARIES])
def stored(request):
    name = request.param
    with nullcontext(ON_THE_HOST[name]) if name in ON_THE_HOST else arrays_of(name) as convert:
        yield convert


@pytest.fixture(params=LIBRARIES)
def on_device(request):
    with arrays_of(request.param) as convert:
        yield convert


def pairs(name, convert):
    """Yield the problem under each penalty: in plain arrays, and in the storage."""
    p, q, nu, weights = PROBLEMS[name]
    plain = Problem(p, q, nu, sample_weight=weights)
    other = Problem(convert(p), convert(q), nu, sample_weight=weights)
    for penalty in penalties(p.shape[1]).values():
        yield plain.with_penalty(penalty), other.with_penalty(penalty)


def computed(solution):
    duals = {
        name: np.asarray(getattr(solution, name)) for name in ("keep_weights", "probabilities")
    }
    return replace(solution, **duals)


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_storage_gives_the_optimum(stored, name):
    for plain, other in pairs(name, stored):
        assert_optimal(plain, computed(solve(other)))


@pytest.mark.parametrize("solver", [solve_subgradient, solve_reference])
def test_every_other_solver_is_right_on_a_device(on_device, solver):
    for plain, other in pairs("offset, outliers and weights", on_device):
        assert_optimal(plain, solver(other))


def test_algorithm_1_takes_the_same_steps_on_a_device(on_device):
    for plain, other in pairs("plain", on_device):
        expected, found = (solve_algorithm1(x, max_iter=10) for x in (plain, other))
        assert found.objective == pytest.approx(objective(plain, expected.delta), abs=1e-9)
        assert found.lower_bound <= solve(plain).objective + 1e-12


def test_a_path_is_right_on_a_device(on_device, monkeypatch):
    monkeypatch.setattr("cvx_trimdre.solvers.path.solver.N_LAMS", 3)
    for plain, other in pairs("plain", on_device):
        for solution in solve_path(other) if plain.penalty else ():
            assert_optimal(plain.with_lam(solution.lam), solution)


def test_answers_on_a_device_are_certified(on_device):
    for plain, other in pairs("offset, outliers and weights", on_device):
        best = solve(plain, tol=1e-9)
        answer = [on_device(x.copy()) for x in (best.delta, best.keep_weights, best.probabilities)]
        assert_optimal(plain, certify(other, *answer))
        assert_optimal(plain, certify(other, answer[0]))
