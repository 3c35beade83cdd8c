"""An objective whose rows are read in passes, and what one pass tells of it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from ...data.arrays import Floats
from ...data.matrices.blocks import ArrayBlocks
from ...data.rounding import SUM_ROUNDING
from ..objective import Objective
from .passes import LARGEST_LOG, DenominatorPass, NumeratorPass, Scan
from .sketch import DrawnRows

if TYPE_CHECKING:
    from ...data.matrices.partitions import LazyBlocks

#: Rows per column that are drawn for a start, held near the threshold, and held of the denominator.
#: A model from k rows per column cuts the error in δ by about √k in each pass.
DRAWN, HELD_P, HELD_Q = 100, 120, 400
#: Narrow data gets as many rows as this many columns would, and wide data at least so many each.
LEAST_COLUMNS, LEAST_PER_COLUMN = 20, 10
#: Otherwise no more entries than this are held: 5 MB, of which a pass makes a few copies.
MOST_ENTRIES = 650_000
#: A pass may hold this many times the rows that it aims at, before it folds some.
SPARE = 2


def rows_for(per_column: int, m: int) -> int:
    """Return how many rows of m columns to hold."""
    return min(per_column * max(m, LEAST_COLUMNS), max(MOST_ENTRIES // m, LEAST_PER_COLUMN * m))


@dataclass(frozen=True)
class Stream:
    """Both samples' centred rows, a draw of each, and the objective of the drawn rows."""

    p: ArrayBlocks | LazyBlocks
    q: ArrayBlocks | LazyBlocks
    draws: tuple[DrawnRows, DrawnRows]
    drawn: Objective
    #: Whether means stand for some of the numerator's rows, so that values may lie below P.
    is_relaxed: bool = False

    def snapshot(self, p_pass: NumeratorPass, q_pass: DenominatorPass) -> Snapshot:
        m = len(self.drawn.spread)
        p = self.p.reduce(p_pass, partial(Scan.merge, size=SPARE * rows_for(HELD_P, m)))
        q = self.q.reduce(q_pass, partial(Scan.merge, size=SPARE * rows_for(HELD_Q, m)))
        return Snapshot(self, p_pass, q_pass, p, q)


@dataclass(frozen=True)
class Snapshot:
    """A pass over both samples at one δ, with one guess of the threshold."""

    stream: Stream
    p_pass: NumeratorPass
    q_pass: DenominatorPass
    p: Scan
    q: Scan

    @property
    def delta(self) -> Floats:
        return self.q_pass.delta

    @cached_property
    def log_normalizer(self) -> float:
        """A(δ), or inf if the pass's guess was far off."""
        mass = self.q.sketch.masses.sum() + self.q.sketch.held.loads.sum() + self.q.faint
        if not abs(self.q.top - self.q_pass.origin) < LARGEST_LOG:
            return math.inf
        return self.q_pass.origin + math.log(mass) if self.delta.any() else 0.0

    @property
    def level(self) -> float:
        """The threshold as a score δ·f. Where nothing is trimmed, that is the largest."""
        return self.p_pass.rule.level if self.stream.drawn.nu < 1 else self.p.top

    @cached_property
    def value(self) -> float:
        """The value of (8) at δ and that threshold. It is P(δ) at the best one, and else above."""
        return self.stream.drawn.penalty(self.delta) + self._loss_with(self.log_normalizer)

    @property
    def may_fall_forever(self) -> bool:
        """Whether P's slope at infinity along δ would be negative, if g were a norm."""
        return self.stream.drawn.penalty(self.delta) + self._loss_with(self.q.top) < 0

    def falls_forever(self) -> bool:
        """Whether P's slope at infinity along δ is negative beyond rounding."""
        stream, penalty = self.stream, self.stream.drawn.penalty_slope(self.delta)
        sizes = np.sum((stream.p.entry_bound + stream.q.entry_bound) * np.abs(self.delta))
        return bool(penalty + self._loss_with(self.q.top) < -SUM_ROUNDING * (sizes + abs(penalty)))

    def _loss_with(self, log_normalizer: float) -> float:
        nu = self.stream.drawn.nu
        return nu * log_normalizer - (self.p.capped - (1 - nu) * self.level)
