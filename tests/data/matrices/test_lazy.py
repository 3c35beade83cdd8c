"""Rows in Dask."""

import os
from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.preprocessing import StandardScaler

import cvx_trimdre as dre
from cvx_trimdre import L1, Problem, SquaredL2, TrimmedDensityRatio, solve

from instances import assert_optimal, assert_unbounded, gaussians, penalties

P, Q = gaussians(n=20_000)
NAMES = list("abcd")


def lazy(x, chunks=6000):
    return da.from_array(x, chunks=(chunks, *x.shape[1:]))


def frame(x):
    return dd.from_pandas(pd.DataFrame(x, columns=NAMES), npartitions=3)


def computed(solution):
    names = ("keep_weights", "probabilities", "slack", "trimmed")
    values = dask.compute(*(getattr(solution, name) for name in names))
    return replace(solution, **dict(zip(names, values, strict=True)))


@pytest.mark.parametrize("name", penalties(4))
@pytest.mark.parametrize("nu", [0.9, 1])
def test_the_certificate_is_that_of_the_rows_in_memory(name, nu):
    rng = np.random.default_rng(0)
    a, b = rng.poisson(2, len(P)), rng.lognormal(size=len(Q))
    p = np.where(a[:, None] > 0, P, 1e100)
    solution = solve(
        Problem(lazy(p), lazy(Q), nu, penalties(4)[name], sample_weight=(lazy(a, 777), b))
    )
    assert isinstance(solution.keep_weights, da.Array)
    assert solution.n_iter <= 5
    problem, found = Problem(p, Q, nu, penalties(4)[name], sample_weight=(a, b)), computed(solution)
    assert_optimal(problem, found)
    log_ratios = found.log_ratio(p)
    np.testing.assert_allclose(found.slack, np.maximum(found.threshold - log_ratios, 0), atol=1e-12)
    assert a @ found.trimmed / a.sum() == pytest.approx(1 - nu, abs=1e-3)


@pytest.mark.parametrize(
    ("p", "q", "penalty"),
    [
        (1.0 * (P > 0.5), 1.0 * (Q > 0.5), None),
        (Q[::-1] + 0.02, Q, L1(0.001)),
        (P * [1e-6, 1, 1e6, 1] + 1e3, Q * [1e-6, 1, 1e6, 1] + 1e3, None),
        (np.r_[P, np.full((9, 4), 1e10)], np.r_[Q, [[1e6, 0, 0, 0]]], SquaredL2(0.01)),
        (np.c_[P, 0 * P[:, 0]], np.c_[Q, Q[:, 3] > 1], None),
        (P[:30].astype("f4"), Q[:7].astype("f4"), SquaredL2(0.1)),
    ],
    ids=["ties", "optimum at 0", "units", "far rows", "not attained", "tiny"],
)
def test_awkward_rows(p, q, penalty):
    solution = solve(Problem(lazy(p), lazy(q), 0.9, penalty))
    assert_optimal(Problem(p, q, 0.9, penalty), computed(solution))


def test_empty_partitions_unknown_chunks_and_frames_in_another_order():
    p = frame(P)
    p = p[(p.index > 9000) & (p.a > -1)]
    q = da.from_array(Q, chunks=((0, 15_000, 0, len(Q) - 15_000), (1, 3)))
    rows = p.compute().to_numpy()
    expected = Problem(rows, Q, sample_weight=(rows[:, 0] + 1, None))
    for denominator in (q, q[q[:, 0] < np.inf], frame(Q)[NAMES[::-1]], Q):
        solution = solve(Problem(p, denominator, sample_weight=(p.a + 1, None)))
        assert_optimal(expected, computed(solution))
    np.testing.assert_allclose(solution.log_ratio(p[NAMES[::-1]]), solution.log_ratio(rows))


@pytest.mark.parametrize("delta", [[0.3, 0.1, 0, -1], [0, 0, 0, 0], [900, 0, 0, 0]])
def test_the_objective(delta):
    value = Problem(lazy(P), lazy(Q), 0.9, L1(0.1)).objective(delta)
    assert value == pytest.approx(Problem(P, Q, 0.9, L1(0.1)).objective(delta), rel=1e-9)


def test_a_path_starts_just_above_the_largest_lam(monkeypatch):
    monkeypatch.setattr("cvx_trimdre.solvers.path.solver.N_LAMS", 9)
    problem = Problem(P, Q, 0.9, L1(1))
    path = dre.solve_path(Problem(lazy(P, 20_000), lazy(Q, 30_000), 0.9, L1(1)))
    assert not path[0].delta.any()
    assert 1 <= path[0].lam / dre.solve_path(problem)[0].lam < 1.1
    for solution in path[::2]:
        assert_optimal(problem.with_lam(solution.lam), computed(solution))


def test_an_unbounded_problem_is_proved_so_and_a_spent_budget_is_an_error():
    with pytest.raises(dre.UnboundedProblemError) as caught:
        solve(Problem(lazy(P + 9), lazy(Q)))
    assert_unbounded(Problem(P + 9, Q), caught.value.direction)
    with pytest.raises(dre.ConvergenceError, match="max_iter=1") as caught:
        solve(Problem(lazy(P), lazy(Q)), max_iter=1)
    assert caught.value.solution.lower_bound < solve(Problem(P, Q)).objective


def spoilt(x, value):
    x = x.copy()
    x[13_000, ...] = value
    return x


@pytest.mark.parametrize(
    ("p", "weights", "message"),
    [
        (frame(spoilt(P, [0, np.nan, 0, 0])), None, r"NaN in column 'b' \(first at row 13000\)"),
        (lazy(spoilt(P, np.inf)), None, "numerator has Inf"),
        (frame(P).assign(b="x"), None, "column 'b'.*must hold numbers"),
        (lazy(P[:0]), None, "numerator is empty"),
        (
            lazy(P),
            lazy(spoilt(np.ones(len(P)), -1)),
            "sample_weight for the numerator is negative at row 13000",
        ),
        (sparse.csr_array(P), None, "numerator is sparse"),
        (lazy(P), da.ma.masked_less(lazy(spoilt(np.ones(len(P)), -1)), 0), "is NaN at row 13000"),
        (lazy(P), da.zeros(len(P)), "sample_weight for the numerator is zero"),
        (lazy(P), da.ones(5), "sample_weight for the numerator has shape"),
        (frame(P), pd.Series(1.0, np.arange(len(P))[::-1]), "the index of sample_weight"),
    ],
)
def test_bad_input_is_named(p, weights, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Problem(p, lazy(Q), sample_weight=(weights, None))


@pytest.mark.parametrize(
    "name",
    [
        "solve_reference",
        "solve_subgradient",
        "solve_algorithm1",
        "build_model",
        "cross_validate_solvers",
    ],
)
def test_what_needs_the_rows_in_memory_refuses_by_name(name):
    with pytest.raises(TypeError, match=f"{name} needs the rows in memory"):
        getattr(dre, name)(Problem(lazy(P), lazy(Q)))


@pytest.mark.parametrize(
    "work",
    [
        lambda p, q: dre.RobustDensityRatio().fit_samples(p, q),
        lambda p, q: dre.RobustDensityRatio().fit_samples(P, Q).predict(p),
        lambda p, q: dre.QuadraticFeatures(p),
        lambda p, q: dre.RBFFeatures().fit(p),
        lambda p, q: dre.RBFFeatures().fit(P, p[:, 0] > 0),
        lambda p, q: dre.RBFFeatures().fit(P[:9]).transform(p),
        lambda p, q: Problem(P, Q, sample_weight=(p[:, 0] ** 2, None)),
        lambda p, q: dre.certify(Problem(p, q), np.zeros(4), p[:, 0] ** 2),
        lambda p, q: TrimmedDensityRatio(features=StandardScaler()).fit_samples(p, q),
        lambda p, q: TrimmedDensityRatio().fit_samples(p, q).score(p, p[:, 0] > 0),
        lambda p, q: dre.plots.plot_log_ratios(TrimmedDensityRatio().fit_samples(p, q)),
    ],
)
def test_nothing_gathers_the_rows_in_silence(work):
    with pytest.raises(TypeError, match="Dask"):
        work(lazy(P), lazy(Q))


@pytest.mark.parametrize(("features", "n"), [("linear", 20_000), ("quadratic", 9000), ("rbf", 150)])
def test_the_papers_estimator(features, n):
    p, q, b = P[:n], Q[:n], np.exp(Q[:n, 3] / 3)
    options = {"penalty": SquaredL2(0.01), "features": features}
    expected = TrimmedDensityRatio(**options).fit_samples(p, q, (None, b))
    model = TrimmedDensityRatio(**options).fit_samples(frame(p), frame(q), (None, b))
    assert isinstance(model.denominator_weights_, da.Array)
    np.testing.assert_allclose(model.denominator_weights_, expected.denominator_weights_, rtol=0.02)
    np.testing.assert_allclose(
        model.numerator_log_ratios_, expected.numerator_log_ratios_, atol=0.02
    )
    np.testing.assert_allclose(model.predict(frame(q).assign(e=1)).compute(), model.predict(q))
    found, wanted = model.summary(), expected.summary()
    assert found.numerator_rows == n
    assert found.effective_sample_size == pytest.approx(wanted.effective_sample_size, rel=0.01)
    for x, y in zip(found.balance, wanted.balance, strict=True):
        assert (x.before, x.after, x.whole) == pytest.approx(
            (y.before, y.after, y.whole), abs=0.005
        )


def test_the_papers_estimator_from_stacked_rows():
    x, y = np.vstack([P, Q]), np.repeat([1, 0], [len(P), len(Q)])
    model = TrimmedDensityRatio().fit(frame(x), lazy(y))
    np.testing.assert_allclose(model.coef_, TrimmedDensityRatio().fit(x, y).coef_, atol=1e-3)
    assert model.feature_names_in_.tolist() == NAMES


def test_a_lazy_solution_lends_only_its_delta_to_a_problem_in_memory():
    problem, start = Problem(P[:300], Q[:300]), solve(Problem(lazy(P[:300]), lazy(Q[:300])))
    assert_optimal(problem, solve(problem, start=start))
    with pytest.raises(TypeError, match="keep_weights is a Dask collection"):
        dre.certify(problem, start.delta, start.keep_weights)


@pytest.mark.parametrize("features", ["linear", "quadratic", "rbf"])
def test_a_lazy_prediction_names_the_column_and_the_row(features):
    rows = pd.DataFrame(P[:600], columns=NAMES, copy=True)
    model = TrimmedDensityRatio(penalty=SquaredL2(0.1), features=features)
    model.fit_samples(rows[:30], rows[30:60])
    rows.loc[333, "b"] = np.nan
    with pytest.raises(ValueError, match=r"X has NaN in column 'b' \(first at row 333\)"):
        model.predict(frame(rows)).compute()


def test_a_lazy_log_ratio_names_the_row():
    solution = solve(Problem(P[:300], Q[:300]))
    with pytest.raises(ValueError, match=r"rows has Inf.*column 0 \(first at row 13000\)"):
        solution.log_ratio(lazy(spoilt(P, np.inf))).compute()


def test_a_fault_in_stacked_rows_has_its_row_in_them():
    y = lazy(np.arange(len(P)) % 2)
    with pytest.raises(ValueError, match=r"X has NaN in column 'b' \(first at row 13000\)"):
        TrimmedDensityRatio().fit(frame(spoilt(P, [0, np.nan, 0, 0])), y)
    with pytest.raises(ValueError, match="sample_weight for X is negative at row 13000"):
        TrimmedDensityRatio().fit(lazy(P), y, lazy(spoilt(np.ones(len(P)), -1)))


@pytest.mark.parametrize(
    "kind",
    [
        list,
        pd.Series,
        lambda y: lazy(y, 70),
        lambda y: dd.from_pandas(pd.Series(y), npartitions=4),
        lambda y: dd.from_pandas(pd.Series(y), npartitions=4).astype("category"),
    ],
)
def test_text_labels(kind):
    x, y = np.vstack([P[:150], Q[:150]]), np.repeat(["p", "q"], 150)
    expected = TrimmedDensityRatio(numerator_label="p").fit(x, y)
    model = TrimmedDensityRatio(numerator_label="p").fit(frame(x), kind(y))
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-3)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([*"ppqqqq"], r"set numerator_label to the one of \['p', 'q'\]"),
        ([*"ppqqqr"], "two labels"),
        ([*"ppqq", None, "q"], "y has NaN at row 4"),
        ([1, 1, 1, 1, np.nan, 1], "y has NaN at row 4"),
    ],
)
def test_bad_labels_are_named(labels, message):
    for y in (labels, dd.from_pandas(pd.Series(labels), npartitions=2)):
        with pytest.raises(ValueError, match=message):
            TrimmedDensityRatio().fit(frame(P[:6]), y)


def test_a_masked_label_is_missing():
    y = da.ma.masked_equal(lazy(np.array([1, 1, 0, 0, 9, 0]), 3), 9)
    with pytest.raises(ValueError, match="y has NaN at row 4"):
        TrimmedDensityRatio().fit(frame(P[:6]), y)


def test_a_series_is_read_as_one_of_pandas():
    p, q = frame(P[:300]), frame(Q[:300])
    assert_optimal(Problem(P[:300, 0], Q[:300, 1]), computed(solve(Problem(p.a, q.b))))
    model = TrimmedDensityRatio().fit_samples(p.a, q.a)
    assert model.feature_names_in_.tolist() == ["a"]
    np.testing.assert_allclose(model.predict(q.b).compute(), model.predict(Q[:300, 1]))


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_certifies_although_a_worker_dies(tmp_path):
    marker = tmp_path / "die"

    def dying(rows):
        """End the first worker that reads a partition once the marker exists."""
        try:
            os.remove(marker)
        except FileNotFoundError:
            return rows
        os._exit(1)

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        p = lazy(P).map_blocks(dying, meta=np.empty((0, 0)))
        problem = Problem(p, lazy(Q), 0.9, L1(0.02))
        marker.touch()
        solution = computed(solve(problem))
    assert not marker.exists()
    assert_optimal(Problem(P, Q, 0.9, L1(0.02)), solution)


@pytest.mark.parametrize("index", ["stored", "absent", "reset"])
def test_columns_of_one_parquet_table_serve_as_labels_and_weights(tmp_path, index):
    rows = pd.DataFrame(np.vstack([P[:900], Q[:900]]), columns=NAMES)
    rows = rows.assign(y=np.repeat(["new", "old"], 900), w=np.abs(rows.a), unused=0)
    dd.from_pandas(rows, npartitions=8).to_parquet(tmp_path, write_index=index != "absent")
    table = dd.read_parquet(tmp_path)
    table = table.reset_index(drop=True) if index == "reset" else table
    model = TrimmedDensityRatio(penalty=SquaredL2(0.05), numerator_label="new")
    expected = model.fit(rows[NAMES], rows.y, rows.w).coef_
    np.testing.assert_allclose(model.fit(table[NAMES], table.y, table.w).coef_, expected, atol=1e-3)
    p, q = (table[table.y == label] for label in ("new", "old"))
    problem = Problem(p[NAMES], q[NAMES], 0.9, SquaredL2(0.05), sample_weight=(p.w, q.w))
    np.testing.assert_allclose(solve(problem).delta, expected, atol=1e-3)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=6, freq="h", tz="Asia/Tokyo"),
        pd.to_datetime(["2020", "2021", None, "2022", "2023", "2024"]),
        pd.Index([0.5, 1, np.nan, 2, 3, np.nan]),
        pd.Index([0, 1, None, 2, 3, 4], dtype="Int64"),
        pd.Index(["a", "b", None, "c", "d", "e"], dtype=object),
        pd.CategoricalIndex(["a", "b", None, "c", "d", "e"]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_an_index_equals_itself_and_no_other(index):
    rows = pd.DataFrame(np.abs(P[:6]), index, NAMES)
    table = dd.from_map(lambda start: rows.iloc[start : start + 3], [0, 3])
    for weights in (rows.a, table.a, table.a.repartition(npartitions=1)):
        shares = Problem(table, Q, sample_weight=(weights, None)).sample_weight[0]
        np.testing.assert_allclose(shares, rows.a / rows.a.sum())
    with pytest.raises(ValueError, match=r"the index of sample_weight .* first at row 2"):
        Problem(table, Q, sample_weight=(rows.a.iloc[[0, 1, 3, 2, 4, 5]], None))


def shuffled(how):
    """A table, and the same in Dask, where its rows come in another order on each reading."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.random(9000) < 0.5, "shop": rng.integers(50, size=9000)})
    table["a"] = (rng.normal(size=9000) + table.y).round(2)
    table["w"] = np.exp(table.a / 2)
    rows, shops = dd.from_pandas(table, 4), dd.from_pandas(pd.DataFrame({"shop": range(50)}), 3)
    return table, rows.merge(shops, on="shop") if how == "merge" else getattr(rows, how)("shop")


@pytest.mark.parametrize("how", ["merge", "sort_values", "set_index"])
def test_labels_and_weights_stay_with_their_rows_after_a_shuffle(how):
    here, there = (
        TrimmedDensityRatio(0.9, SquaredL2(0.001)).fit(x[["a"]], x.y, sample_weight=x.w)
        for x in shuffled(how)
    )
    assert there.solution_.objective == pytest.approx(here.solution_.objective, abs=2e-7)


def test_results_per_row_stay_with_their_rows_after_a_shuffle():
    rows = shuffled("sort_values")[1]
    problem = Problem(rows[["a"]], rows[["a"]], 0.9, L1(0.01), sample_weight=(rows.w, None))
    solution, names = solve(problem), ("keep_weights", "probabilities")
    results = [getattr(solution, name) for name in names]
    p, q, weights, *duals = dask.compute(
        problem.numerator, problem.denominator, problem.sample_weight, *results
    )
    here = Problem(p, q, 0.9, L1(0.01), sample_weight=weights)
    assert_optimal(here, replace(solution, **dict(zip(names, duals, strict=True))))


@pytest.mark.parametrize(
    "change", [lambda x: x + np.random.default_rng().random(x.shape), lambda x: x[1:]]
)
def test_a_source_that_gives_other_rows_is_refused_by_name(change):
    with pytest.raises(ValueError, match="the denominator gave other rows"):
        solve(Problem(lazy(P), lazy(Q).map_blocks(change, dtype=float)))


def test_a_delta_from_elsewhere_is_certified():
    here, there = Problem(P, Q, 0.9, L1(0.01)), Problem(lazy(P), lazy(Q), 0.9, L1(0.01))
    delta = solve(here, tol=1e-9).delta
    assert_optimal(here, computed(dre.certify(there, delta)))
    worse = dre.certify(there, 1.1 * delta)
    assert not worse.converged
    assert worse.gap == pytest.approx(here.objective(1.1 * delta) - here.objective(delta), abs=1e-7)
