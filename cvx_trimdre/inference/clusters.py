"""The labels that put rows in clusters or strata."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from ..data.arrays import Floats, Indices, Rows
from ..data.frames import column_names, one_per_row
from ..data.weights import effective_size
from ..tables.levels import spelling, unpadded
from ..tables.samples import SAMPLES
from ..tables.text import is_missing
from .arguments import InsufficientDataError

#: A column's name, or the numerator's labels and the denominator's, of which either may be None.
GivenLabels: TypeAlias = str | tuple[ArrayLike | None, ArrayLike | None]

#: The code of a row that has no label.
MISSING = -1
#: Fewer clusters say too little of the spread between them, unless their totals are normal.
LEAST_CLUSTERS = 6


@dataclass(frozen=True)
class Labels:
    """Each row's cluster or stratum. A label that both samples have gets the same code in both.

    `codes` has each row's place in `names`, or None for a sample with no labels. The `columns` of
    the tables that hold them are no features.
    """

    argument: str
    codes: Sequence[Indices | None] = (None, None)
    names: tuple[str, ...] = ()
    columns: tuple[Hashable, ...] = ()

    @classmethod
    def read(cls, argument: str, given: Any, tables: Sequence[Rows]) -> Labels:
        """Read None, a column's name or a pair, for two tables as `as_table` returns them."""
        if given is None:
            return cls(argument)
        found: dict[int, tuple[Indices, list[str]]] = {}
        columns = []
        for side, own in enumerate(_pair(argument, given, tables)):
            if own is None:
                continue
            sample = f"the {SAMPLES[side]}"
            cells = one_per_row(f"{argument} for {sample}", own, sample, tables[side])
            found[side] = codes, words = _words(cells)
            if cells.name in (column_names(SAMPLES[side], tables[side]) or ()):
                other_codes, other_words = _words(tables[side][cells.name])
                columns += [cells.name] * (other_words == words and all(other_codes == codes))
        spellings = {spelling(x): x for _, words in found.values() for x in words if x}
        places = {key: i for i, key in enumerate(sorted(spellings))}
        pair: list[Indices | None] = [None, None]
        for side, (codes, words) in found.items():
            pair[side] = np.array([places.get(spelling(x), MISSING) for x in (*words, "")])[codes]
        return cls(argument, pair, tuple(spellings[key] for key in places), tuple(columns))

    def take(self, rows: Sequence[Indices]) -> Labels:
        """Return the labels of some rows of each sample."""
        codes = [None if x is None else x[own] for x, own in zip(self.codes, rows, strict=True)]
        return replace(self, codes=codes)

    def count(self, weights: Sequence[Floats]) -> int:
        """Return the number of labels among the rows whose weight is not 0."""
        found = (x[w > 0] for x, w in zip(self.codes, weights, strict=True) if x is not None)
        return len(np.unique(np.concatenate([[], *found])))

    def check_complete(self, weights: Sequence[Floats]) -> None:
        """Refuse a missing label in the rows whose weight is not 0."""
        name = f"{self.argument} {self.columns[0]!r}" if self.columns else self.argument
        for sample, codes, own in zip(SAMPLES, self.codes, weights, strict=True):
            if codes is not None and len(rows := np.flatnonzero((codes == MISSING) & (own > 0))):
                raise ValueError(
                    f"a label of {name} is missing in {len(rows):,} of the {sample}'s "
                    f"{len(codes):,} rows, first at row {rows[0]}; drop those rows or fill them in"
                )


def without_columns(sample: str, table: Rows, columns: Collection[Hashable]) -> Rows:
    """Leave out those of the columns that the table has."""
    found = [label for label in column_names(sample, table) or () if label in columns]
    if len(found) == table.shape[1]:
        raise ValueError(
            f"the {sample} has no column but {', '.join(map(repr, found))}, so nothing can be "
            "matched or compared"
        )
    # `drop` would swap the warning filters, which is not safe in threads.
    return table.loc[:, np.array([x not in found for x in table.columns])] if found else table


def require_clusters(sample: str, codes: Indices, weights: Floats) -> None:
    """Refuse a sample whose clusters are too few for a test, by Kish's effective number."""
    totals = np.bincount(codes[weights > 0], weights[weights > 0]).astype(float)
    count, size = np.count_nonzero(totals), effective_size(totals)
    if round(size, 6) < LEAST_CLUSTERS:  # Rounding keeps whole numbers whole.
        uneven = f", so uneven that they count as {size:.1f}" if count >= LEAST_CLUSTERS else ""
        raise InsufficientDataError(
            f"too few clusters: the {sample} has {count:,}{uneven}, and an honest answer needs "
            f"{LEAST_CLUSTERS}; add clusters"
        )


def _pair(argument: str, given: Any, tables: Sequence[Rows]) -> Sequence[Any]:
    if isinstance(given, str | int):
        names = [column_names(*x) or () for x in zip(SAMPLES, tables, strict=True)]
        if not any(given in own for own in names):
            raise ValueError(f"{argument} is {given!r}, but neither sample has such a column")
        return [x[given] if given in own else None for x, own in zip(tables, names, strict=True)]
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    if not is_pair or any(map(np.isscalar, given)):
        raise ValueError(
            f"{argument} must be a column's name, or a pair: (the numerator's labels, the "
            "denominator's labels), of which either may be None"
        )
    return list(given)


def _words(cells: Any) -> tuple[Indices, list[str]]:
    """Return each cell's place among the labels, and their text. That of a missing one is empty."""
    codes, labels = pd.factorize(cells)
    words = [unpadded(str(label).strip()) for label in labels.tolist()]
    if isinstance(cells.dtype, pd.CategoricalDtype):  # As in any category, NA can be a level.
        return codes, words
    return codes, np.where(is_missing(pa.array(words, "string")), "", words).tolist()
