"""How a table is written: what the user has said, and what its first rows show."""

from __future__ import annotations

import codecs
import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high

import pandas as pd
import pyarrow as pa

from ...tables.text import ANSWERS, Notation, is_missing, matches
from ..printing import note

#: Of two that fit equally well the earlier is taken, since commas are common inside cells.
SEPARATORS = "\t;|,"
#: Enough rows for the table's to outnumber those of a title.
HEAD_ROWS = 100
#: A number with any marks, which is unlikely to be a column's name.
NUMERAL = re.compile(r"[+-]?(?=[.,]*\d)[\d.,]+([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Dialect(Notation):
    """The options of the same names. None leaves the choice to the reader."""

    header: bool | None = None
    skip_rows: int = 0
    sep: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.skip_rows < 0:
            raise ValueError("--skip-rows must be at least 0")
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n'):
            raise ValueError(r"--sep must be one character, such as ';', or '\t' for a tab")
        if self.thousands is not None and (len(self.thousands) != 1 or self.thousands.isalnum()):
            raise ValueError("--thousands must be one mark, such as ',' or ' '")
        if self.thousands == self.decimal:
            raise ValueError("--thousands and --decimal must differ")
        if self.header is False and self.sep is None and "," in (self.decimal, self.thousands):
            raise ValueError(
                "with --no-header and commas inside numbers, give --sep too, such as ';'"
            )
        if self.date_format is not None:
            _check_date_format(self.date_format)

    def decode(self, data: bytes) -> str:
        """Return a file's text. Spreadsheets and PowerShell mark theirs as UTF-16."""
        is_marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_marked and self.encoding == Dialect.encoding else self.encoding
        return data.decode(encoding).removeprefix("\ufeff")

    def separator(self, lines: Sequence[str]) -> str:
        """Return the separator that splits the most of a file's first lines into equal rows."""
        if self.sep is not None:
            return self.sep
        scores = {sep: _equal_rows(lines, sep) for sep in SEPARATORS}
        numbers = self.is_number([line.strip() for line in lines])
        if 2 * numbers.sum() >= sum(bool(line.strip()) for line in lines):
            scores[","] = -1  # A lone column, whose commas are part of its numbers.
        return max(scores, key=scores.__getitem__)

    def first_row(self, rows: Sequence[Sequence[str]], path: Path, prose: int = 0) -> int:
        """Return the position of the header, or of the first data row if there is none.

        The first `prose` rows are split only at commas that a space follows, unlike the table's.
        """
        first = self._below_title(rows, path, prose)
        if title := [cell for row in rows[:first] for cell in row if cell.strip()]:
            note(f"{path} has the title {title[0]!r} above its header, which is skipped")
        cells = (cell.strip() for cell in rows[first])
        value = next((x for x in cells if NUMERAL.fullmatch(x) or x.lower() in ANSWERS), None)
        if self.header is None and value is not None:
            raise ValueError(
                f"the first row of {path} has the value {value!r} where a column's name should "
                "be; pass --no-header if the tables have no names, --header if it is one, or "
                "--skip-rows if the header is further down"
            )
        return first

    def _below_title(self, rows: Sequence[Sequence[str]], path: Path, prose: int) -> int:
        """Skip empty rows, and those above a table that have one cell or are narrower than it."""
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        if not any(filled):
            raise ValueError(f"{path} is empty")
        width = median_high(count for count in filled if count)
        first = next(i for i, count in enumerate(filled) if count)
        # Above row labels and one column, R and pandas write a header with one name.
        names_one_column = width == len(rows[first]) == 2 and not rows[first][0]
        if width == 1 or names_one_column or self.header is False:
            return first
        first = next(i for i, count in enumerate(filled) if count > 1)
        ends = [max((j for j, x in enumerate(row) if x.strip()), default=0) for row in rows]
        end = median_high(filter(None, ends))
        full = [row for row in range(max(first, prose), len(rows)) if ends[row] >= end]
        # A header may stop short too, so the row that takes its place must clearly be one.
        return full[0] if len(full) > 1 and _names_numbers(rows[full[0]], rows[full[1]]) else first


def _names_numbers(row: Sequence[str], below: Sequence[str]) -> bool:
    """Whether the row below has numbers, and this one a word above each."""
    pairs = zip(row, below, strict=False)
    names = [name.strip() for name, cell in pairs if NUMERAL.fullmatch(cell.strip())]
    is_word = ~is_missing(pa.array(names, pa.string())) & matches(names, r"[^\pN]*\pL.*")
    return bool(names) and bool(is_word.all())


def _check_date_format(form: str) -> None:
    try:
        if "%" not in form:
            raise ValueError("it has no code that starts with %")
        pd.to_datetime(["?"], format=form, errors="coerce")
    except (ValueError, re.error) as error:
        raise ValueError(f"--date-format is not a format such as %d/%m/%Y ({error})") from None


def _equal_rows(lines: Sequence[str], sep: str) -> int:
    """Count the rows of the commonest width above 1."""
    rows = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0)
