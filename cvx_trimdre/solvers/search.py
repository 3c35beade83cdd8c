"""The search for a certified minimum of an objective: its budget, best point and history."""

from __future__ import annotations

import math
import time
from enum import Enum

import numpy as np

from ..certificate import Proof, feasible_point, polished, prove
from ..core.objective import Objective
from ..data.arrays import Floats
from ..data.rounding import VALUE_ROUNDING
from ..solution import Record

#: Each failed certificate makes the next wait for a gap that is smaller by this factor.
CAUTION = 4.0


class Stop(Enum):
    """Why a search ended without a certificate, as an error message puts it."""

    STALLED = "it made no more progress"
    MAX_ITER = "it reached max_iter={max_iter}"
    TIME_LIMIT = "it reached time_limit={time_limit:g} s"
    OVERFLOW = "its steps were too long and overflowed"
    ROUNDING = "huge columns, or rows far beyond the others (fill values?), leave too few digits"


class Search:
    """A solver reports each iteration to `step` and each candidate to `attempt`, until `done`."""

    def __init__(
        self,
        objective: Objective,
        tol: float,
        max_iter: float = math.inf,
        time_limit: float = math.inf,
    ) -> None:
        self.objective, self.tol = objective, tol
        self.max_iter, self.time_limit = max_iter, time_limit
        self.n_iter = 0
        self.best_value = objective.value_at_zero
        self.best_delta: Floats = np.zeros(len(objective.spread))
        self.best_bound = -math.inf
        self.proof: Proof | None = None
        self.history: list[Record] = []
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def certified(self) -> bool:
        return self.proof is not None and self.proof.relative_gap <= self.tol

    @property
    def exhausted(self) -> Stop | None:
        """Which budget is spent, if any."""
        if self.n_iter >= self.max_iter:
            return Stop.MAX_ITER
        return Stop.TIME_LIMIT if self.seconds >= self.time_limit else None

    @property
    def done(self) -> bool:
        return self.certified or self.exhausted is not None

    def starting_point(self, delta: Floats | None = None) -> Floats:
        """Return a feasible point near δ, or near 0, if one is found."""
        delta = np.zeros(len(self.best_delta)) if delta is None else delta
        nearest = self.objective.nearest(delta)
        return delta if nearest is None else nearest

    def offer(self, objective: Objective, delta: Floats, value: float) -> None:
        """Take note of a feasible δ of `objective`, which may be a restriction."""
        if value < self.best_value:
            self.best_value, self.best_delta = value, objective.embed(delta)

    def revalue(self) -> None:
        """Correct the best value after offers in single precision, which may be too low to beat."""
        if self.best_delta.any():
            self.best_value = self.objective.evaluate(self.best_delta).value

    def step(self, estimated_gap: float = math.inf) -> None:
        """Count an iteration. The estimate is for a progress bar."""
        self.n_iter += 1
        self._record()

    def attempt(self, delta: Floats, w: Floats | None = None, pi: Floats | None = None) -> None:
        """Try to certify a candidate."""
        self.submit(prove(self.objective, delta, w, pi, self.tol))

    def submit(self, proof: Proof) -> None:
        """Keep the proof if it is the best so far."""
        self.offer(self.objective, proof.point.delta, proof.point.value)
        self.best_bound = max(self.best_bound, proof.bound.value)
        if self.proof is None or proof.relative_gap <= self.proof.relative_gap:
            self.proof = proof
        self._record()

    def best_proof(self) -> Proof:
        """Return the certificate, or else the best point with the best bound."""
        if not self.certified:
            point = self.objective.evaluate(self.best_delta)
            self.attempt(point.delta, point.w, point.pi)
        assert self.proof is not None
        beats_zero = self.best_value < -VALUE_ROUNDING and not self.proof.point.delta.any()
        if self.best_value < math.inf and (beats_zero or not self.certified):
            point = feasible_point(self.objective, self.best_delta)
            self.proof = polished(self.objective, Proof(point, self.proof.bound), self.tol)
        return self.proof

    def _record(self) -> None:
        self.history.append(Record(self.n_iter, self.seconds, self.best_value, self.best_bound))
