import numpy as np
import pandas as pd
import polars as pl
import pytest

from cvx_trimdre import Problem, QuadraticFeatures

ROWS = pd.DataFrame({"x": [1.0, 2, 4]}, index=[10, 20, 30])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "is negative at row 1"),
        ([1, 1, np.nan], "is NaN at row 2"),
        ([1, None, 1], "is NaN at row 1"),
        (pd.array([1, None, 1], "Int64"), "is NaN at row 1"),
        (pl.Series([1, None, 1]), "is NaN at row 1"),
        (np.ma.masked_equal([1, 2, 3], 3), "is NaN at row 2"),
        ([np.inf, 1, 1], "is infinite at row 0"),
        ([0, 0, 0], "is zero in every row"),
        ([1, 1], r"has shape \(2,\), .* has 3 rows"),
        (np.ones((3, 1)), r"has shape \(3, 1\)"),
        ([1, "2", 1], "must hold one number per row: it has '2' at row 1"),
        ([[1], [1, 2], [1]], "must hold one number per row"),
        ([10**400] * 3, "must hold one number per row"),
        (pd.Series([1, 2, 3], index=[10, 30, 20]), "differs from that of .* at row 1"),
        (pd.Series([1, 2, 3]), "differs from that of .* at row 0"),
    ],
)
@pytest.mark.parametrize("side", ["numerator", "denominator"])
@pytest.mark.parametrize("form", [pd.DataFrame, QuadraticFeatures])
def test_bad_weights_are_named(form, side, weights, message):
    pair = (weights, None) if side == "numerator" else (None, weights)
    with pytest.raises(ValueError, match=f"sample_weight for the {side} {message}"):
        Problem(form(ROWS), form(ROWS), sample_weight=pair)


@pytest.mark.parametrize("weights", [np.ones(3), [1, 2], ([1, 1, 1],), 2.0])
def test_weights_must_be_a_pair(weights):
    with pytest.raises(ValueError, match="sample_weight must be a pair"):
        Problem(ROWS, ROWS, sample_weight=weights)


@pytest.mark.parametrize(
    ("rows", "weights"),
    [
        (ROWS, pd.Series([1, 3, 0], ROWS.index)),
        (ROWS, pd.Series([1, 3, 0], ROWS.index.astype("Int64"))),
        (ROWS, pl.Series([1, 3, 0])),
        (ROWS.to_numpy(), pd.Series([1, 3, 0], ROWS.index)),
        (pl.from_pandas(ROWS), pd.Series([1, 3, 0], ROWS.index)),
    ],
)
def test_weights_are_matched_by_position_where_either_side_has_no_index(rows, weights):
    a, b = Problem(rows, rows, sample_weight=(weights, None)).sample_weight
    assert a == pytest.approx([0.25, 0.75, 0])
    assert b == pytest.approx([1 / 3] * 3)
