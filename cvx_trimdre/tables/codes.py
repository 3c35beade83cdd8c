"""Cells that a plan calls codes for an unknown value. They are made blank before they are read."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..data.arrays import Mask
from .cells import Cells
from .levels import positions

Codes: TypeAlias = Mapping[Hashable, Collection[Any]]


def has_code(cells: Cells, codes: Collection[Any]) -> Mask:
    """Mark the cells that hold any of the codes, in any spelling."""
    if cells.is_typed and all(isinstance(x, Real) for x in codes):  # This is far quicker.
        _, values = cells.infer() or ("", np.zeros(0))
        return np.isin(values, np.array(list(codes), values.dtype))
    places = positions(cells.words.distinct.to_pylist(), [str(x) for x in dict.fromkeys(codes)])
    return np.asarray((places >= 0)[cells.words.codes])


def blanked(name: str, table: Any, codes: Codes | None) -> Any:
    """Return a data frame with its codes made missing, and any other table as it is."""
    if not (codes and isinstance(table, pd.DataFrame) and table.columns.is_unique):
        return table
    table = table.copy(deep=False)
    for label in (x for x in codes if x in table):
        table[label] = table[label].mask(has_code(Cells(name, label, table[label]), codes[label]))
    return table
