"""A file's columns of cells, which are asked for by name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.arrays import Indices, Mask
from ...reporting.documents import listed
from ...tables.cells import Cells
from ...tables.levels import folded, has_code, tidy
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
    """The data rows of a file, given Arrow arrays by their positions in it, and any labels.

    `place` takes the positions of a column and of a row, and says where that cell is.

    Attributes
    ----------
    names : list of str
        A column without a label is named by its position, from 1, or left out if it is empty.
    index : list of str
        The columns of row labels. R and pandas write them first in a CSV file, without a label.
    numbers : array of int or None
        The rows' positions among the file's, if they are a `part` of those.
    """

    def __init__(
        self,
        path: Path,
        labels: Sequence[str] | None,
        columns: Mapping[int, Any],
        notation: Notation,
        place: Callable[[int, int], str] = lambda _, i: f"data row {i + 1}",
        index: Sequence[str] = (),
    ) -> None:
        self.path, self.has_header = path, labels is not None
        self.numbers: Indices | None = None
        self._n_rows = max(map(len, columns.values()), default=0)
        if not self._n_rows:
            raise ValueError(f"{path} has a header and no rows")
        self._columns: dict[str, list[Cells]] = {}
        self._unnamed: set[str] = set()
        for label, (j, data) in zip_longest(map(tidy, labels or ()), columns.items()):
            name = label or str(j + 1)
            cells = Cells(str(path), name, data, notation, partial(place, j))
            if label or not replace(cells).is_empty():  # The copy takes what is cached with it.
                self._columns.setdefault(folded(name), []).append(cells)
            if not label and self.has_header:
                self._unnamed.add(name)
        if not self._columns:
            raise ValueError(f"{path} is empty")
        self.index = [*map(tidy, index), *self._unnamed.intersection(self.names[:1])]

    def __len__(self) -> int:
        return self._n_rows

    def __contains__(self, name: object) -> bool:
        return folded(str(name)) in self._columns

    @property
    def names(self) -> list[str]:
        return [str(cells.label) for alike in self._columns.values() for cells in alike]

    def cells(self, name: str, declared: bool = False) -> Cells:
        """Return a column, labelled as it is asked for. `declared` makes it a category."""
        self.require([name])
        cells, *others = self._columns[folded(name)]
        if others:
            raise ValueError(f"{self.path} has more than one column named {name!r}; rename them")
        return replace(cells, label=name, declared=declared)

    def require(self, names: Iterable[str]) -> None:
        if absent := [name for name in names if name not in self]:
            raise ValueError(f"{self.path} has no column {absent[0]!r}; it has {self.names}")

    def blank(self, name: str, codes: Collection[Any]) -> int:
        """Make a column's codes missing, if the table has it, and return their number."""
        if name not in self:
            return 0
        is_code = has_code(self.cells(name), codes)
        self._store(name, self.cells(name).data.take(pa.array(np.arange(len(self)), mask=is_code)))
        return int(is_code.sum())

    def release(self, name: str) -> None:
        """Free the memory of a column that will not be asked for again."""
        self._store(name, None)
        if len(self) > MANY_ROWS:
            pa.default_memory_pool().release_unused()

    def part(self, rows: Indices, without: str) -> TableFile:
        """Return some of the rows, without the column that chose them."""
        part = copy(self)
        part._keep(rows)
        part.numbers = rows
        del part._columns[folded(without)]
        return part

    def check_named(self, name: str) -> None:
        """Refuse a column that has cells but no label, as a row with a cell too many makes."""
        if name in self._unnamed and name not in self.index:
            cells = self.cells(name)
            raise ValueError(
                f"column {name} of {self.path} has no name, but a value "
                f"({cells.place(int(cells.missing().argmin()))}). Name it or pass --exclude "
                f"{name}; if the header is further down, pass --skip-rows"
            )

    def drop_totals(self) -> None:
        """Leave out the rows of totals and subtotals."""
        columns = [replace(cells) for alike in self._columns.values() for cells in alike]
        sure, doubtful = find_totals(columns, np.arange(len(self)))
        places = listed(map(columns[0].place, doubtful if len(doubtful) else sure))
        if len(doubtful):
            raise ValueError(f"{self.path} may have totals in {places}; remove them, or {IF_DATA}")
        if len(sure):
            note(f"{self.path} has totals in {places}, which are not counted")
            self._keep(np.delete(np.arange(len(self)), sure))

    def _store(self, name: str, data: Any) -> None:
        self._columns[folded(name)] = [replace(x, data=data) for x in self._columns[folded(name)]]

    def _keep(self, rows: Indices) -> None:
        self._columns = {key: [x.take(rows) for x in own] for key, own in self._columns.items()}
        self._n_rows = len(rows)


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
