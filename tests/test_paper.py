"""The headline result of each notebook, at a small size."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cvx_trimdre import L1, TrimmedDensityRatio, UnboundedProblemError
from cvx_trimdre.datasets import make_markov_networks, make_outlier_setting, make_truncation_setting

import lalonde
import markov
import novelty
from consistency import median_error, rate, theorem_estimator


@pytest.mark.parametrize("setting", [make_outlier_setting, make_truncation_setting])
def test_the_error_follows_the_theorems_rate_only_with_trimming(setting):
    for n in (500, 8000):
        draw = partial(setting, n, 20)
        assert median_error(theorem_estimator(n, 20, 0.9), draw, 5) < 4 * rate(n, 20)
    assert median_error(theorem_estimator(n, 20, 1), draw, 5) > 0.4


def test_trimming_shrinks_clean_data_and_misses_low_outliers():
    draw = partial(make_outlier_setting, 5000)
    assert 0.12 < median_error(TrimmedDensityRatio(), partial(draw, share=0), 5) < 0.25
    assert median_error(TrimmedDensityRatio(), partial(draw, share=0.05, distance=-20), 5) > 0.9


def test_trimming_finds_some_changed_edges_despite_an_outlier_and_screening_finds_most(monkeypatch):
    estimates = markov.robust_estimates

    def at_three_lams(p, q):
        """Each fit is slow, and the best rate of fewer can only be lower."""
        with monkeypatch.context() as patch:
            patch.setattr(markov, "LAMS", markov.LAMS[9:14:2])
            return list(estimates(p, q))

    monkeypatch.setattr(markov, "robust_estimates", at_three_lams)
    runs = [markov.curves(25, seed) for seed in range(3)]
    rate = {name: np.mean([markov.detection_rate(*run[name]) for run in runs]) for name in runs[0]}
    clean = rate["untrimmed, clean data"]
    assert rate["untrimmed"] == 0
    assert 0.1 < min(rate["ν = 0.9"], rate["ν = 0.98"]) < clean - 0.2
    assert rate["RobustDensityRatio"] > clean - 0.1 > 0.5


def test_the_printed_settings_differ_from_the_demos():
    def fit(seed, nu, negative=0):
        p, q, change = make_markov_networks(random_state=seed)
        model = TrimmedDensityRatio(nu, L1(0.0938), "quadratic")
        return model.fit_samples(markov.with_outlier(p, negative), q).change_matrix_, change

    with pytest.raises(UnboundedProblemError):
        fit(0, 1)
    assert sum(not fit(seed, 0.9)[0].any() for seed in range(10)) >= 4
    demos = (fit(seed, 1 - 10 / 501, negative=10) for seed in range(5))
    assert np.mean([np.mean(found[change > 0] > 0) for found, change in demos]) > 0.6


def test_the_ratio_finds_the_novel_object_better_than_the_one_class_svm():
    p, q, is_novel = novelty.samples(novelty.make_scenes(seed=3), stride=16)
    auc = partial(roc_auc_score, is_novel)
    trimmed = auc(novelty.trimmed(p, q, 0.9).numerator_log_ratios_)
    assert min(trimmed, auc(novelty.thresholded_scores(p, q))) >= 0.95
    assert trimmed > auc(novelty.one_class_scores(p))


def test_nine_bad_rows_flip_the_sign_of_every_log_linear_estimate_but_the_robust_one():
    data = lalonde.load(corrupt=9)
    effects = {
        name: lalonde.effect(*data, w) for name, w in lalonde.log_linear_weights(*data).items()
    }
    assert lalonde.experimental_effect() == pytest.approx(1794, abs=1)
    assert 900 < effects.pop("RobustDensityRatio") < 2200
    assert max(effects.values()) < -2000
