"""Whether a region belongs to one sample, judged by the share of each sample that lies in it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from scipy.special import betainc

from ...data.arrays import Floats, Mask
from ...tables.table import Table
from .screen import Screen

#: A table has dozens of regions to test, and a clean one should seldom fail any test.
SIGNIFICANCE = 1e-3
#: A sample dominates a region with this many times the other's share of it. At 5, honest tails
#: of real tables were set aside often enough to double the imbalance.
DOMINANCE = 20.0
#: With this many rows of the other sample in it, weights can match a region all the same.
STRAYS = 20


class Shares(NamedTuple):
    """The numerator's and the denominator's shares of a region, and their effective sizes."""

    p: float
    q: float
    n_p: float
    n_q: float

    @property
    def rows(self) -> tuple[float, float]:
        """What each share is worth in rows. Rounding keeps whole numbers whole."""
        return round(self.p * self.n_p, 6), round(self.q * self.n_q, 6)

    @property
    def one_sided(self) -> bool:
        """Whether a sample has no row in the region."""
        return self.p == 0 or self.q == 0

    @property
    def lacked(self) -> bool:
        """Whether a sample has no rows in the region, or only strays."""
        return self.one_sided or (self.dominated() and self.rows[self.p > self.q] < STRAYS)

    def less(self, part: Shares) -> Shares:
        return self._replace(p=self.p - part.p, q=self.q - part.q)

    def dominated(self, multiple: float = DOMINANCE) -> bool:
        """Whether one share is that multiple of the other, and larger by a binomial test."""
        if self.p < self.q:
            return Shares(self.q, self.p, self.n_q, self.n_p).dominated(multiple)
        if self.p < multiple * self.q:
            return False
        most, least = self.rows
        if most == 0:
            return False
        return bool(betainc(most, least + 1, self.n_p / (self.n_p + self.n_q)) < SIGNIFICANCE)

    def lone(self, shift: float) -> bool:
        """Whether one sample has the region alone, and it shifts a mean by more than chance."""
        standard_error = math.sqrt(1 / self.n_p + 1 / self.n_q)
        return self.one_sided and shift > standard_error


class UnusualRows(NamedTuple):
    """Both samples' rows that have a far or a missing cell, with their shares of the whole."""

    x_p: Floats
    x_q: Floats
    a: Floats
    b: Floats
    sizes: tuple[float, float]

    @classmethod
    def of(cls, screen: Screen, p: Table, q: Table) -> UnusualRows:
        i, j = screen.unusual(p.values), screen.unusual(q.values)
        return cls(p.values[i], q.values[j], p.weights[i], q.weights[j], (p.size, q.size))

    def kept(self, screen: Screen) -> UnusualRows:
        i, j = ~screen.is_outlier(self.x_p), ~screen.is_outlier(self.x_q)
        return UnusualRows(self.x_p[i], self.x_q[j], self.a[i], self.b[j], self.sizes)

    def shares(self, holds: Callable[[Floats], Mask]) -> Shares:
        return Shares(float(self.a @ holds(self.x_p)), float(self.b @ holds(self.x_q)), *self.sizes)
