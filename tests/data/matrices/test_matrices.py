import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cvx_trimdre import (
    L1,
    ElasticNet,
    Problem,
    QuadraticFeatures,
    SquaredL2,
    solve,
    solve_newton,
    solve_reference,
    solve_subgradient,
)
from cvx_trimdre.data.matrices.sparse import Sparse

from instances import assert_optimal, gaussians, penalties


def products(x):
    i, j = np.triu_indices(x.shape[1])
    return x[:, i] * x[:, j]


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("solver", [solve_newton, solve_subgradient, solve_reference])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("name", ["none", "l1", "group"])
def test_sparse_rows_give_the_dense_optimum(solver, form, name):
    p, q = (np.c_[x * (x > 0.5), x[:, 0] + 1e8, np.ones(len(x))] for x in gaussians(m=6))
    penalty = penalties(8)[name]
    solution = solver(Problem(form(p), form(q), 0.9, penalty))
    assert_optimal(Problem(p, q, 0.9, penalty), solution)
    np.testing.assert_allclose(solution.log_ratio(form(p)), solution.log_ratio(p), atol=1e-9)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("dense_rows", [0, 1100, 2000])
def test_the_scatter_of_sparse_rows_among_dense_ones_is_their_covariance(form, dense_rows):
    rng = np.random.default_rng(0)
    x = np.eye(40)[rng.integers(40, size=2000)]
    x[rng.permutation(2000)[:dense_rows]] = rng.random((dense_rows, 40))
    weights = rng.random(2000) * (np.arange(2000) % 50 > 0)
    expected = weights.sum() * np.cov(x.T, aweights=weights, bias=True)
    np.testing.assert_allclose(Sparse(form(x)).scatter(weights), expected, atol=1e-10)


def test_a_sparse_matrix_with_repeated_entries_is_left_as_it_was():
    rows = sparse.csr_array(([1.0, 2, -1, 1], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    expected = Problem([[2, 0], [1, 0]], np.eye(2)).objective([1, 1])
    assert Problem(rows, np.eye(2)).objective([1, 1]) == pytest.approx(expected)
    assert rows.indices.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("solver", [solve_newton, solve_subgradient, solve_reference])
@pytest.mark.parametrize("name", ["ridge", "l1", "ball"])
def test_implicit_products_give_the_explicit_optimum(solver, name):
    p, q = (np.c_[x, np.ones(len(x))] for x in gaussians(m=8))
    penalty = penalties(45)[name]
    solution = solver(Problem(QuadraticFeatures(p), QuadraticFeatures(q), 0.9, penalty))
    assert_optimal(Problem(products(p), products(q), 0.9, penalty), solution)


def test_products_of_frames_are_matched_by_name():
    p, q = (pd.DataFrame(x, columns=["a", "b"]) for x in gaussians(m=2))
    problem = Problem(QuadraticFeatures(p), QuadraticFeatures(q[["b", "a"]]))
    assert problem.feature_names == ("a*a", "a*b", "b*b")
    assert_optimal(Problem(products(p.to_numpy()), products(q.to_numpy())), solve(problem))


@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f4", 0), ("f8", 1e7)])
def test_large_read_only_memory_maps_are_not_copied(tmp_path, dtype, offset):
    p, q = ((x + offset).astype(dtype) for x in gaussians(n=150_000, m=100))
    maps = []
    for name, rows in {"p.npy": p, "q.npy": q}.items():
        np.save(tmp_path / name, rows)
        maps.append(np.load(tmp_path / name, mmap_mode="r"))
    plain = Problem(p.astype(float, copy=False), q.astype(float, copy=False), 0.9, SquaredL2(0.01))
    for solver in (solve, solve_subgradient):
        solution, peak = peak_bytes(lambda f=solver: f(Problem(*maps, 0.9, SquaredL2(0.01))))
        assert peak < (p.nbytes + q.nbytes) / 2
        assert_optimal(plain, solution)


@pytest.mark.parametrize(
    ("penalty", "support"),
    [(ElasticNet(4e-3), 1000), (L1(1e-3, radius=300), 500), (SquaredL2(0.01), 1000)],
)
def test_wide_sparse_problems_hold_nothing_square(penalty, support):
    rng, m = np.random.default_rng(0), 6000
    p, q = (sparse.random_array((4000, m), density=0.004, random_state=rng) for _ in "pq")
    p.data *= np.where(p.col < 1500, 3, 1)
    solution, peak = peak_bytes(lambda: solve(Problem(p, q, 0.9, penalty)))
    assert peak < 8 * m * m / 5
    assert np.count_nonzero(solution.delta) > support
    assert_optimal(Problem(p.toarray(), q.toarray(), 0.9, penalty), solution)


def test_many_products_are_never_materialised():
    p, q = gaussians(n=1000, m=120, shift=0)
    p[:, 1] = 0.8 * p[:, 0] + 0.6 * p[:, 1]
    features = QuadraticFeatures(p), QuadraticFeatures(q)
    solution, peak = peak_bytes(lambda: solve(Problem(*features, 0.95, L1(0.2))))
    assert peak < products(p).nbytes / 2
    assert solution.delta.argmax() == 1
    assert_optimal(Problem(products(p), products(q), 0.95, L1(0.2)), solution)


def test_centring_implicit_products_does_not_materialise_them():
    p, q = (x + 20 for x in gaussians(n=2000, m=80))
    delta = np.random.default_rng(0).normal(size=3240) * 1e-4
    value, peak = peak_bytes(lambda: Problem(*map(QuadraticFeatures, (p, q))).objective(delta))
    assert peak < products(p).nbytes / 2
    assert value == pytest.approx(Problem(products(p), products(q)).objective(delta))


def test_names_on_one_side_name_the_products():
    p, q = gaussians(m=2)
    problem = Problem(QuadraticFeatures(p), QuadraticFeatures(pd.DataFrame(q, columns=["a", "b"])))
    assert problem.feature_names == ("a*a", "a*b", "b*b")
