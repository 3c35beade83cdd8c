"""Frozen records to JSON's own types and back, by their fields' annotations.

A record is an object with a key for each field, so renaming a field changes the format. Where a
field may hold one of several records, the key "type" names the class. Nothing is run on reading.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import chain
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Floats, Indices
from ..penalties import L1, ElasticNet, GroupLasso, Penalty, SquaredL2
from ..weighting.features.base import FeatureMap
from ..weighting.features.options import FEATURE_MAPS

#: The records that may stand where their base class is annotated.
SUBCLASSES: dict[type, Sequence[type]] = {
    Penalty: (L1, SquaredL2, ElasticNet, GroupLasso),
    FeatureMap: tuple(dict.fromkeys(chain.from_iterable(FEATURE_MAPS.values()))),
}
#: The floats that JSON lacks.
NON_FINITE = ("inf", "-inf", "nan")


def encode(value: Any, annotation: Any) -> Any:
    """Return a value of this annotation as dictionaries, lists, text and finite numbers."""
    options = _options(annotation)
    kind: type = type(value)
    if value is None:
        return None
    if _is_record(kind) and kind in options:
        named = {"type": kind.__name__} if sum(map(_is_record, options)) > 1 else {}
        return named | {k: encode(getattr(value, k), x) for k, x in _fields(kind).items()}
    if isinstance(value, np.ndarray) and get_origin(options[0]) is not Sequence:
        return value.tolist() if np.isfinite(value).all() else [encode(x, float) for x in value]
    if Any in options:  # Levels such as intervals become their text, which finds them too.
        return _scalar(value) if _is_plain(value) else str(value)
    if Hashable in options:
        return _label(value)
    if get_origin(options[0]) is Mapping:  # A column's label need not be text.
        return [list(map(encode, pair, get_args(options[0]))) for pair in value.items()]
    if isinstance(value, tuple) or get_origin(options[0]) is Sequence:
        return list(map(encode, value, _items(options[0], len(value))))
    if isinstance(value, dict):
        return {key: encode(item, float) for key, item in value.items()}
    return _scalar(value)


def decode(saved: Any, annotation: Any) -> Any:
    """Undo `encode`, or raise TypeError or ValueError if the value does not fit the annotation."""
    options = _options(annotation)
    if saved is None and NoneType in options:
        return None
    if isinstance(saved, dict) and (records := list(filter(_is_record, options))):
        return _record(saved, records)
    kind, origin = options[0], get_origin(options[0])
    if kind in (Floats, Indices) and isinstance(saved, list):
        return _array(saved, float if kind == Floats else int)
    if origin in (tuple, Sequence) and isinstance(saved, list):
        pairs = zip(saved, _items(kind, len(saved)), strict=True)
        items = [decode(item, inner) for item, inner in pairs]
        return tuple(items) if origin is tuple else items
    if origin is Mapping and isinstance(saved, list):
        return {decode(key, get_args(kind)[0]): decode(x, get_args(kind)[1]) for key, x in saved}
    if origin is dict and isinstance(saved, dict):
        return {key: decode(item, float) for key, item in saved.items()}
    if kind is Hashable and isinstance(saved, list):
        return tuple(decode(part, Hashable) for part in saved)
    if kind is float and (type(saved) in (int, float) or saved in NON_FINITE):
        return float(saved)
    if kind in (Any, Hashable) and _is_plain(saved):
        return saved
    if origin is Literal and saved in get_args(kind):
        return saved
    if type(saved) in options and not (type(saved) is int and saved < 0):  # Counts and positions.
        return saved
    raise TypeError(f"{saved!r:.40} is no {getattr(kind, '__name__', 'array')}")


def _record(saved: dict[str, Any], records: Sequence[type]) -> Any:
    values, kind = dict(saved), records[0]
    if len(records) > 1:
        name = values.pop("type", None)
        if not (named := [x for x in records if x.__name__ == name]):
            raise ValueError(f"there is no type {name!r}")
        kind = named[0]
    if unknown := values.keys() - _fields(kind):
        raise ValueError(f"a {kind.__name__} has no {unknown.pop()!r}")
    return kind(**{name: decode(item, _fields(kind)[name]) for name, item in values.items()})


def _array(saved: list[Any], kind: type) -> NDArray[Any]:
    cells = np.array(saved, dtype=object)
    if not set(map(type, cells.flat)) <= {float} or kind is int:
        cells.flat[:] = [decode(cell, kind) for cell in cells.flat]
    return cells.astype(kind)


@cache
def _options(annotation: Any) -> tuple[Any, ...]:
    """Return the types that an annotation allows."""
    is_union = get_origin(annotation) in (Union, UnionType)
    options = get_args(annotation) if is_union else (annotation,)
    return tuple(chain.from_iterable(SUBCLASSES.get(x, [x]) for x in options))


@cache
def _fields(record: type) -> dict[str, Any]:
    """Return the annotation of each field that is saved."""
    annotations = get_type_hints(record)
    if not is_dataclass(record):
        return annotations
    saved = (x.name for x in fields(record) if x.init and x.metadata.get("saved", True))
    return {name: annotations[name] for name in saved}


def _items(annotation: Any, length: int) -> Sequence[Any]:
    """Return the annotation of each item of a sequence."""
    inner = get_args(annotation)
    return inner[:1] * length if len(inner) == 1 or inner[-1] is ... else inner


def _is_record(kind: Any) -> bool:
    return is_dataclass(kind) or hasattr(kind, "_fields")


def _is_plain(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isfinite(value)
    return isinstance(value, str | int | np.integer | np.bool_)


def _scalar(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _label(label: Hashable) -> Any:
    if isinstance(label, tuple):
        return list(map(_label, label))
    if _is_plain(label):
        return _scalar(label)
    raise ValueError(
        f"the label {label!r} is a {type(label).__name__}, which a model file cannot hold; "
        "use text or numbers as labels, as with frame.rename(columns=str)"
    )
