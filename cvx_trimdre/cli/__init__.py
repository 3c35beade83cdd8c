"""The ``cvx-trimdre`` command: tables in, text out."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from io import TextIOWrapper

from ..errors import ConvergenceError
from .arguments import parser

BAD_INPUT, INTERRUPTED = 2, 130
#: The options for remedies that the library words in Python.
OPTIONS = {"max_size=None": "--no-size-limit", "SquaredL2(lam)": "--penalty ridge --lam LAM"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = parser().parse_args(argv)
    if isinstance(sys.stdout, TextIOWrapper):  # The terminal may lack a letter of some name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from . import commands  # Loaded late, so that --help answers at once.

        return commands.fit(args) if args.command == "fit" else commands.cross_validate(args)
    except (ValueError, OSError, MemoryError, ConvergenceError) as error:
        message = str(error) or "out of memory"
        hints = [f" (Here: {option}.)" for python, option in OPTIONS.items() if python in message]
        print(f"cvx-trimdre: error: {message}", *hints, sep="", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
