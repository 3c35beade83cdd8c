"""Estimates where a straight line is wrong, or where cells hide values. The truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cvx_trimdre import (
    InsufficientDataError,
    Margins,
    RobustDensityRatio,
    estimate_effect,
    estimate_mean,
    load,
)

#: One study misses the truth at this level with one seed in a thousand.
LEVEL = 0.999


def study(seed, n=4000, skipped=0.0):
    """Return a table, who is treated, and an outcome with no effect. `a` is the confounder."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc"))
    x["b"] += x.a / 2
    x["asked"] = random.random(n) >= skipped
    value = x.a * x.asked
    y = 2 * value + x.b + random.normal(size=n)
    return x, random.random(n) < expit(value), y


def effect(x, treated, y, **options):
    return estimate_effect(x[treated], x[~treated], y[treated], y[~treated], level=LEVEL, **options)


def covers(result, truth=0.0):
    return result.low < truth < result.high


def test_a_term_of_the_outcome_is_balanced_though_the_ratio_hardly_shows_it():
    random = np.random.default_rng(0)
    p, q = random.normal(0, [[[1.02]], [[1]]], (2, 1500, 2))
    y = 10 * q[:, 0] ** 2 + random.normal(size=1500)
    result = estimate_mean(p, q, y, level=LEVEL)
    assert "x0²" in [term.name for term in result.plan.terms]
    assert covers(result, 10 * 1.02**2)
    assert result.estimate == pytest.approx(10 * np.mean(p[:, 0] ** 2), abs=result.std_error)
    assert np.average(y, weights=result.weights) == pytest.approx(result.estimate)


def test_linear_features_print_their_misfit_with_the_estimate():
    p, q = np.random.default_rng(0).normal(0, [[[0.5]], [[1]]], (2, 1000, 1))
    y = q[:, 0] ** 2
    assert covers(estimate_mean(p, q, y, level=LEVEL), 0.25)
    result = estimate_mean(p, q, y, estimator=RobustDensityRatio(features="linear"))
    assert not covers(result, 0.25)
    assert "still differ in" in str(result)


@pytest.mark.parametrize("where", ["treated", "controls", "both", "by b", "with b"])
@pytest.mark.parametrize("features", ["auto", "quadratic"])
def test_a_confounder_with_missing_values_is_adjusted_for(where, features):
    x, treated, y = study(1)
    chance = {"treated": 0.4 * treated, "controls": 0.4 * ~treated, "by b": expit(x.b - 1)}
    absent = np.random.default_rng(2).random(len(x)) < chance.get(where, 0.4)
    x.loc[absent, ["a", "b"] if where == "with b" else "a"] = np.nan
    result = effect(x, treated, y, estimator=RobustDensityRatio(features=features))
    assert abs(result.estimate) < 3.5 * result.std_error < 0.4  # Matching blanks would give 0.5.
    assert not result.set_aside
    assert not result.unadjusted
    assert "The missing cells of a" in result.assumes
    assert max(abs(column.after) for column in result.model.summary().balance) < 0.01


def test_the_standard_error_allows_for_the_predictions_having_been_fitted():
    scores = []
    for seed in range(80):
        x, treated, y = study(seed, n=600)
        x = x[["a"]].assign(k=x.index % 2 == 0).mask(np.outer(x.index % 5 < 3, [True, False]))
        result = effect(x, treated, y, estimator=RobustDensityRatio(nu=1, features="linear"))
        scores.append(result.estimate / result.std_error)
    assert 0.75 < np.std(scores) < 1.2
    assert abs(np.mean(scores)) < 0.4


@pytest.mark.parametrize("decided_by", ["asked", "c"])
def test_a_skipped_question_is_structural(decided_by):
    x, treated, y = study(3, skipped=0.4)
    asked = x.asked
    if decided_by == "c":
        x = x.assign(c=np.where(asked, 1, -1) * x.c.abs()).drop(columns="asked")
    result = effect(x.assign(a=x.a.where(asked)), treated, y)
    assert covers(result)
    assert result.std_error < 0.05
    assert [column.name for column in result.unadjusted] == ["a"]


def test_missing_cells_that_are_informative_are_covered():
    random = np.random.default_rng(0)
    x, treated = pd.DataFrame(random.normal(size=(4000, 2))), np.arange(4000) < 2000
    absent = random.random(4000) < np.where(treated, 0.4, 0.1)
    x.loc[absent, 0] = np.nan
    assert covers(effect(x, treated, 2 * absent + random.normal(size=4000)))


def test_a_repeated_far_value_is_read_both_as_a_code_and_as_real():
    x, treated, y = study(4)
    result = effect(x.assign(a=x.a.mask(x.index % 5 == 0, 999999)), treated, y)
    as_code, as_real = result.readings
    assert covers(as_code)
    assert not covers(as_real)
    assert (result.low, result.high) == (as_code.low, as_real.high)
    assert "a = 999999 is a code" in str(result)


def test_a_far_value_that_is_real_is_covered():
    x, treated, y = study(4, skipped=0.2)
    assert covers(effect(x.assign(a=x.a.mask(~x.asked, 9999)).drop(columns="asked"), treated, y))


def test_an_honest_tail_that_the_denominator_lacks_is_covered():
    random = np.random.default_rng(0)
    p, q = random.lognormal(size=(2, 5000))
    q = q[q < 8]
    result = estimate_mean(p, q, q + random.normal(size=len(q)), level=LEVEL)
    assert result.numerator_share_set_aside > 0
    assert [covers(reading, p.mean()) for reading in result.readings] == [False, True]


def test_the_saved_model_of_an_estimate_imputes_as_its_fit_did(tmp_path):
    x, treated, y = study(5, n=800)
    x = x.assign(a=x.a.mask(x.index % 4 == 0), town=np.resize(["Bern", "Chur", None], 800))
    result = effect(x, treated, y + x.b**2)
    result.model.save(tmp_path / "model.json")
    log_ratios = load(tmp_path / "model.json").score_samples(x[~treated])
    np.testing.assert_allclose(log_ratios, result.model.denominator_log_ratios_, atol=1e-8)


def test_a_box_that_is_ticked_or_blank_is_matched_and_an_empty_column_is_harmless():
    x, treated, y = study(6, n=1000)
    ticked = np.random.default_rng(0).random(1000) < np.where(treated, 0.6, 0.3)
    x = x.assign(box=np.where(ticked, "x", None), empty=np.nan)
    result = effect(x, treated, y)
    assert covers(result)
    share = np.average(ticked[~treated], weights=result.weights)
    assert share == pytest.approx(ticked[treated].mean(), abs=0.01)


def test_a_published_mean_is_that_of_the_rows_that_were_asked():
    x, _, y = study(6, n=1000, skipped=0.4)
    margins = Margins({"a": 0.3, "asked": {True: 0.5, False: 0.5}})
    weights = estimate_mean(margins, x.assign(a=x.a.where(x.asked)), y).weights
    assert np.average(x.a, weights=weights * x.asked) == pytest.approx(0.3, abs=1e-4)


@pytest.mark.parametrize("on", ["treated", "all"])
def test_values_that_one_sample_lacks_throughout_a_level_are_refused(on):
    x, treated, y = study(6, n=600)
    x["site"] = np.resize(["Bern", "Chur"], 600)
    x.loc[~treated & (x.site == "Chur"), "a"] = np.nan
    with pytest.raises(InsufficientDataError, match=r"'a' is empty in the .* where site=Chur"):
        effect(x, treated, y, on=on)


def test_the_interval_allows_for_an_imbalance_that_many_levels_force():
    x, treated, y = study(9, n=400)
    result = effect(x.assign(shop=pd.Categorical(x.index % 105)), treated, y)
    assert result.model.summary().balance[0].after > 0.05
    assert covers(result)


def test_for_everyone_a_value_is_predicted_in_its_own_sample():
    x, treated, y = study(8)
    y, truth = y + 5 * treated * x.a, 5 * x.a.mean()
    x.loc[treated & (x.index % 4 > 0), "a"] = np.nan
    result = effect(x, treated, y, on="all")
    assert result.estimate == pytest.approx(truth, abs=0.5)  # Pooling them would give -1.
    assert covers(result, truth)
    with pytest.raises(ValueError, match=r"'a' is empty in the denominator"):
        effect(x.assign(a=x.a.where(treated)), treated, y, on="all")


def test_a_curved_confounder_is_adjusted_for_in_honest_rows_that_are_far_in_several_columns():
    rng = np.random.default_rng(0)
    is_active = rng.random((4000, 10)) < rng.beta(0.5, 3, (4000, 1))
    gains = pd.DataFrame(is_active * rng.normal(size=(4000, 10)))
    size = np.abs(np.arcsinh(gains[0].to_numpy()))
    treated = rng.random(4000) < expit(2 * size - 0.7)
    result = effect(gains, treated, 3 * size + rng.normal(0, 0.5, 4000))
    assert "far in several columns" in [x.name for x in result.model.summary().subgroups]
    assert covers(result)
    assert result.std_error < 0.05
