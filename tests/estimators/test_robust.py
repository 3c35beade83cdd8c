import numpy as np
import pandas as pd
import pytest
from causaldata import cps_mixtape, nsw_mixtape

from cvx_trimdre import L1, OverlapWarning, RobustDensityRatio, TrimmedDensityRatio

from instances import gaussians

AXIS, DIAGONAL = np.eye(5)[0], np.full(5, 5**-0.5)
BAD = slice(250)


def fit(p, q, **options):
    return RobustDensityRatio(**options).fit_samples(p, q)


def corrupted(kind, size, truth, seed):
    """A unit shift along `truth`, with 5% of the rows of a sample moved by `size`."""
    rng = np.random.default_rng(seed)
    p, q = rng.normal(size=(2, 5000, 5))
    p += truth
    for name, sample in (("numerator", p), ("denominator", q)):
        if kind == name:
            sample[BAD] += size * truth
        elif kind == "scattered":
            sample[BAD] = size * rng.normal(size=(250, 5))
        elif kind == "sentinels":
            sample[np.arange(250), rng.integers(5, size=250)] = rng.choice([-size, size], 250)
    return p, q


@pytest.mark.parametrize("truth", [AXIS, DIAGONAL], ids=["axis", "diagonal"])
@pytest.mark.parametrize(
    ("kind", "size", "allowed"),
    [
        ("none", 0, 0.09),
        ("numerator", 20, 0.09),
        ("numerator", -20, 0.09),
        ("denominator", 20, 0.09),
        ("scattered", 20, 0.09),
        ("sentinels", 9999, 0.09),
        ("numerator", 5, 0.15),
        ("numerator", -5, 0.15),
        ("denominator", 5, 0.15),
    ],
)
def test_corruption_does_not_move_the_coefficients(kind, size, allowed, truth):
    fits = [fit(*corrupted(kind, size, truth, seed)) for seed in range(11)]
    assert np.median([np.linalg.norm(f.coef_ - truth) for f in fits]) <= allowed
    if kind not in ("none", "numerator"):
        assert max(f.denominator_weights_[BAD].sum() / 5000 for f in fits) <= 0.1


@pytest.mark.parametrize("share", [0.08, 0.1, 0.15, 0.2])
@pytest.mark.parametrize("distance", [9, 1e4, -20])
@pytest.mark.parametrize("side", [0, 1])
def test_a_large_detached_cluster_is_set_aside(share, distance, side):
    samples = corrupted("none", 0, DIAGONAL, 0)
    samples[side][: int(share * 5000)] += distance * DIAGONAL
    assert np.linalg.norm(fit(*samples).coef_ - DIAGONAL) < 0.15


def test_a_subgroup_that_the_denominator_has_too_is_weighted_and_not_set_aside():
    rng = np.random.default_rng(0)
    p, q = (
        rng.normal(40, 4, n) * (rng.random(n) > idle) for n, idle in ((500, 0.2), (20_000, 0.015))
    )
    assert np.average(q, weights=fit(p, q).denominator_weights_) == pytest.approx(p.mean(), abs=1)


def test_the_summary_says_when_the_weights_leave_out_much_of_the_numerator():
    rng = np.random.default_rng(0)
    p, q = (rng.choice([5, 10, 15, 99], 2000, p=[0.3, 0.3, 0.4 - x, x]) for x in (0.08, 0.03))
    assert f"{np.mean(p == 99):.0%} of the numerator was set aside" in str(fit(p, q).summary())


def test_a_shift_that_trimming_hides_is_found():
    p, q = corrupted("none", 0, 0.15 * AXIS, 0)
    assert not TrimmedDensityRatio().fit_samples(p, q).coef_.any()
    np.testing.assert_allclose(fit(p, q).coef_, 0.15 * AXIS, atol=0.06)


CLEAN = {
    "unequal variances": lambda r, s, shape: r.normal(0.5 * s, 1 + 0.2 * s, shape),
    "narrower": lambda r, s, shape: r.normal(0.5 * s, 1 - 0.4 * s, shape),
    "log-normal": lambda r, s, shape: r.lognormal(0.25 * s, 1, shape),
    "counts": lambda r, s, shape: r.poisson(2 + s, shape),
    "small counts": lambda r, s, shape: r.poisson(0.1 + 0.1 * s, shape),
    "yes/no": lambda r, s, shape: r.random(shape) < 0.3 + 0.2 * s,
    "rare yes": lambda r, s, shape: r.random(shape) < 0.02 + 0.06 * s,
    "mostly zero": lambda r, s, shape: (
        r.lognormal(size=shape) * (r.random(shape) < 0.05 + 0.03 * s)
    ),
    "a tenth not zero": lambda r, s, shape: r.exponential(size=shape) * (r.random(shape) < 0.1),
    "zero or skewed": lambda r, s, shape: r.lognormal(0.25 * s, 1, shape) * (r.random(shape) < 0.3),
    "zero or signed": lambda r, s, shape: r.normal(0.5 * s, 1, shape) * (r.random(shape) < 0.3),
    "two modes": lambda r, s, shape: (
        r.normal(size=shape) + 12 * (r.random(shape) < 0.12 + 0.05 * s)
    ),
    "often zero": lambda r, s, shape: r.exponential(size=shape) * (r.random(shape) < 0.2 + 0.1 * s),
}


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("m", [1, 2, 5])
@pytest.mark.parametrize("signs", [[1], [1, -1], [0]], ids=["up", "mixed", "none"])
@pytest.mark.parametrize("seed", range(3))
def test_clean_samples_are_kept_and_balanced(kind, m, signs, seed):
    rng, signs = np.random.default_rng(seed), np.resize(signs, m)
    p, q = (1.0 * CLEAN[kind](rng, 1 * (signs == s), (4000, m)) for s in (1, -1))
    model = fit(p, q)
    assert np.mean([model.numerator_outliers_, model.denominator_outliers_]) <= 0.02
    weighted = np.average(q, axis=0, weights=model.denominator_weights_)
    assert np.all(np.abs(weighted - p.mean(axis=0)) <= 0.1 * p.std(axis=0))
    assert model.denominator_weights_.mean() == pytest.approx(1)
    assert not model.denominator_weights_[model.denominator_outliers_].any()


@pytest.mark.parametrize("kind", CLEAN)
def test_identical_samples_have_a_ratio_of_one(kind):
    x = CLEAN[kind](np.random.default_rng(0), 0, (4000, 3))
    model = fit(x, x)
    np.testing.assert_allclose(model.predict(x), 1, atol=0.01)
    np.testing.assert_allclose(
        model.denominator_weights_[~model.denominator_outliers_], 1, atol=0.01
    )


@pytest.mark.parametrize("features", ["linear", "quadratic", "rbf"])
def test_units_change_no_weight(features):
    rng = np.random.default_rng(0)
    kinds = ["unequal variances", "log-normal", "counts", "yes/no", "mostly zero"]
    p, q = (np.column_stack([CLEAN[k](rng, s, 300) for k in kinds]) for s in (1, 0))
    scale, shift = np.array([1e-6, -1e5, 0.1, 7, 1e3]), np.array([0, 3, 1e4, -2, 1e6])
    moved = fit(p * scale + shift, q * scale + shift, features=features)
    expected = fit(p, q, features=features).denominator_weights_
    np.testing.assert_allclose(moved.denominator_weights_, expected, rtol=1e-5)


@pytest.mark.parametrize("corrupt", [0, 9])
def test_lalonde_recovers_the_experiment(corrupt):
    columns = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
    trainees = nsw_mixtape.load_pandas().data.query("treat == 1").reset_index()
    survey = cps_mixtape.load_pandas().data
    trainees.loc[: corrupt - 1, ["re74", "re75"]] = 99999
    model = fit(trainees[columns], survey[columns])
    effect = trainees.re78.mean() - np.average(survey.re78, weights=model.denominator_weights_)
    assert 900 < effect < 2200
    assert model.numerator_outliers_[:corrupt].all()


@pytest.mark.parametrize("features", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("p_id", "q_id"),
    [
        (np.arange(200), 200 + np.arange(217)),
        (np.full(200, 20240101), np.full(217, 20230101)),
        (100 + np.arange(200), np.r_[0:100, 300:417]),
        (np.r_[0:100, 317:417], 100 + np.arange(217)),
        (100 + np.arange(200), np.r_[0:70, 500:570, 2000:2077]),
        (np.full(200, 2020), np.resize([2019, 2021], 217)),
        (np.ones(200), np.arange(217) < 3),
        (pd.Categorical(np.arange(200) % 50), pd.Categorical(50 + np.arange(217) % 50)),
    ],
)
def test_a_column_that_separates_the_samples_is_named(p_id, q_id, features):
    p, q = (pd.DataFrame(x, columns=list("abcd")) for x in gaussians())
    with pytest.warns(OverlapWarning, match="in 'id', "):
        model = fit(p.assign(id=p_id), q.assign(id=q_id), features=features)
    assert str(model.summary()).startswith("WARNING: The samples barely overlap")


def test_columns_that_separate_only_together_are_named():
    p, q = gaussians(n=2000, shift=0)
    p[:, 2], q[:, 2] = p[:, 1] + 0.1 * p[:, 2] + 0.5, q[:, 1] + 0.1 * q[:, 2]
    with pytest.warns(OverlapWarning, match="in 'x[12]', 'x[12]', "):
        fit(p, q)


def test_rounding_and_chance_are_no_lack_of_overlap():
    p, q = gaussians(n=500)
    levels = np.resize([0.1, 0.2], len(q))
    model = fit(
        np.c_[p, levels[:500].astype("f4"), np.full(500, 0.1 + 0.2)],
        np.c_[q, levels, 0 * levels + 0.3],
    )
    assert not model.numerator_outliers_.mean() > 0.02
    assert model.coef_[-1] == 0
    for seed in range(12):
        assert fit(*np.random.default_rng(seed).normal(size=(2, 20, 20))).summary().overlap is None


@pytest.mark.parametrize("code", [9, 99, -9999])
@pytest.mark.parametrize("side", [0, 1])
def test_codes_in_a_rare_yes_no_column_are_set_aside(code, side):
    samples = [1.0 * (np.arange(4000) < yes) for yes in (120, 40)]
    samples[side][-200:] = code
    odds = [np.sum(x == 1) / np.sum(x == 0) for x in samples]
    assert fit(*samples).coef_[0] == pytest.approx(np.log(odds[0] / odds[1]), abs=0.01)


@pytest.mark.parametrize("side", [0, 1])
def test_outliers_that_only_break_a_correlation_stay_out(side):
    errors = []
    for seed in range(5):
        samples = np.random.default_rng(seed).multivariate_normal(
            [0, 0], [[1, 0.95], [0.95, 1]], (2, 4000)
        )
        samples[side, :200] = [2, -2]
        errors.append(np.abs(fit(*samples).coef_).max())
    assert max(errors) < 0.3


@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("count", [20, 200])
def test_a_category_that_the_denominator_lacks_is_set_aside(shift, count):
    p, q = gaussians(n=1000, shift=shift)
    new = np.arange(1000) < count
    model = fit(np.c_[p, new], np.c_[q, np.zeros(len(q))])
    assert model.numerator_outliers_[new].all()
    np.testing.assert_allclose(model.coef_[:4], fit(p[~new], q).coef_, atol=1e-3)


@pytest.mark.parametrize("shift", [0, 1])
def test_many_columns_do_not_overfit(shift):
    p, q = gaussians(n=150, m=100, shift=shift)
    fresh = np.vstack(gaussians(seed=1, n=3000, m=100, shift=shift))
    model = fit(p, q)
    assert model.penalty_.lam > 10 / 150
    assert model.score(fresh, np.arange(len(fresh)) < 3000) > (0.05 if shift else -0.02)


def test_a_penalty_of_ones_own_selects_columns_in_any_units():
    p, q = (x * [1e-3, 1e3, 1e6, 1] for x in gaussians(n=2000))
    assert np.flatnonzero(fit(p, q, penalty=L1(0.15)).coef_).tolist() == [0, 1]


def test_mostly_far_rows_are_refused():
    p, q = np.random.default_rng(0).standard_cauchy((2, 500, 60))
    with pytest.raises(ValueError, match="transform heavy-tailed columns"):
        fit(p, q)
