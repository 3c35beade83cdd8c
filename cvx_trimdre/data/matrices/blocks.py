"""Weighted rows that are read a block at a time, on several threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..threads import Output
from ..weights import normalised
from .matrix import Dense, Matrix, RowView

#: A pass has many small steps in Python for each block, so its blocks are large: up to 4 MB of
#: entries, and as many rows as keep its vectors in the cache.
PASS_BLOCK, PASS_ROWS = 2**19, 2**15
#: Thinning takes this many neighbouring rows at once, since memory is read in long stretches.
RUN = 64

OTHER_ROWS = (
    "{name} gave other rows or weights when it was read again. Seed what is random in it, take "
    "labels and weights from the frame that has the rows, or call .persist() on it"
)


class Block(NamedTuple):
    """Some consecutive rows, their shares of the sample's weight, and the first one's number."""

    rows: Matrix
    weights: Floats
    start: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.weights))

    def cuts(self) -> list[slice]:
        """Return stretches of rows that are few enough to stay in the cache while used twice."""
        step = max(1, min(PASS_BLOCK // self.rows.shape[1], PASS_ROWS))
        return [slice(first, first + step) for first in range(0, len(self.weights), step)]

    def piece(self, cut: slice) -> Block:
        return Block(Dense(self.rows.block(cut)), self.weights[cut], self.start + cut.start)


class ArrayBlocks:
    """The rows of a matrix in memory."""

    def __init__(self, rows: Matrix, weights: Floats, threads: int) -> None:
        self.rows, self.weights, self.threads = rows, weights, threads
        self.entry_bound = rows.entry_bound

    def __len__(self) -> int:
        return len(self.weights)

    def reduce(
        self,
        function: Callable[[Block], Output],
        merge: Callable[[Sequence[Output]], Output],
        whole: bool = False,
    ) -> Output:
        """As `LazyBlocks.reduce`. Here a block has the same rows in every pass, in any case."""
        return merge(self.map(function))

    def map(self, function: Callable[[Block], Output]) -> list[Output]:
        """Return the function's result for every block, in the rows' order."""
        whole = Block(self.rows, self.weights, 0)
        cuts = whole.cuts()
        waiting, results = iter(cuts), {}

        @np.errstate(all="ignore")  # A thread does not inherit this. Trial points may overflow.
        def work() -> None:
            for cut in waiting:
                results[cut.start] = function(whole.piece(cut))

        threads = min(self.threads, len(cuts))
        with ThreadPoolExecutor(threads) as pool:
            others = [pool.submit(work) for _ in range(threads - 1)]
            work()
        for other in others:
            other.result()
        return [results[cut.start] for cut in cuts]

    def scores(self, delta: Floats) -> Floats:
        """Return ``F @ delta``, with the same digits on any number of threads."""
        return np.concatenate(self.map(lambda block: block.rows.times(delta)))

    def thinned(self, factor: int, least: int) -> ArrayBlocks:
        """Return one row in `factor`, or all of them if that would leave fewer than `least`."""
        starts = np.arange(0, len(self) - RUN, factor * RUN)
        if len(starts) * RUN < least:
            return self
        chosen = (starts[:, None] + np.arange(RUN)).ravel()
        return ArrayBlocks(
            RowView(self.rows, chosen), normalised(self.weights[chosen]), self.threads
        )
