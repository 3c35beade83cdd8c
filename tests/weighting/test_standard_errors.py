import numpy as np
import pandas as pd
import pytest
from causaldata import nhefs_complete

from cvx_trimdre import L1, OverlapWarning, RobustDensityRatio, SquaredL2, TrimmedDensityRatio
from cvx_trimdre.datasets import make_outlier_setting
from cvx_trimdre.tables import encoding
from cvx_trimdre.weighting.prepared import Prepared

P, Q, _, _ = make_outlier_setting(400, 3, shift=0.5, share=0)


def errors(p=P, q=Q, sample_weight=None, **parameters):
    return RobustDensityRatio(**parameters).fit_samples(p, q, sample_weight).coef_std_errors_


def test_a_yes_no_column_has_the_error_of_a_log_odds_ratio():
    p, q = np.repeat([1.0, 0.0], [3000, 2000]), np.repeat([1.0, 0.0], [2000, 6000])
    woolf = np.sqrt(1 / 3000 + 1 / 2000 + 1 / 2000 + 1 / 6000)
    assert errors(p, q, penalty=None) == pytest.approx([woolf], rel=1e-3)


@pytest.mark.parametrize("features", ["linear", "quadratic"])
def test_errors_match_a_bootstrap_of_the_whole_fit_on_real_data(features, monkeypatch):
    people = nhefs_complete.load_pandas().data
    columns = ["age", "smokeintensity"] + ["sex", "exercise"] * (features == "linear")
    p, q = (people.loc[people.qsmk == quit, columns] for quit in (1, 0))
    random, model = np.random.default_rng(0), RobustDensityRatio(features=features)
    found, draws = errors(p, q, features=features), []
    # Under these features the draw serves only to test for a misfit, which moves no coefficient.
    monkeypatch.setattr(Prepared, "draw", lambda _: None)
    for _ in range(150):
        resampled = (x.sample(frac=1, replace=True, random_state=random) for x in (p, q))
        draws.append(model.fit_samples(*resampled).coef_)
    np.testing.assert_allclose(found, np.std(draws, axis=0), rtol=0.15)


def test_errors_follow_the_units_and_ignore_the_scale_of_design_weights():
    units, weights = np.array([1e-3, 1, 1e5]), np.linspace(1, 3, len(Q))
    scaled = errors(P * units + 7, Q * units + 7, (None, 1e6 * weights))
    np.testing.assert_allclose(scaled * units, errors(sample_weight=(None, weights)), rtol=1e-4)


def test_counts_equal_repeated_rows():
    counts = 1 + np.arange(len(P)) % 4
    counted = errors(sample_weight=(counts, counts), weight_type="counts")
    np.testing.assert_allclose(counted, errors(P.repeat(counts, 0), Q.repeat(counts, 0)), rtol=1e-4)


def test_a_sparse_design_has_the_errors_of_a_dense_one(monkeypatch):
    random = np.random.default_rng(0)
    levels = np.array([f"level {i}" for i in range(60)] + [None])
    p, q = (
        pd.DataFrame({"x": random.normal(mean, size=3000), "c": random.choice(levels, 3000)})
        for mean in (5.3, 5)
    )
    sparse = errors(p, q)
    monkeypatch.setattr(encoding, "SPARSE_WIDTH", 1000)
    assert np.isfinite(sparse).all()
    np.testing.assert_allclose(sparse, errors(p, q), rtol=1e-4)


@pytest.mark.parametrize("penalty", [None, SquaredL2(1e-4), SquaredL2(2e-3), L1(1e-3)])
def test_a_weak_penalty_keeps_the_errors(penalty):
    np.testing.assert_allclose(errors(penalty=penalty), errors(penalty=SquaredL2(1e-3)), rtol=0.02)


@pytest.mark.parametrize("penalty", [SquaredL2(0.3), L1(0.1), L1(0, radius=0.2)])
def test_a_penalty_that_shrinks_leaves_none(penalty):
    model = RobustDensityRatio(penalty=penalty).fit_samples(P, Q)
    assert np.isnan(model.coef_std_errors_).all()
    assert "std error" not in str(model.summary())


def test_what_the_data_do_not_determine_has_none():
    p, q = (pd.DataFrame({"x": x[:, 0], "constant": 1.0, "flag": 0.0}) for x in (P, Q))
    q.loc[:40, "flag"] = 1.0  # The true coefficient is −inf.
    model = RobustDensityRatio().fit_samples(p, q)
    assert np.isnan(model.coef_std_errors_).tolist() == [False, True, True]
    assert "no interval where the data leave" in str(model.summary())
    assert np.isnan(errors(P[:3], Q)).all()
    with pytest.warns(OverlapWarning):
        assert np.isnan(errors(P + 20, Q)).all()


def test_the_summary_has_intervals_for_the_robust_estimator_alone():
    model = RobustDensityRatio().fit_samples(P, Q)
    ends = np.array([(c.low, c.high) for c in model.summary().coefficients])
    expected = model.coef_[:, None] + np.outer(model.coef_std_errors_, [-1.96, 1.96])
    np.testing.assert_allclose(ends, expected, atol=1e-5)
    assert f"{ends[0, 1]:.4g}" in str(model.summary())
    assert "std error" not in str(TrimmedDensityRatio().fit_samples(P, Q).summary())
