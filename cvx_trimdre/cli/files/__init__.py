"""Files of every kind that the command reads, as tables."""

from __future__ import annotations

from pathlib import Path

from .delimited import read_delimited
from .dialect import Dialect
from .parquet import read_parquet
from .table import TableFile, name_key
from .workbook import read_workbook

__all__ = ["Dialect", "TableFile", "name_key", "read_table"]


def read_table(path: Path, dialect: Dialect) -> TableFile:
    """Read a file of the kind that its extension names. An unknown one means delimited text."""
    readers = {".parquet": read_parquet, ".xlsx": read_workbook}
    read = readers.get(path.suffix.lower(), read_delimited)
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not a file")
    return read(path, dialect)
