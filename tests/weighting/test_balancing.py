"""`max_weight`, against the same problem written in CVXPY."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import L1, RobustDensityRatio, estimate_mean

from balancing import imbalance

P, Q = np.random.default_rng(0).normal([[[0.4]], [[0]]], 1, (2, 400, 3))


def fit(p=P, q=Q, weights=None, **options):
    return RobustDensityRatio(**options).fit_samples(p, q, weights)


@pytest.mark.parametrize("cap", [2.2, 3, 5])
@pytest.mark.parametrize("design", [np.ones(400), np.resize([1.0, 3.0], 400)])
def test_capped_weights_are_the_most_even_ones_that_balance(cap, design):
    pi, shares = cp.Variable(400), design / design.sum()
    constraints = [cp.sum(pi) == 1, pi <= cap * shares, pi @ Q == P.mean(axis=0)]
    cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(pi, shares))), constraints).solve()
    model = fit(weights=(None, design), max_weight=cap, penalty=None, features="linear")
    np.testing.assert_allclose(model.denominator_weights_, 400 * pi.value, atol=5e-3)
    assert model.predict(P).max() == pytest.approx(cap)
    assert model.solution_.converged


@pytest.mark.parametrize("penalty", ["auto", L1(0.001)])
def test_the_cap_holds_where_rows_are_set_aside(penalty):
    q = np.vstack([Q, np.full((40, 3), 999)])
    weights = fit(q=q, max_weight=3, penalty=penalty).denominator_weights_
    assert weights.max() == pytest.approx(3)
    assert weights.mean() == pytest.approx(1)
    assert imbalance(P, Q, weights[:400]) < 0.005


@pytest.mark.parametrize("cap", [-1, 0.5, 1, 1.2])
def test_a_cap_that_allows_no_balance_names_the_column(cap):
    p, q = (pd.DataFrame(x, columns=["age", "pay", "size"]) for x in (Q + np.array([0, 1, 0]), Q))
    with pytest.raises(ValueError, match=r"max_weight.* can balance 'pay'\."):
        fit(p, q, max_weight=cap)


def test_terms_give_way_to_the_cap_and_the_summary_says_so():
    p, q = np.random.default_rng(0).normal(0, [[0.4], [1]], (2, 2000))
    model = fit(p, q, max_weight=1.2)
    assert model.denominator_weights_.max() <= 1.2 + 1e-9
    assert imbalance(p, q, model.denominator_weights_) < 0.005
    assert model.summary().misfit


def test_the_standard_error_under_a_cap_is_honest():
    scores, capped = [], RobustDensityRatio(nu=1, features="linear", max_weight=2)
    for seed in range(60):
        p, q, noise = np.random.default_rng(seed).normal([[0.5], [0], [0]], 1, (3, 500))
        result = estimate_mean(p, q, q + noise, estimator=capped)
        scores.append((result.estimate - 0.5) / result.std_error)
    assert 0.75 < np.std(scores) < 1.25
