import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

from cvx_trimdre import InsufficientDataError, Margins, estimate_effect, estimate_mean


def study(seed, n=800):
    """The effect is 1 + a, and 2 more in Bern. On everyone it is 2."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame({"a": random.normal(size=n), "town": random.choice(["Bern", "Chur"], n)})
    treated = random.random(n) < expit(0.7 * x.a)
    x["y"] = x.a + treated * (1 + x.a + 2 * (x.town == "Bern")) + random.normal(size=n)
    return x[treated], x[~treated]


P, Q = study(0)


def test_the_effect_on_everyone_is_covered():
    results = [estimate_effect(*study(seed), "y", "y", on="all") for seed in range(40)]
    errors = [(x.estimate - 2) / x.std_error for x in results]
    assert abs(np.mean(errors)) < 0.45
    assert 0.7 < np.std(errors) < 1.3


def test_with_one_category_it_is_the_mean_of_its_levels_effects():
    p, q = (x.assign(w=np.where(x.town == "Bern", k, 1.0)) for x, k in ((P, 5), (Q, 2)))
    result = estimate_effect(p[["town"]], q[["town"]], p.y, q.y, on="all", sample_weight=(p.w, q.w))
    effects = p.groupby("town").y.mean() - q.groupby("town").y.mean()
    sizes = pd.concat([p, q]).groupby("town").w.sum()
    assert result.estimate == pytest.approx(np.average(effects, weights=sizes), abs=2e-3)


def test_both_samples_are_weighted_to_the_same_rows():
    p = P.assign(a=np.r_[[999] * 4, P.a[4:]])
    result = estimate_effect(p, Q, "y", "y", on="all")
    assert result.estimate == pytest.approx(estimate_effect(P[4:], Q, "y", "y", on="all").estimate)
    assert "796 of the two samples' 800 rows, and not for the 0.5%" in result.stands_for
    assert [x.numerator for x in result.model.summary().set_aside] == [4]
    treated = np.average(p[["a", "y"]], axis=0, weights=result.numerator_weights)
    controls = np.average(Q[["a", "y"]], axis=0, weights=result.weights)
    everyone = pd.concat([P[4:], Q]).a.mean()
    assert [treated[0], controls[0]] == pytest.approx([everyone] * 2, abs=5e-3)
    assert treated[1] - controls[1] == pytest.approx(result.estimate)


def test_one_samples_design_weights_do_not_outweigh_the_other():
    plain = estimate_effect(P, Q, "y", "y", on="all")
    scaled = estimate_effect(P, Q, "y", "y", on="all", sample_weight=(np.full(len(P), 1e3), None))
    assert scaled.estimate == pytest.approx(plain.estimate)


def test_everyone_needs_treated_rows_like_every_control():
    p = P[P.a > 0.5]
    estimate_effect(p, Q, "y", "y")
    with pytest.raises(InsufficientDataError, match="for on='all'"):
        estimate_effect(p, Q, "y", "y", on="all")


@pytest.mark.parametrize("on", ["treated", "all"])
def test_a_group_gets_the_estimate_of_its_own_rows(on):
    p, q = (x.assign(school=x.index % 30 + k) for x, k in ((P, 0), (Q, 30)))
    options = {"on": on, "clusters": "school"}
    result = estimate_effect(pl.from_pandas(p), pl.from_pandas(q), "y", "y", by="town", **options)
    assert result.estimate == estimate_effect(p, q, "y", "y", **options).estimate
    for town, line in result.groups.iterrows():
        alone = estimate_effect(p[p.town == town], q[q.town == town], "y", "y", **options)
        assert [line.low, line.high] == pytest.approx([alone.low, alone.high], rel=1e-4)


@pytest.mark.parametrize("numerator", [Margins({"one": 1}), pd.DataFrame({"one": np.ones(50)})])
def test_a_group_that_only_the_denominator_marks_has_a_domains_error(numerator):
    q = Q.assign(one=1, school=Q.index % 30, old=Q.a > 0)[["one", "school", "old", "y"]]
    line = estimate_mean(numerator, q, "y", by="old", clusters="school").groups.loc[True]
    mean = q.y[q.old].mean()
    without = np.array([q.y[q.old & (q.school != school)].mean() for school in range(30)])
    jackknife = np.sqrt(29 * np.mean((without - mean) ** 2))
    assert [line.estimate, line.std_error] == pytest.approx([mean, jackknife])


def test_a_small_group_says_why_it_has_no_interval():
    p, q = (x.assign(town=np.r_[["Zug"] * 8, [None], x.town[9:]]) for x in (P, Q))
    result = estimate_effect(p, q, "y", "y", by="town")
    assert result.groups.low.isna().to_dict() == {"Bern": False, "Chur": False, "Zug": True}
    assert "No interval for town Zug: too few effective rows" in str(result)
    assert result.to_dict()["groups"][2]["low"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "age"}, "by is 'age', but the numerator has no such column"),
        ({"by": "y"}, "by is 'y', which is the outcome"),
        ({"by": "a"}, "'a', which has 800 values"),
        ({"on": "everyone"}, "on must be 'treated' or 'all'"),
        ({"weight_type": "frequency"}, "weight_type must be one of"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        estimate_effect(P, Q, "y", "y", **options)
