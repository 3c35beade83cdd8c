"""How a table is written: what the user has said, and what its first rows show."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

#: Of two that fit equally well the earlier is taken, since commas are common inside cells.
SEPARATORS = "\t;|,"
#: Dates that have one reading. 01/02/2024 has two, and needs --date-format.
DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
TIME_FORMATS = ("", " %H:%M:%S", "T%H:%M:%S", " %H:%M")


@dataclass(frozen=True)
class Dialect:
    """The options of the same names. None leaves the choice to the reader."""

    header: bool | None = None
    skip_rows: int = 0
    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    date_format: str | None = None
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

    @property
    def number_pattern(self) -> str:
        """A regular expression for a number. Grouped digits must come in threes."""
        whole = r"\d+"
        if self.thousands:
            whole += rf"|[1-9]\d{{0,2}}(?:{re.escape(self.thousands)}\d{{3}})+"
        mark = re.escape(self.decimal)
        return rf"[+−-]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?"

    @property
    def date_formats(self) -> list[str]:
        """The forms that a date may have, with or without a time, for `strptime`."""
        dates = DATE_FORMATS if self.date_format is None else (self.date_format, "%Y-%m-%d")
        return [date + time for date in dates for time in ([""] if "%M" in date else TIME_FORMATS)]

    def separator(self, lines: Sequence[str]) -> str:
        """Return the separator that splits the most of a file's first lines into equal rows."""
        if self.sep is not None:
            return self.sep
        scores = {sep: _equal_rows(lines, sep) for sep in SEPARATORS}
        numbers = sum(bool(re.fullmatch(self.number_pattern, line.strip())) for line in lines)
        if 2 * numbers >= sum(bool(line.strip()) for line in lines):
            scores[","] = -1  # A lone column, whose commas are part of its numbers.
        return max(scores, key=scores.__getitem__)

    def first_row(self, rows: Sequence[Sequence[str]]) -> int:
        """Return the position at which the table starts, below any title and empty rows.

        A title is a row with one filled cell, above a table whose rows have more.
        """
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        width = median_high(count for count in filled if count)
        first = next(i for i, count in enumerate(filled) if count)
        # Above row labels and one column, R and pandas write a header with one name.
        names_one_column = width == len(rows[first]) == 2 and not rows[first][0]
        if width == 1 or names_one_column or self.header is False:
            return first
        return next(i for i, count in enumerate(filled) if count > 1)


def _equal_rows(lines: Sequence[str], sep: str) -> int:
    """Count the rows of the commonest width above 1."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=sep) if len(row) > 1)
    return max(widths.values(), default=0)
