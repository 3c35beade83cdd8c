"""A column of both samples: what kind it is, and its cells as floats."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.arrays import Floats
from ..data.validation import LARGEST_VALUE
from .cells import Cells
from .levels import find_levels, positions
from .rounding import in_common_precision
from .text import DOT, LOOKS_LIKE, SECONDS_PER_DAY, Quantity, matches

Kind: TypeAlias = Literal["number", "date", "duration", "category"]

#: Dates lie within this many days of 1970, even 9999-12-31, which often stands for "never".
MOST_DAYS = 3_000_000
#: Seasons and financial years, some of which are spelt as months are: 2010-11.
SEASONS = pa.array([f"{year}-{(year + 1) % 100:02}" for year in range(1900, 2100)])


@dataclass(frozen=True)
class Column:
    """A column's name and kind. Dates count days since 1970, and durations days.

    A category has `levels`, and `spellings` pairs each other spelling found with its level.
    Numbers may have a `unit`, the currency or percent sign that each is written with.
    """

    label: Hashable
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()
    spellings: tuple[tuple[Any, Any], ...] = ()
    unit: str = ""

    @classmethod
    def learn(
        cls, cells: Sequence[Cells], repeats: Sequence[Floats]
    ) -> tuple[Column, list[Floats]]:
        """Return the column that has these cells in each sample, and their values.

        `repeats` says how many rows each row counts as. One that counts as none adds no level.
        """
        label = cells[0].label
        if not any(x.is_category for x in cells) and (found := _quantities(cells)):
            kind, values = found
            units = [x.unit for x in cells if kind == "number"]
            column = cls(label, kind, unit=max(units, default=""))
            checked = [column._checked(x, own) for x, own in zip(cells, values, strict=True)]
            return column, in_common_precision(checked)
        levels = find_levels(cells, repeats)
        if not levels:
            return cls(label), [np.full(len(x), np.nan) for x in cells]
        spellings = sorted((other, level) for level in levels for other in levels[level])
        column = cls(label, "category", tuple(sorted(levels)), tuple(spellings))
        return column, [column.encode(x) for x in cells]

    @property
    def name(self) -> str:
        return str(self.label)

    @property
    def outputs(self) -> list[str]:
        """A name for each feature that the column becomes."""
        if self.kind == "category":
            return [f"{self.name}={level}" for level in self.levels]
        return [self.name]

    @property
    def width(self) -> int:
        """The number of those features."""
        return len(self.levels) if self.kind == "category" else 1

    def encode(self, cells: Cells) -> Floats:
        """Return numbers, days or the levels' positions, with NaN for missing cells."""
        if self.kind != "category":
            return self._checked(cells, cells.read(self.kind))
        words, codes = cells.words
        return positions(words.to_pylist(), self.levels)[codes]

    def level_order(self, cells: Iterable[Cells]) -> list[int]:
        """Return the levels' positions as a reader expects them: low before high, if ordered."""
        longest = max((x.ordered_levels for x in cells), key=len)
        declared = positions(longest, self.levels)
        return list(dict.fromkeys([*map(int, declared[declared >= 0]), *range(len(self.levels))]))

    def format_cell(self, value: float) -> str:
        """Write a value that some row has. Unlike a mean's, its time of day has a meaning."""
        if self.kind == "date" and value % 1 and abs(value) < MOST_DAYS:
            return str(np.datetime64(round(value * SECONDS_PER_DAY), "s")).replace("T", " ")
        return self.format(value)

    def format(self, value: float) -> str:
        """Write an encoded number as users know it."""
        if self.kind == "date" and abs(value) < MOST_DAYS:
            return str(np.datetime64(math.floor(value), "D"))
        if self.kind == "duration" and 1 <= abs(value) * SECONDS_PER_DAY < SECONDS_PER_DAY:
            minutes, seconds = divmod(round(abs(value) * SECONDS_PER_DAY), 60)
            return f"{'-' if value < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        text = f"{value:z.5g}"
        # Rounding would turn a code such as 999999, or a month such as 202305, into another.
        is_whole = float(value).is_integer() and abs(value) < 2**53
        return f"{value:.0f}" if is_whole and float(text) != value else text

    def _checked(self, cells: Cells, values: Floats) -> Floats:
        if self.kind == "number" and cells.unit != self.unit and not np.isnan(values).all():
            raise cells.unit_error(int(np.isnan(values).argmin()), self.unit)
        if (huge := np.abs(values) > np.float64(LARGEST_VALUE)).any():
            place = cells.describe(int(huge.argmax()))
            raise cells.error(f"{place}, which is infinite or beyond ±{LARGEST_VALUE:g}")
        return values


def _quantities(cells: Sequence[Cells]) -> tuple[Quantity, list[Floats]] | None:
    """Return the kind and the values of a column, or None if it is text.

    A column that is meant to be of some kind is refused with its first cell that is not.
    """
    found = [x.infer() for x in cells]
    read = [x for x in found if x is not None]
    kinds = [kind for kind, values in read if not np.isnan(values).all()]
    if "number" not in kinds and all(map(_are_seasons, cells)):
        return None
    if len(read) == len(cells) and len(set(kinds)) <= 1:
        return kinds[0] if kinds else "number", [values for _, values in read]
    kinds.sort(key=lambda kind: kind == "number")  # Beside dates, numbers are the ones at fault.
    meant = kinds[0] if kinds and not _share_words(cells) else _mostly(cells)
    return None if meant is None else (meant, [x.read(meant) for x in cells])


def _are_seasons(cells: Cells) -> bool:
    if cells.is_typed or cells.notation.date_format is not None:
        return False
    words = cells.words.trimmed.filter(~cells.missing_words)
    return bool(len(words) and pc.all(pc.is_in(words, SEASONS)).as_py())


def _share_words(cells: Sequence[Cells]) -> bool:
    """Whether the samples are text with a word in common, as if one only lacked some levels."""
    if any(x.is_typed for x in cells):
        return False
    words = [pc.utf8_lower(x.words.trimmed.filter(~x.missing_words)) for x in cells]
    return bool(np.asarray(pc.is_in(words[0], words[-1])).any())


def _mostly(cells: Sequence[Cells]) -> Quantity | None:
    """Return the kind that over half of the cells look like, if there is one."""
    if not any(matches(x.words.trimmed, r"(?s).*\d.*").any() for x in cells):
        return None
    absent = (x.missing_words | np.asarray(pc.equal(x.words.trimmed, DOT)) for x in cells)
    present = sum(
        np.count_nonzero(~own[x.words.codes]) for x, own in zip(cells, absent, strict=True)
    )
    for kind, pattern in LOOKS_LIKE.items():
        alike = (matches(x.words.trimmed, pattern)[x.words.codes] for x in cells)
        if 2 * sum(map(np.count_nonzero, alike)) > present:
            return kind
    return None
