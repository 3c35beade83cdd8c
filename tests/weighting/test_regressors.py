"""Sparse regressors and sparse rows give what the same numbers do as an array."""

import numpy as np
import pytest
from scipy import sparse

from cvx_trimdre.weighting.influence import WeightedRows
from cvx_trimdre.weighting.logistic import logistic_regression
from cvx_trimdre.weighting.regressors import PartlySparse, centred_regressors, gram, with_columns

N = 600


def features(n_gaps):
    """A number, and two categories of 40 levels, some of which have filled gaps."""
    random = np.random.default_rng(0)
    gaps = random.random((N, n_gaps)) < 0.2
    levels = np.eye(40)[random.integers(40, size=(2, N))]
    for own, rows in zip(levels, gaps.T, strict=False):
        own[rows] = random.dirichlet(np.ones(40))
    return np.column_stack([random.normal(50, size=N), *levels]), gaps.astype(float)


@pytest.mark.parametrize("n_gaps", [0, 1, 2])
def test_a_regression_on_sparse_levels_is_that_on_dense_ones(n_gaps):
    (x, gaps), random = features(n_gaps), np.random.default_rng(1)
    weights, labels, term = random.random(N), random.integers(2, size=N), random.random((N, 1))
    shares = weights / weights.sum()
    centred = x - shares @ x
    second_set = [centred * gaps.any(axis=1, keepdims=True)] if n_gaps else []
    dense = np.hstack([np.ones((N, 1)), centred, gaps, *second_set, term])
    partly = with_columns(centred_regressors(sparse.csr_array(x), shares, gaps), term)
    assert isinstance(partly, PartlySparse)
    assert partly.rare.entries.nnz < 4 * N

    start = np.zeros(dense.shape[1])
    ours, expected = (
        own @ logistic_regression(own, labels, weights, 1.0, start, least_gain=1e-12).coefficients
        for own in (partly, dense)
    )
    np.testing.assert_allclose(ours, expected, atol=1e-9)
    spectra = map(np.linalg.eigvalsh, (gram(partly, weights), dense.T * weights @ dense))
    np.testing.assert_allclose(*spectra, atol=1e-9)  # The columns are in another order.


def test_sparse_rows_of_any_length_have_the_scatter_and_distances_of_an_array():
    x, random = features(1)[0], np.random.default_rng(1)
    weights, matrix = random.normal(size=N), np.cov(random.normal(size=(x.shape[1], 200)))
    rows, centred = WeightedRows(sparse.csr_array(x), weights, 1.0, x.mean(0)), x - x.mean(0)
    np.testing.assert_allclose(rows.scatter(weights), centred.T * weights @ centred, atol=1e-8)
    np.testing.assert_allclose(rows.distances(matrix), np.vecdot(centred @ matrix, centred))
