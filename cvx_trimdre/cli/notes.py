"""Remarks on input that is accepted, but perhaps not as the user expects."""

import sys


def note(message: str) -> None:
    """Print a remark at once, since it may explain an error that follows."""
    print(f"cvx-trimdre: note: {message}", file=sys.stderr)
