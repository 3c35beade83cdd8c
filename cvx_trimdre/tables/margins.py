"""A population that is known only by its published shares and means."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Floats
from .cells import CROSS, Cells, crossed
from .columns import Column
from .encoding import Encoding
from .levels import UNSEEN, positions

#: Shares are published to at least this many decimals, and their rounding adds up to no more than
#: the second number.
LEAST_DECIMALS, MOST_ROUNDING = 2, 0.02
#: Fractions with a larger sum than this are no percentages, but estimated counts.
LEAST_ESTIMATED_COUNT = 200


class Margins:
    """A numerator that is known exactly, by some columns' shares or counts and by others' means.

    Only these columns are matched, which is raking. It adds no sampling error to an estimate.

    Parameters
    ----------
    columns : mapping
        For each column's name, its mean, or a mapping or series from every level to its share,
        percentage or count. Rows at a level whose share is 0 get weight 0. A tuple of names
        crosses those columns, and has tuples as its levels.

    Attributes
    ----------
    means : dict of float
    shares : dict of dicts
        Each column's shares sum to 1.

    Raises
    ------
    ValueError
        If a value is not a finite number, or shares do not add up but for rounding.
    """

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        if not isinstance(columns, Mapping | pd.Series) or not len(columns):
            raise ValueError(
                "Margins takes a dictionary with each column's shares or mean, such as "
                "{'region': {'north': 0.3, 'south': 0.7}, 'age': 41.2}"
            )
        self.labels: tuple[Any, ...] = tuple(columns.keys())
        self.means: dict[Hashable, float] = {}
        self.shares: dict[Hashable, dict[Any, float]] = {}
        for label, given in columns.items():
            if isinstance(given, Mapping | pd.Series):
                self.shares[label] = _shares(label, given)
            else:
                self.means[label] = _number(f"the mean of {label!r}", given)
        _refuse_partial_percentages({label: columns[label] for label in self.shares})

    def __repr__(self) -> str:
        values = self.means | self.shares
        return f"Margins({ {label: values[label] for label in self.labels} })"

    def encode(self, table: Mapping[Any, Cells], weights: Floats) -> tuple[Encoding, Floats]:
        """Return the encoding of a sample's columns that are to be matched, and its values.

        A level that only one of the sample and the margins has is refused.
        """
        cells = [self._cells(label, table) for label in self.labels]
        columns, values = [], np.empty((len(weights), len(cells)), order="F")
        for j, (label, own) in enumerate(zip(self.labels, cells, strict=True)):
            if label in self.means:
                columns.append(Column(label, unit=own.unit))
                values[:, j] = columns[j].encode(own)
                continue
            columns.append(Column(own.label, "category", tuple(map(_joined, self.shares[label]))))
            values[:, j] = columns[j].encode(own)
            if (unseen := (values[:, j] == UNSEEN) & (weights > 0)).any():
                raise ValueError(
                    f"{own.describe(int(unseen.argmax()))}, a level that the margins lack; "
                    "give its share, which may be 0, or merge it with another"
                )
            empty = np.flatnonzero(np.array(list(self.shares[label].values())) == 0)
            weights = np.where(np.isin(values[:, j], empty), 0.0, weights)
        for label, own, x in zip(self.labels, cells, values[weights > 0].T, strict=True):
            self._check_reachable(label, own.table, x[~np.isnan(x)])
        return Encoding(tuple(columns), named=True), values

    def one_hot(self) -> Floats:
        """Return the mean of each column of that encoding's `one_hot`."""
        values = {label: list(own.values()) for label, own in self.shares.items()} | self.means
        return np.hstack([values[label] for label in self.labels])

    def _cells(self, label: Hashable, table: Mapping[Any, Cells]) -> Cells:
        parts = label if isinstance(label, tuple) and label not in table else [label]
        if absent := [x for x in parts if x not in table]:
            raise ValueError(
                f"the margins have the column {absent[0]!r}, which the denominator lacks"
            )
        sizes = {_joined(level).count(CROSS) + 1 for level in self.shares.get(label, ())}
        if len(parts) > 1 and sizes != {len(parts)}:
            raise ValueError(
                f"the margins of {label!r} need shares, each for a tuple of {len(parts)} levels"
            )
        return crossed(_joined(label), [table[part] for part in parts])

    def _check_reachable(self, label: Hashable, table: str, values: Floats) -> None:
        """Refuse a margin that no weights on a column's values could match."""
        if label in self.shares:
            counts = np.bincount(values.astype(np.intp), minlength=len(self.shares[label]))
            for (level, share), count in zip(self.shares[label].items(), counts, strict=True):
                if share and not count:
                    raise ValueError(
                        f"the margins give {share:.1%} to the level {level!r} of {label!r}, but "
                        f"{table} has no such row; merge it with another level in both"
                    )
        elif not len(values):
            raise ValueError(f"{table} has no value in column {label!r}; leave its margin out")
        elif not values.min() <= self.means[label] <= values.max():
            raise ValueError(
                f"the margins give {label!r} a mean of {self.means[label]:g}, but in {table} it "
                f"runs from {values.min():g} to {values.max():g}; check its units"
            )


def _joined(parts: Hashable) -> str:
    """Return the name of a crossed column or level, given a tuple, and otherwise its own."""
    return CROSS.join(map(str, parts)) if isinstance(parts, tuple) else str(parts)


def _number(name: str, value: object) -> float:
    if not isinstance(value, Real | Decimal) or not math.isfinite(value):
        raise ValueError(f"in the margins, {name} is {value!r}, which is not a finite number")
    return float(value)


def _shares(label: Hashable, given: Any) -> dict[Any, float]:
    """Return shares, percentages or counts as shares that sum to 1."""
    levels = list(given.keys())
    values = [_number(f"the share of {x!r} in {label!r}", value) for x, value in given.items()]
    places = positions(map(_joined, levels), list(map(_joined, levels)))
    for level, value, place in zip(levels, values, places, strict=True):
        if value < 0:
            raise ValueError(f"in the margins, the share of {level!r} in {label!r} is negative")
        if np.any(pd.isna(list(level) if isinstance(level, tuple) else level)):
            raise ValueError(f"in the margins, a level of {label!r} is missing; leave it out")
        if place == UNSEEN:
            raise ValueError(f"the margins have the level {level!r} of {label!r} twice")
    total = math.fsum(values)
    are_counts = total > LEAST_ESTIMATED_COUNT or all(x.is_integer() for x in values)
    if not total or not (are_counts or _add_up(values, 1) or _add_up(values, 100)):
        raise ValueError(
            f"in the margins, the shares of {label!r} add up to {total:g}, not to 1 or 100; "
            "give every level its share, or its count"
        )
    return {level: value / total for level, value in zip(levels, values, strict=True)}


def _refuse_partial_percentages(columns: Mapping[Hashable, Any]) -> None:
    """Whole numbers may be counts of any total, but not beside a column of percentages."""
    values = {label: [float(x) for _, x in own.items()] for label, own in columns.items()}
    percentages = [label for label, own in values.items() if _add_up(own, 100)]
    for label, own in values.items() if percentages else ():
        if sum(own) <= LEAST_ESTIMATED_COUNT and not (_add_up(own, 1) or _add_up(own, 100)):
            raise ValueError(
                f"in the margins, {percentages[0]!r} adds up to 100, but {label!r} to "
                f"{sum(own):g}; give every level its share"
            )


def _add_up(values: list[float], whole: int) -> bool:
    """Whether the values miss a whole by less than their rounding can explain."""
    shares = np.array(values) / whole
    exact = (d for d in range(LEAST_DECIMALS, 4) if np.allclose(shares, shares.round(d), 0, 1e-12))
    rounding = len(shares) * 10.0 ** -next(exact, 4) / 2
    return bool(round(abs(shares.sum() - 1), 12) < min(rounding, MOST_ROUNDING))
