"""The ``cvx-trimdre`` command: tables in, text out."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from io import TextIOWrapper

from .interrupts import INTERRUPTED, exiting_on_interrupt

BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status.

    Without `argv` it is the whole program: it reads ``sys.argv``, and Ctrl-C ends the process.
    """
    if argv is not None:
        return _run(argv)
    with exiting_on_interrupt():
        return _run(sys.argv[1:])


def _run(argv: Sequence[str]) -> int:
    # Imported late, so that Ctrl-C is quiet while the libraries load, and --help needs few of them.
    from ..errors import ConvergenceError, UnboundedProblemError
    from .arguments import parser

    args = parser().parse_args(argv)
    if isinstance(sys.stdout, TextIOWrapper):  # The terminal may lack a letter of some name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from . import commands

        return commands.COMMANDS[args.command](args)
    except UnboundedProblemError as error:
        message = f"{error} (here: --penalty ridge --lam LAM, --radius or --nu)"
    except (ValueError, OSError, MemoryError, ConvergenceError) as error:
        message = str(error) or "out of memory"
    except KeyboardInterrupt:  # Some solvers catch the signal themselves, and then raise this.
        return INTERRUPTED
    print(f"cvx-trimdre: error: {message}", file=sys.stderr)
    return BAD_INPUT
