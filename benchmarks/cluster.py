"""A data set far larger than memory, generated lazily and certified on two small workers."""

from __future__ import annotations

import pickle
import threading
import time
from typing import Any

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster

import cvx_trimdre as dre
from cvx_trimdre.core.streaming.passes import Scan
from cvx_trimdre.core.streaming.stream import Stream

COLUMNS, PARTITION_ROWS = 50, 250_000
#: Partitions of 100 MB in each sample: 3.2 GB in all, and then ten times that.
SIZES = (16, 160)


def partition(shift: float, seed: int, block_id: tuple[int, int]) -> Any:
    """Return Gaussian rows, of which 3% are outliers if they are shifted."""
    rows = np.random.default_rng([seed, block_id[0]]).standard_normal((PARTITION_ROWS, COLUMNS))
    rows[:, :4] += shift
    rows[: PARTITION_ROWS * 3 // 100, :4] += 8 * shift
    return rows


def samples(partitions: int) -> list[Any]:
    chunks = ((PARTITION_ROWS,) * partitions, (COLUMNS,))
    return [
        da.map_blocks(partition, shift, seed, chunks=chunks, meta=np.empty((0, 0)))
        for seed, shift in enumerate((0.5, 0.0))
    ]


def solved(p: Any, q: Any) -> dre.Solution:
    return dre.solve(dre.Problem(p, q, 0.9, dre.SquaredL2(0.01)))


def watched(p: Any, q: Any) -> tuple[dre.Solution, float, float]:
    """Return the solution, this process's peak memory, and the largest result of a pass."""
    process, done, sizes, take = psutil.Process(), threading.Event(), [], Stream.snapshot
    peaks = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            peaks.append(process.memory_info().rss)

    def measured(*arguments: Any) -> Any:
        snapshot = take(*arguments)
        scans: tuple[Scan, Scan] = snapshot.p, snapshot.q
        sizes.append(len(pickle.dumps(scans)))
        return snapshot

    threading.Thread(target=watch).start()
    Stream.snapshot = measured
    try:
        solution = solved(p, q)
        return solution, max(peaks), max(sizes)
    finally:
        Stream.snapshot = take
        done.set()


def cluster() -> None:
    imports = psutil.Process().memory_info().rss
    options = {"threads_per_worker": 1, "memory_limit": "4GB", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, host="127.0.0.1", **options) as local, Client(local) as client:
        solutions = []
        for partitions in SIZES:
            (p, q), started = samples(partitions), time.perf_counter()
            solution, peak, traffic = watched(p, q)
            seconds = time.perf_counter() - started
            solutions.append(solution)
            started = time.perf_counter()
            (p.sum() + q.sum()).compute()
            print(
                f"{(p.nbytes + q.nbytes) / 1e9:.1f} GB: {seconds:.0f} s, "
                f"{seconds / (time.perf_counter() - started):.1f} times a plain sum; "
                f"1 + {solution.n_iter} passes; gap {solution.gap:.1e}; "
                f"{traffic / 1e6:.1f} MB a pass; driver {(peak - imports) / 1e6:.0f} MB",
                flush=True,
            )
        victim = psutil.Process(next(iter(client.run(lambda: psutil.Process().pid).values())))
        threading.Timer(3, victim.kill).start()
        interrupted = solved(*samples(SIZES[0]))
        assert not victim.is_running()
    in_memory = solved(*(x.compute() for x in samples(SIZES[0])))
    for name, solution in {"Dask": solutions[0], "a worker killed": interrupted}.items():
        print(f"{name}, less in memory: {solution.objective - in_memory.objective:.1e}")
