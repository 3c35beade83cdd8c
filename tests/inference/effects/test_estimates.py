import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from cvx_trimdre import (
    InsufficientDataError,
    RobustDensityRatio,
    SquaredL2,
    TrimmedDensityRatio,
    estimate_effect,
    estimate_mean,
)


def survey(seed, n=300, shift=0.5):
    """Two frames whose outcome y has the mean shift + 0.5 in the first."""
    random = np.random.default_rng(seed)
    frames = [pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc")) for _ in range(2)]
    frames[0]["a"] += shift
    return [x.assign(y=x.a + x.b**2 / 2 + random.normal(size=n)) for x in frames]


P, Q = survey(0)
X_P, X_Q = P.drop(columns="y"), Q.drop(columns="y")


def test_intervals_cover_the_truth():
    means, effects = [], []
    for seed, condition in enumerate(["clean", "codes", "design weights"] * 50):
        p, q = survey(seed, shift=0 if condition == "design weights" else 0.5)
        design = (np.exp(0.5 * p.a), None) if condition == "design weights" else None
        if condition == "codes":
            p.loc[:8, "b"], q.loc[:8, "c"] = 999, -999
        mean = estimate_mean(p, q, "y", sample_weight=design)
        effect = estimate_effect(p.assign(y=p.y + 2), q, "y", "y", sample_weight=design)
        means.append([mean.low < 1 < mean.high, (mean.estimate - 1) / mean.std_error])
        effects.append([effect.low < 2 < effect.high, (effect.estimate - 2) / effect.std_error])
    for covered, errors in map(np.transpose, (means, effects)):
        assert covered.sum() >= stats.binom.ppf(0.001, len(covered), 0.95)
        assert 0.7 < np.std(errors) < 1.25


def test_one_category_gives_post_stratification_and_its_variance():
    random = np.random.default_rng(0)
    p, q = (random.choice(3, 20_000, p=x) for x in ([0.5, 0.3, 0.2], [0.2, 0.3, 0.5]))
    y = q + random.normal(size=len(q)) * (1 + q)
    shares, strata = np.bincount(p) / len(p), pd.Series(y).groupby(q)
    mean = shares @ strata.mean()
    variance = shares**2 @ strata.sem() ** 2 + shares @ (strata.mean() - mean) ** 2 / len(p)
    result = estimate_mean(*(pd.DataFrame({"g": pd.Categorical(x)}) for x in (p, q)), y, level=0.9)
    assert result.estimate == pytest.approx(mean, abs=1e-3)
    assert result.std_error == pytest.approx(np.sqrt(variance), rel=1e-3)
    student = stats.t.ppf(0.95, result.effective_sample_size)
    reach = min(result.high - result.estimate, result.estimate - result.low)
    assert reach == pytest.approx(student * result.std_error, rel=1e-4)
    assert result.unweighted == pytest.approx(y.mean())


def test_the_result_says_whom_it_stands_for():
    assert estimate_mean(P, Q, "y").stands_for == "all 300 rows of the numerator"
    p, q = P.copy(), Q.copy()
    p.loc[:5, ["a", "y"]], q.loc[:2, ["b", "y"]] = 999, -999
    result = estimate_effect(p, q, "y", "y")
    weighted = np.average(q.y, weights=result.model.denominator_weights_)
    assert result.estimate == pytest.approx(P.y[6:].mean() - weighted)
    assert abs(result.estimate) < 0.3
    assert "294 of the numerator's 300 rows, and not for the 2.0%" in str(result)


@pytest.mark.parametrize(
    "arguments",
    [(X_P, Q, "y"), (P, Q, Q.y), (P, Q, Q[["y"]]), (pl.from_pandas(P), pl.from_pandas(Q), "y")],
)
def test_an_outcome_is_never_a_feature(arguments):
    result = estimate_mean(*arguments)
    assert result.model.coef_names_.tolist() == ["a", "b", "c"]
    assert result.estimate == pytest.approx(estimate_mean(X_P, X_Q, list(Q.y)).estimate)


def test_counts_equal_repeated_rows_and_weight_0_needs_no_outcome():
    counts = np.arange(len(Q)) % 4
    q, counted = Q.assign(y=Q.y.where(counts > 0)), RobustDensityRatio(weight_type="counts")
    result = estimate_effect(P, q, "y", "y", sample_weight=(counts, counts), estimator=counted)
    repeated = estimate_effect(*(x.loc[x.index.repeat(counts)] for x in (P, Q)), "y", "y")
    assert (result.low, result.high) == pytest.approx((repeated.low, repeated.high), rel=1e-4)
    assert not hasattr(counted, "coef_")


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (Q.y[1:], r"outcome has shape \(299,\), but the denominator has 300 rows"),
        (Q.y[::-1], "the index of outcome differs from that of the denominator"),
        (np.full(300, np.nan), "outcome"),
        (np.full(300, np.inf), "outcome has inf .* infinite"),
        ([f"answer {i}" for i in range(300)], "outcome"),
        (pd.date_range("2024", periods=300), "count dates and durations in days"),
        ("income", "outcome is 'income', but the denominator has no such column"),
        (Q.b.to_numpy(), "column 'b' of the denominator equals the outcome"),
    ],
)
def test_a_bad_outcome_is_named(outcome, message):
    with pytest.raises(ValueError, match=message):
        estimate_mean(X_P, X_Q, outcome)


def test_too_little_data_is_an_error():
    with pytest.raises(InsufficientDataError, match="barely overlap: in 'a'"):
        estimate_mean(P.assign(a=P.a + 9), Q, "y")
    with pytest.raises(InsufficientDataError, match="effective rows: the numerator has 12"):
        estimate_effect(P[:12], Q, "y", "y")
    with pytest.raises(InsufficientDataError, match="effective rows: the weighted denominator"):
        estimate_mean(P, Q, "y", sample_weight=(None, np.where(Q.index < 15, 1000, 1)))


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        estimate_mean(P, Q, "y", level=95)
    with pytest.raises(TypeError, match="must be a RobustDensityRatio"):
        estimate_mean(P, Q, "y", estimator=TrimmedDensityRatio())
    with pytest.raises(ValueError, match="the penalty leaves the samples unbalanced"):
        estimate_mean(P, Q, "y", estimator=RobustDensityRatio(penalty=SquaredL2(5)))


def test_a_series_named_like_a_column_is_refused_only_if_it_is_made_from_it():
    for made in (np.exp(X_Q.a), X_Q.a < 0):
        with pytest.raises(ValueError, match=r"named 'a', as is a column .* rename one"):
            estimate_mean(X_P, X_Q, made)
    result = estimate_mean(X_P, X_Q, Q.y.rename("a"))
    assert (result.outcome, result.estimate) == (None, estimate_mean(P, Q, "y").estimate)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_yes_and_no_are_an_outcome_and_no_feature(dtype):
    p, q = (x.assign(y=pd.Series(np.where(x.y > 1, "Yes", "no"), dtype=dtype)) for x in (P, Q))
    expected = estimate_effect(X_P, X_Q, P.y > 1, Q.y > 1)
    assert estimate_effect(p, q, "y", "y").estimate == pytest.approx(expected.estimate)
    with pytest.raises(ValueError, match="column 'y' of the denominator equals the outcome"):
        estimate_mean(p, q, (Q.y > 1).to_numpy())
