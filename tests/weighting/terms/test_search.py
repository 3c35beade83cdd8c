"""The terms that `RobustDensityRatio` finds, against ratios that are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp

from cvx_trimdre import OverlapWarning, RobustDensityRatio, TrimmedDensityRatio, load


def fit(p, q, weights=None, **options):
    return RobustDensityRatio(**options).fit_samples(p, q, weights)


def people(seed=0, n=6000):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(18, 80, n),
            "pay": random.lognormal(8, 0.4, n),
            "town": random.choice(["Bern", "Chur", "Sion"], n),
        }
    )


def split(table, log_odds, seed=1):
    in_p = np.random.default_rng(seed).random(len(table)) < expit(log_odds)
    return table[in_p], table[~in_p]


SHAPES = {
    "step": lambda x: 1.5 * (x.age > 45) - 0.8,
    "bend": lambda x: 1 - np.abs(x.age - 40) / 12,
    "wave": lambda x: np.sin(x.age / 6),
    "product": lambda x: 3 * (np.log(x.pay) - 8) * (x.town == "Bern"),
    "corner": lambda x: 2 * (x.age > 50) * (x.town == "Chur") - 0.3,
}
X = people()
P, Q = split(X, SHAPES["step"](X) + SHAPES["product"](X))
MODEL = fit(P, Q)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_the_log_ratio_of_new_rows_is_near_the_truth(shape):
    (p, q), new = split(X, shape(X)), people(2)
    truth = shape(new) - np.log(len(p) / len(q))
    auto, linear = fit(p, q), fit(p, q, features="linear")
    errors = [np.abs(x.score_samples(new) - truth).median() for x in (auto, linear)]
    assert errors[0] < min(0.15, errors[1] / 2)
    assert auto.summary().misfit is None
    assert linear.summary().misfit
    assert max(abs(column.after) for column in auto.summary().balance) < 0.005
    assert auto.solution_.converged


def test_terms_have_the_users_words_and_are_apart_from_the_coefficients():
    step, product = sorted(term.name for term in MODEL.summary().terms)
    assert step in ("age > 45", "age > 44", "age > 46")
    assert product.endswith("pay × town=Bern")
    assert list(MODEL.coef_names_) == ["age", "pay", "town=Bern", "town=Chur", "town=Sion"]


def test_a_linear_ratio_seldom_gets_a_term_or_a_misfit_under_uneven_design_weights():
    found = []
    for seed in range(25):
        p, q = np.random.default_rng(seed).normal(size=(2, 600, 3))
        summary = fit(p, q, (np.exp(0.7 * p[:, 0]), None)).summary()
        found.append(bool(summary.terms or summary.misfit))
    assert sum(found) <= 4


def test_nothing_depends_on_units_or_on_the_order_of_the_rows():
    p, q = (x.assign(age=x.age * 365.25 - 1e4, pay=x.pay / 7e5)[::-1] for x in (P, Q))
    weights = fit(p, q).denominator_weights_[::-1]
    np.testing.assert_allclose(weights, MODEL.denominator_weights_, rtol=1e-4)


def test_counts_equal_repeated_rows():
    counts = [np.arange(len(x)) % 3 for x in (P, Q)]
    counted = fit(P, Q, counts, weight_type="counts")
    repeated = fit(*(x.loc[x.index.repeat(n)] for x, n in zip((P, Q), counts, strict=True)))
    np.testing.assert_allclose(counted.predict(X), repeated.predict(X), rtol=1e-4)


@pytest.mark.parametrize("shares", [(0.3, 0), (0, 0.3), (0.1, 0.3)])
def test_missing_cells_neither_hide_a_term_nor_make_one(shares):
    random = np.random.default_rng(0)
    p, q = (
        x.assign(age=x.age.mask(random.random(len(x)) < share))
        for x, share in zip((P, Q), shares, strict=True)
    )
    columns = sorted(term.columns for term in fit(p, q).summary().terms)
    assert columns == [("age",), ("pay", "town")]


def test_terms_beside_many_levels_are_found_and_saved(tmp_path):
    p, q = (x.assign(place=pd.Categorical(np.arange(len(x)) % 120)) for x in (P, Q))
    model = fit(p, q)
    assert sorted(x.columns for x in model.summary().terms) == [("age",), ("pay", "town")]
    model.save(tmp_path / "model.json")
    log_ratios = load(tmp_path / "model.json").score_samples(q)
    np.testing.assert_allclose(log_ratios, model.denominator_log_ratios_, atol=1e-9)


def test_the_coefficient_is_the_best_line_and_its_error_is_honest():
    """The log ratio of N(0.5, 0.6²) over N(0, 1) has the slope 0.5 at the numerator's mean."""
    scores = []
    for seed in range(60):
        model = fit(*np.random.default_rng(seed).normal([[0.5], [0]], [[0.6], [1]], (2, 800)), nu=1)
        scores.append((model.coef_[0] - 0.5) / model.coef_std_errors_[0])
    assert np.mean(np.abs(scores) < 1.96) >= 0.88
    assert 0.7 < np.std(scores) < 1.3


def test_the_distance_is_that_of_kolmogorov_and_smirnov():
    p, q = np.random.default_rng(0).normal(0, [[0.5], [1]], (2, 500))
    p, q = p - p.mean(), q - q.mean()  # So the linear weights are all 1.
    for model in (RobustDensityRatio(features="linear"), TrimmedDensityRatio(nu=1)):
        summary = model.fit_samples(p, q).summary()
        assert summary.balance[0].distance == pytest.approx(ks_2samp(p, q).statistic, abs=1e-4)
        assert "x0" in summary.misfit


def test_samples_that_only_a_product_separates_barely_overlap():
    x = np.random.default_rng(0).normal(size=(2000, 2))
    in_p = x[:, 0] * x[:, 1] > 0
    with pytest.warns(OverlapWarning):
        model = fit(x[in_p], x[~in_p])
    assert model.summary().effective_sample_size >= 20


def test_rows_in_other_units_are_pointed_out_though_a_term_is_bounded():
    with pytest.warns(OverlapWarning, match="outside the model's range"):
        MODEL.predict(Q.assign(age=Q.age / 10))


def test_a_column_too_small_to_square_is_refused():
    with pytest.raises(ValueError, match="'pay' has values under"):
        fit(*(x.assign(pay=x.pay * 1e-200) for x in (P, Q)))


def test_samples_that_a_line_separates_give_a_warning_and_that_line():
    x = np.random.default_rng(0).normal(size=(4000, 3))
    in_p = x.sum(axis=1) > 0
    with pytest.warns(OverlapWarning):
        model = fit(x[in_p], x[~in_p])
    np.testing.assert_allclose(model.coef_ / model.coef_.mean(), 1, atol=0.03)
    assert model.summary().auc > 0.999


def test_the_search_ends_under_counts_of_millions():
    random = np.random.default_rng(0)
    p, q = random.normal([[[0.3]], [[0]]], 1, (2, 1000, 3))
    model = fit(p, q, [np.full(1000, 1e6)] * 2, weight_type="counts")
    assert max(abs(column.after) for column in model.summary().balance) < 1e-4


def test_what_the_ridge_leaves_is_no_misfit():
    cells = pd.DataFrame({"age": np.arange(40.0)})
    counts = [np.round(1e7 * np.exp(cells.age / 20 + 0.004 * (cells.age > 20))), np.full(40, 1e7)]
    assert (
        fit(cells, cells, counts, weight_type="counts", features="linear").summary().misfit is None
    )


def test_a_step_within_a_day_is_named_by_its_time():
    random, start = np.random.default_rng(0), pd.Timestamp("2024-03-05")
    hours = random.integers(24, size=6000)
    table = pd.DataFrame({"sent": start + pd.to_timedelta(hours, "h")})
    in_p = random.random(6000) < np.where(hours > 14, 0.8, 0.2)
    assert fit(table[in_p], table[~in_p]).summary().terms[0].name == "sent > 2024-03-05 14:00:00"
