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

#: A column with more values than this is a measurement, and makes no groups or levels.
MAX_GROUPS = 200
FIGURES = ["estimate", "std_error", "low", "high", "note"]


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

    def tables(self, answers: Callable[[dict[int, Mask]], list[Any]], progress: bool) -> list[Any]:
        """Return a frame for each outcome, given their answers for the rows in a group."""
        found = [
            answers({side: x == value for side, x in self.values.items()})
            for value in tqdm(self.levels, "Groups", unit="group", disable=not progress)
        ]
        levels = list(self.levels.values())
        return [as_frame(own, levels, self.label) for own in zip(*found, strict=True)]


def as_frame(answers: Sequence[Any], index: list[Any], name: Hashable) -> Any:
    """Return a data frame with a row for each answer."""
    lines = [[getattr(x, figure) for figure in FIGURES] for x in answers]
    return pd.DataFrame(lines, pd.Index(index, name=name), FIGURES)


def _level(column: Column, value: float, cells: dict[int, Cells], values: dict[int, Floats]) -> Any:
    """Return a level as the tables have it: a number as a number, and text in its main spelling."""
    side = next(side for side, x in values.items() if value in x)
    row, data = int(np.argmax(values[side] == value)), cells[side].data
    cell = data.iloc[row] if isinstance(data, pd.Series) else cells[side].text()[row].as_py()
    return column.levels[int(value)] if column.levels and isinstance(cell, str) else cell
