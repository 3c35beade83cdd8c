"""A category whose levels are those of several columns together, as crossed margins have."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .cells import Cells
from .levels import UNSEEN, positions

CROSS = " × "


def joined(parts: Hashable) -> str:
    """Return the name of a crossed column or level, given a tuple, and otherwise its own."""
    return CROSS.join(map(str, parts)) if isinstance(parts, tuple) else str(parts)


def sources(label: Hashable, names: Container[Any]) -> list[Hashable]:
    """Return the names of the columns that a column is made of, given those that a table has."""
    return [label] if label in names or not isinstance(label, str) else [*label.split(CROSS)]


def crossed(label: Hashable, levels: Iterable[object], parts: Sequence[Cells]) -> Cells:
    """Return the cells of a column, given those of its `sources`."""
    if len(parts) == 1:
        return parts[0]
    words = []
    for cells, own in zip(
        parts, zip(*(str(x).split(CROSS) for x in levels), strict=True), strict=True
    ):
        known, found = sorted(set(own)), cells.words.distinct.to_pylist()
        places = positions(found, known)
        spelt = [
            None if np.isnan(i) else x if i == UNSEEN else known[int(i)]
            for x, i in zip(found, places, strict=True)
        ]
        words.append(
            pd.Series(spelt, dtype="string").iloc[cells.words.codes].reset_index(drop=True)
        )
    return replace(parts[0], label=label, data=words[0].str.cat(words[1:], sep=CROSS))
