"""Writing files whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex

#: The temporary files in use, for a signal's handler to remove.
temporary_files: set[Path] = set()


def write_files(contents: Mapping[Path, Iterable[bytes]]) -> None:
    """Write all of the files or none. One that is replaced keeps its permissions.

    A move fails on Windows if a program has the old file open, so those before it can be undone.
    """
    with ExitStack() as cleanup, ExitStack() as undo:
        moves = []
        for path, blocks in contents.items():
            target = target_of(path)
            with _naming(path):
                draft = cleanup.enter_context(_temporary_beside(target))
                with draft.open("wb") as file:
                    file.writelines(blocks)
            moves.append((path, draft, target))
        for path, draft, target in moves:
            with _naming(path):
                is_new = not target.exists()
                if not is_new:
                    _copy_permissions(target, draft)
                if not is_new and path != moves[-1][0]:
                    old = shutil.copy2(target, cleanup.enter_context(_temporary_beside(target)))
                    undo.callback(os.replace, old, target)
                draft.replace(target)
                if is_new:
                    undo.callback(target.unlink)
        undo.pop_all()


def target_of(path: Path) -> Path:
    """Return the file that writing to a path makes or replaces, so that a link stays a link."""
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise OSError(f"{path} is a link that leads back to itself")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path} is in a folder that does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} must name a file")
    return target


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(f"{path} was not written: {error.strerror or error}") from None


@contextmanager
def _temporary_beside(target: Path) -> Iterator[Path]:
    """Yield a new file. It is private if the target exists, since that may be."""
    path = target.with_name(f"cvx-trimdre-{token_hex(8)}")
    temporary_files.add(path)
    try:
        path.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield path
    finally:
        path.unlink(missing_ok=True)
        temporary_files.remove(path)


def _copy_permissions(source: Path, draft: Path) -> None:
    if hasattr(os, "chown"):  # Windows has no groups.
        with suppress(OSError):  # Only a member may give a file to a group.
            os.chown(draft, -1, source.stat().st_gid)
    shutil.copymode(source, draft)
