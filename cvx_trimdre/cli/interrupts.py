"""Ctrl-C, which ends the program at once and leaves no temporary file."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from ..reporting.files import remove_scratch_folders

#: What shells report for a program that SIGINT ended.
INTERRUPTED = 128 + signal.SIGINT.value


@contextmanager
def exiting_on_interrupt() -> Iterator[None]:
    """Exit on Ctrl-C within the block, and ignore it afterwards, while Python shuts down.

    A `KeyboardInterrupt` would not do: DuckDB and extension modules that are loading turn it into
    other errors, and a finaliser prints it and carries on.
    """
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # As it is in a background job.
        signal.signal(signal.SIGINT, _exit)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _exit(*_: object) -> None:
    remove_scratch_folders()
    os._exit(INTERRUPTED)
