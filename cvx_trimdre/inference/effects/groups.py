"""An estimate for each level of a column."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ...data.arrays import Floats, Mask
from ...tables.cells import Cells
from ...tables.columns import Column

#: Each group takes a fit of its own. A column with more values is a measurement.
MAX_GROUPS = 200
FIGURES = ["estimate", "std_error", "low", "high"]


@dataclass(frozen=True)
class Groups:
    """A column's levels by their encoded values, and its values in each sample that has it."""

    label: Hashable
    levels: dict[float, Any]
    values: dict[int, Floats]

    @classmethod
    def read(cls, cells: dict[int, Cells], weights: Sequence[Floats]) -> Groups:
        """Find the levels of the rows whose weight is not 0. A missing value is in no group."""
        column, encoded = Column.learn(list(cells.values()), [np.sign(weights[i]) for i in cells])
        values = {
            i: np.where(weights[i] > 0, x, np.nan) for i, x in zip(cells, encoded, strict=True)
        }
        found = np.unique(np.concatenate(list(values.values())))
        found = found[~np.isnan(found)]
        if not 0 < len(found) <= MAX_GROUPS:
            raise ValueError(
                f"by names {column.label!r}, which has {len(found):,} values, but there must be "
                f"from 1 to {MAX_GROUPS} groups; put its values in bands"
            )
        levels = {x: _level(column, x, cells, values) for x in found.tolist()}
        if all(isinstance(level, Real) for level in levels.values()):  # Categories sort as text.
            levels = dict(sorted(levels.items(), key=lambda item: item[1]))
        return cls(column.label, levels, values)

    def table(self, answer: Callable[[dict[int, Mask]], Sequence[Any]], progress: bool) -> Any:
        """Return a frame with a row for each level, given the answer for the rows in a group."""
        lines = []
        for value in tqdm(self.levels, "Groups", unit="group", disable=not progress):
            members = {side: x == value for side, x in self.values.items()}
            try:
                lines.append([*answer(members)[: len(FIGURES)], ""])
            except ValueError as error:
                lines.append([*[np.nan] * len(FIGURES), str(error)])
        index = pd.Index(list(self.levels.values()), name=self.label)
        return pd.DataFrame(lines, index, [*FIGURES, "note"])


def _level(column: Column, value: float, cells: dict[int, Cells], values: dict[int, Floats]) -> Any:
    """Return a level as the tables have it: a number as a number, and text in its main spelling."""
    side = next(side for side, x in values.items() if value in x)
    row, data = int(np.argmax(values[side] == value)), cells[side].data
    cell = data.iloc[row] if isinstance(data, pd.Series) else cells[side].text()[row].as_py()
    return column.levels[int(value)] if column.levels and isinstance(cell, str) else cell
