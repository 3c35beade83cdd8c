import numpy as np
import pytest
from scipy import stats

from cvx_trimdre import InsufficientDataError, estimate_effect, estimate_mean
from cvx_trimdre.inference.effects.answers import interval
from cvx_trimdre.inference.effects.sampling import Error


@pytest.mark.parametrize(
    ("law", "n", "widest"),
    [(stats.norm(), 200, 1.01), (stats.t(3), 200, 1.03), (stats.lognorm(1), 60, 1.25)],
)
def test_skew_is_covered_and_symmetry_costs_little(law, n, widest):
    samples = law.rvs((3000, n), random_state=0)
    errors, skews = stats.sem(samples, axis=1), stats.skew(samples, axis=1) / n**0.5
    figures = zip(samples.mean(axis=1), errors, skews, strict=True)
    ends = [interval(m, s, Error(s**2, g, n - 1), 0.95, ()) for m, s, g in figures]
    low, high = np.transpose(ends)
    assert 0.94 < np.mean((low < law.mean()) & (law.mean() < high)) < 0.965
    assert np.median((high - low) / errors) < widest * 2 * stats.t.ppf(0.975, n - 1)


def test_the_long_side_follows_the_outcomes_tail():
    x, y = np.ones(200), np.random.default_rng(0).lognormal(size=200)
    mean, effect = estimate_mean(x, x, y), estimate_effect(x, x, np.linspace(0, 0.01, 200), y)
    assert mean.high - mean.estimate > 1.1 * (mean.estimate - mean.low)
    assert effect.estimate - effect.low == pytest.approx(mean.high - mean.estimate, rel=1e-3)


def test_an_interval_stays_inside_the_outcomes_range():
    x, rows = np.ones(100), np.arange(100)
    assert estimate_mean(x, x, np.where(rows < 15, 1.7**rows, 0)).low == 0
    assert estimate_mean(x, x, rows >= 12, clusters=(None, rows // 10)).high == 1


def test_an_amount_that_few_rows_have_is_refused():
    x, rows = np.ones(100), np.arange(100)
    with pytest.raises(InsufficientDataError, match="is 0 in all but 9 of the denominator's rows"):
        estimate_mean(x, x, np.where(rows < 9, 50 + rows, 0))
    assert estimate_mean(x, x, np.where(rows < 10, 50 + rows, 0)).estimate == pytest.approx(5.45)


@pytest.mark.parametrize("skewness", np.linspace(0, 2, 9))
def test_no_skewness_throws_a_side_far_out(skewness):
    low, high = interval(0, 1, Error(1, skewness, np.inf), 0.95, ())
    assert -low == pytest.approx(1.96, abs=1e-3)
    assert -low <= high <= -1.6 * low


@pytest.mark.parametrize("cases", [0, 1, 4, 9])
def test_a_rare_share_gets_the_exact_binomial_interval(cases):
    x, y = np.ones(400), np.arange(400) < cases
    exact = stats.binomtest(cases, 400).proportion_ci()
    rare, common = estimate_mean(x, x, y), estimate_mean(x, x, ~y)
    assert (rare.low, rare.high) == pytest.approx(tuple(exact), abs=0.02 * exact.high)
    assert (1 - common.high, 1 - common.low) == pytest.approx((rare.low, rare.high))


def test_an_effect_on_a_rare_yes_is_covered():
    random, x, covered = np.random.default_rng(0), np.ones(300), []
    for _ in range(100):
        result = estimate_effect(x, x, random.random(300) < 0.02, random.random(300) < 0.005)
        covered.append(result.low < 0.015 < result.high)
    assert sum(covered) >= stats.binom.ppf(0.001, len(covered), 0.95)
