"""A Parquet file, whose columns keep their types."""

from __future__ import annotations

from base64 import b64decode
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...data.frames import stored_index, with_pandas_types
from ...data.memory import require_memory
from .dialect import Dialect
from .table import TableFile


def read_parquet(path: Path, dialect: Dialect) -> TableFile:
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
    return TableFile(
        path,
        table.column_names,
        table.columns,
        dialect.notation,
        lambda i, _: f"data row {i + 1}",
        stored_index(table),
    )


def _with_categories(table: Any, metadata: Any) -> Any:
    """Give categories the type that was written. Arrow reads durations among them as integers."""
    written = (metadata.metadata or {}).get(b"ARROW:schema")
    for field in pa.ipc.read_schema(pa.py_buffer(b64decode(written))) if written else ():
        j = table.schema.get_field_index(field.name)
        if (
            j >= 0
            and pa.types.is_dictionary(field.type)
            and pa.types.is_temporal(field.type.value_type)
        ):
            levels = table.column(j).cast(field.type.value_type)
            table = table.set_column(j, field.name, levels.dictionary_encode())
    return table
