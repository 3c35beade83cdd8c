from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cvx_trimdre import Problem, QuadraticFeatures, RobustDensityRatio, TrimmedDensityRatio, solve

from instances import gaussians

P, Q = (pd.DataFrame(x * [1, 3, 0.2], columns=["a", "b", "c"]) for x in gaussians(m=3))
KINDS = [pl.from_pandas, pa.table, pa.record_batch]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", [lambda x: x, QuadraticFeatures])
def test_problems_match_any_frame_by_name(kind, form):
    expected, shuffled = solve(Problem(form(P), form(Q))), form(kind(Q[["c", "a", "b"]]))
    for p in (kind(P), P):
        solution = solve(Problem(form(p), shuffled))
        np.testing.assert_allclose(solution.delta, expected.delta)
        np.testing.assert_allclose(solution.log_ratio(shuffled), expected.log_ratio(form(Q)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimator", [TrimmedDensityRatio, RobustDensityRatio])
def test_estimators_match_any_frame_by_name(kind, estimator):
    p, q = (
        x.assign(town=pd.Categorical(np.resize(["Chur", "Bern"], len(x))), member=x.index % 3 == 0)
        for x in (P, Q)
    )
    expected, shuffled = estimator().fit_samples(p, q), kind(q[q.columns[::-1]])
    stacked = estimator().fit(kind(pd.concat([p, q], ignore_index=True)), [1] * 200 + [0] * 217)
    for model in (estimator().fit_samples(kind(p), shuffled), stacked):
        assert model.coef_names_.tolist() == expected.coef_names_.tolist()
        np.testing.assert_allclose(model.predict(shuffled), expected.predict(q))


def test_a_stored_pandas_index_is_no_feature():
    table = pa.table(P[P.a > 0])
    assert Problem(table, table).feature_names == ("a", "b", "c")


def test_a_series_of_arrays_is_rows():
    np.testing.assert_array_equal(Problem(pl.Series(P.to_numpy()), Q).numerator, P)


def test_decimals_and_wide_integers_are_numbers():
    wide = pl.Series([1, 2**70], dtype=pl.Int128)
    assert Problem(wide, wide).denominator.tolist() == [[1], [2**70]]
    rows = pl.DataFrame({"x": [Decimal("1.25"), Decimal("2.5")]})
    assert Problem(rows, rows["x"]).denominator.tolist() == [[1.25], [2.5]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pl.LazyFrame({"a": [1]}), "lazy frame"),
        (pl.DataFrame({"a": [1, None], "b": 1, "c": 1}), "NaN in column 'a'"),
        (pl.DataFrame({"a": ["x"], "b": 1, "c": 1}), "text in column 'a'"),
        (pl.DataFrame({"a": [1], "b": 1, "d": 1}), r"different columns.*\['d'\]"),
        (pa.table([[1], [2]], names=["a", "a"]), "more than one column"),
    ],
)
def test_bad_frames_are_named(rows, message):
    with pytest.raises((TypeError, ValueError), match=f"denominator .*{message}"):
        Problem(P, rows)
