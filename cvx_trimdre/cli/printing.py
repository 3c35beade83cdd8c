"""Printing: results, remarks on the input, and progress."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable
from typing import TextIO, TypeVar

Item = TypeVar("Item")

#: Seconds that a task takes before a terminal shows its progress unasked.
DELAY = 0.25


def say(text: str, stream: TextIO | None = None) -> None:
    """Print to standard output or another stream. If its reader has gone, the work goes on."""
    stream = stream or sys.stdout
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:  # Python would meet it again when it flushes the stream at exit.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def note(message: str) -> None:
    """Print a remark on input that is accepted. It comes at once, as it may explain an error."""
    say(f"cvx-trimdre: note: {message}", sys.stderr)


def shows_progress(asked: bool | None, is_long: bool) -> bool:
    """Whether to show a bar: as --progress says, or else for long work on a terminal."""
    return is_long and sys.stderr.isatty() if asked is None else asked


def with_progress(
    steps: Collection[Item], task: str, unit: str, asked: bool | None, is_long: bool = False
) -> Iterable[Item]:
    """Show a bar over a task's steps: at once if it is known to be long, or else when it is."""
    if not shows_progress(asked, is_long=True):
        return steps
    from tqdm import tqdm

    delay = 0 if asked or is_long else DELAY
    bar: Iterable[Item] = tqdm(steps, task, unit=unit, delay=delay, leave=False)
    return bar
