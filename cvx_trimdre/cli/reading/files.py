"""Files of every kind as tables, and the readers of those whose columns have types."""

from __future__ import annotations

import struct
from base64 import b64decode
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from ...data.frames import stored_index, with_pandas_types
from ...data.memory import require_memory
from .delimited import read_delimited
from .dialect import Dialect
from .table import TableFile
from .workbook import read_workbook

#: Types that Polars uses, and their plain forms.
VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
#: What pandas makes of a zero in a SAS transport file: the least number of IBM's format.
TRANSPORT_ZERO = 16.0**-65


def read_table(path: Path, dialect: Dialect) -> TableFile:
    """Read a file of the kind that its extension names."""
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not a file")
    try:
        return READERS.get(path.suffix.lower(), read_delimited)(path, dialect)
    except MemoryError:
        raise MemoryError(f"{path} does not fit in memory") from None


def _read_parquet(path: Path, dialect: Dialect) -> TableFile:
    """Read one file, with what pandas has recorded of its index and its categories."""
    from pyarrow.parquet import ParquetFile

    data = path.read_bytes()
    try:
        # In nanoseconds, the timestamps of Spark and Hive would wrap beyond the year 2262.
        file = ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us")
        cells = file.metadata.num_rows * file.metadata.num_columns
        require_memory(cells, f"Reading {path}", "save fewer rows or columns")
        table = with_pandas_types(_with_categories(file.read(use_threads=False), file.metadata))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise ValueError(f"{path} cannot be read as a Parquet file ({error})") from None
    columns = dict(enumerate(map(_widened, table.columns)))
    return TableFile(path, table.column_names, columns, dialect, index=stored_index(table))


def _widened(column: Any) -> Any:
    """Let Arrow choose among the rows. It cannot in views, or if row groups add up their levels."""
    if pa.types.is_dictionary(column.type):
        return column.cast(pa.dictionary(pa.int32(), column.type.value_type, column.type.ordered))
    return column.cast(VIEWS[column.type]) if column.type in VIEWS else column


def _with_categories(table: Any, metadata: Any) -> Any:
    """Give categories the type that was written. Arrow reads durations among them as integers."""
    written = (metadata.metadata or {}).get(b"ARROW:schema")
    for field in pa.ipc.read_schema(pa.py_buffer(b64decode(written))) if written else ():
        j, kind = table.schema.get_field_index(field.name), field.type
        if j >= 0 and pa.types.is_dictionary(kind) and pa.types.is_temporal(kind.value_type):
            levels = table.column(j).cast(kind.value_type)
            table = table.set_column(j, field.name, levels.dictionary_encode())
    return table


def _read_statistical(path: Path, dialect: Dialect) -> TableFile:
    """Read a file of Stata or SAS. A Stata variable whose values all have labels is a category."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".dta":
                frame = pd.read_stata(file)
            elif path.suffix.lower() == ".xpt":
                frame = pd.read_sas(file, format="xport", encoding=dialect.encoding)
                frame = frame.replace(TRANSPORT_ZERO, 0.0)
            else:
                frame = pd.read_sas(file, format="sas7bdat", encoding="infer")
        for name, column in frame.select_dtypes("category").items():
            if infer_dtype(column.cat.categories) != "string":  # An income, with one for "refused".
                frame[name] = column.astype("string")
        columns = {j: pa.array(frame[name]) for j, name in enumerate(frame)}
    except (ValueError, LookupError, OverflowError, StopIteration, struct.error) as error:
        raise ValueError(f"{path} cannot be read as a Stata or SAS file ({error})") from None
    return TableFile(path, list(frame), columns, dialect)


#: Any other extension means delimited text.
READERS = {
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".dta", ".sas7bdat", ".xpt"), _read_statistical),
}
