"""The guard that refuses work before it exhausts the machine's memory."""

from __future__ import annotations

import psutil

#: Bytes below which nothing is checked: asking the system takes longer than a small solve.
NEGLIGIBLE = 2**26


class ProblemTooLargeError(ValueError):
    """The problem is past a solver's stated limit, or would not fit in memory."""


def require_memory(n_floats: float, purpose: str, advice: str) -> None:
    """Refuse an allocation of `n_floats` numbers that the free memory cannot hold."""
    needed = 8 * n_floats
    if needed < NEGLIGIBLE:
        return
    available = psutil.virtual_memory().available
    if needed > available:
        raise ProblemTooLargeError(
            f"{purpose} needs about {needed / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:,.1f} GB is free; {advice}"
        )
