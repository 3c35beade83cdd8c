"""Each rule of the screen, on samples that come out right with it and wrong without."""

import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import RobustDensityRatio
from cvx_trimdre.weighting.screening import rules

from balancing import imbalance
from instances import gaussians


def fit(p, q):
    return RobustDensityRatio().fit_samples(p, q)


def only(outliers, rows):
    return outliers[:rows].all() and outliers[rows:].mean() < 0.02


def lacking_levels():
    p, q = (pd.DataFrame(x).assign(town="Bern") for x in gaussians(n=500))
    p.loc[:19, "town"] = "Sion"
    return only(fit(p, q).numerator_outliers_, 20)


def constant_sample():
    p, q = gaussians(n=500)
    p[:, 3], q[:, 3] = np.arange(len(p)) < 60, 0
    return only(fit(p, q).numerator_outliers_, 60)


def lacking_groups():
    p, q = gaussians(n=500)
    p[:30, 3], q[0, 3] = 999, 999
    return only(fit(p, q).numerator_outliers_, 30)


def scattered_noise():
    errors = []
    for seed in range(5):
        p, q = gaussians(seed, n=600, m=8)
        noise = 20 * np.random.default_rng(seed).normal(size=(2, 18, 8))
        noisy = (np.r_[x[:18] + own, x[18:]] for x, own in zip((p, q), noise, strict=True))
        errors.append(imbalance(p, q, fit(*noisy).denominator_weights_))
    return np.median(errors) < 0.08


def mostly_zero():
    """Samples of one column that is too often 0 to enter a score."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(2, 3000)).clip(0) * (rng.random((2, 3000)) < 0.4)


def overlong_tails():
    p, q = mostly_zero()
    p[:100] = np.geomspace(4, 100, 100)  # They join the ordinary values without a jump.
    return only(fit(p, q).numerator_outliers_, 100)


def unshared_tails():
    p, q = mostly_zero().clip(max=1.5)
    p[:100] = np.geomspace(2.5, 100, 100)
    return only(fit(p, q).numerator_outliers_, 100)


def unshared_clusters():
    p, q = gaussians(n=4000)
    q[:200, :2] += 5 / np.sqrt(2)
    return np.linalg.norm(fit(p, q).coef_ - [0.5**0.5, 0.5**0.5, 0, 0]) < 0.09


def unshared_rows():
    p, q = gaussians(n=3000, m=8, shift=0)
    p += 8**-0.5
    q[0] = 2.7  # Ordinary in every column, yet it would outweigh hundreds of rows.
    return np.linalg.norm(fit(p, q).solution_.delta[:8] - 8**-0.5) < 0.2


CASES = [
    lacking_levels,
    constant_sample,
    lacking_groups,
    scattered_noise,
    overlong_tails,
    unshared_tails,
    unshared_clusters,
    unshared_rows,
]


@pytest.mark.parametrize("case", CASES)
def test_each_rule_is_needed(case, monkeypatch):
    assert case()
    monkeypatch.setattr(rules, case.__name__, lambda screen, *_: screen)
    assert not case()


@pytest.mark.parametrize("shares", [(0.2, 0), (0, 0.3), (0.25, 0.12)])
@pytest.mark.parametrize("column", [np.asarray, lambda x: 1.0 * (x > 0.5)])
def test_a_code_in_over_a_tenth_of_the_rows_does_not_drag_the_fence(shares, column):
    p, q = (column(x) for x in gaussians(n=3000, m=1, shift=0.5))
    expected = fit(p, q).coef_
    for x, share in zip((p, q), shares, strict=True):
        x[: int(share * len(x))] = 999
    np.testing.assert_allclose(fit(p, q).coef_, expected, atol=0.08)


def test_a_far_value_that_both_samples_have_is_a_subgroup():
    rng = np.random.default_rng(0)
    p, q = (np.where(rng.random(2000) < x, 99, rng.uniform(5, 15, 2000)) for x in (0.05, 0.02))
    model = fit(p, q)
    assert not model.numerator_outliers_.any()
    assert imbalance(p, q, model.denominator_weights_) < 0.002
    assert abs(model.coef_[0]) < 0.03
    (subgroup,) = model.summary().subgroups
    odds = [np.mean(x == 99) / np.mean(x < 99) for x in (p, q)]
    assert subgroup.offset == pytest.approx(np.log(odds[0] / odds[1]), abs=0.02)


def test_wrong_units_in_both_samples_leave_the_ordinary_rows_balanced():
    p, q = (x + 1 for x in gaussians(n=1000, m=1, shift=0.5))
    mixed = (np.where(np.arange(len(x))[:, None] < 30, 1000 * x, x) for x in (p, q))
    model = fit(*mixed)
    assert imbalance(p, q, model.denominator_weights_) < 0.02
    assert model.coef_[0] == pytest.approx(fit(p, q).coef_[0], abs=0.03)


def test_a_tail_that_both_samples_have_balances_the_raw_and_the_ordinary_mean():
    rng = np.random.default_rng(0)
    p, q = rng.lognormal(0.2, 1.3, 5000), rng.lognormal(0, 1.3, 5000)
    model = fit(p, q)
    weights, fence = model.denominator_weights_, model.record_.ratio.design.screen.high[0]
    assert imbalance(p, q, weights) < 0.002
    assert imbalance(p[p < fence], q[q < fence], weights[q < fence]) < 0.02


def test_a_dominated_tail_that_the_ratio_predicts_is_kept():
    rng = np.random.default_rng(0)
    p, q = rng.gamma(0.5, 2, 20_000), rng.gamma(0.5, 1, 20_000)  # The log ratio is x/2.
    model = fit(p, q)
    assert not model.numerator_outliers_.any()
    assert np.average(q, weights=model.denominator_weights_) == pytest.approx(1, abs=0.02)


def test_a_tail_that_is_kept_is_not_taken_for_a_cluster_at_the_fence():
    rng = np.random.default_rng(0)
    p, q = rng.gamma(0.2, 3, 20_000), rng.gamma(0.2, 1, 20_000)
    assert p[fit(p, q).numerator_outliers_].min() > q.max()


def test_a_tail_that_is_mostly_one_samples_leaves_the_ordinary_slope_alone():
    rng = np.random.default_rng(0)
    p, q = rng.normal(0.3, 1, 2000), rng.normal(0, 1, 2000)
    p[:10], q[:60] = rng.uniform(6, 9, 10), rng.uniform(6, 9, 60)
    assert fit(p, q).coef_[0] == pytest.approx(0.3, abs=0.07)
