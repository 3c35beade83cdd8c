"""Checking the output files' paths, so that none is written over an input."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..reading.files import READERS


def check_outputs(outputs: Mapping[str, Path | None], inputs: Sequence[Path]) -> None:
    """Refuse, before any work is done, an option's path that cannot or must not be written."""
    taken: dict[Path, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        _check_output(option, path, inputs)
        if option == "--out" and path.suffix.lower() in READERS:
            raise ValueError(f"--out writes CSV, so {path} should end in .csv")
        if (first := taken.setdefault(Path(os.path.realpath(path)), option)) != option:
            raise ValueError(f"{first} and {option} both name {path}; give each its own file")


def _check_output(option: str, path: Path, inputs: Sequence[Path]) -> None:
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise ValueError(f"{option} {path} is a link that leads back to itself")
    folder = target.parent
    if not folder.is_dir():
        raise ValueError(f"{option} {path} is in a folder that does not exist")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"{option} {path} is in a folder that is read-only")
    if not path.exists():
        return
    if not path.is_file():
        raise ValueError(f"{option} {path} must name a file")
    if any(other.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"{option} {path} is an input, which would be overwritten")
    if not os.access(path, os.W_OK):
        raise ValueError(f"{option} {path} is read-only")
