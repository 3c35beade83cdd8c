"""A model's JSON file: the format's name, its version, a checksum, and the model's record."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from types import NoneType
from typing import Any

from ..penalties import Penalty
from ..weighting.features.kernels import KernelOptions
from ..weighting.features.transformed import Transformed
from ..weighting.model import FittedModel
from ..weighting.settings import TrimmedSettings
from .codec import SUBCLASSES, decode, encode
from .migrations import MIGRATIONS
from .sense import check_sense

FORMAT = "cvx-trimdre model"
#: Raise this whenever a release that reads the last version would misread a new file.
VERSION = 3
#: What reading raises if a file's parts do not fit together.
MISFITS = TypeError, ValueError, IndexError, AttributeError, ArithmeticError, RecursionError


class ModelFileError(ValueError):
    """A file is not a saved model, is damaged, or is of a newer version than this release reads."""


def model_file(model: FittedModel) -> bytes:
    """Return a file's content, or raise ValueError if a part of the model is code."""
    settings, features = model.settings, model.ratio.features
    if isinstance(features, Transformed):
        raise is_code(
            f"the transformer {type(features.transformer).__name__}",
            "transform the columns yourself and fit with features='linear'",
        )
    if type(model.penalty) not in (NoneType, *SUBCLASSES[Penalty]):
        raise is_code(
            f"the penalty {type(model.penalty).__name__}",
            "use L1, SquaredL2, ElasticNet or GroupLasso",
        )
    if isinstance(settings, TrimmedSettings) and settings.constraints is not None:
        raise is_code("the function in `constraints`", "fit without it")
    if isinstance(settings.features, KernelOptions):
        settings = replace(settings, features=_without_generator(settings.features))
    values = encode(replace(model, settings=_without_generator(settings)), FittedModel)
    content = {"format": FORMAT, "version": VERSION, "sha256": checksum(values), "model": values}
    return json.dumps(content, allow_nan=False, separators=(",", ":")).encode() + b"\n"


def load_model(path: str | PathLike[str]) -> FittedModel:
    """Read a model's file of any version, or raise `ModelFileError`."""
    version, content = _read(path)
    try:
        for migration in MIGRATIONS[version - 1 :]:
            content = migration(content)
        model: FittedModel = decode(content, FittedModel)
        check_sense(model)
    except KeyError as error:
        raise _damaged(path, f"it lacks {error}") from None
    except MISFITS as error:
        raise _damaged(path, f"its parts do not fit together ({error})") from None
    return model


def _read(path: str | PathLike[str]) -> tuple[int, Any]:
    """Return the version and the plain values of a file that is whole."""
    data = Path(path).read_bytes()
    foreign = f"{path} is not a model that cvx_trimdre saved"
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        if FORMAT.encode() in data:
            raise _damaged(path, f"it is cut short or not valid JSON ({error})") from None
        raise ModelFileError(f"{foreign}: it is not JSON") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ModelFileError(f'{foreign}: it lacks "format": "{FORMAT}"')
    version = content.get("version")
    if type(version) is not int or version < 1:
        raise _damaged(path, f"its version is {version!r}")
    if version > VERSION:
        raise ModelFileError(
            f"{path} has version {version} of the model format, which is newer than the "
            f"version {VERSION} that this release reads; upgrade cvx-trimdre"
        )
    if content.get("sha256") != checksum(content.get("model")):
        raise _damaged(path, "its content does not match its checksum")
    return version, content.get("model")


def _damaged(path: str | PathLike[str], reason: str) -> ModelFileError:
    return ModelFileError(f"{path} is damaged: {reason}. Restore it, or fit and save it again")


def checksum(model: Any) -> str:
    """Hash the values and not the text, so that indentation and line endings do not matter."""
    text = json.dumps(model, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def is_code(what: str, alternative: str) -> ValueError:
    return ValueError(
        f"{what} is code, which a model file never holds; {alternative}, "
        "or store the model with pickle and load only files that you trust"
    )


def _without_generator(options: Any) -> Any:
    """Keep only a seed that is a number. A generator has moved on, and would not repeat the fit."""
    if isinstance(getattr(options, "random_state", 0), Integral):
        return options
    return replace(options, random_state=None)
