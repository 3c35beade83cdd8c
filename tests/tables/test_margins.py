import numpy as np
import pandas as pd
import polars as pl
import pytest

from cvx_trimdre import (
    Margins,
    OverlapWarning,
    RobustDensityRatio,
    TrimmedDensityRatio,
    compare_samples,
    load,
)

RANDOM = np.random.default_rng(0)
SURVEY = pd.DataFrame(
    {
        "region": RANDOM.choice(["north", "south", "west"], 600),
        "state": RANDOM.integers(40, size=600),
        "owner": RANDOM.random(600) < 0.5,
        "pay": RANDOM.lognormal(7, 0.7, 600),
        "name": [f"person {i}" for i in range(600)],
    }
)
REGIONS = {"north": 0.2, "south": 0.5, "west": 0.3}


def weights(columns, survey=SURVEY, **options):
    return (
        RobustDensityRatio().fit_samples(Margins(columns), survey, **options).denominator_weights_
    )


def test_shares_give_the_weights_of_raking():
    targets = {"region": REGIONS, "state": dict.fromkeys(range(40), 1 / 40)}
    targets["owner"] = {True: 0.7, False: 0.3}
    design = pd.Series(RANDOM.uniform(1, 3, 600))
    raked = design.copy()
    for column, shares in list(targets.items()) * 30:
        raked *= SURVEY[column].map(shares) / raked.groupby(SURVEY[column]).transform("sum")
    found = weights(targets, sample_weight=(None, design))
    np.testing.assert_allclose(found, 600 * raked, rtol=1e-4)


@pytest.mark.parametrize("survey", [SURVEY, pl.from_pandas(SURVEY)])
def test_means_are_matched_with_their_tails(survey):
    found = weights({"pay": 1700, "owner": 0.6, "region": REGIONS}, survey)
    means = np.average(SURVEY[["pay", "owner"]].astype(float), axis=0, weights=found)
    assert means == pytest.approx([1700, 0.6], rel=1e-5)
    assert found.min() > 0


def test_a_code_is_set_aside_and_a_level_of_share_0_gets_no_weight():
    survey = SURVEY.assign(pay=SURVEY.pay.mask(SURVEY.index < 5, 9_999_999))
    found = weights({"pay": 1500, "region": {"North": 1, "south": 3, "west": 0}}, survey)
    assert ((found == 0) == ((survey.index < 5) | (survey.region == "west"))).all()
    assert np.average(survey.pay, weights=found) == pytest.approx(1500, rel=1e-5)


@pytest.mark.parametrize("values", [(0.33,) * 3, (33.3,) * 3, (7,) * 3, (1234.5,) * 3])
def test_shares_may_be_rounded_percentages_or_counts(values):
    shares = Margins({"region": pd.Series(values, list(REGIONS))}).shares["region"]
    assert shares == pytest.approx(dict.fromkeys(REGIONS, 1 / 3))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "takes a dictionary"),
        ({"region": REGIONS | {"west": 0.25}}, "shares of 'region' add up to 0.95"),
        ({"region": {"north": 30.5, "south": 60}}, "shares of 'region' add up to 90.5"),
        ({"region": REGIONS | {"west": -0.3}}, "share of 'west' in 'region' is negative"),
        ({"pay": np.nan}, "mean of 'pay' is nan"),
        ({"age": 40}, "column 'age', which the denominator lacks"),
        ({"region": {"north": 1, "south": 1}}, "'west' in column 'region' .* the margins lack"),
        ({"region": dict.fromkeys([*REGIONS, "east"], 1)}, "level 'east' of 'region', but"),
        ({"region": 0.4}, "column 'region' .* not a number"),
        ({"owner": 60}, "mean of 60, but in denominator it runs from 0 to 1"),
    ],
)
def test_bad_margins_are_named(columns, message):
    with pytest.raises(ValueError, match=message):
        weights(columns)


def test_margins_that_contradict_each_other_are_named():
    survey = SURVEY.assign(northern=SURVEY.region == "north")
    with pytest.warns(OverlapWarning, match="margins of .*'northern'"):
        weights({"region": REGIONS, "northern": 0.25}, survey)


def test_margins_are_refused_where_rows_are_needed():
    margins = Margins({"pay": 1500})
    with pytest.raises(TypeError, match="numerator only of RobustDensityRatio"):
        TrimmedDensityRatio().fit_samples(margins, SURVEY)
    with pytest.raises(ValueError, match="features must be linear"):
        RobustDensityRatio(features="quadratic").fit_samples(margins, SURVEY)
    with pytest.raises(TypeError, match="Margins"):
        compare_samples(margins, SURVEY[["pay"]])


def test_a_raked_model_is_saved_and_predicts_its_weights(tmp_path):
    model = RobustDensityRatio().fit_samples(Margins({"region": REGIONS, "pay": 1500}), SURVEY)
    model.save(tmp_path / "model.json")
    ratios = load(tmp_path / "model.json").predict(SURVEY)
    np.testing.assert_allclose(ratios, model.denominator_weights_, rtol=1e-6)
    assert "the margins over 600 rows of the denominator" in str(model.summary())


@pytest.mark.parametrize("n_levels", [2, 30])
def test_means_that_are_reachable_only_one_at_a_time_are_reported(n_levels):
    x, y = np.random.default_rng(0).random((2, 600))
    place = pd.Categorical(np.arange(600) % n_levels)
    survey = pd.DataFrame({"x": x, "y": y * (1 - x), "place": place})  # So x + y is at most 1.
    margins = Margins({"x": 0.6, "y": 0.5, "place": survey.place.value_counts()})
    with pytest.warns(OverlapWarning, match="margins of"):
        RobustDensityRatio().fit_samples(margins, survey)


def test_margins_may_disagree_by_their_rounding():
    survey = pd.DataFrame({"district": list("abcd") * 100, "east": [1, 1, 0, 0] * 100})
    shares = dict(zip("abcd", [22.3, 27.2, 26.2, 24.3], strict=True))
    model = RobustDensityRatio().fit_samples(Margins({"district": shares, "east": 0.496}), survey)
    assert model.denominator_weights_[:4] == pytest.approx([0.892, 1.088, 1.048, 0.972], abs=0.003)
    with pytest.warns(OverlapWarning, match="agree with each other"):
        RobustDensityRatio().fit_samples(Margins({"district": shares, "east": 0.55}), survey)


def test_percentages_that_fall_short_beside_others_are_no_counts():
    Margins({"school": {"a": 33, "b": 27}, "sex": {"f": 29, "m": 31}})
    with pytest.raises(ValueError, match="'sex' adds up to 100, but 'school' to 60"):
        Margins({"school": {"a": 33, "b": 27}, "sex": {"f": 49, "m": 51}})


def test_the_cap_holds_beside_a_share_of_zero():
    survey = pd.DataFrame({"band": list("abc") * 300, "x": np.linspace(-2, 2, 900)})
    margins = Margins({"band": {"a": 0.5, "b": 0.5, "c": 0}, "x": 0.8})
    weights = RobustDensityRatio(max_weight=3).fit_samples(margins, survey).denominator_weights_
    assert weights.max() == pytest.approx(3)
    assert not weights[2::3].any()


def test_counts_print_as_shares():
    margins = Margins({"region": {"north": 300, "south": 700}, "age": 41.2})
    assert repr(margins) == "Margins({'region': {'north': 0.3, 'south': 0.7}, 'age': 41.2})"
