import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from cvx_trimdre import InsufficientDataError, Margins, estimate_effect, estimate_mean


def survey(seed, n=500):
    """Five strata of eight schools, numbered anew in each, with nothing to adjust for."""
    random = np.random.default_rng(seed)
    school = random.integers(40, size=n)
    y = random.normal(size=40)[school] + school // 8 + random.normal(size=n)
    columns = {"one": 1.0, "region": school // 8, "psu": school % 8, "school": school, "y": y}
    return pd.DataFrame(columns | {"w": random.uniform(1, 3, n)})


def textbook(z, clusters, strata):
    """The variance of a total, for clusters drawn with replacement within strata."""
    totals = z.groupby([strata, clusters]).sum().groupby(level=0)
    return (totals.var() * totals.size()).sum()


def jackknife(x, statistic, clusters, strata):
    """The stratified jackknife's variance, about the whole sample's estimate."""
    variance = 0
    for _, stratum in x.groupby(strata):
        n = stratum[clusters].nunique()
        for _, cluster in stratum.groupby(clusters):
            w = x.w.mask(x.index.isin(stratum.index), x.w * n / (n - 1))
            without = x.assign(w=w).drop(cluster.index)
            variance += (n - 1) / n * (statistic(without) - statistic(x)) ** 2
    return variance


def mean(x):
    return np.average(x.y, weights=x.w)


def scores(x):
    return x.w * (x.y - mean(x)) / x.w.sum()


P, Q = survey(0), survey(1)


@pytest.mark.parametrize(
    ("clusters", "strata"),
    [("school", None), (None, "region"), ("school", "region"), ("psu", "region")],
)
@pytest.mark.parametrize("numerator", [P[["one"]], Margins({"one": 1})])
def test_a_mean_has_the_textbooks_error(numerator, clusters, strata):
    q = pl.from_pandas(Q[["one", "y", *filter(None, [clusters, strata])]])
    result = estimate_mean(
        numerator, q, "y", sample_weight=(None, Q.w), clusters=clusters, strata=strata
    )
    if clusters:
        variance = jackknife(Q, mean, clusters, strata or "one")
    else:
        variance = textbook(scores(Q), Q.index, Q[strata])
    assert result.std_error == pytest.approx(variance**0.5, rel=1e-9)
    assert (result.n_clusters, result.n_strata) == (40 * bool(clusters), 5 * bool(strata))


@pytest.mark.parametrize("on", ["treated", "all"])
@pytest.mark.parametrize("shared", [True, False])
def test_an_effect_has_the_textbooks_error(on, shared):
    q = Q if shared else Q.assign(school=Q.school + 40, region=Q.region + 5)
    tables = (x[["one", "y", "school", "region"]] for x in (P, q))
    options = {"clusters": "school", "strata": "region", "sample_weight": (P.w, q.w), "on": on}
    both = pd.concat([P.assign(p=True), q.assign(p=False)], ignore_index=True)
    expected = jackknife(both, lambda x: mean(x[x.p]) - mean(x[~x.p]), "school", "region") ** 0.5
    assert estimate_effect(*tables, "y", "y", **options).std_error == pytest.approx(
        expected, rel=1e-9
    )


def test_blocks_are_filled_for_each_sample_apart_and_a_surveys_strata_are_not():
    def error(p, q):
        return estimate_effect(
            p[["one"]], q[["one"]], p.y, q.y, strata=(p.region, q.region)
        ).std_error

    p, q = P.assign(w=1.0), Q.assign(w=1.0)
    both = pd.concat([p.assign(z=scores(p)), q.assign(z=-scores(q))], ignore_index=True)
    assert error(p, q) ** 2 == pytest.approx(textbook(both.z, both.index, both.region))
    p, q = (x.groupby("region").head(50) for x in (p, q))
    assert error(p, q) ** 2 == pytest.approx(
        sum(textbook(scores(x), x.index, x.region) for x in (p, q))
    )


def test_equal_clusters_give_students_interval_on_their_number_less_the_strata():
    school = np.repeat(np.arange(12), 10)
    y = np.array([-2, -1, 1, 2] * 3)[school] + np.tile([-0.5, 0.5], 60)
    labels = {"clusters": (None, school), "strata": (None, school // 4)}
    result = estimate_mean(np.ones(50), np.ones(120), y, **labels)
    reach = stats.t.ppf(0.975, 12 - 3) * result.std_error
    assert (result.low, result.high) == pytest.approx((-reach, reach))


@pytest.mark.parametrize("labels", [{"clusters": "school"}, {"strata": "region"}])
@pytest.mark.parametrize("on", ["treated", "all"])
def test_counts_equal_repeated_rows(labels, on):
    counts = np.arange(len(P)) % 3
    p, q = (x[["w", "y", *labels.values()]] for x in (P, Q))
    options = {"sample_weight": (counts, counts), "weight_type": "counts"}
    counted = estimate_effect(p, q, "y", "y", on=on, **labels, **options)
    repeated = estimate_effect(
        *(x.loc[x.index.repeat(counts)] for x in (p, q)), "y", "y", on=on, **labels
    )
    assert (counted.low, counted.high) == pytest.approx((repeated.low, repeated.high), rel=1e-3)


def test_intervals_cover_the_truth_where_whole_clusters_share_their_features():
    errors = []
    for seed in range(60):
        random, school = np.random.default_rng(seed), np.repeat(np.arange(25), 8)
        q = pd.DataFrame(random.normal(size=(25, 3))[school], columns=list("abc"))
        y = q.sum(axis=1) + random.normal(size=25)[school] + random.normal(size=200)
        result = estimate_mean(Margins(dict.fromkeys("abc", 0)), q, y, clusters=(None, school))
        errors.append(result.estimate / result.std_error)
    assert 0.75 < np.std(errors) < 1.2


def test_a_feature_of_whole_clusters_is_not_taken_for_a_lack_of_overlap_or_for_a_shape():
    n_terms = []
    for seed in range(8):
        random, school = np.random.default_rng(seed), np.repeat(np.arange(60), 25)
        x = pd.DataFrame({"size": random.normal(size=60)[school], "school": school})
        x["y"] = x["size"] + random.normal(size=60)[school] + random.normal(size=1500)
        result = estimate_effect(x[:750], x[750:], "y", "y", clusters="school")
        assert abs(result.estimate) < 3 * result.std_error
        n_terms.append(len(result.model.summary().terms))
    assert sum(n_terms) <= 3


def test_a_stratum_of_one_cluster_is_measured_from_the_whole_samples_mean():
    school = np.repeat(np.arange(9), 10)
    y = np.array([-2, -1, 1, 2] * 2 + [9])[school] + np.tile([-0.5, 0.5], 45)
    labels = {"clusters": (None, school), "strata": (None, school // 4)}
    result = estimate_mean(np.ones(50), np.ones(90), y, **labels)
    within = 2 * 4 / 3 * (4 + 1 + 1 + 4) / 9**2
    assert result.std_error**2 == pytest.approx(within + (y.mean() - y[:80].mean()) ** 2)
    assert result.n_lone_strata == 1


def test_a_subpopulation_of_zero_weights_keeps_the_clusters_that_it_misses():
    q = Q.assign(w=Q.w * (Q.psu < 2))
    labels = {"clusters": (None, q.school), "strata": (None, q.region)}
    result = estimate_mean(P[["one"]], q[["one"]], q.y, sample_weight=(None, q.w), **labels)
    assert result.std_error**2 == pytest.approx(jackknife(q, mean, "school", "region"))


def test_few_and_very_uneven_clusters_cover_the_truth():
    random, covered = np.random.default_rng(0), []
    for _ in range(100):
        school = np.repeat(np.arange(10), np.ceil(8 * random.lognormal(1, 1, 10)).astype(int))
        y = random.normal(size=10)[school] + random.normal(size=len(school))
        result = estimate_mean(np.ones(50), np.ones(len(y)), y, clusters=(None, school))
        covered.append(result.low < 0 < result.high)
    assert sum(covered) >= stats.binom.ppf(0.001, len(covered), 0.95)


def test_too_few_clusters_and_a_missing_stratum_are_named():
    p, q = P[["one"]], Q[["one", "y"]]
    assert estimate_mean(p, q, "y", clusters=(None, Q.school % 3)).n_clusters == 3
    with pytest.raises(InsufficientDataError, match="too few clusters: the denominator has 2,"):
        estimate_mean(p, q, "y", clusters=(None, Q.school % 2))
    with pytest.raises(ValueError, match="strata is missing in 1 of the denominator's 500 rows"):
        estimate_mean(p, q, "y", strata=(None, Q.region.mask(Q.index == 3)))


def test_a_shape_within_clusters_is_adjusted_for_however_few_they_are():
    random, school = np.random.default_rng(0), np.repeat(np.arange(16), 250)
    age = random.normal(size=4000) * np.where(school < 8, 0.6, 1)
    y = age**2 + random.normal(size=16)[school] / 20 + random.normal(size=4000) / 2
    x = pd.DataFrame({"age": age, "school": school, "y": y})
    result = estimate_effect(x[:2000], x[2000:], "y", "y", clusters="school")
    assert abs(result.estimate) < 0.1  # A linear adjustment leaves −0.64.
    assert result.low < 0 < result.high
