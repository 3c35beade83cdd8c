import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit

from cvx_trimdre import InsufficientDataError, Margins, estimate_effect, estimate_mean


def study(seed, n=400):
    """Treated rows and controls. Treatment adds 1 + a to pay and nothing to hours."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, 2 * n))
    treated = random.random(2 * n) < expit(0.7 * a)
    rows = pd.DataFrame({"a": a, "b": b})
    rows["pay"] = 2 * a + treated * (1 + a) + random.normal(size=2 * n)
    rows["hours"] = b + random.normal(size=2 * n)
    rows["vote"] = np.where(random.random(2 * n) < expit(a), "left", np.where(b > 0, "right", "no"))
    return rows[treated], rows[~treated]


P, Q = study(0)


def test_several_outcomes_share_their_weights_and_are_no_covariates():
    names = ["pay", "hours", "vote"]
    results = estimate_effect(P, Q, names, names)
    assert results.covariates == ["a", "b"]
    assert list(results.table.index) == ["pay", "hours", "vote=left", "vote=no", "vote=right"]
    for name in ("pay", "hours"):
        alone = estimate_effect(P[["a", "b"]], Q[["a", "b"]], P[name], Q[name])
        assert results[name].estimate == pytest.approx(alone.estimate, abs=alone.std_error / 4)
        treated, controls = P[name].mean(), np.average(Q[name], weights=results.weights)
        assert results[name].means == pytest.approx((treated, controls))
    assert len(json.loads(json.dumps(results.to_dict()))["estimates"]) == 5
    with pytest.raises(KeyError, match="there is no outcome 'vote'"):
        results["vote"]


def test_outcomes_pair_up_by_name():
    p, q = (x.drop(columns="vote") for x in (P, Q))
    expected = estimate_effect(p, q, ["pay", "hours"], ["pay", "hours"]).table
    pd.testing.assert_frame_equal(
        estimate_effect(p, q, ["hours", "pay"], ["pay", "hours"]).table, expected
    )
    with pytest.raises(ValueError, match="must pair up"):
        estimate_effect(p, q, ["pay"], ["pay", "hours"])


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_categorical_answer_gives_its_weighted_shares(dtype):
    q = Q[["a", "b", "vote"]].astype({"vote": dtype})
    shares = estimate_mean(P[["a", "b"]], q, "vote")
    expected = pd.Series(shares.weights).groupby(Q.vote.to_numpy()).sum() / len(Q)
    np.testing.assert_allclose(shares.table.estimate, expected, atol=1e-4)


def without_some(rows, seed):
    """Blank the pay more often where a is high, which is where the pay is."""
    is_missing = np.random.default_rng(seed).random(len(rows)) < expit(rows.a - 1)
    return rows.assign(pay=rows.pay.mask(is_missing))[["a", "b", "pay"]]


@pytest.mark.parametrize("target", ["mean", "treated", "all"])
def test_missing_outcomes_are_weighted_for(target):
    a = np.linspace(-8, 8, 1001)
    treated_a = np.average(a, weights=stats.norm.pdf(a) * expit(0.7 * a))
    truth = {"mean": 2 * treated_a, "treated": 1 + treated_a, "all": 1}[target]
    covered = []
    for seed in range(30):
        p, q = (without_some(x, [seed, i]) for i, x in enumerate(study(seed), 1))
        if target == "mean":
            result = estimate_mean(p[["a", "b"]], q, "pay")
        else:
            result = estimate_effect(p, q, "pay", "pay", on=target)
        covered.append(result.low < truth < result.high)
    assert sum(covered) >= stats.binom.ppf(0.001, len(covered), 0.95)
    assert result.missing_outcomes[1] == q.pay.isna().sum()
    assert not result.weights[q.pay.isna()].any()


def test_crossed_margins_are_met_in_every_cell():
    q = pd.DataFrame({"sex": np.where(Q.a > 0, "f", "m"), "age": np.where(Q.b > 0, "old", "young")})
    cells = {("f", "old"): 0.4, ("f", "young"): 0.1, ("m", "old"): 0.1, ("m", "young"): 0.4}
    result = estimate_mean(Margins({("sex", "age"): cells}), q, Q.pay.to_numpy())
    shares = pd.Series(result.weights, q.index).groupby([q.sex, q.age]).sum() / len(q)
    assert shares.to_dict() == pytest.approx(cells, abs=1e-5)
    ratios = result.model.predict(q)
    np.testing.assert_allclose(ratios / ratios.mean(), result.weights, rtol=1e-3)


def test_a_result_calls_the_samples_by_their_names():
    p, q = (x[["a", "b", "pay"]] for x in (P, Q))
    for on in ("treated", "all"):
        text = str(estimate_effect(p, q, "pay", "pay", on=on, names=("trainees", "the others")))
        assert "numerator" not in text
        assert "denominator" not in text
        assert "trainees' mean less the others'," in text
    with pytest.raises(TypeError, match="names must be two words"):
        estimate_effect(p, q, "pay", "pay", names="ab")


def test_a_question_that_only_some_were_asked_leaves_the_other_answers_alone():
    p, q = P[["a", "b"]], Q[["a", "b", "pay"]].assign(hours=Q.hours.where(Q.pay > -1))
    results = estimate_mean(p, q, ["pay", "hours"])
    for name in ("pay", "hours"):
        alone = estimate_mean(p, q[["a", "b", name]], name)
        assert results[name].to_dict() == alone.to_dict()
    assert results.weights is results["pay"].weights
    assert "there are 2 sets of weights" in str(results)
    assert results.to_dict()["estimates"][1]["missing_outcomes"] == [0, q.hours.isna().sum()]


def test_a_refusal_names_the_outcome_and_the_sample_that_lacks_it():
    p, q = (x.assign(vote=x.b > 0) for x in (P, Q))
    names, words = ["pay", "hours"], "for the outcome 'hours', .* the part of the {} that has"
    with pytest.raises(InsufficientDataError, match=words.format("denominator")):
        estimate_effect(p, q.assign(hours=q.hours.where(q.vote)), names, names)
    with pytest.raises(InsufficientDataError, match=words.format("numerator")):
        estimate_effect(p.assign(hours=p.hours.where(p.vote)), q, names, names)
    with pytest.raises(ValueError, match="'hours' is missing in every row of the denominator"):
        estimate_effect(p, q.assign(hours=np.nan), names, names)


def test_an_amount_that_is_0_throughout_a_group_is_not_taken_for_a_yes_or_no():
    p, q = (pd.DataFrame({"a": x.a, "insured": x.b > 0}) for x in (P, Q))
    groups = estimate_mean(p, q, 1000 * Q.pay.abs() * q.insured, by="insured").groups
    assert np.isnan(groups.high[False])
    assert "the outcome is 0 in all but 0" in groups.note[False]


@pytest.mark.parametrize(
    ("names", "message"), [([], "is an empty list"), (["pay", "pay"], "a name of its own")]
)
def test_an_empty_list_or_a_repeated_outcome_is_refused(names, message):
    with pytest.raises(ValueError, match=message):
        estimate_effect(P, Q, names, names)


def test_a_frame_of_outcomes_is_drawn_with_an_interval_each():
    results = estimate_mean(P[["a", "b"]], Q.drop(columns="vote"), Q[["pay", "hours"]])
    ax = results.plot(Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["pay", "hours"]
    intervals = [line.get_xdata() for line in ax.lines if len(line.get_xdata()) == 2]
    np.testing.assert_allclose(intervals, results.table[["low", "high"]])


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_ordered_levels_keep_their_order_as_answers_and_as_groups(table):
    bands = ["low", "mid", "high"]
    q = Q[["a", "b"]].assign(pay=pd.qcut(Q.pay, 3, bands), hours=pd.qcut(Q.hours, 3, bands))
    results = estimate_mean(P[["a", "b"]], table(q.reset_index(drop=True)), "pay", by="hours")
    assert list(results.table.index) == ["pay=low", "pay=mid", "pay=high"]
    groups, is_low = results["pay=high"].groups, q.hours == "low"
    assert list(groups.index) == bands
    share = np.average(q.pay == "high", weights=results.weights * is_low)
    assert groups.estimate["low"] == pytest.approx(share)


@pytest.mark.parametrize("levels", [["low", "mid", "high"], [11, 12, 1]])
@pytest.mark.parametrize("mapper", [None, pd.ArrowDtype])
@pytest.mark.parametrize("side", [0, 1])
def test_groups_keep_an_order_that_either_sample_declares(levels, mapper, side):
    samples = [
        x[["a", "pay"]].assign(band=np.resize(levels, len(x))).reset_index(drop=True)
        for x in (P, Q)
    ]
    ordered = samples[side].astype({"band": pd.CategoricalDtype(levels, ordered=True)})
    samples[side] = pa.table(ordered).to_pandas(types_mapper=mapper)
    assert list(estimate_effect(*samples, "pay", "pay", by="band").groups.index) == levels


def test_a_nan_among_ordered_levels_is_in_no_group():
    band = pa.DictionaryArray.from_arrays(np.arange(len(Q)) % 3, [2.0, np.nan, 1.0], ordered=True)
    q = pa.table({"a": Q.a, "pay": Q.pay, "band": band})
    assert list(estimate_mean(P[["a"]], q, "pay", by="band").groups.index) == [2, 1]
