"""Threads for blocks of rows, which take the place of BLAS's own.

BLAS's threads spin for some 30 ms after each call. Work on blocks in that time runs at half speed.
That work multiplies with `dot`, since `@` lets no other thread run where its result is small.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Part = TypeVar("Part")
Output = TypeVar("Output")

#: Work on no more cells than this is over before threads would pay.
MANY_CELLS = 2**19
#: Data is tall from this many rows, with at least so many per column. Nearly all the time then goes
#: on passes over the rows.
TALL_ROWS, ROWS_PER_COLUMN = 100_000, 1500

_BLAS_LIMIT = threading.Lock()
#: For the one thread that holds the limit, how many threads BLAS had.
_released: dict[int, int] = {}


def is_tall(n: int, m: int) -> bool:
    return n >= max(TALL_ROWS, ROWS_PER_COLUMN * m)


def map_threads(
    function: Callable[[Part], Output], parts: Iterable[Part], n_cells: int
) -> Iterator[Output]:
    """Yield the function of each part in order, on threads if the parts have many cells in all."""
    if n_cells <= MANY_CELLS:
        yield from map(function, parts)
        return
    with blas_threads_released() as threads, ThreadPoolExecutor(threads) as pool:
        yield from (pool.map if threads > 1 else map)(function, parts)


@contextmanager
def blas_threads_released() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had, for blocks to run on instead.

    Only the thread that set a limit can lift it, and a second call would take the limit for the
    user's setting. So a call that overlaps another changes nothing. On another thread it gets one,
    as does any call after the main thread has ended, when Python starts no more.
    """
    caller = threading.get_ident()
    if not (threading.main_thread().is_alive() and _BLAS_LIMIT.acquire(blocking=False)):
        yield _released.get(caller, 1)
        return
    try:
        _released[caller] = max((library["num_threads"] for library in _blas().info()), default=1)
        with _blas().limit(limits=1):
            yield _released[caller]
    finally:
        _released.clear()
        _BLAS_LIMIT.release()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
