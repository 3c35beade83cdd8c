"""A file's cells, held by DuckDB, which hands out a column as numbers, dates or text."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import duckdb
import numpy as np
import pandas as pd

from ...data.arrays import Floats
from ...tables.text import spelling_key
from .dialect import Dialect

#: How R, pandas, Excel and databases write a missing value, in lower case.
MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "<na>", "nat"]
TRUE, FALSE = ["true", "yes"], ["false", "no"]
#: A regular expression for one character of padding.
SPACE = r"[\s\xa0]"
MISSING_CELL = f"{SPACE}*(?i:{'|'.join(MISSING)}){SPACE}*"

#: DuckDB's types for the columns of a Parquet file that need no parsing.
FLOAT_TYPES = ("float", "double")
NUMBER_TYPES = (
    *FLOAT_TYPES,
    *("boolean", "decimal", "tinyint", "smallint", "integer", "bigint"),
    *("utinyint", "usmallint", "uinteger", "ubigint"),
)
DATE_TYPES = ("date", "timestamp", "timestamp_ms", "timestamp_ns", "timestamp with time zone")


def connect() -> duckdb.DuckDBPyConnection:
    """Return an empty database that downloads, prints and writes nothing."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    database.execute("SET enable_progress_bar = false")
    return database


def tidy(text: str) -> str:
    """Return text without padding, and with one form of space and of each accent."""
    return normalize("NFC", " ".join(text.split()))


def name_key(name: str) -> str:
    """Return what a column's name is matched by, whatever its letter case and spacing."""
    return spelling_key(tidy(name))


class TableFile:
    """The rows of the database's table ``cells``, whose columns are asked for by name.

    Parameters
    ----------
    labels : list of str, or None for a file without a header
        A column without a label is named by its position, from 1.
    index, categories : lists of labels
        The columns that the file marks as row labels, and as categories.

    Attributes
    ----------
    names : list of str
        Every column but the empty ones without a label, such as a trailing separator makes.
    index : list of str
        The columns of row labels. R and pandas write them first in a CSV file, without a label.
    """

    def __init__(
        self,
        path: Path,
        database: duckdb.DuckDBPyConnection,
        labels: Sequence[str] | None,
        dialect: Dialect,
        index: Sequence[str] = (),
        categories: Sequence[str] = (),
    ) -> None:
        self.path, self.has_header = path, labels is not None
        self._database, self._dialect = database, dialect
        cells = database.table("cells")
        self._types = [kind.id for kind in cells.types]
        self._n_rows = len(cells)
        if not self._n_rows:
            raise ValueError(f"{path} has a header and no rows")

        self._labels = [tidy(label) for label in labels or [""] * len(self._types)]
        columns = [j for j, label in enumerate(self._labels) if label or self._filled_rows(j).size]
        self.names = [self._labels[j] or str(j + 1) for j in columns]
        self._positions: dict[str, list[int]] = {}
        for name, j in zip(self.names, columns, strict=True):
            self._positions.setdefault(name_key(name), []).append(j)

        self.index = [tidy(label) for label in index]
        if self.has_header and not self._labels[columns[0]]:
            self.index.append(self.names[0])
        self._categories = {name_key(label) for label in categories}

    def __len__(self) -> int:
        return self._n_rows

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._positions

    def is_categorical(self, name: str) -> bool:
        """Whether the file itself says that a column holds categories."""
        return name_key(name) in self._categories

    def check_named(self, name: str) -> None:
        """Refuse a column that has cells but no label, as a row with a cell too many makes."""
        j = self._position(name)
        if self.has_header and not self._labels[j]:
            raise ValueError(
                f"column {name} of {self.path} has no name, but a cell in data row "
                f"{self._filled_rows(j)[0] + 1}. Name it or pass --exclude {name}; if the header "
                "is further down, pass --skip-rows"
            )

    def numbers(self, name: str) -> Any:
        """Return a masked array, with NaN for missing cells and a mask on all but numbers."""
        j = self._position(name)
        if self._types[j] in NUMBER_TYPES:
            values = self._select(f"coalesce({_cell(j)}::DOUBLE, 'nan')")
        else:
            values = self._parsed_numbers(j)
        return np.ma.masked_where(np.isinf(np.ma.getdata(values)), values, copy=False)

    def dates(self, name: str) -> Any:
        """Return a series in UTC if every cell is a date or missing, and otherwise None."""
        j = self._position(name)
        if self._types[j] not in DATE_TYPES:
            return self._parsed_dates(j)
        return pd.Series(self._select(f"make_timestamp(epoch_us({_cell(j)}))"))

    def text(self, name: str) -> Any:
        """Return the cells as typed, in a `pandas.Categorical`: a string for each distinct one."""
        text = self._as_text(self._position(name))
        distinct = f"SELECT DISTINCT {text} FROM cells"
        self._database.execute(f"CREATE TYPE levels AS ENUM ({distinct})")
        cells = self._select(f"{text}::levels")
        self._database.execute("DROP TYPE levels")
        return pd.Categorical(cells)

    def _position(self, name: str) -> int:
        first, *others = self._positions[name_key(name)]
        if others:
            raise ValueError(f"{self.path} has more than one column named {name!r}; rename them")
        return first

    def _parsed_numbers(self, j: int) -> Floats:
        text = digits = self._as_text(j)
        marks = {self._dialect.thousands: "", self._dialect.decimal: ".", "−": "-", "\xa0": ""}
        for mark, plain in marks.items():
            if mark not in (None, plain):
                digits = f"replace({digits}, chr({ord(str(mark))}), '{plain}')"
        number = f"""
            CASE WHEN regexp_full_match({text}, $1) THEN try_cast({digits} AS DOUBLE)
                 WHEN regexp_full_match({text}, $2) THEN 'nan'::DOUBLE END
        """
        if self._dialect.decimal == "." and self._dialect.thousands is None:
            # DuckDB's own cast is over twice as fast, but would take 2024_01 and +-1 for numbers.
            is_plain = f"NOT contains({text}, '_') AND NOT contains({text}, '+-')"
            number = f"coalesce(if({is_plain}, try_cast({text} AS DOUBLE), NULL), {number})"
        pattern = f"{SPACE}*{self._dialect.number_pattern}{SPACE}*"
        values: Floats = self._select(number, [pattern, MISSING_CELL])
        return values

    def _parsed_dates(self, j: int) -> Any:
        text, formats = self._as_text(j), self._dialect.date_formats
        date = f"try_strptime({text}, $1)"
        # %Y takes any number of digits, so that the version 1.2.3 would be a day of the year 3.
        is_date = f"coalesce(year({date}) >= 1000, false)"
        other = (
            f"SELECT 1 FROM cells WHERE NOT ({is_date} OR regexp_full_match({text}, $2)) LIMIT 1"
        )
        try:
            if self._database.execute(other, [formats, MISSING_CELL]).fetchall():
                return None
        except duckdb.InvalidInputException as error:
            raise ValueError(f"--date-format is not a format such as %d/%m/%Y ({error})") from None
        return pd.Series(self._select(f"make_timestamp(epoch_us({date}))", [formats]))

    def _as_text(self, j: int) -> str:
        """Return the SQL for a column as text, with no NULL."""
        text = f"{_cell(j)}::VARCHAR"
        if self._types[j] in FLOAT_TYPES:  # pandas stores whole numbers with gaps as floats.
            text = rf"regexp_replace({text}, '\.0$|^nan$', '')"
        return f"coalesce({text}, '')"

    def _filled_rows(self, j: int) -> Any:
        is_filled = self._select(f"NOT regexp_full_match({self._as_text(j)}, '{SPACE}*')")
        return np.flatnonzero(is_filled)

    def _select(self, expression: str, arguments: Sequence[object] = ()) -> Any:
        query = f"SELECT {expression} AS x FROM cells"
        return self._database.execute(query, arguments).fetchnumpy()["x"]


def _cell(j: int) -> str:
    """Return the SQL for a column. It goes by position, so that no name enters a query."""
    return f"#{j + 1}"
