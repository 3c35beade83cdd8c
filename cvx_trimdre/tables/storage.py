"""The many ways in which pandas and Arrow store a column, reduced to three.

They are a NumPy array of numbers, dates or durations; Arrow text; and an Arrow dictionary of text,
for categories.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

TEXT = pa.large_string()


def reduced(data: Any) -> Any:
    """Return a column in one of the three forms, or raise TypeError to name what it holds."""
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return _from_arrow(data)
    dtype = data.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
        return np.asarray(data)
    if dtype.kind == "c":
        raise TypeError("complex numbers")
    if isinstance(dtype, pd.CategoricalDtype):
        return _coded(data.cat.codes.to_numpy(), dtype.categories)
    if isinstance(dtype, pd.PeriodDtype):
        return data.dt.to_timestamp().to_numpy()
    if isinstance(dtype, pd.ArrowDtype | pd.StringDtype) or dtype.kind in "biufM":
        is_sparse = isinstance(dtype, pd.SparseDtype)
        return np.asarray(data) if is_sparse else _from_arrow(pa.array(data))
    return _from_objects(np.asarray(data, dtype=object))


def as_text(data: Any) -> Any:
    """Return a column of any type as Arrow text, with all its digits, and null where missing."""
    if isinstance(data, pd.Series) and (
        data.dtype.kind in "iu" or isinstance(data.dtype, pd.ArrowDtype)
    ):
        data = pa.array(data.array if isinstance(data.dtype, pd.ArrowDtype) else data)
    is_arrow = isinstance(data, pa.Array | pa.ChunkedArray)
    if is_arrow and (pa.types.is_integer(data.type) or pa.types.is_decimal(data.type)):
        return data.cast(TEXT)  # They may have more digits than a float keeps.
    if isinstance(data, pd.Series) and isinstance(data.dtype, pd.PeriodDtype | pd.DatetimeTZDtype):
        data = data.astype("category")  # As in a level, the text keeps its period or zone.
    data = reduced(data)
    if not isinstance(data, np.ndarray):
        return data.cast(TEXT) if pa.types.is_dictionary(data.type) else data
    if data.dtype.kind in "mM":
        return _from_objects(pd.Series(data).to_numpy(dtype=object))
    if data.dtype.kind == "f" and data.itemsize != 4:
        data = data.astype(float, copy=False)
    return pa.array(data, from_pandas=True).cast(TEXT)


def _from_arrow(data: Any) -> Any:
    kind, types = data.type, pa.types
    if types.is_string(kind) or types.is_large_string(kind):
        return data
    if types.is_string_view(kind) or types.is_null(kind):
        return data.cast(TEXT)
    if types.is_dictionary(kind):
        wide = data.cast(pa.dictionary(pa.int64(), kind.value_type))  # Chunks add up their levels.
        whole = wide.combine_chunks() if isinstance(wide, pa.ChunkedArray) else wide
        return _coded(np.asarray(whole.indices.fill_null(-1)), whole.dictionary.to_pylist())
    if types.is_time(kind):
        return np.asarray(data.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns")))
    if types.is_nested(kind) or types.is_interval(kind):
        raise TypeError(f"values of the type {kind}")
    if types.is_primitive(kind) and not (types.is_boolean(kind) and data.null_count):
        return np.asarray(data)
    if types.is_decimal(kind):  # Arrow's direct cast can be wrong in the last digit.
        return np.asarray(data.cast(TEXT).cast(pa.float64()))
    values = data.to_pandas()
    return reduced(values) if isinstance(values.dtype, pd.PeriodDtype) else _from_objects(values)


def _from_objects(values: Any) -> Any:
    """Write Python's objects as text, which then means what it would in a file."""
    if infer_dtype(values) == "string":
        return pa.array(values, TEXT, mask=np.asarray(pd.isna(values)))
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        raise TypeError("lists or other collections") from None
    if any(isinstance(x, complex) for x in distinct):
        raise TypeError("complex numbers")
    starts = (x.to_timestamp() if isinstance(x, pd.Period) else x for x in distinct)
    return _coded(codes, starts).cast(TEXT)


def _coded(codes: Any, levels: Iterable[object]) -> Any:
    words = pa.array([x if x is None else _written(x) for x in levels], TEXT)
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), words)


def _written(value: object) -> str:
    if isinstance(value, bytes):  # HDF5, SAS and Hive store text so.
        return value.decode(errors="backslashreplace")
    return str(pd.Timedelta(value) if isinstance(value, timedelta | np.timedelta64) else value)
