"""The files' columns as encoded samples, with what goes wrong worded in terms of options."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.weights import with_absent_rows
from ...tables.cells import Cells, crossed, sources
from ...tables.columns import Column
from ...tables.encoding import Encoding
from ...tables.faults import IN_COMMAND, UnusableColumnError
from ...tables.samples import Reading, Samples
from ..printing import note, with_progress
from .margins import read_margins
from .rows import FileRows, complete_rows, read_rows
from .selection import Selection
from .table import TableFile

CATEGORICAL = "a column that does hold categories needs --categorical"


class FileSamples(NamedTuple):
    """The encoded rows that are used, and each file's rows."""

    samples: Samples
    rows: Sequence[FileRows]

    @property
    def n_cells(self) -> int:
        return sum(values.size for values in self.samples.values)


def read_samples(
    tables: Sequence[TableFile],
    selection: Selection,
    reading: Reading,
    keep_emptied: bool,
    progress: bool | None,
) -> FileSamples:
    """Learn the encoding of two tables, and encode them. Their features' cells are released.

    A column that is empty in either table is left out, or with `keep_emptied` one that is in both.
    """
    with _offering_exclude():
        names = _filled(tables, selection, keep_emptied)
    rows = [
        read_rows(table, selection, reading.counted, _dropped(table, names, selection))
        for table in tables
    ]
    repeats = [with_absent_rows(reading.repeats(own.weights), own.used) for own in rows]
    markers: dict[str, list[tuple[str, list[str]]]] = {}

    def columns() -> Iterator[list[Cells]]:
        for name in with_progress(names, "Encoding", "column", progress):
            cells = [table.cells(name, selection.is_categorical(name)) for table in tables]
            yield cells
            markers[name] = [(x.table, x.missing_markers()) for x in cells]
            for table in tables:
                table.release(name)

    with _offering_exclude():
        encoding, values = Encoding.learn(columns(), len(names), repeats)
    for j in encoding.categories:
        _note_levels(encoding.columns[j], markers[names[j]], selection)
    if reading.complete:
        for table, x in zip(tables, values, strict=True):
            complete_rows(table, _blanks(names, x), selection.drop_missing)
    used = [own.only_used(x) for own, x in zip(rows, values, strict=True)]
    return FileSamples(reading.samples(encoding, used, [own.weights for own in rows]), rows)


def read_with_margins(
    tables: Sequence[TableFile], selection: Selection, reading: Reading
) -> FileSamples:
    """Read the first table as margins, and encode those columns of the second."""
    if selection.columns or selection.exclude:
        raise ValueError("--margins chooses the columns, so leave out --columns and --exclude")
    table = tables[1]
    selection.check_options([table])
    margins = read_margins(tables[0], table)
    names = [x for label in margins.labels for x in np.atleast_1d(label).tolist()]
    rows = read_rows(table, selection, reading.counted, _dropped(table, names, selection))
    cells = {name: table.cells(name).take(np.flatnonzero(rows.used)) for name in names}
    samples = reading.with_margins(margins, cells, rows.weights)
    return FileSamples(samples, [FileRows(np.zeros(0, dtype=bool), np.zeros(0)), rows])


def read_new_rows(
    table: TableFile, selection: Selection, encoding: Encoding, complete: bool
) -> tuple[Floats, FileRows]:
    """Encode the rows of a table as a model's were. A `complete` model takes only known cells."""
    table.require(name for _, name in selection.special)
    names = _fitted_names(table, selection, encoding)

    def columns() -> Iterator[Cells]:
        for name, column in zip(names, encoding.columns, strict=True):
            yield crossed(name, [table.cells(x) for x in sources(name, table)])
            if column.kind != "category":
                table.release(name)

    values = encoding.encode_cells(columns(), len(table))
    blanks = _blanks(names, values)
    required = blanks.items() if complete or selection.drop_missing else ()
    rows = read_rows(table, selection, False, required)
    for name in names:
        if blanks[name].all():
            note(f"column {name!r} is empty in {table.path}, so the weights cannot match it")
    if complete:
        encoding.check_levels(lambda j: table.cells(names[j]), values, rows.used)
    return rows.only_used(values), rows


@contextmanager
def _offering_exclude() -> Iterator[None]:
    """Say which options would help with features that cannot be used."""
    try:
        yield
    except UnusableColumnError as error:
        labels = [str(fault.label) for fault in error.faults]
        names = ",".join(f'"{label}"' if "," in label else label for label in labels)
        advice = f"Fix the cells, or pass --exclude {names!r}"
        raise ValueError(error.worded(advice, {**IN_COMMAND, "category": CATEGORICAL})) from None


def _filled(tables: Sequence[TableFile], selection: Selection, keep_emptied: bool) -> list[str]:
    """Return the names of the features that are not left out for being empty."""
    names = []
    for name in selection.features(tables):
        declared = selection.is_categorical(name)
        empty = [table.path for table in tables if table.cells(name, declared).is_empty()]
        if not empty or (keep_emptied and len(empty) < len(tables)):
            names.append(name)
        elif selection.columns:
            raise ValueError(f"--columns names {name!r}, which is empty in {empty[0]}")
        else:
            note(f"column {name!r} is empty in {empty[0]}, and is left out")
    if not names:
        raise ValueError("no column has cells in every table")
    return names


def _dropped(
    table: TableFile, names: Sequence[str], selection: Selection
) -> Iterator[tuple[str, Mask]]:
    """Yield each feature's missing cells, if their rows are to be dropped."""
    for name in names if selection.drop_missing else ():
        yield name, table.cells(name, selection.is_categorical(name)).missing()


def _blanks(names: Sequence[str], values: Floats) -> dict[str, Mask]:
    return dict(zip(names, np.isnan(values).T, strict=True))


def _note_levels(
    column: Column, markers: list[tuple[str, list[str]]], selection: Selection
) -> None:
    """Point out words that may be meant as levels of their own, and are not."""
    for path, words in markers:
        if words := [word for word in words if word not in column.levels]:
            note(
                f"{words} in column {column.name!r} of {path} is taken as missing; with "
                "--categorical it is a level"
            )
    if column.spellings and selection.is_categorical(column.name):
        merged = ", ".join(f"{word!r} as {level!r}" for word, level in column.spellings)
        note(f"column {column.name!r} is read with {merged}")


def _fitted_names(table: TableFile, selection: Selection, encoding: Encoding) -> list[str]:
    """Return the names of a model's columns. Those of one that was fitted to arrays go by order."""
    names = [column.name for column in encoding.columns]
    if not encoding.named and not all(name in table for name in names):
        names = selection.features([table])
        if len(names) != len(encoding.columns):
            raise ValueError(
                f"the model's {len(encoding.columns)} columns have no names and go by position, "
                f"but {table.path} has {len(names)}"
            )
    return names
