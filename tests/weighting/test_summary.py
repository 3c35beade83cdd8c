import json

import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import L1, RobustDensityRatio

from balancing import imbalance
from instances import gaussians

P, Q = (pd.DataFrame(x, columns=["age", "pay", "<b>"]) for x in gaussians(n=400, m=3))


def test_the_summary_is_true_and_escaped():
    p, q = P.copy(), Q
    p.loc[:4, "pay"] = 9999
    model = RobustDensityRatio().fit_samples(p, q)
    summary, w = model.summary(), model.denominator_weights_
    assert summary.effective_sample_size == pytest.approx(w.sum() ** 2 / np.sum(w**2))
    assert summary.set_aside[0].reason.startswith("pay outside")
    assert summary.set_aside[0].numerator == 5
    assert sum(s.numerator for s in summary.set_aside) == model.numerator_outliers_.sum()
    assert sum(s.denominator for s in summary.set_aside) == model.denominator_outliers_.sum()
    age = summary.balance[0]
    assert age.numerator == pytest.approx(p.age[~model.numerator_outliers_].mean())
    assert age.weighted == pytest.approx(np.average(q.age, weights=w))
    assert abs(age.after) < 0.01 < 0.5 < age.before
    assert "<b>" in str(summary)
    assert "<b>" not in summary._repr_html_()
    assert json.loads(json.dumps(summary.to_dict()))["coefficients"][0]["value"] == model.coef_[0]


def summary(p, q, **options):
    return RobustDensityRatio(**options).fit_samples(p, q).summary()


def test_a_difference_is_over_the_root_of_the_mean_variance():
    p, q = gaussians(n=3000, m=1, shift=2)
    assert summary(p, q).balance[0].before == pytest.approx(imbalance(p, q, None))


def test_rows_set_aside_show_against_the_whole_numerator():
    p = P.assign(pay=P.pay.where(P.index >= 32, 99))
    model = RobustDensityRatio().fit_samples(p, Q)
    pay = model.summary().balance[1]
    assert pay.whole == pytest.approx(imbalance(p[["pay"]], Q[["pay"]], model.denominator_weights_))
    assert abs(pay.after) < 0.01
    assert "8% of the numerator was set aside" in str(model.summary())
    assert f"miss the whole numerator's 'pay', by {pay.whole:.2f}" in str(model.summary())
    assert "whole" not in str(summary(P, Q))


def test_a_categorys_levels_do_not_bury_the_other_columns():
    p, q = (x.assign(zone=pd.Categorical(x.index % 60)) for x in (P, Q))
    p.loc[:99, "zone"] = 7
    found = summary(p, q, penalty=L1(0.3))
    assert [b.name for b in found.balance] == ["age", "pay", "<b>", "zone"]
    levels = {level.name: level.before for level in found.balance[3].levels}
    assert found.balance[3].before == levels["zone=7"] > 0.5
    assert str(found).count("zone=") <= 5
    assert "(56 smaller in zone)" in str(found)
    assert "The weights leave" in str(found)


def test_subgroups_and_missing_cells_are_listed():
    p = P.assign(pay=P.pay.where(P.index >= 40, 99), age=P.age.where(P.index < 380))
    q = Q.assign(pay=Q.pay.where(Q.index >= 10, 99))
    found = summary(p, q)
    assert [(s.name, s.numerator, s.denominator) for s in found.subgroups] == [("pay = 99", 40, 10)]
    assert [(m.name, m.denominator) for m in found.missing] == [("age", 0)]
    assert found.missing[0].numerator == pytest.approx(0.05)
    assert "pay = 99" in str(found)
    assert json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("gaps", [19, 20])
def test_missing_cells_show_as_unmatched_or_as_the_cost_of_matching(gaps):
    p, q = gaussians(n=2000, m=3, shift=0.2)
    p[:800, 2], q[:gaps, 2] = np.nan, np.nan
    text = str(summary(p, q))
    assert ("do not match the share of missing cells in 'x2'" in text) == (gaps == 19)
    assert ("mostly to match 'x2'." in text) == (gaps == 20)


def test_the_columns_behind_a_small_effective_size_are_named():
    p, q = gaussians(n=3000, m=3, shift=0)
    assert summary(p, q).costly_columns == ()
    p[:, 1] += 1.6
    assert "mostly to match 'x1'." in str(summary(p, q))
