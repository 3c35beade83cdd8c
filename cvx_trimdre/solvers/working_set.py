"""Solving for a growing set of columns, when a penalty keeps most coefficients at 0."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.objective import Objective
from ..data.arrays import Floats, Mask
from .search import Search

#: With no more columns than this, choosing among them costs more than it saves.
FEW_COLUMNS = 30
#: The size of the first set, and the least number of columns that may join at once.
BATCH = 20
#: The set has nearly settled once the columns that join are under this share of it.
SETTLED = 0.1


class Candidate(NamedTuple):
    """A solver's latest answer, in all the columns."""

    delta: Floats
    #: A δ near that one, whose zeros are exact.
    sparse_delta: Floats
    w: Floats
    pi: Floats
    #: Whether the solver expects it to be certified.
    promising: bool


def needs_working_set(objective: Objective) -> bool:
    return objective.regularizer.is_sparse and len(objective.spread) > FEW_COLUMNS


class WorkingSet:
    """The columns in play, and `part`, the objective restricted to them.

    After each candidate, `joined` marks the columns that it brought in, and `v` is its imbalance.
    """

    def __init__(self, objective: Objective, delta: Floats, v: Floats) -> None:
        """Start with δ's support, the unpenalised columns, and the others that v favours most."""
        self.objective, self.v, g = objective, v, objective.regularizer
        self.joined: Mask = np.zeros(len(delta), dtype=bool)
        columns = ~self.joined
        if needs_working_set(objective):
            columns = g.magnitudes(delta) > 0
            if not g.has_ball:
                columns |= ~g.penalised
            columns |= self._strongest(g.excess(v), ~columns, BATCH)
        self._use(columns)

    @property
    def nearly_settled(self) -> bool:
        return bool(self.joined.sum() < SETTLED * self.columns.sum())

    def drive(self, search: Search, candidates: Iterator[Candidate]) -> None:
        """Grow the set by each of a solver's candidates, or else certify it, until done."""
        for candidate in candidates:
            self._admit(candidate)
            if candidate.promising and not self.joined.any():
                search.attempt(candidate.delta, candidate.w, candidate.pi)
            if search.done:
                return

    def _admit(self, candidate: Candidate) -> None:
        """Add the worst violators of the dual constraints, at most doubling the support."""
        self.joined = ~self.columns
        if not self.joined.any():
            return
        g, delta = self.objective.regularizer, candidate.sparse_delta
        self.v = self.objective.imbalance(candidate.w, candidate.pi)
        excess = g.excess(self.v) - g.ball_multiplier(delta, self.v)
        limit = max(BATCH, int(np.count_nonzero(delta)))
        self.joined = self._strongest(excess, ~self.columns & (excess > 0), limit)
        if self.joined.any():
            self._use(self.columns | self.joined)

    def _use(self, columns: Mask) -> None:
        self.columns = columns
        self.part = self.objective.restricted(np.flatnonzero(columns))

    def _strongest(self, excess: Floats, eligible: Mask, limit: int) -> Mask:
        """Return about `limit` eligible columns. A group's scores tie, so it stays whole."""
        if np.count_nonzero(eligible) <= limit:
            return eligible
        scores = excess / self.objective.regularizer.pooled(self.objective.scale)
        return eligible & (scores >= float(np.partition(scores[eligible], -limit)[-limit]))
