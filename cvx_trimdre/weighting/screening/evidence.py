"""Whether a region belongs to one sample, judged by the share of each sample that lies in it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from ...data.arrays import Floats, Indices, Mask
from ...tables.encoding import Encoding
from ...tables.samples import Samples
from ...tables.table import Table
from ..thresholds import LEAST_ROWS, SIGNIFICANCE
from .fences import Region
from .screen import Screen

#: A sample dominates a region with this many times the other's share of it. At 5, honest tails
#: of real tables were set aside often enough to double the imbalance.
DOMINANCE = 20.0


class Shares(NamedTuple):
    """The numerator's and the denominator's shares of a region, and their effective sizes."""

    p: float
    q: float
    n_p: float
    n_q: float

    @property
    def rows(self) -> tuple[float, float]:
        """Each share in effective rows. Rounding keeps whole numbers whole."""
        return round(self.p * self.n_p, 6), round(self.q * self.n_q, 6)

    @property
    def lacked(self) -> bool:
        """Whether a sample has no rows in the region, or too few for weights to match it."""
        is_few = self.rows[self.p > self.q] < LEAST_ROWS
        return min(self.p, self.q) == 0 or (is_few and self.dominated())

    def dominated(self, multiple: float = DOMINANCE) -> bool:
        """Whether one share is that multiple of the other, and larger by a binomial test."""
        if self.p < self.q:
            return Shares(self.q, self.p, self.n_q, self.n_p).dominated(multiple)
        most, least = self.rows
        if self.p < multiple * self.q or most == 0:
            return False
        return bool(betainc(most, least + 1, self.n_p / (self.n_p + self.n_q)) < SIGNIFICANCE)

    def outside_overlap(self, shift: float) -> bool:
        """Whether one sample has the region alone, and it shifts a mean by more than chance."""
        standard_error = math.sqrt(1 / self.n_p + 1 / self.n_q)
        return min(self.p, self.q) == 0 and shift > standard_error


class UnusualRows(NamedTuple):
    """Both samples' rows that have a far or a missing cell, with their shares of the whole."""

    x_p: Floats
    x_q: Floats
    a: Floats
    b: Floats
    sizes: tuple[float, float]

    def kept(self, screen: Screen) -> UnusualRows:
        i, j = ~screen.is_outlier(self.x_p), ~screen.is_outlier(self.x_q)
        return UnusualRows(self.x_p[i], self.x_q[j], self.a[i], self.b[j], self.sizes)

    def shares(self, holds: Callable[[Floats], Mask]) -> Shares:
        return Shares(float(self.a @ holds(self.x_p)), float(self.b @ holds(self.x_q)), *self.sizes)

    @property
    def x(self) -> Floats:
        return np.vstack([self.x_p, self.x_q])

    def values_in(self, region: Region) -> Floats:
        cells = [x[region.holds(x), region.column] for x in (self.x_p, self.x_q)]
        return np.unique(np.concatenate(cells))


class Profile(NamedTuple):
    """Both samples: whole, a draw of each, and their rows that have a far or a missing cell.

    The `fenced` screen has each column's ordinary range and far regions, and keeps every row.
    A numerator that may hold nothing but `means` has each number's.
    """

    samples: Samples
    whole: tuple[Table, Table]
    drawn: tuple[Table, Table]
    unusual: UnusualRows
    unusual_places: Sequence[Indices]
    fenced: Screen
    means: Floats | None

    @property
    def encoding(self) -> Encoding:
        return self.samples.encoding

    def reasons(self, screen: Screen) -> list[Indices]:
        """Return every row's reason, with no new search for far cells unless a fence has moved."""
        has_moved = screen.low is not self.fenced.low
        pairs = zip(self.samples.values, self.unusual_places, strict=True)
        return [screen.reasons(x, None if has_moved else rows) for x, rows in pairs]

    @property
    def incomplete(self) -> list[int]:
        """The columns that have a missing cell."""
        return list(np.flatnonzero(np.isnan(self.unusual.x).any(axis=0)).tolist())

    def lacks_blanks(self, column: int) -> bool:
        """Whether one sample has next to none of a column's blanks."""
        return self.unusual.shares(lambda x: np.isnan(x[:, column])).lacked
