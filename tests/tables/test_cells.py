import datetime as dt
import re
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cvx_trimdre.data.frames import as_pandas
from cvx_trimdre.tables.cells import Cells
from cvx_trimdre.tables.faults import UnusableColumnError
from cvx_trimdre.tables.samples import Reading
from cvx_trimdre.tables.text import TRIAL, Notation

HOUR, NAN = 1 / 24, np.nan
MONTHS = pd.period_range("2024-01", periods=2, freq="M")
ZONED = pd.to_datetime(["2024-01-01 00:00+01:00"])


def cells(values, **notation):
    return Cells("p", "c", pd.Series(values, dtype=object), Notation(**notation))


def encoded(p, q=None):
    """Return the column that these values are in two samples, and the second's encoded."""
    frame = (pl if isinstance(p, pl.Series) else pd).DataFrame({"c": p})
    samples = Reading().pair(frame, frame if q is None else pd.DataFrame({"c": q}))
    return samples.encoding.columns[0], samples.values[1][:, 0]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["1.5", "-2e3", "", "NA"], "number", [1.5, -2000, NAN, NAN]),
        ([" 1.5\xa0", "−2", "n/A", None], "number", [1.5, -2, NAN, NAN]),
        ([1, "2", 3.5, pd.NA], "number", [1, 2, 3.5, NAN]),
        (["Yes", "no", "TRUE", False, "1"], "number", [1, 0, 1, 0, 1]),
        (["1970-01-02", "3.1.1970", "4 Jan 1970", "1970/01/05 12:00"], "date", [1, 2, 3, 4.5]),
        (["1970-01-01T03:00+02:00", "1970-01-02 06:00:00 UTC"], "date", [HOUR, 1.25]),
        ([dt.date(1970, 1, 2), dt.datetime(1970, 1, 2, 12)], "date", [1, 1.5]),
        ([pd.Period("1970-02"), pd.NaT], "date", [31, NAN]),
        (["02jan1970", "01FEB1970 12:00:00"], "date", [1, 31.5]),
        (["1.5", ".", "."], "number", [1.5, NAN, NAN]),
        (["", "₹12", "-₹1.5", "₹ -2", "."], "number", [NAN, 12, -1.5, -2, NAN]),
        (["EUR 12", "3\xa0eur", "EUR1e2"], "number", [12, 3, 100]),
        (["12.5%", "−3 %"], "number", [12.5, -3]),
        (["R$ 5", "R$.5"], "number", [5, 0.5]),
        ([b"1.5", b"NA"], "number", [1.5, NAN]),
        (["1970-02", "March 1970", "Jan 1970", "."], "date", [31, 59, 0, NAN]),
        (["1 May 1970", "2 January 1970", "February 1, 1970"], "date", [120, 1, 31]),
        (
            ["1970-01-01 06:00:00 PM", "1970-01-02 12:00 am", "2 Jan 1970 6:00AM"],
            "date",
            [0.75, 1, 1.25],
        ),
        (["1970-01-01 03:00+02:00", "1970-01-01 06:00", "1970-01-02"], "date", [HOUR, 0.25, 1]),
        (["90 min", "1.5 hours", "864 secs", "0.5 days"], "duration", [0.0625, 0.0625, 0.01, 0.5]),
        (["6:00 a.m.", "6:00 p.m."], "duration", [0.25, 0.75]),
        (["6:00", "36:00", "-0:30"], "duration", [0.25, 1.5, -HOUR / 2]),
        (["12:00 AM", "12:00 pm", "6:00:00 PM"], "duration", [0, 0.5, 0.75]),
        (["2 days", "-1 days +18:00:00", "1 day, 0:00:00.864"], "duration", [2, -0.25, 1.00001]),
        (
            [dt.timedelta(hours=-6), dt.time(6), np.timedelta64(2, "D")],
            "duration",
            [-0.25, 0.25, 2],
        ),
    ],
)
def test_what_cells_mean(values, kind, expected):
    found, numbers = cells(values).infer()
    assert found == kind
    np.testing.assert_allclose(numbers, expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("word", "notation", "expected"),
    [
        ("1.234,5", {"decimal": ",", "thousands": "."}, 1234.5),
        ("1\u202f234.5", {"thousands": " "}, 1234.5),
        ("02/01/1970", {"date_format": "%d/%m/%Y"}, 1),
        ("1970-02-01", {"date_format": "%Y-%d-%m"}, 1),
        ("02011970", {"date_format": "%d%m%Y"}, 1),
        ("1970010206", {"date_format": "%Y%m%d%H"}, 1.25),
        ("Fri Jan  2 06:00:00 1970", {"date_format": "%c"}, 1.25),
        ("02/01/1970 +0600", {"date_format": "%d/%m/%Y %z"}, 0.75),
        ("1/2/1970 6:00 PM", {"date_format": "%m/%d/%Y"}, 1.75),
        ("1.234,5 €", {"decimal": ",", "thousands": "."}, 1234.5),
        ("1970", {"date_format": "%d%m%Y"}, 1970),
    ],
)
def test_a_notation_settles_what_is_ambiguous(word, notation, expected):
    assert cells([word], **notation).infer()[1].tolist() == [expected]


@pytest.mark.parametrize(
    ("ordinary", "odd", "message"),
    [
        ("2", "yes", "not a number"),
        ("2", "inf", "not a number"),
        ("2", "0x10", "not a number"),
        ("2", "1,5", "decimal and thousands"),
        ("$2", "$1,500", "decimal and thousands"),
        ("$2", "€2", r"are in \$"),
        ("2%", "2", "are in %"),
        ("2", "EUR 2", "have no unit"),
        ("2024-01", "2024-13", "not a date"),
        ("2024-01-31", "2024-02-30", "not a date"),
        ("2024-01-31", "today", "not a date"),
        ("31.01.2024", "now", "not a date"),
        ("1:02:03", "59:30", "hours:minutes:seconds"),
        ("1:02:03", "soon", "not a duration"),
    ],
)
def test_a_cell_unlike_its_column_is_named_however_late_it_comes(ordinary, odd, message):
    pattern = rf"'{re.escape(odd)}' .*\(row {TRIAL + 1}\).*{message}"
    with pytest.raises(UnusableColumnError, match=pattern):
        encoded([ordinary] * (TRIAL + 1) + [odd])


@pytest.mark.parametrize(
    "values",
    [
        pd.Series([[1], [2]], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
        pd.Series([{"a": 1}, {"a": 2}]),
        pd.Series([1j, 2j]),
        pd.Series([10**400, 1], dtype=object),
        pd.Series([Fraction(1, 3), 1, 2]),
        pd.Series([dt.time(i, tzinfo=dt.UTC) for i in range(2)]),
        pd.Series(["\ud800", "a"], dtype=object),
        pd.Series([UUID(int=i) for i in range(20)]),
        pd.Series(["5m 30s", "1h 2min"] * 5),
        pd.Series(["PT5M", "PT6M"] * 5),
        pl.Series([{"a": 1}, {"a": 2}]),
    ],
)
def test_a_column_that_cannot_be_used_is_refused_by_name(values):
    with pytest.raises(UnusableColumnError, match="column 'c'"):
        encoded(values)


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([0, 1, 0, 1]).cast(pl.Int128),
        pd.Series([0, 1, 0, 1], dtype="Sparse[int]"),
        pd.Series([0, 1, 0, 1], dtype="float16"),
        pd.Series([0, 1, 0, 1], dtype="boolean"),
        pa.array(["a", "b"] * 2, pa.string_view()).to_pandas(types_mapper=pd.ArrowDtype),
        pa.array([5, 7] * 2).dictionary_encode().to_pandas(types_mapper=pd.ArrowDtype),
        pd.Series(pd.IntervalIndex.from_tuples([(0, 1), (1, 2)] * 2)),
        pd.Series([0, 86_400_000] * 2).astype("timedelta64[ms]"),
        pl.Series([dt.datetime(1970, 1, d) for d in (1, 2, 1, 2)]).dt.replace_time_zone("UTC"),
    ],
)
def test_unusual_types_are_used(values):
    assert encoded(values)[1].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("p", "q", "levels", "codes"),
    [
        (pd.Categorical([1, 2]), [2.0, 1.0, NAN], ("1", "2"), [1, 0, NAN]),
        (pd.Categorical(["007", "010"]), [10, 7], ("007", "010"), [1, 0]),
        (pd.Categorical([True, False]), [1, 0], ("False", "True"), [1, 0]),
        (pd.Categorical(["1", "1.0"]), ["1.0", "1"], ("1", "1.0"), [1, 0]),
        (pd.Categorical(["3.1"]), ["3.10", "3.1"], ("3.1", "3.10"), [1, 0]),
        (pd.Categorical([2**60, 2**60 + 1]), [2**60 + 1], (f"{2**60}", f"{2**60 + 1}"), [1]),
        (pd.Categorical([0.3, 0.7]), np.float32([0.7, 0.3]).astype(float), ("0.3", "0.7"), [1, 0]),
        (pd.Categorical([0.3, 0.7]), [0.7, 0.1 + 0.2], ("0.3", "0.7"), [1, 0]),
        (MONTHS.astype("category"), MONTHS, ("2024-01", "2024-02"), [0, 1]),
        (ZONED.astype("category"), ZONED, ("2024-01-01 00:00:00+01:00",), [0]),
        (["é", "a"] * 2, pd.array(["é".encode()], pd.ArrowDtype(pa.binary())), ("a", "é"), [1]),
        (pd.Categorical(["NA", "DE"]), ["NA", "null", " "], ("DE", "NA"), [1, NAN, NAN]),
        ([b"AS", "é".encode()] * 2, ["é", "AS"], ("AS", "é"), [1, 0]),
        (pd.Categorical([b"AS", b"EU"]), ["EU"], ("AS", "EU"), [1]),
        (["b'AS'", "b'EU'"] * 2, [b"EU"], ("b'AS'", "b'EU'"), [1]),
        (pd.Categorical(["0:05:00"]), pd.to_timedelta([5], "min"), ("0:05:00",), [0]),
        (["a", "."] * 2, ["."], (".", "a"), [0]),
        (["Lot 1", "Lot 2"] * 2, ["Lot 2"], ("Lot 1", "Lot 2"), [1]),
        (["2010-11", "2011-12"] * 2, ["2011-12"], ("2010-11", "2011-12"), [1]),
        (["2011-12"] * 3, ["2012-13"] * 2, ("2011-12", "2012-13"), [1, 1]),
        (["FR", "DE"] * 2, ["NA", "de"], ("DE", "FR"), [NAN, 0]),
        (["1", "x", "y"] * 2, ["1", "1.0"], ("1", "x", "y"), [0, 0]),
    ],
)
def test_levels_match_by_value_unless_a_sample_tells_them_apart(p, q, levels, codes):
    column, values = encoded(p, q)
    assert column.levels == levels
    np.testing.assert_array_equal(values, codes)


@pytest.mark.parametrize("other", [["€1", "€2"], ["1", "2"], [1, 2]])
def test_a_unit_must_be_the_same_in_both_samples_and_in_new_rows(other):
    with pytest.raises(UnusableColumnError, match="but its other numbers are in"):
        encoded(["$1", "$2"], other)
    column, _ = encoded(["$1", "$2"])
    assert column.encode(cells(["$3"])).tolist() == [3]
    with pytest.raises(UnusableColumnError, match=r"are in \$"):
        column.encode(cells(other))


def test_a_dot_is_missing_only_where_the_other_cells_are_not_text():
    assert cells(["1", "."]).missing().tolist() == [False, True]
    assert cells(["a", "."]).missing().tolist() == [False, False]
    with pytest.raises(UnusableColumnError, match="'12 kg'"):
        encoded(["."] * 9 + ["1", "2", "12 kg"])


@pytest.mark.parametrize("kind", [pl.Decimal(38, 0), pl.Int128])
def test_long_numbers_keep_their_digits_as_labels(kind):
    labels = pl.Series([Decimal(10**20 + 1), Decimal(10**20 + 2)]).cast(kind)
    text = Cells("p", "c", as_pandas("p", labels)).text()
    assert text.to_pylist() == [f"{10**20 + 1}", f"{10**20 + 2}"]
