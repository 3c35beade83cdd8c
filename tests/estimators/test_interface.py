import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

from cvx_trimdre import (
    L1,
    Problem,
    RBFFeatures,
    RobustDensityRatio,
    SquaredL2,
    TrimmedDensityRatio,
    UnboundedProblemError,
    solve_reference,
)

from instances import gaussians

P, Q = gaussians(n=400, m=3)
X, Y = np.vstack([P, Q]), np.repeat([1, 0], [len(P), len(Q)])


@pytest.fixture(params=[TrimmedDensityRatio, RobustDensityRatio])
def model(request):
    return request.param()


def frames():
    rng = np.random.default_rng(0)
    return [
        pd.DataFrame(x, columns=["age", "pay", "<b>"]).assign(
            member=rng.random(len(x)) < share,
            city=pd.Categorical(rng.choice(cities, len(x), p=[share, 0.2, 0.8 - share]), cities),
        )
        for x, share, cities in ((P, 0.5, ["a", "b", "c"]), (Q, 0.4, ["c", "b", "a"]))
    ]


# Their toy samples are separable.
@pytest.mark.filterwarnings("ignore::cvx_trimdre.OverlapWarning")
@parametrize_with_checks(
    [
        TrimmedDensityRatio(penalty=SquaredL2(0.1)),
        RobustDensityRatio(),
        RobustDensityRatio(weight_type="counts"),
        RBFFeatures(),
    ],
    expected_failed_checks=lambda estimator: (
        {"check_sample_weight_equivalence_on_dense_data": "design weights are not repeats"}
        if getattr(estimator, "weight_type", None) == "design"
        else {}
    ),
)
def test_scikit_learn_checks(estimator, check):
    assert check(estimator) is None


@pytest.mark.parametrize("solver", ["auto", "newton", "subgradient", "reference"])
def test_the_papers_estimator_is_problem_8(solver):
    expected = solve_reference(Problem(P, Q, 0.8, L1(0.05)))
    model = TrimmedDensityRatio(0.8, L1(0.05), solver=solver).fit(X, Y)
    np.testing.assert_allclose(model.coef_, expected.delta, atol=1e-3)
    assert model.threshold_ == pytest.approx(expected.threshold, abs=1e-3)
    assert np.sum(model.numerator_outliers_ != expected.trimmed) <= 3
    assert not model.denominator_outliers_.any()
    np.testing.assert_allclose(model.denominator_weights_, model.predict(Q))


def test_the_papers_estimator_names_the_column_that_makes_it_unbounded():
    p, q = frames()
    with pytest.raises(UnboundedProblemError, match="'pay'"):
        TrimmedDensityRatio().fit_samples(p.assign(pay=p.pay + 30), q)


def test_the_papers_estimator_takes_constraints():
    def capped(delta):
        return [delta <= 0.2]

    model = clone(TrimmedDensityRatio(constraints=capped)).fit(X, Y)
    expected = solve_reference(Problem(P, Q, constraints=capped))
    assert model.coef_.max() == pytest.approx(0.2)
    assert model.solution_.objective == pytest.approx(expected.objective, abs=1e-8)


def test_labels_choose_the_numerator(model):
    expected = clone(model).fit_samples(P, Q).coef_
    assert expected[0] > 0
    for labels in (Y, Y > 0, 2.5 * Y - 7):
        np.testing.assert_array_equal(model.fit(X, labels).coef_, expected)
    text = np.where(Y, "after", "before")
    with pytest.raises(ValueError, match="set numerator_label"):
        model.fit(X, text)
    model.set_params(numerator_label="after")
    np.testing.assert_array_equal(model.fit(X, text).coef_, expected)
    with pytest.raises(ValueError, match="call fit_samples"):
        model.fit(P, Q)


def test_pipelines_searches_and_pickles(model):
    pipeline = make_pipeline(StandardScaler(), model)
    name = f"{pipeline.steps[1][0]}__penalty"
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {name: [SquaredL2(100), SquaredL2(0.01)]}, cv=folds).fit(X, Y)
    assert search.best_params_[name] == SquaredL2(0.01)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_a_search_may_vary_the_penaltys_own_parameters(model):
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(model.set_params(penalty=L1(9)), {"penalty__lam": [1, 0.01]}, cv=folds)
    assert search.fit(X, Y).best_estimator_.penalty == L1(0.01)
    assert model.get_params()["penalty__lam"] == 9
    assert RobustDensityRatio().set_params(penalty__lam=2).penalty == SquaredL2(2)
    with pytest.raises(ValueError, match="has no parameter 'l1_ratio'"):
        model.set_params(penalty__l1_ratio=0.5)


def test_metadata_routing_takes_weights_to_fit_and_score(model):
    weights, folds = np.exp(X[:, 2]), StratifiedKFold(2, shuffle=True, random_state=0)
    expected = [
        clone(model).fit(X[i], Y[i], weights[i]).score(X[j], Y[j], weights[j])
        for i, j in folds.split(X, Y)
    ]
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        scores = cross_val_score(model, X, Y, cv=folds, params={"sample_weight": weights})
    np.testing.assert_allclose(scores, expected)


def test_rows_of_weight_0_change_nothing_whatever_they_hold(model):
    p, q = frames()
    junk = p[:30].assign(pay=1e9, city=pd.Categorical(["new"] * 30))
    padded = [pd.concat([junk, x], ignore_index=True).astype({"city": "category"}) for x in (p, q)]
    weights = [1.0 * (x.index >= 30) for x in padded]
    expected = clone(model).fit_samples(p, q)
    model.fit_samples(*padded, sample_weight=weights)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert not model.denominator_weights_[:30].any()
    assert model.summary().set_aside == expected.summary().set_aside


def test_a_transformer_neither_overwrites_the_input_nor_leaks_the_labels(model):
    p = P.copy()
    model.set_params(features=StandardScaler(copy=False)).fit_samples(p, Q).predict(p)
    np.testing.assert_array_equal(p, P)
    ids = np.random.default_rng(0).integers(0, 400, (2, 1000, 1))
    model.set_params(features=TargetEncoder()).fit_samples(*ids)
    assert model.summary().effective_sample_size > 900


def test_extra_columns_are_ignored_and_absent_ones_named(model):
    p, q = frames()
    expected = model.fit_samples(p, q).predict(q)
    np.testing.assert_array_equal(model.predict(q.assign(note="x", id=q.index)), expected)
    with pytest.raises(ValueError, match=r"lacks the fitted columns \['pay'\]"):
        model.predict(q.drop(columns="pay"))


def test_a_fold_of_one_sample_is_refused(model):
    with pytest.raises(ValueError, match="StratifiedKFold"):
        model.fit(X, Y).score(P, np.ones(len(P)))


def test_frames_are_matched_by_name_and_encoded(model):
    p, q = frames()
    model.fit_samples(p, q[q.columns[::-1]])
    assert model.feature_names_in_.tolist() == list(p.columns)
    assert model.coef_names_.tolist()[3:] == ["member", "city=a", "city=b", "city=c"]
    by_hand = [np.c_[x.iloc[:, :4], x.city.to_numpy()[:, None] == ["a", "b", "c"]] for x in (p, q)]
    expected = clone(model).fit_samples(*(x.astype(float) for x in by_hand))
    np.testing.assert_allclose(model.denominator_weights_, expected.denominator_weights_)
    shuffled = p[p.columns[::-1]].astype({"city": str})
    np.testing.assert_allclose(model.score_samples(shuffled), model.numerator_log_ratios_)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.assign(pay="high"), "'high' in column 'pay'.* not a number.*category"),
        (
            lambda p: p.assign(pay=pd.Timestamp(2020, 1, 1)),
            "column 'pay'.* not a date",
        ),
        (lambda p: p.assign(pay=np.inf), "inf in column 'pay'.* infinite"),
        (lambda p: p.rename(columns={"pay": "wage"}), "different columns.*wage"),
        (lambda p: p[:0], "numerator is empty"),
        (lambda p: sparse.eye_array(5), "sparse"),
    ],
)
def test_bad_samples_are_named(model, change, message):
    p, q = frames()
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit_samples(change(p), q)


@pytest.mark.parametrize("column", ["pay", "city"])
def test_the_papers_estimator_refuses_missing_cells(column):
    p, q = frames()
    with pytest.raises(ValueError, match=f"column '{column}' .*first at row 7"):
        TrimmedDensityRatio().fit_samples(p.assign(**{column: p[column].where(p.index != 7)}), q)


def test_the_papers_estimator_names_an_unseen_category():
    (p, q), model = frames(), TrimmedDensityRatio()
    with pytest.raises(ValueError, match=r"'z' in column 'city'.* neither sample had"):
        model.fit_samples(p, q).predict(p.assign(city="z"))


@pytest.mark.parametrize("option", [{"nu": 90}, {"penalty": "l1"}, {"features": "cubic"}])
def test_a_failed_fit_names_the_parameter_and_leaves_nothing_fitted(model, option):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(option))} must"):
        model.fit(X, Y).set_params(**option).fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_one_column_may_be_a_vector(model):
    model.fit_samples(P[:, 0], pd.Series(Q[:, 0]))
    np.testing.assert_allclose(model.score_samples(P[:, 0]), model.numerator_log_ratios_)


@pytest.mark.parametrize("model", [TrimmedDensityRatio(nu=1), RobustDensityRatio()])
def test_the_change_matrix_is_the_difference_of_precisions(model):
    precision = np.array([[2, 0.5, 0], [0.5, 2, 0], [0, 0, 3]])
    rng, units = np.random.default_rng(0), np.array([1, 10, 0.1])
    p = rng.multivariate_normal(np.zeros(3), np.linalg.inv(precision), 40_000) * units
    q = rng.normal(size=(40_000, 3)) / np.sqrt(2) * units
    model = clone(model).set_params(features="quadratic").fit_samples(p, q)
    expected = [[0, 0.5, 0], [0.5, 0, 0], [0, 0, 0.5]]  # The diagonal has the density's ½.
    np.testing.assert_allclose(model.change_matrix_ * np.outer(units, units), expected, atol=0.06)


@pytest.mark.parametrize("features", ["linear", "quadratic"])
def test_coefficients_are_in_the_users_units(features):
    p, q = (x * [1, 50, 0.01] + [3, -200, 1] for x in (P, Q))
    model = RobustDensityRatio(features=features, penalty=None).fit_samples(p, q)
    terms = PolynomialFeatures(1 + (features == "quadratic"), include_bias=False).fit_transform(p)
    scores = model.score_samples(p)
    below_the_limit = scores < scores.max()
    assert below_the_limit.mean() > 0.9
    assert np.ptp((terms @ model.coef_ - scores)[below_the_limit]) < 1e-9


def test_a_transformer_gives_the_features_and_their_names(model):
    p, q = (frame[["age", "pay"]] for frame in frames())
    model.set_params(features=PolynomialFeatures(include_bias=False)).fit_samples(p, q)
    assert model.coef_names_.tolist() == ["age", "pay", "age^2", "age pay", "pay^2"]
    plain = clone(model).set_params(features="linear").fit(X, Y)
    model.set_params(features=make_pipeline(FunctionTransformer(sparse.csr_array))).fit(X, Y)
    np.testing.assert_allclose(model.coef_, plain.coef_)


def test_rbf_features_sit_on_numerator_rows():
    rbf = RBFFeatures().fit(X + 1e9, Y)
    np.testing.assert_array_equal(rbf.centers_, P + 1e9)
    assert rbf.bandwidth_ == pytest.approx(np.median(pdist(P)))
    expected = np.exp(-np.sum((Q[0] - P) ** 2, axis=1) / (2 * rbf.bandwidth_**2))
    np.testing.assert_allclose(rbf.transform(Q[:1] + 1e9)[0], expected, rtol=1e-5)
    few, again = (RBFFeatures(max_centers=30).fit(X, Y).centers_ for _ in range(2))
    np.testing.assert_array_equal(few, again)
    assert len(few) == 30
    assert np.isin(few, P).all()


def test_rbf_features_find_a_bump_that_linear_ones_miss():
    rng = np.random.default_rng(0)
    p, q, at = rng.normal(0, 0.5, 400), rng.normal(size=400), np.linspace(-0.7, 0.7, 9)
    ratio = RobustDensityRatio(features="rbf").fit_samples(p, q).predict(at)
    np.testing.assert_allclose(ratio, 2 * np.exp(-1.5 * at**2), rtol=0.25)


def test_predictions_in_threads_leave_the_warning_filters_alone():
    x = np.random.default_rng(0).normal(size=(200, 2))
    model = TrimmedDensityRatio(nu=1).fit_samples(x + 0.3, x)
    rows = np.tile(x, (200, 1)).tolist()  # Long enough to convert that the calls overlap.
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.predict, [rows] * 16))
    assert warnings.filters == before
