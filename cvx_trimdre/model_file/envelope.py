"""The JSON file around a saved model: its format's name, its version and a checksum."""

from __future__ import annotations

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from ..reporting.files import replacing

FORMAT = "cvx-trimdre model"
#: Raise this whenever a release that reads the last version would misread a new file.
VERSION = 3


class ModelFileError(ValueError):
    """A file is not a saved model, is damaged, or is of a newer version than this release reads."""


def write_model_file(path: str | PathLike[str], model: dict[str, Any]) -> None:
    """Write the plain values that describe a model."""
    content = {"format": FORMAT, "version": VERSION, "sha256": _checksum(model), "model": model}
    with replacing(path) as draft:
        draft.write_text(
            json.dumps(content, allow_nan=False, separators=(",", ":")) + "\n", encoding="utf-8"
        )


def read_model_file(path: str | PathLike[str]) -> tuple[int, Any]:
    """Return the version and the plain values that were written, or raise `ModelFileError`."""
    data = Path(path).read_bytes()
    foreign = f"{path} is not a model that cvx_trimdre saved"
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        if FORMAT.encode() in data:
            raise damaged(path, f"it is cut short or not valid JSON ({error})") from None
        raise ModelFileError(f"{foreign}: it is not JSON") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ModelFileError(f'{foreign}: it lacks "format": "{FORMAT}"')
    version = content.get("version")
    if type(version) is not int or version < 1:
        raise damaged(path, f"its version is {version!r}")
    if version > VERSION:
        raise ModelFileError(
            f"{path} has version {version} of the model format, which is newer than the "
            f"version {VERSION} that this release reads; upgrade cvx-trimdre"
        )
    if content.get("sha256") != _checksum(content.get("model")):
        raise damaged(path, "its content does not match its checksum")
    return version, content.get("model")


def damaged(path: str | PathLike[str], reason: str) -> ModelFileError:
    return ModelFileError(f"{path} is damaged: {reason}. Restore it, or fit and save it again")


def _checksum(model: Any) -> str:
    """Hash the values and not the text, so that indentation and line endings do not matter."""
    text = json.dumps(model, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
