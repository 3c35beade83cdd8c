"""Passes over Dask's partitions, which end in a solution whose per-row results are lazy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....certificate import solution_of, trimmed_rows
from ....core.streaming.lifting import KeepWeights, Lifted, lift
from ....core.streaming.model import SmallModel
from ....core.streaming.stream import Snapshot
from ....data.arrays import Floats, Mask
from ....data.matrices.blocks import Block
from ....data.threads import blas_threads_released
from ....problem import Problem
from ....solution import LogRatio, Solution
from ...run import Run, Start
from .passes import certified_pass, first_guess

#: There is nothing to fall back on, so the passes go on for far longer than they usually need.
MAX_PASSES = 60


class LazyRun(Run):
    """A run on a problem whose rows are in Dask. Its `objective` is that of the drawn rows."""

    takes_dask = True

    def solve_from(self, start: Start) -> Solution:
        return self.solve(lambda: self._minimise(self.given_start(start)))

    def _minimise(self, delta: Floats) -> None:
        stream = self.problem.stream
        assert stream is not None
        with blas_threads_released():  # Dask's own threads take their place.
            guess = first_guess(self, SmallModel(stream.drawn, stream.draws), delta)
            guess = guess._replace(careful=True)  # Far rows are expected in any case.
            best, lifted = certified_pass(self, stream, guess, MAX_PASSES)
            self.lifted = lifted or lift(best, None, self.tol)

    def solution(self) -> tuple[Solution, float]:
        solution = lazy_solution(self.problem, self.lifted, self.lifted.snapshot, self.tol)
        return solution, self.lifted.bound.charge


def lazy_solution(problem: Problem, lifted: Lifted, snapshot: Snapshot, tol: float) -> Solution:
    """Write out a pass's δ, with dual variables that may be those of another pass."""
    p: Any = snapshot.stream.p
    q: Any = snapshot.stream.q
    delta, value, log_normalizer = snapshot.delta, snapshot.value, snapshot.log_normalizer
    rows = _PerRow(
        delta, log_normalizer, snapshot.level - log_normalizer, value, lifted.keep_weights
    )
    return solution_of(
        problem,
        LogRatio(delta, log_normalizer, problem.centre, problem.input_names),
        value,
        lifted.bound,
        tol,
        threshold=rows.threshold,
        slack=p.per_row(rows.slack),
        keep_weights=p.per_row(lifted.keep_weights),
        probabilities=q.per_row(lifted.probabilities),
        trimmed=p.per_row(rows.trimmed, bool),
    )


@dataclass(frozen=True)
class _PerRow:
    """What (8) has for each row of a block of the numerator."""

    delta: Floats
    log_normalizer: float
    threshold: float
    value: float
    keep_weights: KeepWeights

    def slack(self, block: Block) -> Floats:
        return np.maximum(self.threshold - self._log_ratios(block), 0)

    def trimmed(self, block: Block) -> Mask:
        w = self.keep_weights(block)
        return trimmed_rows(self._log_ratios(block), self.threshold, self.value, w, block.weights)

    def _log_ratios(self, block: Block) -> Floats:
        return block.rows.times(self.delta) - self.log_normalizer
