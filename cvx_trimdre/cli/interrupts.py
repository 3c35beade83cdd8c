"""Ctrl-C and other signals to stop, which end the program at once and leave no temporary file."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from ..reporting.files import remove_scratch_folders

#: Shells report this, plus the signal's number, for a program that a signal ended.
SIGNALLED = 128
INTERRUPTED = SIGNALLED + signal.SIGINT.value
#: Windows has no SIGHUP, which a closed terminal sends.
SIGNALS = [x for x in signal.Signals if x.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Exit on a signal within the block. Ignore Ctrl-C afterwards, while Python shuts down.

    A `KeyboardInterrupt` would not do: extension modules that are loading turn it into other
    errors, and a finaliser prints it and carries on.
    """
    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As in a background job, or under nohup.
            signal.signal(number, _exit)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _exit(number: int, _: object) -> None:
    remove_scratch_folders()
    os._exit(SIGNALLED + number)
