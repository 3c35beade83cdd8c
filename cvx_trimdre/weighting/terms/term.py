"""A term that was chosen, as a function of any encoded rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ...data.arrays import Floats


@dataclass(frozen=True)
class Atom:
    """A bounded function of one column: linear between the knots, and constant beyond them.

    A step rises between two neighbouring values, and a level's indicator peaks at its position.
    """

    column: int
    knots: tuple[float, ...]
    heights: tuple[float, ...]

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(np.interp(x[:, self.column], self.knots, self.heights))


@dataclass(frozen=True)
class Term:
    """A product of atoms, named in the user's words. It is `fill` where a cell is missing."""

    name: str
    factors: tuple[Atom, ...]
    fill: float = 0.0

    def __call__(self, x: Floats) -> Floats:
        return np.nan_to_num(self.product(x), copy=False, nan=self.fill)

    def product(self, x: Floats) -> Floats:
        """Return its value in each row, and NaN where one of its columns is missing."""
        return reduce(np.multiply, (factor(x) for factor in self.factors))

    @property
    def columns(self) -> list[int]:
        return [factor.column for factor in self.factors]
