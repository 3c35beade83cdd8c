"""A term that was chosen, as a function of any encoded rows."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

import numpy as np

from ...data.arrays import Floats
from ...tables.encoding import Encoding
from ...tables.levels import positions


@dataclass(frozen=True)
class BasisFunction:
    """A bounded function of one column: linear between the knots, and constant beyond them.

    A step rises between two neighbouring values, and a `level`'s indicator peaks at its position.
    """

    column: int
    knots: tuple[float, ...]
    heights: tuple[float, ...]
    label: Hashable
    level: Any | None = None

    def of_encoding(self, encoding: Encoding) -> BasisFunction:
        """Return the same function of another table, whose columns and levels may lie elsewhere."""
        column = encoding.columns[j := encoding.place(self.label)]
        if self.level is None:
            if column.kind == "category":
                raise ValueError(f"the plan has a term in the number {self.label!r}, which is text")
            return replace(self, column=j)
        if not (k := float(positions([str(self.level)], column.levels)[0])) >= 0:
            raise ValueError(
                f"the plan has a term in the level {self.level!r} of {self.label!r}, which the "
                "data lack; leave that term out"
            )
        return replace(self, column=j, knots=(k - 1, k, k + 1))


@dataclass(frozen=True, repr=False)
class Term:
    """A product of basis functions, named in the user's words. It is `fill` if a cell is missing.

    It lowered the deviance of the ratio's or the outcome's regression by its `gain`. Clusters make
    chance's gain `inflation` times a χ².
    """

    name: str
    factors: tuple[BasisFunction, ...]
    fill: float = 0.0
    role: Literal["ratio", "outcome"] = "ratio"
    gain: float | None = None
    inflation: float = 1.0

    def __repr__(self) -> str:
        return f"<term {self.name}>"

    def __call__(self, x: Floats) -> Floats:
        return np.nan_to_num(self.product(x), copy=False, nan=self.fill)

    def product(self, x: Floats) -> Floats:
        """Return its value in each row, and NaN where one of its columns is missing."""
        values = (np.interp(x[:, own.column], own.knots, own.heights) for own in self.factors)
        return np.asarray(reduce(np.multiply, values))

    def of_encoding(self, encoding: Encoding) -> Term:
        return replace(self, factors=tuple(x.of_encoding(encoding) for x in self.factors))

    @property
    def columns(self) -> list[int]:
        return [factor.column for factor in self.factors]

    @property
    def evidence(self) -> str:
        use = "tells the samples apart" if self.role == "ratio" else "predicts the outcome"
        return use if self.gain is None else f"{use}, χ² = {self.gain / self.inflation:,.0f}"
