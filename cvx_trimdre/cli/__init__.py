"""The ``cvx-trimdre`` command: tables in, text out."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from io import TextIOWrapper

from ..reporting.files import temporary_files
from ..tables.faults import IN_COMMAND, UnusableColumnError
from .commands import parse
from .printing import say

BAD_INPUT = 2
#: Shells report this, plus the signal's number, for a program that a signal ended.
SIGNALLED = 128
#: Windows has no SIGHUP, which a closed terminal sends.
SIGNALS = [x for x in signal.Signals if x.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status.

    Without `argv` it is the whole program: it reads ``sys.argv``, and a signal ends the process.
    """
    if argv is not None:
        return _run(argv)
    if isinstance(sys.stdout, TextIOWrapper):  # The terminal may lack a letter of some name.
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As in a background job, or under nohup.
            signal.signal(number, _exit)
    try:
        return _run(sys.argv[1:])
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # While Python shuts down.


def _exit(number: int, _: object) -> None:
    """End at once. Modules that are loading would turn a KeyboardInterrupt into other errors."""
    for path in temporary_files:
        with suppress(OSError):
            path.unlink()
    os._exit(SIGNALLED + number)


def _run(argv: Sequence[str]) -> int:
    args = parse(argv)
    # Imported late, so that Ctrl-C is quiet while NumPy loads, and --help does not wait for it.
    from ..errors import ConvergenceError, UnboundedProblemError

    try:
        return int(args.run(args))
    except UnboundedProblemError as error:
        message = f"{error} (here: --penalty ridge --lam LAM, --radius or --nu)"
    except UnusableColumnError as error:
        message = error.worded("Fix the cells", IN_COMMAND)
    except (ValueError, OSError, MemoryError, ConvergenceError) as error:
        message = str(error) or "out of memory"
    except KeyboardInterrupt:  # Some solvers catch the signal themselves, and then raise this.
        return SIGNALLED + signal.SIGINT
    say(f"cvx-trimdre: error: {message}", sys.stderr)
    return BAD_INPUT
