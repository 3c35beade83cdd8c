"""Checking the output files' paths, so that none is written over an input."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from ...reporting.files import target_of
from ..reading.files import READERS

OUTPUTS = ("out", "save", "report")


def check_outputs(args: Namespace) -> None:
    """Refuse, before any work is done, an option's path that cannot or must not be written."""
    paths = {name: value for name, value in vars(args).items() if isinstance(value, Path)}
    inputs = [path for name, path in paths.items() if name not in OUTPUTS and path.exists()]
    taken: dict[Path, str] = {}
    for name in filter(paths.__contains__, OUTPUTS):
        path, target = paths[name], target_of(paths[name])
        if not os.access(target.parent, os.W_OK):
            raise ValueError(f"--{name} {path} is in a folder that is read-only")
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError(f"--{name} {path} is an input, which would be overwritten")
        if path.exists() and not os.access(path, os.W_OK):
            raise ValueError(f"--{name} {path} is read-only")
        if name == "out" and path.suffix.lower() in READERS:
            raise ValueError(f"--out writes CSV, so {path} should end in .csv")
        if (first := taken.setdefault(target, name)) != name:
            raise ValueError(f"--{first} and --{name} both name {path}; give each its own file")
