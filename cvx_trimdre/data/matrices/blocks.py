"""Weighted rows that are read a block at a time, on several threads."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..arrays import Floats
from ..weights import normalised
from .matrix import Matrix

Output = TypeVar("Output")

#: Thinning takes this many neighbouring rows at once, since memory is read in long stretches.
RUN = 64

_BLAS_LIMIT = threading.Lock()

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

    def pieces(self) -> Iterator[Block]:
        """Yield blocks that are small enough to stay in the cache while they are used twice."""
        n, step = len(self.weights), self.rows.rows_per_block
        for first in range(0, n, step):
            rows = slice(first, min(first + step, n))
            yield Block(self.rows.consecutive(rows), self.weights[rows], self.start + first)


class Blocks(ABC):
    """A sample's centred rows, as far as a pass needs them."""

    @property
    @abstractmethod
    def entry_bound(self) -> Floats | float:
        """An upper bound on the entries' absolute values, in each column or in all."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Block], Output],
        merge: Callable[[Sequence[Output]], Output],
        whole: bool = False,
    ) -> Output:
        """Apply the function to every block, and merge the results in the rows' order.

        With `whole`, each block has the same rows in every pass, though maybe in another order.
        """


class ArrayBlocks(Blocks):
    """The rows of a matrix in memory."""

    def __init__(self, rows: Matrix, weights: Floats, threads: int) -> None:
        self.rows, self.weights, self.threads = rows, weights, threads

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def entry_bound(self) -> float:
        return self.rows.entry_bound

    def reduce(
        self,
        function: Callable[[Block], Output],
        merge: Callable[[Sequence[Output]], Output],
        whole: bool = False,
    ) -> Output:
        return merge(self.map(function))

    def map(self, function: Callable[[Block], Output]) -> list[Output]:
        """Return the function's result for every block, in the rows' order."""
        n, step = len(self), self.rows.rows_per_block
        spans = [slice(start, min(start + step, n)) for start in range(0, n, step)]
        waiting, results = iter(spans), {}

        @np.errstate(all="ignore")  # A thread does not inherit this. Trial points may overflow.
        def work() -> None:
            for span in waiting:
                block = Block(self.rows.consecutive(span), self.weights[span], span.start)
                results[span.start] = function(block)

        threads = min(self.threads, len(spans))
        with ThreadPoolExecutor(threads) as pool:
            others = [pool.submit(work) for _ in range(threads - 1)]
            work()
        for other in others:
            other.result()
        return [results[span.start] for span in spans]

    def scores(self, delta: Floats) -> Floats:
        """Return ``F @ delta``, with the same digits on any number of threads."""
        scores = np.empty(len(self))

        def fill(block: Block) -> None:
            scores[block.span] = block.rows.times(delta)

        self.map(fill)
        return scores

    def thinned(self, factor: int, least: int) -> ArrayBlocks:
        """Return one row in `factor`, or all of them if that would leave fewer than `least`."""
        starts = np.arange(0, len(self) - RUN, factor * RUN)
        if len(starts) * RUN < least:
            return self
        chosen = (starts[:, None] + np.arange(RUN)).ravel()
        return ArrayBlocks(
            self.rows.thinned(chosen), normalised(self.weights[chosen]), self.threads
        )


@contextmanager
def blas_threads_released() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had, for blocks to run on instead.

    Only the thread that set a limit can lift it, and a second call would take the limit for the
    user's setting. So a call that overlaps another changes nothing, and gets one thread.
    """
    if not _BLAS_LIMIT.acquire(blocking=False):
        yield 1
        return
    try:
        threads = max((library["num_threads"] for library in _blas().info()), default=1)
        with _blas().limit(limits=1):
            yield threads
    finally:
        _BLAS_LIMIT.release()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
