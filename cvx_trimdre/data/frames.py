"""The one way in for data frames. Every kind becomes a pandas frame, and is matched by name."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .arrays import Mask, Names, Rows
from .foreign import refuse_lazy


def is_pandas(rows: object) -> bool:
    """Whether this is a pandas frame or series. Nothing is imported to find out."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(rows, pandas.DataFrame | pandas.Series)


def as_pandas(name: str, rows: Rows) -> Rows:
    """Return a frame or series of any library as one of pandas, and anything else as it is.

    A frame from elsewhere has no labels for its rows, and gets an index that `row_labels` ignores.
    """
    if isinstance(rows, np.ndarray | list | tuple) or is_pandas(rows):
        return rows
    refuse_lazy(name, rows)
    import narwhals.stable.v2 as nw

    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(rows, arrow.Table | arrow.RecordBatch):
        table = with_pandas_types(arrow.table(rows))
        rows = table.drop_columns(stored_index(table))
    try:
        found = nw.from_native(rows, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise ValueError(f"{name} has more than one column of one name; rename them") from None
    if isinstance(found, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect or compute it first")
    if not isinstance(found, nw.DataFrame | nw.Series):
        if hasattr(rows, "columns"):
            raise TypeError(
                f"{name} is a {type(rows).__name__}; pass a pandas, Polars or Arrow table"
            )
        return rows
    import pandas as pd

    if isinstance(found, nw.Series):
        if found.dtype == nw.Array:  # Each cell is a row.
            return np.array(found.to_list())
        return pd.Series(_values(found), name=found.name or None).rename_axis(_POSITIONS)
    columns = {column.name: _values(column) for column in found.iter_columns()}
    return pd.DataFrame(columns, copy=False).rename_axis(_POSITIONS)


#: Names the index of a frame that came without one.
_POSITIONS = "cvx_trimdre.position"


def stored_index(table: Any) -> list[str]:
    """Return the names of the columns in which pandas stored its index in an Arrow table."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in index if name in table.column_names]


def with_pandas_types(table: Any) -> Any:
    """Return an Arrow table with the categories and periods that pandas stored as plain values."""
    import pyarrow as pa

    for stored in (table.schema.pandas_metadata or {}).get("columns", []):
        j = table.schema.get_field_index(stored.get("field_name") or "")
        if j < 0:
            continue
        name, column = table.field(j).name, table.column(j)
        is_category = stored.get("pandas_type") == "categorical"
        if str(stored.get("numpy_type")).startswith("period"):
            periods = table.select([j]).to_pandas().reset_index().iloc[:, -1]
            table = table.set_column(j, name, pa.array(periods.dt.to_timestamp()))
        elif is_category and pa.types.is_primitive(column.type):
            table = table.set_column(j, name, column.dictionary_encode())
    return table


def _values(column: Any) -> Any:
    """Convert one column of narwhals: numbers to NumPy, and the rest as Arrow holds them."""
    import narwhals.stable.v2 as nw
    import pandas as pd

    if column.dtype.is_nested() or column.dtype == nw.Object:
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        is_wide = column.dtype in (nw.Int128, nw.UInt128) or column.dtype.is_decimal()
        values = (column.cast(nw.Float64) if is_wide else column).to_numpy()
        is_rounded = values.dtype.kind == "f" and not column.dtype.is_float()
        if is_rounded and (np.abs(values) >= 2**53).any():  # Such long numbers are labels.
            return pd.Series([x if x is None else int(x) for x in column.to_list()], dtype=object)
        return values
    if nw.is_ordered_categorical(column):
        levels = pd.Index(column.cat.get_categories().to_list()).dropna()
        return pd.Categorical(column.to_list(), levels, ordered=True)
    if column.dtype in (nw.Categorical, nw.Enum):
        return pd.Categorical(column.to_list())
    return pd.arrays.ArrowExtensionArray(column.to_arrow())


def column_names(name: str, rows: Rows) -> Names:
    """Return a pandas frame's column names, or None for anything else."""
    if not is_pandas(rows) or rows.ndim != 2:
        return None
    names = tuple(rows.columns)
    if repeated := [label for label, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{name} has more than one column named {repeated[0]!r}; rename them")
    return names


def match_columns(name: str, rows: Rows, names: Names, source: str) -> Rows:
    """Put a pandas frame's columns in the order of `names`, which `source` has."""
    own = column_names(name, rows)
    if own is None or names is None or own == names:
        return rows
    if set(own) != set(names):
        raise ValueError(
            f"{name} and {source} have different columns: only {name} has "
            f"{_without(own, names)}, and only {source} has {_without(names, own)}"
        )
    return rows[list(names)]


def row_labels(rows: object) -> Any:
    """Return the index of a pandas frame or series, or None where rows have only positions."""
    index = getattr(rows, "index", None) if is_pandas(rows) else None
    return None if index is None or index.name == _POSITIONS else index


def check_index(name: str, values: object, source: str, expected: Any) -> None:
    """Refuse a series with one value per row of `source`, unless it has that frame's index."""
    own = row_labels(values)
    if own is None or expected is None or not (differs := labels_differ(own, expected)).any():
        return
    row = int(differs.argmax())
    raise ValueError(
        f"the index of {name} differs from that of {source}, first at row {row} "
        f"({own[row]} against {expected[row]}); reindex it, or match by position with .to_numpy()"
    )


def one_per_row(name: str, values: Any, source: str, rows: Rows) -> Any:
    """Return a pandas series with a value for each of the rows, which `source` names."""
    import pandas as pd

    values = as_pandas(name, values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if np.shape(values) != (len(rows),):
        raise ValueError(
            f"{name} has shape {np.shape(values)}, but {source} has {len(rows)} rows; "
            "give one value per row, or the name of a column"
        )
    check_index(name, values, source, row_labels(rows))
    return pd.Series(values)


def labels_differ(own: Any, expected: Any) -> Mask:
    """Compare two indexes row by row. Their types do not count, and missing labels are equal."""
    import pandas as pd

    own, expected = (pd.Index(x, tupleize_cols=False) for x in (own, expected))
    if own.equals(expected):
        return np.zeros(len(own), dtype=bool)
    differs = np.array([str(x) != str(y) for x, y in zip(own, expected, strict=True)])
    return np.asarray(differs & ~(own.isna() & expected.isna()))


def value_labels(values: object) -> Names:
    """Return the labels of a series that has one value per column, or None."""
    index = row_labels(values)
    return None if index is None else tuple(index)


def check_labels(name: str, labels: Names, names: Names) -> None:
    """Refuse values that are labelled, but not with the columns' names in their order."""
    if labels is None or names is None:
        return
    given, wanted = list(map(str, labels)), list(map(str, names))
    if given == wanted:
        return
    if sorted(given) == sorted(wanted):
        raise ValueError(
            f"{name} is labelled {given}, but the columns are in the order {wanted}; "
            "reindex it to match"
        )
    if labels != tuple(range(len(labels))):  # pandas' default index is no labelling.
        raise ValueError(
            f"{name}'s labels are not the columns' names: only {name} has "
            f"{_without(given, wanted)}, and only the columns have {_without(wanted, given)}"
        )


def _without(names: Sequence[Hashable], others: Sequence[Hashable]) -> list[Hashable]:
    excluded = set(others)
    return [label for label in names if label not in excluded]
