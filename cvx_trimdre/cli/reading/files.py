"""Files of every kind that the command reads, as tables."""

from __future__ import annotations

from pathlib import Path

from .delimited import read_delimited
from .dialect import Dialect
from .parquet import read_parquet
from .statistical import read_statistical
from .table import TableFile
from .workbook import read_workbook

#: Any other extension means delimited text.
READERS = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".dta", ".sas7bdat", ".xpt"), read_statistical),
}


def read_table(path: Path, dialect: Dialect) -> TableFile:
    """Read a file of the kind that its extension names."""
    read = READERS.get(path.suffix.lower(), read_delimited)
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not a file")
    try:
        return read(path, dialect)
    except MemoryError:
        raise MemoryError(f"{path} does not fit in memory") from None
