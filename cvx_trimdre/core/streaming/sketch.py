"""A few of a sample's rows, drawn by their importance, and sums over all the others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.arrays import Floats, Indices
from ...data.matrices.blocks import OTHER_ROWS, Block
from ...data.matrices.matrix import Dense
from ...data.rounding import SUM_ROUNDING
from ...data.weights import draw_rows, normalised
from ..sample import Sample

#: `rate_for` is content with this share of the rows wanted. It needs several rounds only where a
#: few rows have nearly all the importance.
NEARLY, RATE_ROUNDS = 0.9, 20
#: A row's ticket is below the first number. The second is that over the golden ratio, whose
#: multiples spread evenly over any stretch or stride of rows.
TICKETS, GOLDEN = 2**32, 2654435769


class DrawnRows(NamedTuple):
    """Rows with their own weights, and how many each stands for: 1 if it was sure to be drawn."""

    rows: Floats
    weights: Floats
    multiples: Floats

    @classmethod
    def of(cls, sample: Sample, size: int) -> DrawnRows:
        drawn, shares = draw_rows(sample.weights, size)
        rows, counts = np.unique(drawn, return_counts=True)
        shares = counts * shares[counts.cumsum() - 1]
        return cls(sample.rows.block(rows), sample.weights[rows], shares / sample.weights[rows])

    @property
    def sample(self) -> Sample:
        """The rows, weighted to stand for all."""
        return Sample(Dense(self.rows), normalised(self.weights * self.multiples))

    def rate_for(self, size: int, importance: Floats) -> float:
        """Return the rate that holds about `size` rows, given these rows' importance."""
        if self.multiples.sum() <= size or not importance.any():
            return math.inf
        rate = size / (self.multiples @ importance)
        for _ in range(RATE_ROUNDS):
            expected = self.multiples @ np.minimum(rate * importance, 1)
            if expected > NEARLY * size:
                break
            rate *= size / expected
        return float(rate)


class Held(NamedTuple):
    """Rows that are held one by one, with their numbers and their own weights.

    A row is held if its key, a uniform number over its importance, is below the sketch's rate.
    Each has `loads`: what it adds to each of the sketch's groups, were it folded into them.
    """

    rows: Floats
    numbers: Indices
    weights: Floats
    importance: Floats
    keys: Floats
    loads: Floats

    def take(self, chosen: Indices | slice) -> Held:
        return Held(*(field[chosen] for field in self))  # type: ignore[arg-type]

    def positions_in(self, block: Block) -> Indices:
        """Find these rows in their block, which a shuffle may since have put in another order."""
        numbered = self.numbers - block.start
        rows, weights = block.rows.block(numbered), block.weights[numbered]
        if _are_same(rows, self.rows) and _are_same(weights, self.weights):
            return numbered
        own = np.column_stack([self.rows, self.weights])
        everyone = np.column_stack([block.rows.block(), block.weights])
        found: Indices = _occurrences(everyone).get_indexer(_occurrences(own))
        if found.min() < 0:
            raise ValueError(OTHER_ROWS.format(name="a sample"))
        return found


def _are_same(x: Floats, y: Floats) -> bool:
    """Equality, which is usual, takes a tenth as long to test as closeness."""
    return np.array_equal(x, y) or np.allclose(x, y, rtol=SUM_ROUNDING, atol=0)


def _occurrences(rows: Floats) -> Any:
    """Label each row by its values, and by how many rows before it have the same."""
    import pandas as pd

    keys = pd.util.hash_pandas_object(pd.DataFrame(rows), index=False)
    return pd.MultiIndex.from_arrays([keys, keys.groupby(keys).cumcount()])


class Sketch(NamedTuple):
    """The rows held, and for each group of the others, their total load and ``Σ load·row``."""

    held: Held
    rate: float
    masses: Floats
    moments: Floats

    @classmethod
    def of(
        cls, block: Block, importance: Floats, rate: float, loads: list[Floats], turn: int = 0
    ) -> Sketch:
        """Hold each row with the chance ``rate·importance``. The `loads` are overwritten.

        Each `turn` draws other rows, so that one model's errors are not those of the last.
        """
        tickets = _tickets(block.span, turn)
        chosen = (tickets < rate * TICKETS * importance).nonzero()[0]
        held = Held(
            rows=block.rows.block(chosen),
            numbers=block.start + chosen,
            weights=block.weights[chosen],
            importance=importance[chosen],
            keys=tickets[chosen] / TICKETS / importance[chosen],
            loads=np.array([load[chosen] for load in loads]).T,
        )
        for load in loads:
            load[chosen] = 0
        moments = np.array([block.rows.transposed_times(load) for load in loads])
        return cls(held, rate, np.array([load.sum() for load in loads]), moments)

    @classmethod
    def merge(cls, parts: Sequence[Sketch], size: int) -> Sketch:
        """Join sketches, and lower the rate until at most `size` rows are held."""
        held = Held(*map(np.concatenate, zip(*(part.held for part in parts), strict=True)))
        rate = min(part.rate for part in parts)
        masses = np.sum([part.masses for part in parts], axis=0)
        moments = np.sum([part.moments for part in parts], axis=0)
        if len(held.keys) > size:
            rate = min(rate, float(np.partition(held.keys, size)[size]))
        if len(folded := np.flatnonzero(held.keys >= rate)):
            masses += held.loads[folded].sum(axis=0)
            moments += held.loads[folded].T @ held.rows[folded]
            held = held.take(np.flatnonzero(held.keys < rate))
        return cls(held, rate, masses, moments)

    @property
    def draw(self) -> DrawnRows:
        multiples = np.maximum(1 / (self.rate * self.held.importance), 1)
        return DrawnRows(self.held.rows, self.held.weights, multiples)

    def folded(self) -> tuple[Sample, Indices]:
        """Return the held rows and then the mean of each group that has any, and those groups."""
        groups = np.flatnonzero(self.masses)
        rows = np.vstack([self.held.rows, self.moments[groups] / self.masses[groups, None]])
        return Sample(Dense(rows), np.concatenate([self.held.weights, self.masses[groups]])), groups


def _tickets(span: slice, turn: int) -> NDArray[np.uint32]:
    """Return a uniform whole number for each row, far faster than a random generator would."""
    first = (span.start + 1 + turn) * GOLDEN % TICKETS
    return np.arange(span.stop - span.start, dtype=np.uint32) * np.uint32(GOLDEN) + np.uint32(first)
