"""Shor's r-algorithm: subgradient steps in a space that shrinks along each change of slope."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ...data.arrays import Floats
from ..search import Search
from .oracle import Oracle

#: How much the space shrinks along each change of subgradient. Shor advises 2 to 3.
DILATION = 2.5
#: The step grows on every third try of a search, and faster once the search is long.
GROWTH, FAST_GROWTH, LONG_SEARCH = 1.1, 2.0, 10
#: It shrinks after a search of one try. The first rate takes 40% fewer steps but can stall, so
#: restarts use the second.
SHRINKAGE, SAFE_SHRINKAGE = 0.95, 0.99
#: Ends a search along a direction in which P only ever flattens.
MAX_TRIES = 200
#: A relative decrease below this is rounding, and the metric is started afresh.
STALLED = 1e-15
MAX_RESTARTS = 20
#: Rank-one changes that are gathered before they are multiplied into the metric: this many, or
#: one for each so many columns if that is more.
PENDING, COLUMNS_PER_PENDING = 16, 4
#: The shortest first step, and the shortest after a restart, in scaled columns.
LEAST_STEP, LEAST_RESTART = 1e-4, 1e-3


def r_algorithm(oracle: Oracle, search: Search) -> Iterator[float]:
    """Iterate, and yield after each search the decrease that its first subgradient promised."""
    step = float(np.clip(np.linalg.norm(oracle.best.gradient), LEAST_STEP, 1))
    for shrinkage in [SHRINKAGE] + [SAFE_SHRINKAGE] * MAX_RESTARTS:
        cut, metric = oracle.best, _Metric(len(oracle.best.x))
        seen = metric.transposed_times(cut.gradient)
        decrease = math.inf
        while decrease > STALLED * oracle.size:
            if search.done or oracle.charge_too_low:
                return
            decrease = slope = math.sqrt(seen.dot(seen))
            if 0 < slope < math.inf:
                direction, moved = metric.times(seen / slope), 0.0
                for tries in range(1, MAX_TRIES):
                    cut, moved = oracle(cut.x - step * direction), moved + step
                    if not cut.gradient.dot(direction) > 0:
                        break
                    if tries % 3 == 0:
                        step *= GROWTH if tries < LONG_SEARCH else FAST_GROWTH
                step *= shrinkage if tries == 1 else 1
                seen = metric.dilate(seen, cut.gradient)
                decrease = slope * moved
            search.step(decrease)
            yield decrease
        step = max(float(np.linalg.norm(cut.x - oracle.best.x)), LEAST_RESTART)


class _Metric:
    """The r-algorithm's matrix B, as a dense part, at first the identity, plus rank-one changes.

    On vectors this short, `dot` takes half as long as the operator.
    """

    def __init__(self, m: int) -> None:
        self.dense: Floats | None = None
        self.left, self.right = np.zeros((2, max(PENDING, m // COLUMNS_PER_PENDING), m))
        self.count = 0

    def times(self, x: Floats) -> Floats:
        product: Floats = self.right[: self.count].dot(x).dot(self.left[: self.count])
        product += x if self.dense is None else self.dense.dot(x)
        return product

    def transposed_times(self, x: Floats) -> Floats:
        product: Floats = self.left[: self.count].dot(x).dot(self.right[: self.count])
        product += x if self.dense is None else x.dot(self.dense)
        return product

    def dilate(self, seen: Floats, gradient: Floats) -> Floats:
        """Shrink B along ``Bᵀ·gradient − seen``, and return the new ``Bᵀ·gradient``."""
        now = self.transposed_times(gradient)
        axis = now - seen
        if (length := math.sqrt(axis.dot(axis))) > 0:
            axis /= length
            shrunk = (1 / DILATION - 1) * axis
            self.left[self.count], self.right[self.count] = self.times(axis), shrunk
            self.count = (self.count + 1) % len(self.left)
            if self.count == 0:
                before = np.eye(len(axis)) if self.dense is None else self.dense
                self.dense = before + self.left.T @ self.right
            now += axis.dot(now) * shrunk
        return now
