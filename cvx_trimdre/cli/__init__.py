"""The ``cvx-trimdre`` command: tables in, text out."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from io import TextIOWrapper

from .commands import parse
from .interrupts import INTERRUPTED, exiting_on_signals
from .printing import say

BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status.

    Without `argv` it is the whole program: it reads ``sys.argv``, and a signal ends the process.
    """
    if argv is not None:
        return _run(argv)
    if isinstance(sys.stdout, TextIOWrapper):  # The terminal may lack a letter of some name.
        sys.stdout.reconfigure(errors="backslashreplace")
    with exiting_on_signals():
        return _run(sys.argv[1:])


def _run(argv: Sequence[str]) -> int:
    args = parse(argv)
    # Imported late, so that Ctrl-C is quiet while NumPy loads, and --help does not wait for it.
    from ..errors import ConvergenceError, UnboundedProblemError

    try:
        return int(args.run(args))
    except UnboundedProblemError as error:
        message = f"{error} (here: --penalty ridge --lam LAM, --radius or --nu)"
    except (ValueError, OSError, MemoryError, ConvergenceError) as error:
        message = str(error) or "out of memory"
    except KeyboardInterrupt:  # Some solvers catch the signal themselves, and then raise this.
        return INTERRUPTED
    say(f"cvx-trimdre: error: {message}", sys.stderr)
    return BAD_INPUT
