"""Which new rows are outliers, and where those score."""

import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import OverlapWarning, RobustDensityRatio, estimate_mean, load


def fit(p, q):
    return RobustDensityRatio().fit_samples(p, q)


def test_a_value_extends_a_tail_until_it_is_detached():
    x = np.linspace(0, 1, 1000) ** -np.r_[0, np.full(999, 0.4)]  # Pareto's, up to 15.8.
    assert fit(x, x).is_outlier([20, 33, 42, 999]).tolist() == [False, False, True, True]


@pytest.mark.parametrize(("heavy", "is_outlier"), [(4, True), (5, False)])
def test_many_heavy_tails_excuse_another_columns_far_value_but_no_code(heavy, is_outlier):
    x = np.random.default_rng(0).uniform(-1, 1, (1000, 7))
    x[:, :heavy] = np.linspace(0.001, 1, 1000)[:, None] ** -0.5
    x[:, 5] = np.arange(1000) < 30
    x = np.random.default_rng(0).permuted(x, axis=0)
    new = np.tile(np.median(x, axis=0), (4, 1))
    new[:3, 5], new[3, 6] = (6, 99, -6), 6
    assert fit(x, x).is_outlier(new).tolist() == [is_outlier, True, True, True]


@pytest.mark.parametrize(("n", "is_outlier"), [(24, False), (25, True)])
def test_few_rows_say_little_of_a_tail(n, is_outlier):
    x = np.linspace(-1, 1, n)
    assert fit(x, x).is_outlier([15, 99]).tolist() == [is_outlier, True]


def shops(n_rare, n=1000):
    names = [f"kiosk {i // 2}" for i in range(2 * n_rare)] + ["mall", "market"] * n
    return pd.DataFrame({"shop": pd.Categorical(names[:n]), "day": ["Mon", "Tue"] * (n // 2)})


@pytest.mark.parametrize(
    ("n_rare", "n", "is_outlier"), [(2, 1000, True), (3, 1000, False), (3, 2000, True)]
)
def test_a_new_level_is_ordinary_where_many_are_rare(n_rare, n, is_outlier):
    model = fit(shops(n_rare, n), shops(n_rare, n))
    new = pd.DataFrame({"shop": ["stall", "mall"], "day": ["Mon", "Sun"]})
    assert model.is_outlier(new).tolist() == [is_outlier, True]


def test_rows_that_all_have_new_levels_are_doubted():
    x = shops(20)
    with pytest.warns(OverlapWarning, match="100% of the rows are outside"):
        fit(x, x).predict(x.assign(shop="stall"))


@pytest.mark.parametrize(("rows", "is_outlier"), [(9, False), (10, True)])
def test_a_rare_level_that_the_denominator_lacks_is_left_out_only_of_an_estimate(rows, is_outlier):
    q = shops(20)
    p = q.assign(shop=pd.Categorical(np.where(q.index >= 1000 - rows, "stall", q.shop)))
    model = fit(p, q)
    assert model.numerator_outliers_.sum() == model.is_outlier(p).sum() == rows * is_outlier
    assert estimate_mean(p, q, np.arange(1000.0) % 7).model.numerator_outliers_.sum() == rows


@pytest.mark.parametrize("kind", ["codes", "combinations"])
def test_each_samples_outliers_score_beyond_its_own_end(kind, tmp_path):
    random = np.random.default_rng(0)
    p, q, new = random.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], (3, 3000))
    own = ([999, 0], [99, 0]) if kind == "codes" else ([0, -999], [2, -2])
    p[:90], q[:90], new[:3] = *own, [*own, [0, 500]]
    fit(p, q).save(tmp_path / "model.json")
    scores = load(tmp_path / "model.json").log_ratios(new)
    assert np.isfinite(scores).all()
    assert scores[1] < np.quantile(scores[3:], 0.001)
    assert scores[3:].max() < min(scores[0], scores[2])


@pytest.mark.filterwarnings("ignore::cvx_trimdre.OverlapWarning")
@pytest.mark.parametrize("runs_on", [True, False])
def test_a_tail_of_the_numerator_alone_is_kept_if_it_runs_on(runs_on):
    q = np.linspace(0, 1, 2000) * (np.arange(2000) % 3 == 0)  # Too often 0 to enter a score.
    p = np.r_[q, np.geomspace(1, 2.6, 100) if runs_on else np.linspace(2.2, 2.6, 50)]
    model = fit(p, q)
    assert model.is_outlier([2.4]) != runs_on
    assert model.log_ratios([2.4]) > model.log_ratios([0.5]) + 0.9
