"""A file's columns of cells, which are asked for by name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from copy import copy
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.arrays import Indices, Mask
from ...reporting.documents import listed
from ...tables.cells import Cells
from ...tables.codes import has_code
from ...tables.levels import folded, tidy
from ...tables.text import Notation, matches
from ...tables.totals import IF_DATA, find_totals
from ..printing import note
from .dialect import HEAD_ROWS

#: Rows from which a column is worth handing back to the system. Arrow would keep its memory.
MANY_ROWS = 100_000
#: How a note below a table starts.
FOOTNOTE = r"(?s)((data )?sources?|(foot)?notes?|copyright)\b.*|[*†©].*"
#: A last row's only cell may be a note if it has this many words, and more than any cell above.
SENTENCE = 3


class TableFile:
    """The data rows of a file.

    Parameters
    ----------
    labels : list of str, or None for a file without a header
        A column without a label is named by its position, from 1.
    columns : list of Arrow arrays or pandas series
    place : callable
        Takes the positions of a row and of a column, and says where that cell is in the file.
    index : list of str
        The labels of the columns that the file marks as row labels.
    positions : list of int, optional
        Where the columns are in the file, if empty ones between them are left out.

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
        labels: Sequence[str] | None,
        columns: Sequence[Any],
        notation: Notation,
        place: Callable[[int, int], str],
        index: Sequence[str] = (),
        positions: Sequence[int] = (),
    ) -> None:
        self.path, self.has_header = path, labels is not None
        self._columns, self._notation, self._place = list(columns), notation, place
        self._n_rows = len(columns[0]) if columns else 0
        self.numbers: Indices | None = None
        if not self._n_rows:
            raise ValueError(f"{path} has a header and no rows")

        self._labels = [tidy(label) for label in labels or [""] * len(columns)]
        self._numbers = [str(j + 1) for j in positions or range(len(columns))]
        kept = [j for j, x in enumerate(self._labels) if x or not self._cells(j).is_empty()]
        if not kept:
            raise ValueError(f"{path} is empty")
        self.names = [self._name(j) for j in kept]
        self._positions: dict[str, list[int]] = {}
        for name, j in zip(self.names, kept, strict=True):
            self._positions.setdefault(folded(name), []).append(j)

        self.index = [tidy(label) for label in index]
        if self.has_header and not self._labels[kept[0]]:
            self.index.append(self.names[0])

    def __len__(self) -> int:
        return self._n_rows

    def __contains__(self, name: object) -> bool:
        return folded(str(name)) in self._positions

    def cells(self, name: str, declared: bool = False) -> Cells:
        """Return a column, labelled as it is asked for. `declared` makes it a category."""
        return self._cells(self._position(name), name, declared)

    def place(self, name: str, row: int) -> str:
        """Say where a cell is in the file."""
        return self._place(row, self._position(name))

    def blank(self, name: str, codes: Collection[Any]) -> int:
        """Make a column's codes missing, if the table has it, and return their number."""
        if name not in self:
            return 0
        j, is_code = self._position(name), has_code(self.cells(name), codes)
        rows = pa.array(np.arange(len(self)), mask=is_code)
        self._columns[j] = self._columns[j].take(rows)
        return int(is_code.sum())

    def part(self, rows: Indices, without: str) -> TableFile:
        """Return some of the rows, without the column that chose them."""
        part = copy(self)
        part._columns = [column.take(rows) for column in self._columns]
        part._place = lambda i, j: self._place(int(rows[i]), j)
        part._positions = {key: x for key, x in self._positions.items() if key != folded(without)}
        part.names = [name for name in self.names if name in part]
        part.numbers, part._n_rows = rows, len(rows)
        return part

    def release(self, name: str) -> None:
        """Free the memory of a column that will not be asked for again."""
        self._columns[self._position(name)] = None
        if len(self) > MANY_ROWS:
            pa.default_memory_pool().release_unused()

    def check_named(self, name: str) -> None:
        """Refuse a column that has cells but no label, as a row with a cell too many makes."""
        if self.has_header and not self._labels[self._position(name)]:
            cells = self.cells(name)
            raise ValueError(
                f"column {name} of {self.path} has no name, but a value "
                f"({cells.place(int(cells.missing().argmin()))}). Name it or pass --exclude "
                f"{name}; if the header is further down, pass --skip-rows"
            )

    def drop_totals(self) -> None:
        """Leave out the rows of totals and subtotals."""
        kept = sorted(chain.from_iterable(self._positions.values()))
        rows, place = np.arange(len(self)), self._place
        sure, doubtful = find_totals([self._cells(j) for j in kept], rows)
        places = listed(place(row, kept[0]) for row in (doubtful if len(doubtful) else sure))
        if len(doubtful):
            raise ValueError(f"{self.path} may have totals in {places}; remove them, or {IF_DATA}")
        if len(sure):
            note(f"{self.path} has totals in {places}, which are not counted")
            rows = np.delete(rows, sure)
            self._columns = [column.take(rows) for column in self._columns]
            self._n_rows, self._place = len(rows), lambda i, j: place(rows[i], j)

    def _name(self, j: int) -> str:
        return self._labels[j] or self._numbers[j]

    def _position(self, name: str) -> int:
        first, *others = self._positions[folded(name)]
        if others:
            raise ValueError(f"{self.path} has more than one column named {name!r}; rename them")
        return first

    def _cells(self, j: int, name: str | None = None, declared: bool = False) -> Cells:
        data, label, place = self._columns[j], name or self._name(j), self._place
        return Cells(str(self.path), label, data, self._notation, lambda i: place(i, j), declared)


def data_rows(columns: Sequence[Any], numbers: Indices, path: Path) -> tuple[list[Any], Indices]:
    """Return columns of text, and the rows' numbers in the file, without blank rows or a footer."""
    empty = np.flatnonzero(_is_blank(columns[0]))
    for column in columns[1:]:
        if len(empty):
            empty = empty[_is_blank(column.take(empty))]
    filled = np.delete(np.arange(len(numbers)), empty)
    filled = filled[: len(filled) - _footer_rows(columns, filled, numbers, path)]
    if between := np.count_nonzero(empty < filled.max(initial=0)):
        note(f"{path} has {between:,} rows of empty cells, which are not counted")
        return [column.take(filled) for column in columns], numbers[filled]
    return [column[: len(filled)] for column in columns], numbers[: len(filled)]


def _footer_rows(columns: Sequence[Any], filled: Indices, numbers: Indices, path: Path) -> int:
    """Count the last rows that are notes: each has only its first cell, unlike any cell above."""
    tail = filled[-HEAD_ROWS:]
    used = [x for x in columns if not _is_blank(x.take(tail)).all()]
    is_lone = np.all([_is_blank(x.take(tail)) for x in used[1:]], axis=0)
    if len(used) < 2 or not is_lone[-1]:
        return 0
    words = [x.strip() for x in used[0].take(tail).to_pylist()]
    is_note, steps = matches(words, FOOTNOTE), np.diff(numbers[tail])
    for i in range(np.flatnonzero(~is_lone)[-1] + 1, len(tail)):
        if words[i] in words[:i] or Cells("", "", pa.array([words[i]])).infer():
            continue
        found = f"{words[i][:80]!r} (line {numbers[tail[i]]})"
        is_set_off = steps[i - 1] > np.median(steps)
        if is_set_off or (is_note[i] and not is_note[:i].any()):
            note(f"{path} has the footer {found} below its table, which is skipped")
            return len(tail) - int(i)
        if len(words[i].split()) > max(SENTENCE - 1, *(len(x.split()) for x in words[:i])):
            raise ValueError(
                f"{path} ends in a row that has only {found}; remove it if it is a note, or move "
                "it up if it is data"
            )
    return 0


def _is_blank(text: Any) -> Mask:
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(text), ""))
