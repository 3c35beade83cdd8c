"""The guard that refuses work before it exhausts the memory that this process may use."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import psutil

#: Bytes below which nothing is checked: asking the system takes longer than a small solve.
NEGLIGIBLE = 2**26
#: Bytes that blocks, and the working copies of small matrices, add to any work at most.
SCRATCH = 2**26
#: Address space that threads and BLAS reserve once work starts, without using it.
RESERVED = 2**28
#: Where Linux lists this process's control groups, and where it shows their limits.
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: For versions 2 and 1 of those: the controller, its files, and its statistics' prefix.
CONTROLLERS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
#: Cached files, which the kernel drops before it refuses memory. One read twice counts as active.
FILE_CACHES = ("active_file", "inactive_file")


class ProblemTooLargeError(ValueError):
    """The problem is past a solver's stated limit, or would not fit in memory."""


def require_memory(n_floats: float, purpose: str, advice: str) -> None:
    """Refuse work whose peak of `n_floats` numbers the free memory cannot hold."""
    if not fits(n_floats):
        raise ProblemTooLargeError(
            f"{purpose} needs about {peak_bytes(n_floats) / 1e9:,.1f} GB of memory, and "
            f"{max(free_bytes(), 0) / 1e9:,.1f} GB is free; {advice}"
        )


def fits(n_floats: float) -> bool:
    return peak_bytes(n_floats) < NEGLIGIBLE or peak_bytes(n_floats) <= free_bytes()


def peak_bytes(n_floats: float) -> float:
    return 8 * n_floats + min(8 * n_floats, SCRATCH)


def free_bytes() -> float:
    """Return the least that the machine, ``ulimit -v`` and a container still allow."""
    return float(min(psutil.virtual_memory().available, _address_space(), *_container_room()))


def _address_space() -> float:
    if not hasattr(psutil, "RLIMIT_AS"):
        return math.inf
    process = psutil.Process()
    limit, _ = process.rlimit(psutil.RLIMIT_AS)
    if limit == psutil.RLIM_INFINITY:
        return math.inf
    return float(limit - process.memory_info().vms - RESERVED)


def _container_room() -> Iterator[float]:
    """Yield the room under the limit of this process's control group, and of each above it."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in CONTROLLERS:
            continue
        limit_file, usage_file, prefix = CONTROLLERS[controller]
        for group in (Path(path), *Path(path).parents):
            folder = GROUPS / controller / group.relative_to("/")
            try:
                limit, usage = (int((folder / x).read_text()) for x in (limit_file, usage_file))
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # The group is hidden, or its limit is "max".
                continue
            cached = sum(int(counts.get(prefix + cache, 0)) for cache in FILE_CACHES)
            yield limit - usage + cached
