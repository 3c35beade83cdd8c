"""Which of a file's rows are used, and what they have beside their features."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...data.arrays import Floats, Indices, Mask
from ...tables.cells import Cells
from ...tables.columns import Column
from ..printing import note
from .selection import Selection
from .table import TableFile


@dataclass(frozen=True)
class FileRows:
    """`used` and `ids` have an entry for every data row, and the others for each that is used."""

    used: Mask
    weights: Floats
    ids: Any = None
    #: The rows' positions in their file, if it holds both samples.
    numbers: Indices | None = None
    outcomes: Sequence[Cells] = ()
    clusters: Any = None
    strata: Any = None
    by: Cells | None = None

    def only_used(self, values: Floats) -> Floats:
        return values if self.used.all() else values[self.used]


def read_rows(
    table: TableFile, selection: Selection, counted: bool, blanks: Iterable[tuple[str, Mask]]
) -> FileRows:
    """Read a table's weights, ids, outcome and labels, and choose the rows to use.

    `blanks` marks the missing cells of each feature that a row needs.
    """
    weights, ids, required = np.ones(len(table)), None, dict(blanks)
    if selection.weight is not None and selection.weight in table:
        weights = _weights(table, selection.weight, counted)
        required[selection.weight] = np.isnan(weights)
    elif selection.weight is not None:
        note(f"{table.path} has no column {selection.weight!r}, so its rows weigh the same")
    outcomes = [x for x in selection.outcome if x in table and not table.cells(x).is_empty()]
    for name in outcomes if selection.drop_missing else ():
        required[name] = table.cells(name, selection.is_categorical(name)).missing() & (weights > 0)
    for name in filter(None, (selection.cluster, selection.strata)):
        if name in table:
            required[name] = table.cells(name).missing() & (weights > 0)
        else:
            note(f"{table.path} has no column {name!r}, so its rows are not grouped by it")
    used = complete_rows(table, required, selection.drop_missing)
    if not weights[used].any():
        raise ValueError(f"every row of {table.path} has weight 0 in column {selection.weight!r}")
    if selection.id is not None and selection.id in table:
        ids = table.cells(selection.id).text()

    def used_cells(name: str) -> Cells:
        return table.cells(name, selection.is_categorical(name)).take(np.flatnonzero(used))

    named = selection.cluster, selection.strata, selection.by
    cells = [used_cells(x) if x is not None and x in table else None for x in named]
    clusters, strata = (None if x is None else x.text().to_pandas() for x in cells[:2])
    found = list(map(used_cells, outcomes))
    return FileRows(used, weights[used], ids, table.numbers, found, clusters, strata, cells[2])


def parted(table: TableFile, treatment: str, drop_missing: bool) -> list[TableFile]:
    """Return the treated rows and the others, given COLUMN of yes and no, or COLUMN=LEVEL."""
    name, equals, level = (treatment, "", "") if treatment in table else treatment.partition("=")
    cells = table.cells(name)
    column, (values,) = Column.learn([cells], [np.ones(len(table))])
    known = complete_rows(table, {name: np.isnan(values)}, drop_missing)
    if not known.all():
        note(f"{np.sum(~known):,} rows of {table.path} lack {name!r}, and are left out")
    if equals:
        is_treated = values == column.encode(Cells("--treatment", name, pa.array([level])))
    elif not column.levels and np.isin(values[known], (0, 1)).all():
        is_treated = values == 1
    else:
        raise ValueError(
            f"--treatment {name!r} is not yes and no, or 1 and 0; name the treated level, as in "
            f"--treatment '{name}={cells.text()[int(known.argmax())].as_py()}'"
        )
    if not is_treated.any() or is_treated[known].all():
        raise ValueError(f"--treatment {treatment!r} marks all or none of the rows of {table.path}")
    return [table.part(np.flatnonzero(rows), name) for rows in (is_treated, known & ~is_treated)]


def complete_rows(table: TableFile, blanks: dict[str, Mask], drop: bool) -> Mask:
    """Return the rows with no cell missing in these columns. Others are refused, unless dropped."""
    complete = np.ones(len(table), dtype=bool)
    for missing in blanks.values():
        complete &= ~missing
    if complete.all() or (drop and complete.any()):
        return complete
    name = max(blanks, key=lambda name: blanks[name].sum())
    remedy = "pass --drop-missing to leave such rows out" if complete.any() else "leave it out"
    place = table.cells(name).place(int(blanks[name].argmax()))
    raise ValueError(
        f"{table.path} has empty or NA cells in column {name!r} ({blanks[name].sum():,} of "
        f"{len(table):,}, first in {place}); fill them, or {remedy}"
    )


def _weights(table: TableFile, name: str, counted: bool) -> Floats:
    cells = table.cells(name)
    weights = Column(name, unit=cells.unit).encode(cells).astype(float)
    faults = {"a weight must be at least 0": weights < 0}
    if counted:
        faults["--counts takes whole numbers; leave it out for design weights"] = weights % 1 > 0
    for rule, broken in faults.items():
        if broken.any():
            raise ValueError(f"{cells.describe(int(broken.argmax()))}, but {rule}")
    return weights
