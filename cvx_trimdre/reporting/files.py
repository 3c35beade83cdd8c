"""Writing files whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

#: On Windows, 0o700 gives a folder an access list for its owner alone. Files made in it inherit
#: that list and keep it when they are moved, so there the folder takes its parent's.
FOLDER_MODE = 0o777 if os.name == "nt" else 0o700


class _Draft(NamedTuple):
    """A finished file, the path that it was asked for by, and the file that this leads to."""

    file: Path
    path: str | PathLike[str]
    target: Path


_scratch_folders: set[Path] = set()
#: The folders and the drafts of the outermost `all_or_none` block.
_batch: ContextVar[tuple[ExitStack, list[_Draft]]] = ContextVar("batch")


@contextmanager
def all_or_none() -> Iterator[None]:
    """Put the drafts of `replacing` in place only once this whole block has succeeded."""
    if _batch.get(None) is not None:
        yield
        return
    drafts: list[_Draft] = []
    with ExitStack() as folders:
        token = _batch.set((folders, drafts))
        folders.callback(_batch.reset, token)
        yield
        _move(drafts)


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a draft to write, which then takes the place and the permissions of `path`."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path} is in a folder that does not exist")
    if os.path.lexists(target) and not target.is_file():
        raise OSError(f"{path} must name a file")
    with all_or_none(), _naming(path):
        folders, drafts = _batch.get()
        draft = folders.enter_context(_scratch_folder(target.parent)) / Path(path).name
        yield draft
        if target.exists():
            _copy_permissions(target, draft)
        drafts.append(_Draft(draft, path, target))


def _move(drafts: list[_Draft]) -> None:
    """Move all drafts or none. A move fails on Windows if a program has the old file open."""
    with ExitStack() as undo:
        for draft in drafts:
            old = draft.file.with_name(token_hex(8))
            with _naming(draft.path):
                if draft is not drafts[-1] and draft.target.exists():
                    shutil.copy2(draft.target, old)
                draft.file.replace(draft.target)
            undo.callback(
                partial(old.replace, draft.target) if old.exists() else draft.target.unlink
            )
        undo.pop_all()


@contextmanager
def _naming(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(f"{path} was not written: {error.strerror or error}") from None


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new folder, which is removed after the block."""
    folder = parent / f"cvx-trimdre-{token_hex(8)}"
    folder.mkdir(FOLDER_MODE)
    _scratch_folders.add(folder)
    try:
        yield folder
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
