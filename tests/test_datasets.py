import numpy as np
import pytest

from cvx_trimdre.datasets import make_markov_networks, make_outlier_setting, make_truncation_setting


def test_outliers_lie_along_delta():
    p, q, delta, outliers = make_outlier_setting(20_000, 6, shift=2, share=0.25, distance=-5)
    assert np.linalg.norm(delta) == pytest.approx(2)
    assert outliers.sum() == 5000
    np.testing.assert_allclose(p[~outliers].mean(axis=0) - q.mean(axis=0), delta, atol=0.05)
    np.testing.assert_allclose(p[outliers].mean(axis=0), -1.5 * delta, atol=0.05)


def test_the_healthy_rows_have_a_log_linear_ratio():
    p, q, delta, volatile = make_truncation_setting(50_000, 2, nu=0.8)
    assert volatile.mean() == pytest.approx(0.2, abs=0.01)
    assert p[volatile, 0].min() > 2 > max(p[~volatile, 0].max(), q[:, 0].max())
    tilted = np.average(q, axis=0, weights=np.exp(q @ delta))
    np.testing.assert_allclose(tilted, p[~volatile].mean(axis=0), atol=0.03)


def test_the_change_is_the_difference_of_the_precisions():
    p, q, change = make_markov_networks(100_000, 12)
    assert set(np.unique(change)) == {0, 0.45}
    estimate = np.linalg.inv(np.cov(p.T)) - np.linalg.inv(np.cov(q.T))
    np.testing.assert_allclose(estimate, change, atol=0.05)


def test_graphs_too_dense_for_a_precision_matrix_are_refused():
    with pytest.raises(ValueError, match="lower edge_probabilities"):
        make_markov_networks(10, 150)
