"""A column of the tables as the estimators take it, and the options for one that they refuse."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Floats
from ..tables.columns import Column, UnusableColumnError
from ..tables.text import merge_spellings
from .files import TableFile
from .files.table import FALSE, MISSING, TRUE, tidy
from .notes import note

#: A number that --decimal or --thousands would make readable.
MARKED_NUMBER = re.compile(r"[+-]?\d+([.,'’\s]\d{3})*([.,]\d+)?([eE][+-]?\d+)?")
#: The cells of a column of yes and no, and their values.
BOOLEANS = dict.fromkeys(TRUE, 1.0) | dict.fromkeys(FALSE, 0.0) | dict.fromkeys(MISSING, np.nan)


def read_feature(tables: Sequence[TableFile], name: str, categorical: bool) -> list[Any]:
    """Return a column's series in each table: of categories, dates, numbers, or else text."""
    if categorical or any(table.is_categorical(name) for table in tables):
        return _categories(tables, name)
    values = [_numbers_or_dates(table, name) for table in tables]
    unread = [table for table, series in zip(tables, values, strict=True) if series is None]
    words = {table: table.text(name) for table in unread}
    is_boolean = all(map(_is_boolean, words.values()))
    read = {
        table: _booleans(cells) if is_boolean else _text(table, name, cells)
        for table, cells in words.items()
    }
    return [read.get(table, series) for table, series in zip(tables, values, strict=True)]


def read_numbers(table: TableFile, name: str) -> Floats:
    """Return a column that must hold numbers, with NaN for missing cells."""
    numbers = table.numbers(name)
    if np.ma.is_masked(numbers):
        raise ValueError(_first_non_number(table, name))
    return np.asarray(numbers)


def read_quantity(table: TableFile, name: str) -> Any:
    """Return a series of a column that must hold numbers, or yes and no."""
    if np.ma.is_masked(table.numbers(name)) and _is_boolean(cells := table.text(name)):
        return _booleans(cells)
    return pd.Series(read_numbers(table, name), copy=False)


def read_fitted(table: TableFile, name: str, column: Column) -> Any:
    """Return a series of the kind that a model's column had, whatever these cells look like."""
    if column.kind == "category":
        return _fitted_levels(table, name, column.levels)
    if column.kind != "date":
        values = read_quantity(table, name)
        return values if column.kind == "number" else pd.to_timedelta(values, "D")
    if (dates := table.dates(name)) is None:
        dates = _text(table, name, table.text(name))
        _check_dates(column, table, dates)
    return dates


def check_usable(
    tables: Sequence[TableFile], frames: Sequence[Any], repeats: Sequence[Floats]
) -> None:
    """Refuse the columns that the estimators would, in terms of files and options.

    Each frame has some of its table's rows, indexed by position and repeated so often.
    """
    faults = {}
    for name in frames[0].columns:
        try:
            column = Column.of(name, [frame[name] for frame in frames], repeats)
        except UnusableColumnError as error:
            faults[name] = f"column {name!r} {error}{_where(tables, name)}"
            continue
        if column.kind == "date":
            for table, frame in zip(tables, frames, strict=True):
                _check_dates(column, table, frame[name])
    if faults:
        raise ValueError(
            f"{'; '.join(faults.values())}. Fix the cells, or pass --exclude {','.join(faults)!r}; "
            "a column that does hold categories needs --categorical, and dates such as 01/02/2024 "
            "need --date-format"
        )


def _check_dates(column: Column, table: TableFile, cells: Any) -> None:
    """Refuse a cell that is no date, among dates that only the estimators can read."""
    if cells.dtype != object:
        return
    try:
        # With an empty cell in front, the row that the error names is the file's data row.
        column.encode(str(table.path), cells.reindex(range(-1, len(table))))
    except ValueError as error:
        raise ValueError(f"{error}; fix the cell, or give its form with --date-format") from None


def _numbers_or_dates(table: TableFile, name: str) -> Any:
    """Return a series of numbers or of dates, or None if some cell is neither."""
    numbers = table.numbers(name)
    if np.ma.is_masked(numbers):
        return table.dates(name)
    return pd.Series(np.asarray(numbers), copy=False)


def _fitted_levels(table: TableFile, name: str, levels: Sequence[Any]) -> Any:
    """Return each cell's level, its own text if it has none, or None if it is missing."""
    if all(isinstance(level, int | float) for level in levels):  # So that 1 finds the level 1.0.
        return read_quantity(table, name)
    cells, exact = table.text(name), {tidy(str(level)): level for level in levels}
    missing = set(MISSING) - {word.lower() for word in exact}
    words = [None if word.lower() in missing else exact.get(word, word) for word in _words(cells)]
    return _series(cells, words)


def _is_boolean(cells: Any) -> bool:
    return all(word.lower() in BOOLEANS for word in _words(cells))


def _booleans(cells: Any) -> Any:
    values = np.array([BOOLEANS[word.lower()] for word in _words(cells)])
    return pd.Series(values[cells.codes])


def _text(table: TableFile, name: str, cells: Any) -> Any:
    """Return a series of text for the estimators to interpret, with None for missing cells."""
    words = _words(cells)
    if markers := sorted({word for word in words if word and word.lower() in MISSING}):
        note(
            f"{markers} in column {name!r} of {table.path} is taken as missing; "
            "with --categorical it is a level"
        )
    return _series(cells, [None if word.lower() in MISSING else word for word in words])


def _categories(tables: Sequence[TableFile], name: str) -> list[Any]:
    """Return series of categories. Their spellings are merged here, as those of text would be."""
    columns = [table.text(name) for table in tables]
    texts = [_series(cells, [word or None for word in _words(cells)]) for cells in columns]
    merged = merge_spellings([text.value_counts().to_dict() for text in texts])
    levels = {other: level for level, others in merged.items() for other in others}
    for level, others in sorted(merged.items()):
        if others:
            note(f"in column {name!r}, {others} is taken as {level!r}")
    return [
        _series(cells, [levels.get(word, word) or None for word in _words(cells)]).astype(
            "category"
        )
        for cells in columns
    ]


def _words(cells: Any) -> list[str]:
    """Return a categorical's distinct cells, tidied."""
    return [tidy(word) for word in cells.categories]


def _series(cells: Any, words: Sequence[str | None]) -> Any:
    """Return a series with a word in place of each distinct cell. Equal cells share one string."""
    return pd.Series(np.array(words, dtype=object)[cells.codes], dtype=object, copy=False)


def _where(tables: Sequence[TableFile], name: str) -> str:
    """Point to the first cell that keeps a column from being numbers, if it was meant to be."""
    for table in tables:
        numbers = table.numbers(name)
        if np.ma.is_masked(numbers):
            first = table.text(name)[int(np.argmax(numbers.mask))]
            if np.isfinite(numbers).any() or MARKED_NUMBER.fullmatch(first.strip()):
                return f" ({_first_non_number(table, name)})"
    return ""


def _first_non_number(table: TableFile, name: str) -> str:
    row = int(np.argmax(table.numbers(name).mask))
    cell = table.text(name)[row].strip()
    found = f"{table.path} has {cell!r} in column {name!r}, data row {row + 1}"
    if MARKED_NUMBER.fullmatch(cell):
        return f"{found}; pass --decimal or --thousands with the marks that its numbers have"
    return f"{found}, which is not a finite number"
