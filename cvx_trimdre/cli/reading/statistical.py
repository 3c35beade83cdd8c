"""A file of Stata or SAS, which pandas reads."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from .dialect import Dialect
from .table import TableFile

#: What pandas makes of a zero in a SAS transport file: the least number of IBM's format.
TRANSPORT_ZERO = 16.0**-65
FAILURES = (ValueError, LookupError, OverflowError, StopIteration, struct.error)


def read_statistical(path: Path, dialect: Dialect) -> TableFile:
    """Read one file. A Stata variable whose values all have labels is a category."""
    try:
        frame = _frame(path, dialect)
    except FAILURES as error:
        raise ValueError(f"{path} cannot be read as a Stata or SAS file ({error})") from None
    columns = [x.astype(object) if _is_partly_labelled(x) else x for _, x in frame.items()]
    return TableFile(path, list(frame), columns, dialect.notation, lambda i, _: f"data row {i + 1}")


def _frame(path: Path, dialect: Dialect) -> Any:
    with path.open("rb") as file:
        if path.suffix.lower() == ".dta":
            return pd.read_stata(file)
        if path.suffix.lower() == ".xpt":
            frame = pd.read_sas(file, format="xport", encoding=dialect.encoding)
            return frame.replace(TRANSPORT_ZERO, 0.0)
        return pd.read_sas(file, format="sas7bdat", encoding="infer")


def _is_partly_labelled(column: Any) -> bool:
    """Whether only some values have labels, as in an income with a code for "refused"."""
    return bool(column.dtype == "category" and infer_dtype(column.cat.categories) != "string")
