"""A file of margins: a row for each column and level, with its value."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...tables.levels import folded, tidy
from ...tables.margins import Margins
from ...tables.text import Notation
from .table import TableFile

HEADINGS = ("column", "level", "value")
LAYOUT = "--margins takes a table with the header column,level,value, where a mean has no level"


def read_margins(table: TableFile, sample: TableFile) -> Margins:
    """Read the columns of these names, or else the table's three columns in this order."""
    names = [name for name in table.names if name not in table.index]
    if all(heading in table for heading in HEADINGS):
        names = list(HEADINGS)
    if len(names) != len(HEADINGS) or (table.has_header and Notation().is_number(names[2:])[0]):
        raise ValueError(f"{table.path} has the header {','.join(table.names)}; {LAYOUT}")
    columns, levels, cells = (table.cells(name) for name in names)
    values = cells.read("number")
    if (blanks := np.isnan(values) | table.cells(names[0], declared=True).missing()).any():
        place = cells.place(int(blanks.argmax()))
        raise ValueError(f"{table.path} lacks a column's name or a value in {place}; {LAYOUT}")

    labels, words = ([tidy(x or "") for x in own.text().to_pylist()] for own in (columns, levels))
    rows: dict[str, list[int]] = {}
    for row, label in enumerate(labels):
        rows.setdefault(folded(label), []).append(row)
    is_mean = levels.missing() | np.array([folded(word) == "mean" for word in words])
    margins: dict[str, Any] = {}
    for first, *others in rows.values():
        if is_mean[first] and not others:
            margins[labels[first]] = values[first]
            continue
        shares = margins[labels[first]] = {}
        for row in (first, *others):
            if not words[row] or words[row] in shares:
                fault = f"the level {words[row]!r} twice" if words[row] else "a row without a level"
                raise ValueError(
                    f"{table.path} has {fault} for {labels[row]!r} ({levels.place(row)})"
                )
            shares[words[row]] = values[row]
    return Margins(dict(x if x[0] in sample else _crossed(*x) for x in margins.items()))


def _crossed(label: str, shares: Any) -> tuple[Any, Any]:
    """Read ``region*sex`` and ``north*f`` as crossed columns and their levels."""
    if "*" not in label or not isinstance(shares, dict):
        return label, shares
    levels = {tuple(map(tidy, level.split("*"))): share for level, share in shares.items()}
    return tuple(map(tidy, label.split("*"))), levels
