"""A delimited text file as cells of text, and its columns as numbers, booleans or categories."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unicodedata import normalize

import duckdb
import numpy as np
import pandas as pd

from ..data.arrays import Floats, Mask

MISSING = ["", "na", "n/a", "#n/a", "nan", "null"]
TRUE, FALSE = ["true", "yes"], ["false", "no"]


@dataclass(frozen=True)
class Dialect:
    """How a file is written, as far as the user has said."""

    skip_rows: int = 0
    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        if self.skip_rows < 0:
            raise ValueError("--skip-rows must be at least 0")
        if self.thousands is not None and (len(self.thousands) != 1 or self.thousands.isalnum()):
            raise ValueError("--thousands must be one mark, such as ',' or ' '")
        if self.thousands == self.decimal:
            raise ValueError(f"--thousands and --decimal are both {self.decimal!r}; set --decimal")


class Cells:
    """A file's cells, without their padding and without the rows that are wholly empty.

    They stay in DuckDB, because millions of Python strings would take gigabytes.
    """

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path, self.dialect, self.empty_rows = path, dialect, 0
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._database.execute("SET enable_progress_bar = false")
        with TemporaryDirectory() as folder:
            self._load(self._decoded(Path(folder, "table.csv")))
        self.first_rows: list[tuple[str, ...]] = self._database.sql("FROM cells LIMIT 2").fetchall()
        if not self.first_rows:
            raise ValueError(f"{path} is empty")
        self.width = len(self.first_rows[0])

    def notes(self) -> Iterator[str]:
        """Yield what is legal but may make the rows fewer than the user expects."""
        if self.empty_rows:
            yield f"{self.path} has {self.empty_rows:,} rows of empty cells, which are not counted"
        breaks = " OR ".join(f"contains(c{i}, chr(10))" for i in range(self.width))
        if count := int(self._select(f"count_if({breaks})")[0]):
            yield f"{self.path} has {count:,} rows that span several lines; check its quotes"

    def text(self, column: int) -> Any:
        """Return a column as an array of strings."""
        return self._select(f"c{column}")

    def is_among(self, column: int, words: list[str]) -> Mask:
        return np.asarray(self._select(f"list_contains($1, lower(c{column}))", words))

    def numbers(self, column: int) -> Floats:
        """Return a column as numbers, with NaN for each cell that is not one in this dialect."""
        decimal, thousands = re.escape(self.dialect.decimal), self.dialect.thousands or ""
        grouped = rf"|[1-9]\d{{0,2}}({re.escape(thousands)}\d{{3}})+" if thousands else ""
        pattern = rf"[+-]?(\d*{grouped})({decimal}\d*)?([eE][+-]?\d+)?"
        number = f"try_cast(replace(replace(c{column}, $2, ''), $3, '.') AS DOUBLE)"
        value = f"CASE WHEN regexp_full_match(c{column}, $1) THEN {number} END"
        arguments = pattern, thousands, self.dialect.decimal
        return np.asarray(self._select(f"coalesce({value}, 'nan')", *arguments), dtype=float)

    def _select(self, expression: str, *arguments: object) -> Any:
        query = f"SELECT {expression} AS x FROM cells"
        return self._database.execute(query, arguments).fetchnumpy()["x"]

    def _decoded(self, copy: Path) -> Path:
        """Copy the text as UTF-8, with one form of line end, of blank line and of accent."""
        try:
            with (
                self.path.open(encoding=self.dialect.encoding) as source,
                copy.open("w", encoding="utf-8") as target,
            ):
                for line in islice(source, self.dialect.skip_rows, None):
                    if not line.strip(' \t\n\xa0,;|"') and line.count('"') % 2 == 0:
                        self.empty_rows += not line.isspace()
                        line = "\n"
                    elif self.dialect.sep == " ":
                        line = " ".join(line.split()) + "\n"
                    target.write(normalize("NFC", line))
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{self.path} cannot be read as text ({error}); pass its --encoding, such as "
                "cp1252 or utf-16, or save it as CSV in UTF-8"
            ) from None
        return copy

    def _load(self, file: Path) -> None:
        # Everything that DuckDB could drop or convert by itself is turned off.
        options = "header=false, skip=0, all_varchar=true, comment='', quote='\"', escape='\"'"
        arguments = [str(file)]
        if self.dialect.sep is not None:
            options, arguments = options + ", delim=$2", [*arguments, self.dialect.sep]
        try:
            self._database.execute(f"CREATE TABLE raw AS FROM read_csv($1, {options})", arguments)
        except duckdb.Error as error:
            line = re.search(r"Line: (\d+)", str(error))
            where = f" (see line {int(line[1]) + self.dialect.skip_rows})" if line else ""
            raise ValueError(f"{self.path} is not one table{where}: {RAGGED}") from None
        raw = self._database.table("raw").columns
        cells = ", ".join(f"trim(coalesce({c}, ''), ' \t\xa0') AS c{i}" for i, c in enumerate(raw))
        filled = " OR ".join(f"c{i} <> ''" for i in range(len(raw)))
        self._database.execute(
            f"CREATE TABLE cells AS FROM (SELECT {cells} FROM raw) WHERE {filled}; DROP TABLE raw"
        )


RAGGED = (
    "its lines have different numbers of cells, or an unclosed quote. Use --skip-rows for a title "
    "above the header, or --sep for the separator; name every column in the header, and remove "
    "any notes below the table"
)


def read_column(cells: Cells, column: int, start: int, name: str, categorical: bool) -> Any:
    """Return a column from row `start` on, as a series in which missing cells are NaN."""
    if categorical:
        text = pd.Series(cells.text(column)[start:], dtype=object)
        return text.where(text != "").astype("category")
    values = cells.numbers(column)[start:]
    if np.isfinite(values).all():
        return pd.Series(values)
    missing, true, false = (cells.is_among(column, x)[start:] for x in (MISSING, TRUE, FALSE))
    if np.all(missing | true | false):
        return pd.Series(np.where(missing, np.nan, true))
    mostly_words = np.sum(true | false) > np.isfinite(values).sum()
    wrong = np.flatnonzero(~missing & ~(true | false if mostly_words else np.isfinite(values)))
    if wrong.size:
        value = cells.text(column)[start + wrong[0]]
        expected = "yes or no" if mostly_words else "a finite number"
        title = "; if this is the header, pass --skip-rows" * (wrong.tolist() == [0])
        raise ValueError(
            f"{cells.path} has {value!r} in column {name!r} (data row {wrong[0] + 1}), which is "
            f"not {expected}; {_remedy(value, name)}{title}"
        )
    return pd.Series(values)


def _remedy(value: str, name: str) -> str:
    if re.search(r"\d[;\t|]", value):
        return "pass the separator with --sep"
    if re.fullmatch(r"[+-]?\d+([.,'’\s]\d{3})*([.,]\d+)?([eE][+-]?\d+)?", value):
        return (
            "pass --decimal ',' if the file has decimal commas, and --thousands with the mark "
            "that groups its digits, if it has one"
        )
    return (
        f"mend the cell, or pass --categorical {name!r} if the column holds categories, or "
        f"--exclude {name!r}"
    )
