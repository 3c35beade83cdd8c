"""Decisions about the data: guessed, shown, repeated, overruled and saved."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone

from cvx_trimdre import Margins, Plan, RobustDensityRatio, estimate_effect, estimate_mean, load
from cvx_trimdre.weighting.terms import questions


def study(seed=0, n=2000):
    """Only those who work have a pay. There is no effect."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(n, 2)), columns=["pay", "age"])
    x["works"], x["town"] = random.random(n) < 0.6, random.choice(["Bern", "Chur", "Zug"], n)
    value = x.pay * x.works
    y = 2 * value + x.age**2 + 2 * x.age * (x.town == "Chur") + random.normal(size=n)
    x, treated = x.assign(pay=x.pay.where(x.works), y=y), random.random(n) < expit(value)
    return x[treated], x[~treated]


def effect(p, q, **options):
    return estimate_effect(p, q, "y", "y", **options)


def figures(result):
    return pytest.approx([result.estimate, result.low, result.high], abs=1e-3 * result.std_error)


P, Q = study()
CODED = [x.assign(age=x.age.mask(x.index % 5 == 0, 9999)) for x in (P, Q)]


@pytest.mark.parametrize("on", ["treated", "all"])
def test_a_results_plan_repeats_it_with_no_search(on, monkeypatch):
    first = effect(*CODED, on=on)
    assert first.plan.codes == {"age": [9999]}
    assert first.plan.missing == {"pay": "structural", "age": "at random"}
    assert "works decides 100% of them" in str(first.plan) in str(first)
    monkeypatch.delattr(questions, "search")
    again = effect(*CODED, on=on, plan=first.plan)
    assert [again.estimate, again.low, again.high] == figures(first)


def test_terms_follow_their_columns_and_levels_into_another_table():
    plan = Plan(terms=effect(P, Q).plan.terms)
    assert any("town" in term.name for term in plan.terms)
    p, q = (x[x.columns[::-1]].replace({"town": {"Zug": "Aarau"}}) for x in (P, Q))
    kept = Plan(terms=[term for term in plan.terms if "Zug" not in term.name])
    moved = effect(p, q, plan=kept)
    assert [moved.estimate, moved.low, moved.high] == figures(effect(P, Q, plan=kept))


def test_a_decision_of_the_users_gets_no_second_reading():
    random = np.random.default_rng(0)
    p, q = (
        pd.DataFrame({"a": np.where(random.random(2000) < share, 9999, random.normal(size=2000))})
        for share in (0.25, 0.05)
    )
    p, q = (x.assign(y=2 * (x.a == 9999) + random.normal(size=2000)) for x in (p, q))
    guessed = effect(p, q)
    assert guessed.estimate == pytest.approx(0.4, abs=0.15)
    assert guessed.low < 0.1
    for plan in (Plan(codes={"a": []}), replace(guessed.plan, codes={"a": []})):
        real = effect(p, q, plan=plan)
        assert not real.readings
        assert abs(real.estimate) < 3.5 * real.std_error < 0.15


@pytest.mark.parametrize(
    ("column", "code", "given"), [("age", 0.5, 0.5), ("age", 0.5, "0.5"), ("town", "Zug", " zug")]
)
def test_a_code_is_a_blank_in_fitted_rows_and_in_new_ones(column, code, given, tmp_path):
    p, q = (x.drop(columns="y").replace("Zug", "Bern") for x in (P, Q))
    blank = [x.assign(**{column: x[column].mask(x.index % 4 == 0)}) for x in (p, q)]
    coded = [x.fillna({column: code}) for x in blank]
    estimator = clone(RobustDensityRatio(plan=Plan(codes={column: [given]})))
    model, expected = estimator.fit_samples(*coded), RobustDensityRatio().fit_samples(*blank)
    assert model.denominator_weights_ == pytest.approx(expected.denominator_weights_, rel=1e-3)
    model.save(tmp_path / "model.json")
    saved = load(tmp_path / "model.json")
    assert (saved.plan, saved.plan_) == (model.plan, model.plan_)
    assert saved.predict(coded[1]) == pytest.approx(model.predict(blank[1]))


@pytest.mark.parametrize(("code", "codes"), [(12, []), (40, [40])])
def test_a_repeated_value_is_first_taken_for_a_code_only_far_out(code, codes):
    p, q = (x.assign(age=x.age.clip(-2, 2).mask(x.index % 9 == 0, code)) for x in (P, Q))
    assert effect(p, q, plan=Plan(terms=[])).plan.codes == {"age": codes}


def test_unrelated_columns_do_not_hide_the_one_that_decides_a_blank():
    idle = pd.DataFrame(np.random.default_rng(0).choice(["u", "v"], (2000, 30))).add_prefix("q")
    p, q = (idle.join(x, how="right") for x in (P, Q))
    assert effect(p, q, plan=Plan(terms=[])).plan.missing == {"pay": "structural"}


@pytest.mark.parametrize("target", ["margins", "rows"])
def test_blanks_that_are_commoner_where_the_outcome_is_high_keep_their_weight(target):
    random = np.random.default_rng(0)
    p, q = (pd.DataFrame(random.normal(size=(20_000, 2)), columns=["a", "b"]) for _ in "pq")
    q["y"] = q.a + q.b + random.normal(size=len(q))
    q["a"] = q.a.mask(random.random(len(q)) < np.where(q.y > 0, 0.4, 0.1))
    result = estimate_mean(Margins({"a": 0, "b": 0}) if target == "margins" else p, q, "y")
    assert abs(result.estimate) < 3.5 * result.std_error < 0.07  # Without the outcome, 0.12.
    assert result.weights[q.a.isna()].mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("plan", "error", "message"),
    [
        (lambda: Plan(codes={"wage": [99]}), ValueError, "names the column 'wage', but"),
        (lambda: Plan(missing={"y": "at random"}), ValueError, "names the column 'y', but"),
        (lambda: Plan(codes={"age": 99}), TypeError, r"must be a list, such as \[99\]"),
        (lambda: Plan(codes=[99]), TypeError, "codes must be a dictionary"),
        (lambda: Plan(missing={"pay": "MAR"}), ValueError, "one of .*'at random'"),
        (lambda: Plan(terms=["age²"]), TypeError, "an earlier plan's terms"),
        (lambda: {"codes": {}}, TypeError, "plan must be a Plan"),
    ],
)
def test_a_bad_plan_is_named(plan, error, message):
    with pytest.raises(error, match=message):
        effect(P, Q, plan=plan())


def test_a_term_that_the_data_lack_is_refused():
    plan = Plan(terms=effect(P, Q).plan.terms)
    with pytest.raises(ValueError, match="names the column 'age'"):
        effect(P.drop(columns="age"), Q.drop(columns="age"), plan=plan)
    with pytest.raises(ValueError, match="level 'Chur' of 'town', which the data lack"):
        effect(P[P.town != "Chur"], Q[Q.town != "Chur"], plan=plan)
    with pytest.raises(ValueError, match="Margins hold only shares and means"):
        estimate_mean(Margins({"age": 0}), Q, "y", plan=plan)


def test_structural_blanks_that_one_sample_lacks_are_refused_with_advice_that_works():
    q = Q.assign(age=Q.age.mask(Q.index % 5 == 0))
    with pytest.raises(ValueError, match="calls the blanks in 'age' structural"):
        effect(P, q, plan=Plan(missing={"age": "structural"}))
    result = effect(P, q, plan=Plan(missing={"age": "at random"}))
    assert abs(result.estimate) < 4 * result.std_error


def test_a_term_in_a_number_is_refused_where_that_column_is_text():
    terms = [term for term in effect(P, Q).plan.terms if "age" in term.name]
    p, q = (x.assign(age=np.where(x.age > 0, "old", "young")) for x in (P, Q))
    with pytest.raises(ValueError, match="a term in the number 'age', which is text"):
        effect(p, q, plan=Plan(terms=terms))


@pytest.mark.parametrize("code", ["1900-01-01", "2200-12-31", "9999-12-31 23:59:59"])
def test_a_date_that_is_guessed_to_be_a_code_is_named_as_a_date(code):
    def dated(x):
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(x.index % 301, "D")
        days = days.as_unit("s")  # Nanoseconds end in 2262.
        return x.assign(day=days.where(x.index % 10 > 0, pd.Timestamp(code)))

    first = effect(dated(P), dated(Q))
    assert first.plan.codes == {"day": [code]}
    again = effect(dated(P), dated(Q), plan=first.plan)
    assert [again.estimate, again.low, again.high] == figures(first)
