"""What must change no answer, at sizes on both sides of each threshold on the rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cvx_trimdre import Margins, RobustDensityRatio, compare_samples, estimate_effect, estimate_mean

#: People in each sample. The thresholds are 30, 100, 250, 500, 10,000, 20,000 and 60,000.
SIZES = [28, 80, 150, 400, 2000, 12_000, 25_000, 65_000]


def study(n):
    """Return two tallies of n people each, with a curve, a product, blanks, a code and outliers."""
    random, rows = np.random.default_rng(n), n // 2
    for shift in (0.3, 0):
        x = pd.DataFrame({"a": random.normal(shift, 1 - shift / 2, rows).round(2)})
        x["b"], x["g"] = random.poisson(3, rows) * 1.0, random.choice(["u", "v"], rows)
        x["y"] = x.a**2 + x.b * (x.g == "u") + random.normal(size=rows)
        if n > 100:
            x["b"] = x.b.mask(x.index % 7 == 0).mask(x.index % 17 == 0, 999)
            x.loc[:1, "a"] += 1000 * shift
        yield x.assign(people=np.resize([1, 3], rows))


def as_rows(tally, random):
    """Repeat the rows, and change their order, that of the columns, and the units."""
    x = tally.loc[random.permutation(tally.index.repeat(tally.people)), ["y", "g", "b", "a"]]
    return x.assign(a=1.8 * x.a + 32, b=2.54 * x.b).reset_index(drop=True)


def both_ways(n):
    tallies, random = list(study(n)), np.random.default_rng(0)
    counts = {"sample_weight": [x.people for x in tallies], "weight_type": "counts"}
    return (
        [x.drop(columns="people") for x in tallies],
        counts,
        [as_rows(x, random) for x in tallies],
    )


@pytest.mark.parametrize(("n", "on"), [*((n, "treated") for n in SIZES[1:]), (2000, "all")])
def test_an_effect_depends_on_no_order_unit_or_tally(n, on):
    tallies, counts, rows = both_ways(n)
    first = estimate_effect(*tallies, "y", "y", on=on, **counts)
    second = estimate_effect(*rows, "y", "y", on=on)
    assert [second.estimate, second.low, second.high] == pytest.approx(
        [first.estimate, first.low, first.high], abs=0.02 * first.std_error
    )


@pytest.mark.parametrize("n", SIZES[:-1])
def test_nor_does_a_predicted_ratio(n):
    (p, q), counts, rows = both_ways(n)
    first = RobustDensityRatio(weight_type="counts").fit_samples(p, q, counts["sample_weight"])
    second = RobustDensityRatio().fit_samples(*rows)
    converted = q.assign(a=1.8 * q.a + 32, b=2.54 * q.b)
    assert second.log_ratios(converted) == pytest.approx(first.log_ratios(q), abs=0.01)


@pytest.mark.parametrize("n", [60, 2000, 12_000])
def test_nor_does_a_comparison(n):
    tallies, counts, rows = both_ways(n)
    first, second = compare_samples(*tallies, **counts), compare_samples(*rows)
    found = [{x.name: x.p_value for x in result.changes} for result in (first, second)]
    assert found[1] == pytest.approx(found[0], abs=0.002)


def test_a_census_of_few_cells_says_what_its_people_do():
    cells = pd.DataFrame(itertools.product("fm", "abcd", "ns"), columns=["sex", "age", "area"])
    is_special = ((cells.sex == "f") == (cells.area == "n")).to_numpy()
    survey = cells.loc[cells.index.repeat(75)]
    y = 3 * is_special.repeat(75) + np.random.default_rng(0).normal(size=1200)
    people = np.where(is_special, 7000, 3000), None
    result = estimate_mean(cells, survey, y, sample_weight=people, weight_type="counts")
    assert abs(result.estimate - 2.1) < 3.5 * result.std_error < 0.12  # A line would give 1.5.


def test_a_few_cells_of_means_are_matched_as_means():
    random = np.random.default_rng(0)
    q = pd.DataFrame({"age": random.normal(40, 10, 2000), "smokes": random.random(2000) < 0.3})
    cells = pd.DataFrame({"age": [38.2, 45.5], "smokes": [0.25, 0.45]})
    model = RobustDensityRatio(weight_type="counts").fit_samples(cells, q, ([5000, 5000], None))
    means = np.average(q.astype(float), axis=0, weights=model.denominator_weights_)
    assert means == pytest.approx([41.85, 0.35], rel=1e-3)


def test_copies_of_people_are_no_evidence_of_a_shape():
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 2))
    treated, y = random.random(1000) < expit(x[:, 0]), x[:, 0] + random.normal(size=1000)
    given = x[treated], x[~treated], y[treated], y[~treated]
    counts = [np.full(len(own), 10_000) for own in given[2:]]
    once = estimate_effect(*given)
    often = estimate_effect(*given, sample_weight=counts, weight_type="counts")
    assert often.estimate == pytest.approx(once.estimate, abs=once.std_error)
    assert often.std_error < once.std_error


@pytest.mark.parametrize("far_share", [0.02, 0.3])
def test_margins_that_a_sample_has_leave_it_as_it_is(far_share):
    random = np.random.default_rng(0)
    is_far = random.random(1000) < far_share
    q = pd.DataFrame(
        {"hours": np.where(is_far, random.normal(40, 2, 1000), random.poisson(2, 1000))}
    )
    model = RobustDensityRatio().fit_samples(Margins(q.mean()), q)
    assert model.denominator_weights_ == pytest.approx(1, abs=1e-3)


def test_a_code_that_a_margin_does_not_count_is_set_aside():
    q = pd.DataFrame({"age": np.random.default_rng(0).normal(40, 10, 1000)})
    q.loc[:29, "age"] = 9999
    model = RobustDensityRatio().fit_samples(Margins({"age": 43}), q)
    assert np.flatnonzero(model.denominator_outliers_).tolist() == list(range(30))
    assert np.average(q.age, weights=model.denominator_weights_) == pytest.approx(43)
