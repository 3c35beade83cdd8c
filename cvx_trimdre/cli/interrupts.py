"""Ctrl-C, which ends the program at once and leaves no temporary file."""

from __future__ import annotations

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

#: What shells report for a program that SIGINT ended.
INTERRUPTED = 128 + signal.SIGINT.value

_scratch_folders: set[str] = set()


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


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a private folder, which is removed after the block or on Ctrl-C."""
    folder = mkdtemp(prefix="cvx-trimdre-", dir=parent)
    _scratch_folders.add(folder)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _scratch_folders.remove(folder)


def _exit(*_: object) -> None:
    for folder in _scratch_folders:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(INTERRUPTED)
