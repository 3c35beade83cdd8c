"""One pass over each sample at a given δ: the terms of P, and a sketch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...data.arrays import Floats, Indices
from ...data.matrices.blocks import Block
from ...data.matrices.matrix import Matrix
from .sketch import Sketch

#: Log ratios are cut off here, so that sums of their exponentials times a row stay finite.
LARGEST_LOG = 300.0
#: A far numerator row near the level has a large kink, and counts up to this many times more.
MOST_BOOST = 300.0
#: A far denominator row counts as if it had at least this ratio, since a step may raise its own.
LEAST_RATIO = 0.1


class Scan(NamedTuple):
    """A sketch, and the largest score δ·f.

    For the numerator it also has ``Σ a·min(score, level)``, and the weight that the tied rows keep
    and do not keep. For the denominator it has the mass of the rows that are too faint to count.
    """

    sketch: Sketch
    top: float
    capped: float = 0.0
    tied: Floats = np.zeros(2)
    faint: float = 0.0

    @classmethod
    def merge(cls, parts: Sequence[Scan], size: int) -> Scan:
        sketches, tops, capped, tied, faint = zip(*parts, strict=True)
        sketch = Sketch.merge(sketches, size)
        return cls(sketch, max(tops), sum(capped), np.sum(tied, axis=0), sum(faint))


@dataclass(frozen=True)
class KeepRule:
    """The share of its weight that any numerator row keeps, as a function of the row.

    It is 1 below the level and 0 above it. Within `width` of it, rows tie, and keep
    ``expit(tilt·f + offset)``.
    """

    delta: Floats
    level: float
    width: float
    tilt: Floats
    offset: float

    def shares(self, rows: Matrix, scores: Floats) -> tuple[Floats, Indices]:
        """Return each row's share, and the rows that tie."""
        is_below = scores < self.level - self.width
        shares: Floats = is_below.astype(float)
        tied = ((scores <= self.level + self.width) ^ is_below).nonzero()[0]
        if not self.tilt.any():
            shares[tied] = expit(self.offset)
        elif 2 * len(tied) > len(scores):
            shares[tied] = expit(rows.times(self.tilt)[tied] + self.offset)
        elif len(tied):  # So few are quicker to pick out first.
            shares[tied] = expit(rows.view_rows(tied).times(self.tilt) + self.offset)
        return shares, tied


@dataclass(frozen=True)
class NumeratorPass:
    """Fold the numerator into the weight that a rule keeps and the rest, but for the rows held.

    Rows are held in inverse proportion to their distance from the level, taken to lie between
    `reach`, by which the next step may move a score, and `farthest`. With `scale`, far rows are
    favoured too, since a step moves them further. `record` takes every row's score and share.
    """

    rule: KeepRule
    reach: float
    farthest: float
    scale: Floats | None = None
    rate: float = math.inf
    record: Floats | None = None
    turn: int = 0

    def importance(self, rows: Matrix, scores: Floats, weights: Floats) -> Floats:
        distances = np.abs(scores - self.rule.level)
        if self.scale is None:
            return weights / distances.clip(self.reach, self.farthest, out=distances)
        sizes = np.sqrt(rows.mean_squares(self.scale)).clip(1)
        boosts = np.where(distances < self.farthest * sizes, sizes.clip(None, MOST_BOOST), 1.0)
        reached = np.minimum(distances.clip(self.reach), self.farthest * sizes)
        return np.asarray(weights * boosts * sizes / reached)

    def __call__(self, block: Block) -> Scan:
        scores = block.rows.times(self.rule.delta)
        shares, tied = self.rule.shares(block.rows, scores)
        if self.record is not None:
            self.record[0, block.span], self.record[1, block.span] = scores, shares
        kept = shares * block.weights
        dropped = block.weights - kept
        tied_weights = np.array([kept[tied].sum(), dropped[tied].sum()])
        importance = self.importance(block.rows, scores, block.weights)
        sketch = Sketch.of(block, importance, self.rate, [kept, dropped], self.turn)
        capped = block.weights @ np.minimum(scores, self.rule.level)
        return Scan(sketch, _top(scores, block), float(capped), tied_weights)


@dataclass(frozen=True)
class DenominatorPass:
    """Fold the denominator under ``b·exp(δ·f − origin)``, where `origin` is a guess of A(δ).

    Rows are held by that mass. With `scale`, far rows are favoured too, which costs a product.
    Rows of a ratio below `floor` get no mass: where the optimum is not attained, as when the
    numerator lacks a level, only a π that is exactly 0 there is feasible.
    """

    delta: Floats
    origin: float
    scale: Floats | None = None
    floor: float = 0.0
    rate: float = math.inf
    record: Floats | None = None
    turn: int = 0

    def masses(self, scores: Floats, weights: Floats) -> tuple[Floats, float]:
        """Return each row's mass, and the total that the faint rows would have had."""
        masses = scores - self.origin
        if masses.max() > LARGEST_LOG:
            masses.clip(None, LARGEST_LOG, out=masses)
        np.exp(masses, out=masses)
        if not masses.min() < self.floor:
            masses *= weights
            return masses, 0.0
        faint = (masses < self.floor).nonzero()[0]
        masses *= weights
        lost, masses[faint] = float(masses[faint].sum()), 0
        return masses, lost

    def importance(self, rows: Matrix, masses: Floats, weights: Floats) -> Floats:
        if self.scale is None:
            return masses
        return masses + rows.mean_squares(self.scale) * np.maximum(masses, LEAST_RATIO * weights)

    def __call__(self, block: Block) -> Scan:
        scores = block.rows.times(self.delta)
        if self.record is not None:
            self.record[block.span] = scores
        masses, faint = self.masses(scores, block.weights)
        importance = self.importance(block.rows, masses, block.weights)
        sketch = Sketch.of(block, importance, self.rate, [masses], self.turn)
        return Scan(sketch, _top(scores, block), faint=faint)


def _top(scores: Floats, block: Block) -> float:
    """Return the largest score of a row that is present."""
    if block.weights[best := scores.argmax()]:
        return float(scores[best])
    return float(scores.max(where=block.weights > 0, initial=-math.inf))
