"""One column of one table as it came, from a file or a frame, and what its cells mean."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.arrays import Floats, Indices, Mask
from ..data.frames import column_names
from .faults import Fault, Remedy, UnusableColumnError
from .storage import TEXT, as_text, reduced
from .text import (
    DOT,
    LOOKS_LIKE,
    PARSERS,
    TRIAL,
    Notation,
    Quantity,
    as_days,
    is_missing,
    is_plain_text,
    matches,
    parse,
    plain_numbers,
    split_units,
)

#: A number that other decimal or thousands marks would make readable.
MARKED_NUMBER = r"[+−-]?\d*([.,'’\s\pZ]\d{3})*([.,]\d+|['’\s\pZ]\d{3})(e[+-]?\d+)?"
#: Joins the names, and the levels, of columns that margins cross.
CROSS = " × "


class Words(NamedTuple):
    """A column's distinct cells as Arrow text, in order of appearance, and each row's position."""

    distinct: Any
    codes: Indices

    @property
    def trimmed(self) -> Any:
        return pc.utf8_trim_whitespace(self.distinct.fill_null(""))


@dataclass(frozen=True, eq=False)
class Cells:
    """A column's cells, as a pandas series or a NumPy or Arrow array, and where they are.

    `place` returns the words for a row, such as ``line 7``. A column is `declared` if the user has
    said that it holds categories.
    """

    table: str
    label: Hashable
    data: Any
    notation: Notation = Notation()  # noqa: RUF009
    place: Callable[[int], str] = "row {}".format
    declared: bool = False

    def __len__(self) -> int:
        return len(self.data)

    def take(self, rows: Indices) -> Cells:
        """Return the cells of some rows, which keep their places."""
        place, data = self.place, self.data
        if not isinstance(data, pa.Array | pa.ChunkedArray):
            with suppress(UnusableColumnError):  # It is raised again when the cells are used.
                data = self._stored
        data = data[rows] if isinstance(data, np.ndarray) else data.take(rows)
        return replace(self, data=data, place=lambda i: place(int(rows[i])))

    @property
    def has_category_type(self) -> bool:
        return not self.is_typed and bool(pa.types.is_dictionary(self._stored.type))

    @property
    def ordered_levels(self) -> list[str]:
        """The levels of an ordered category, from the lowest. Other columns have none."""
        kind = getattr(self.data, "dtype", None) or self.data.type
        kind = getattr(kind, "pyarrow_dtype", kind)
        return list(self._stored.dictionary.to_pylist()) if getattr(kind, "ordered", False) else []

    @property
    def is_category(self) -> bool:
        return self.declared or self.has_category_type

    @property
    def is_typed(self) -> bool:
        """Whether the cells are stored as numbers, dates or durations, and not as text."""
        return isinstance(self._stored, np.ndarray)

    @cached_property
    def words(self) -> Words:
        coded = self.text().dictionary_encode(null_encoding="encode")
        coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
        return Words(coded.dictionary, np.asarray(coded.indices))

    def text(self) -> Any:
        """Return an Arrow array of the cells as typed."""
        return as_text(self.data if self.is_typed else self._stored)

    @property
    def missing_words(self) -> Mask:
        """Mark the words for a missing value. A category has only blanks, so NA can be a level."""
        words = self.words.trimmed
        if self.is_category:
            return np.asarray(pc.equal(words, ""))
        missing, is_dot = is_missing(words), np.asarray(pc.equal(words, DOT))
        return missing | is_dot if is_dot.any() and self.infer() else missing

    @property
    def unit(self) -> str:
        """The currency or percent sign of the first number, which `read` requires of all."""
        if self._plain is not None:
            return ""
        first = self.words.trimmed.filter(matches(self.words.trimmed, r".*\d.*"))[:1]
        return "".join(split_units(first)[1].to_pylist())

    def missing(self) -> Mask:
        """Mark the missing cells."""
        if not self.declared and self._plain is not None:
            return np.asarray(np.isnan(self._plain[1]))
        return np.asarray(self.missing_words[self.words.codes])

    def missing_markers(self) -> list[str]:
        """Return the words, such as NA, that stand for a missing value among other text."""
        with suppress(UnusableColumnError):
            if self._plain is None:
                return sorted(set(self.words.trimmed.filter(self.missing_words).to_pylist()) - {""})
        return []

    def is_empty(self) -> bool:
        first = "" if self.is_typed else self._stored[0].as_py() or ""
        return not any(map(str.isdigit, first)) and bool(self.missing().all())

    def infer(self, kinds: Iterable[Quantity] = PARSERS) -> tuple[Quantity, Floats] | None:
        """Return the first kind that every cell is of, with their values, or None for text."""
        if self.notation.has_numeric_dates:
            with suppress(UnusableColumnError):
                return "date", self.read("date")
        if self._plain is not None:
            return self._plain
        words = self.words.trimmed
        if not self.notation.date_format and any(map(is_plain_text, words[:TRIAL].to_pylist())):
            return None
        for kind in kinds:
            if len(words) > TRIAL and np.isinf(parse(words[:TRIAL], kind, self.notation)).any():
                continue
            if not np.isinf(values := parse(words, kind, self.notation)).any():
                return kind, values[self.words.codes]
        return None

    def read(self, kind: Quantity) -> Floats:
        """Return numbers or days, with NaN for missing cells, or name a cell of another kind."""
        if self._plain is not None and self._plain[0] == kind:
            return self._plain[1]
        values = parse(self.words.trimmed, kind, self.notation)[self.words.codes]
        if (unread := np.isinf(values)).any():
            raise self._unreadable(int(unread.argmax()), kind)
        return values

    def describe(self, row: int) -> str:
        """Say what a cell holds, and where it is."""
        cell = self.take(np.array([row])).text()[0].as_py() or ""
        shown = cell.strip() if self.is_typed else repr(cell.strip()[:80])
        return f"{self.table} has {shown} in column {self.label!r} ({self.place(row)})"

    def error(self, problem: str, *remedies: Remedy) -> UnusableColumnError:
        return UnusableColumnError(Fault(self.label, problem, remedies))

    def unit_error(self, row: int, unit: str) -> UnusableColumnError:
        others = f"are in {unit}" if unit else "have no unit"
        return self.error(f"{self.describe(row)}, but its other numbers {others}", "category")

    @cached_property
    def _stored(self) -> Any:
        try:
            return reduced(self.data)
        except TypeError as error:
            raise self.error(f"column {self.label!r} holds {error}") from None
        except (ValueError, OverflowError, pa.ArrowNotImplementedError) as error:
            raise self.error(f"column {self.label!r} cannot be read ({error})") from None

    @cached_property
    def _plain(self) -> tuple[Quantity, Floats] | None:
        """The kind and the values of cells that need no interpreting. Floats keep their width."""
        data = self._stored
        if not self.is_typed:
            numbers = None if self.has_category_type else plain_numbers(data, self.notation)
            return None if numbers is None else ("number", numbers)
        if data.dtype.kind in "mM":
            return "date" if data.dtype.kind == "M" else "duration", as_days(data)
        return "number", data if data.dtype.kind == "f" else data.astype(float)

    def _unreadable(self, row: int, kind: Quantity) -> UnusableColumnError:
        problem = f"{self.describe(row)}, which is not a {kind}"
        word = self.words.trimmed.take([self.words.codes[row]])
        bare, (unit,) = split_units(word)
        if kind == "number" and matches(bare, LOOKS_LIKE[kind])[0] and unit.as_py() != self.unit:
            return self.unit_error(row, self.unit)
        if kind == "number" and matches(bare, MARKED_NUMBER)[0]:
            return self.error(f"{problem} with these marks", "marks", "category")
        if kind == "date":
            return self.error(f"{problem} such as 2024-01-31", "date format", "category")
        if kind == "duration" and matches(word, LOOKS_LIKE[kind])[0]:
            problem += " or a time with one reading; write them all as hours:minutes:seconds"
        return self.error(problem, "category")


def table_cells(name: str, table: Any) -> list[Cells]:
    """Return the cells of each column of a pandas frame or of a two-dimensional array."""
    if column_names(name, table) is None:
        return [Cells(name, j, values) for j, values in enumerate(table.T)]
    return [Cells(name, label, series) for label, series in table.items()]


def sources(label: Hashable, names: Container[Any]) -> list[Any]:
    """Return the names of the columns that a column is made of, given those that a table has."""
    return [label] if label in names or not isinstance(label, str) else label.split(CROSS)


def crossed(label: Hashable, parts: list[Cells]) -> Cells:
    """Return the cells of a column, given those of its `sources`."""
    if len(parts) == 1:
        return parts[0]
    words = [*(x.text().cast(TEXT) for x in parts), pa.scalar(CROSS, TEXT)]
    return replace(parts[0], label=label, data=pc.binary_join_element_wise(*words))
