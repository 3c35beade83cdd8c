"""A file of coefficients, as MATLAB, R and Julia write them."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np

from ...data.arrays import Floats
from ...tables.levels import folded
from ...tables.text import Notation
from .dialect import Dialect


def read_delta(path: Path, names: list[str]) -> Floats:
    """Read a row or a column of numbers, in the features' order or labelled with their names."""
    pairs = _labelled_cells(_read_rows(path))
    if len(pairs) != len(names) or not all(len(x) <= 2 and _is_number(x[-1]) for x in pairs):
        raise ValueError(
            f"{path} must hold {len(names)} numbers with decimal points, one per feature: a row "
            "separated by commas or tabs, or one number a line, with any labels first"
        )
    delta = np.array([float(pair[-1]) for pair in pairs])
    labels = [folded(pair[0]) for pair in pairs if len(pair) == 2]
    keys = [folded(name) for name in names]
    if sorted(labels) == sorted(keys):
        return delta[[labels.index(key) for key in keys]]
    numbers = range(1, len(names) + 1)
    # Without names, R labels rows 1, 2, … and columns V1, V2, …
    if labels in ([], [f"{i}" for i in numbers], [f"v{i}" for i in numbers]):
        return delta
    raise ValueError(f"{path} labels its numbers {labels}, but the features are {names}")


def _read_rows(path: Path) -> list[list[str]]:
    try:
        lines = [line for line in Dialect().decode(path.read_bytes()).splitlines() if line.strip()]
        rows = [row for row in csv.reader(lines, delimiter=Dialect().separator(lines)) if any(row)]
    except (UnicodeError, csv.Error) as error:
        raise ValueError(f"{path} is not a CSV file in UTF-8 ({error})") from None
    if not rows:
        raise ValueError(f"{path} is empty")
    if len({len(row) for row in rows}) > 1:
        raise ValueError(f"the lines of {path} have different numbers of cells")
    return rows


def _labelled_cells(rows: list[list[str]]) -> list[list[str]]:
    """Return a list for each coefficient, of any label and then its cell."""
    is_row = len(rows) <= 2 and all(map(_is_number, rows[-1]))
    if is_row:
        rows = [list(column) for column in zip(*rows, strict=True)]
    has_heading = not rows[0][0] or not _is_number(rows[0][-1])
    return rows[1:] if has_heading else rows


def _is_number(cell: str) -> bool:
    return bool(Notation().is_number([cell.strip()])[0])
