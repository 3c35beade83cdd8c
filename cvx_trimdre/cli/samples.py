"""The two input tables as data frames with the same columns, and a file of coefficients."""

from __future__ import annotations

import re
from argparse import Namespace
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Floats, Mask
from .reading import FALSE, RAGGED, TRUE, Cells, Dialect, read_column

NUMBER = re.compile(r"[+-]?[\d.,]*\d[.,]?([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Sample:
    """A table's complete rows, and which of its data rows they are."""

    frame: Any
    complete: Mask
    notes: tuple[str, ...] = ()


def read_samples(args: Namespace) -> list[Sample]:
    """Read both tables. Their columns get the numerator's spelling and order."""
    paths = args.numerator, args.denominator
    tables = [_Table(Cells(path, _dialect(args, i)), args.header) for i, path in enumerate(paths)]
    known = tables[1].names | tables[0].names
    for option in ("columns", "exclude", "categorical"):
        if unknown := [name for name in getattr(args, option) if _key(name) not in known]:
            raise ValueError(
                f"--{option} names {unknown[0]!r}, but the columns are {list(known.values())}"
            )
    excluded, categorical = set(map(_key, args.exclude)), set(map(_key, args.categorical))
    wanted = map(_key, args.columns) if args.columns else [*tables[0].names, *tables[1].names]
    chosen = {key: known[key] for key in wanted if key not in excluded}
    if not chosen:
        raise ValueError("--exclude leaves no columns")
    for table in tables:
        table.check_names(chosen, by_choice=bool(args.columns))
    for table in tables:
        if absent := [name for key, name in chosen.items() if key not in table.names]:
            raise ValueError(
                f"{table.path} has no column {absent[0]!r}; it has {list(table.names.values())}. "
                "Choose those that both tables have with --columns or --exclude"
            )
    return [table.sample(chosen, categorical, args.drop_missing) for table in tables]


def _dialect(args: Namespace, table: int) -> Dialect:
    given = {f.name: values for f in fields(Dialect) if (values := getattr(args, f.name))}
    if repeated := [name for name, values in given.items() if len(values) > 2]:
        raise ValueError(f"--{repeated[0].replace('_', '-')} can be given once, or once per table")
    dialect = Dialect(**{name: values[-table] for name, values in given.items()})
    if args.header is False and dialect.sep is None and "," in (dialect.decimal, dialect.thousands):
        raise ValueError("with --no-header and commas inside numbers, give --sep too, such as ';'")
    return dialect


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


class _Table:
    """Cells with a name for each column."""

    def __init__(self, cells: Cells, header: bool | None) -> None:
        self.cells, self.path, self.start = cells, cells.path, int(header is not False)
        first = cells.first_rows[0]
        if len(cells.first_rows) <= self.start:
            raise ValueError(f"{self.path} has a header and no rows")
        lone_column = list(cells.text(0)[:99]) if cells.width == 1 else []
        if any(re.search(r"[;\t|]|,.*,|,\D", x) for x in lone_column):
            raise ValueError(f"{self.path} is not one table: {RAGGED}")
        if lone_column and all(len(x.split()) > 1 for x in lone_column):
            raise ValueError(
                f"{self.path} reads as one column; if spaces separate its cells, pass --sep ' '"
            )
        values = [x for x in first if NUMBER.fullmatch(x) or x.lower() in TRUE + FALSE]
        if header is None and values:
            raise ValueError(
                f"the first row of {self.path} has the value {values[0]!r} where a column's name "
                "should be; pass --no-header if the tables have no names, or --header if it is one"
            )
        self.labels = first if self.start else ("",) * cells.width
        self.names: dict[str, str] = {}
        self.positions: dict[str, list[int]] = {}
        for column, label in enumerate(self.labels):
            # A trailing separator is no column.
            if label or not cells.is_among(column, [""]).all():
                name = label or str(column + 1)
                self.names.setdefault(_key(name), name)
                self.positions.setdefault(_key(name), []).append(column)

    def check_names(self, chosen: dict[str, str], by_choice: bool) -> None:
        """Refuse a chosen column whose name is repeated, or missing from the header."""
        for key in filter(chosen.__contains__, self.names):
            name, (column, *others) = self.names[key], self.positions[key]
            if others:
                raise ValueError(
                    f"{self.path} has more than one column named {name!r}; rename them"
                )
            if self.start and not self.labels[column] and not by_choice:
                raise ValueError(
                    f"column {name} of {self.path} has no name. If it holds row numbers, pass "
                    f"--exclude {name}; if a title stands above the header, pass --skip-rows"
                )

    def sample(self, chosen: dict[str, str], categorical: set[str], drop_missing: bool) -> Sample:
        frame = pd.DataFrame(
            {
                name: read_column(
                    self.cells, self.positions[key][0], self.start, name, key in categorical
                )
                for key, name in chosen.items()
            }
        )
        missing = frame.isna()
        complete = ~missing.any(axis=1).to_numpy()
        if not complete.all() and not (drop_missing and complete.any()):
            name = missing.sum().idxmax()
            raise ValueError(
                f"{self.path} has empty or NA cells in column {name!r} ({missing[name].sum()} of "
                f"{len(frame)}, first in data row {missing[name].argmax() + 1}); fill them, or "
                f"pass --exclude {name!r}"
                + (", or --drop-missing to leave such rows out")
                * bool(complete.any())
            )
        return Sample(frame[complete], complete, tuple(self.cells.notes()))


def read_delta(path: Path, names: list[str]) -> Floats:
    """Read coefficients as MATLAB, R and Julia write them: a row or a column, perhaps labelled."""
    try:
        cells = Cells(path, Dialect())
    except ValueError as error:  # Its remedy would name options that apply to the samples only.
        cause = re.split("[:;] ", str(error))[0]
        raise ValueError(f"{cause}; write the coefficients as CSV, or one number a line") from None
    grid: Any = np.column_stack([cells.text(column) for column in range(cells.width)])
    grid = grid[:, (grid != "").any(axis=0)]  # A trailing separator is no column.
    if grid.shape[1] == 1:  # `save -ascii` and `write` separate by runs of spaces.
        grid = np.array([" ".join(grid[:, 0]).split()]).T
    is_number = np.vectorize(_is_float)
    if grid.shape[1] > 1 and len(grid) <= 2 and is_number(grid[-1]).all():
        grid = grid.T
    if not is_number(grid[:, -1]).any():  # The labels come second.
        grid = grid[:, ::-1]
    if not is_number(grid[0, -1]) or (grid.shape[1] == 2 and not grid[0, 0]):
        grid = grid[1:]
    keys = list(map(_key, names))
    if grid.shape not in ((len(keys), 1), (len(keys), 2)) or not is_number(grid[:, -1]).all():
        raise ValueError(
            f"{path} must hold {len(keys)} numbers, one per feature, as a CSV row or column with "
            f"decimal points; it has {int(np.sum(is_number(grid))) if grid.size else 0} numbers in "
            f"{grid.shape[0]} × {grid.shape[1]} cells"
        )
    delta, labels = grid[:, -1].astype(float), list(map(_key, grid[:, 0]))
    if grid.shape[1] == 2 and sorted(labels) == sorted(keys):
        return np.asarray(delta[[labels.index(key) for key in keys]])
    numbered = [
        [f"{x}{i + first}" for i in range(len(keys))] for x in ("", "v", "x") for first in (0, 1)
    ]
    if grid.shape[1] == 2 and labels not in numbered:
        raise ValueError(f"{path} labels its numbers {labels}, but the features are {names}")
    return np.asarray(delta)


def _is_float(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)", text.lower()))
