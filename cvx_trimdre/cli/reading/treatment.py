"""One file that holds both samples, parted by a column."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...tables.cells import Cells
from ...tables.columns import Column
from ..printing import note
from .rows import complete_rows
from .selection import require_columns
from .table import TableFile


def parted(table: TableFile, treatment: str, drop_missing: bool) -> list[TableFile]:
    """Return the treated rows and the others, given COLUMN of yes and no, or COLUMN=LEVEL."""
    name, equals, level = (treatment, "", "") if treatment in table else treatment.partition("=")
    require_columns(table, [name])
    cells = table.cells(name)
    column, (values,) = Column.learn([cells], [np.ones(len(table))])
    known = complete_rows(table, {name: np.isnan(values)}, drop_missing)
    if not known.all():
        note(f"{np.sum(~known):,} rows of {table.path} lack {name!r}, and are left out")
    if equals:
        is_treated = values == column.encode(Cells("--treatment", name, pd.Series([level])))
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
