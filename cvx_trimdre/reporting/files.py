"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp

_scratch_folders: set[str] = set()


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a draft to write, which then takes the place and the permissions of `path`."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path} is in a folder that does not exist")
    if os.path.lexists(target) and not target.is_file():
        raise OSError(f"{path} must name a file")
    try:
        with _scratch_folder(target.parent) as folder:
            draft = folder / Path(path).name
            yield draft
            if target.exists():
                _copy_permissions(target, draft)
            draft.replace(target)
    except OSError as error:
        raise type(error)(f"{path} was not written: {error.strerror or error}") from None


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a private folder, which is removed after the block."""
    folder = mkdtemp(prefix="cvx-trimdre-", dir=parent)
    _scratch_folders.add(folder)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _scratch_folders.remove(folder)


def remove_scratch_folders() -> None:
    """Remove the folders still in use, before the process ends without leaving their blocks."""
    for folder in _scratch_folders:
        shutil.rmtree(folder, ignore_errors=True)


def _copy_permissions(source: Path, draft: Path) -> None:
    if hasattr(os, "chown"):  # Windows has no groups.
        with suppress(OSError):  # Only a member may give a file to a group.
            os.chown(draft, -1, source.stat().st_gid)
    shutil.copymode(source, draft)
