"""Saving the record of a fitted model, and loading it."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from os import PathLike
from types import NoneType
from typing import Any

from ..penalties import Penalty
from ..weighting.features.kernels import KernelOptions
from ..weighting.features.transformed import Transformed
from ..weighting.model import FittedModel
from ..weighting.settings import TrimmedSettings
from .codec import SUBCLASSES, decode, encode
from .envelope import damaged, read_model_file, write_model_file
from .migrations import MIGRATIONS
from .sense import check_sense


def save_model(path: str | PathLike[str], model: FittedModel) -> None:
    """Write a model's file, or raise ValueError if a part of the model is code."""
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
    model = replace(model, settings=_without_generator(settings))
    write_model_file(path, encode(model, FittedModel))


def load_model(path: str | PathLike[str]) -> FittedModel:
    """Read a model's file of any version, or raise `ModelFileError`."""
    version, content = read_model_file(path)
    try:
        for migration in MIGRATIONS[version - 1 :]:
            content = migration(content)
        model: FittedModel = decode(content, FittedModel)
        check_sense(model)
    except KeyError as error:
        raise damaged(path, f"it lacks {error}") from None
    except (
        TypeError,
        ValueError,
        IndexError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise damaged(path, f"its parts do not fit together ({error})") from None
    return model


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
