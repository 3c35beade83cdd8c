"""A smaller numerator: the rows near the threshold, and the mean of those on either side of them.

Its P is at most the whole's, and equal wherever no other row has crossed the threshold. Any of its
w lifts to one of the whole with the same v, by giving each row of a side the same share.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Indices, Mask
from ...data.matrices.blocks import ArrayBlocks, Block
from ...data.matrices.matrix import Dense, Matrix
from ..sample import Sample
from .sketch import moment


class Margin(NamedTuple):
    """The scores δ·f within `width` of `level`."""

    delta: Floats
    level: float
    width: float

    def sides(self, rows: Matrix) -> tuple[Mask, Mask]:
        """Mark the rows that are clearly below the level, and those clearly above it."""
        n = rows.shape[0]
        if self.level == np.inf:
            return np.ones(n, dtype=bool), np.zeros(n, dtype=bool)
        scores = rows.times(self.delta)
        return scores < self.level - self.width, scores > self.level + self.width


#: Where nothing is trimmed, the numerator is its mean, at any δ.
EVERY_ROW_KEPT = Margin(np.zeros(0), np.inf, 0.0)


@dataclass(frozen=True)
class Band:
    """The `sample`, which begins with the whole's rows `numbers` and ends with the sides' means."""

    sample: Sample
    numbers: Indices
    #: The whole's rows below the margin, and which of the two sides have any row.
    is_below: Mask
    sides: Indices

    @classmethod
    def of(cls, whole: ArrayBlocks, margin: Margin) -> Band:
        """Read the whole once."""
        parts = whole.map(partial(_Part.of, margin))
        rows, numbers, is_below, masses, moments = zip(*parts, strict=True)
        mass, near = np.sum(masses, axis=0), np.concatenate(numbers)
        sides = np.flatnonzero(mass)
        means = np.sum(moments, axis=0)[sides] / mass[sides, None]
        matrix = Dense(np.concatenate([*rows, means]), bound=whole.entry_bound)
        sample = Sample(matrix, np.concatenate([whole.weights[near], mass[sides]]))
        return cls(sample, near, np.concatenate(is_below), sides)

    def lifted(self, w: Floats, weights: Floats) -> Floats:
        """Return the w of the whole, whose rows have these weights."""
        n, shares = len(self.numbers), np.zeros(2)
        shares[self.sides] = w[n:] / self.sample.weights[n:]
        whole: Floats = np.where(self.is_below, shares[0], shares[1])
        whole *= weights
        whole[self.numbers] = w[:n]
        return whole


class _Part(NamedTuple):
    """One block's rows within the margin, and each side's weight and ``Σ weight·row``."""

    rows: Floats
    numbers: Indices
    is_below: Mask
    masses: list[float]
    moments: list[Floats]

    @classmethod
    def of(cls, margin: Margin, block: Block) -> _Part:
        is_below, is_above = margin.sides(block.rows)
        near = (is_below == is_above).nonzero()[0]
        loads = block.weights * is_below, block.weights * is_above
        masses, moments = [x.sum() for x in loads], [moment(block.rows, x) for x in loads]
        return cls(block.rows.block(near), block.start + near, is_below, masses, moments)
