"""A Parquet file, whose columns keep their types."""

from __future__ import annotations

from pathlib import Path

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
        file = ParquetFile(pa.BufferReader(data))
        cells = file.metadata.num_rows * file.metadata.num_columns
        require_memory(cells, f"Reading {path}", "save fewer rows or columns")
        table = with_pandas_types(file.read(use_threads=False))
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
