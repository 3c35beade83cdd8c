"""Both samples, read from two tables or from one whose rows are marked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from ..data.arrays import Floats, Mask, Rows
from ..data.frames import as_pandas, row_labels
from ..data.validation import check_table
from ..data.weights import WeightPair, check_weights, split_pair
from .encoding import Encoding
from .table import Table

SAMPLES = ("numerator", "denominator")
WEIGHT_TYPES = ("design", "counts")


class Samples(NamedTuple):
    """Every row of the numerator and of the denominator, encoded, with the weights as given."""

    encoding: Encoding
    values: Sequence[Floats]
    weights: Sequence[Floats]
    counted: bool = False

    def tables(self, among: Sequence[Mask] | None = None) -> tuple[Table, Table]:
        """Return both samples without their rows of weight 0, or with only some rows."""
        weights = self.weights if among is None else map(np.multiply, self.weights, among)
        p, q = (Table.of(x, w, self.counted) for x, w in zip(self.values, weights, strict=True))
        return p, q

    def completed(
        self, known: list[Floats], fitted: list[Mask], function: Callable[[Floats], Floats]
    ) -> list[Floats]:
        """Return a function's value at every row, given its values at the rows that were fitted."""
        results = [np.empty(len(x)) for x in self.values]
        for result, x, values, rows in zip(results, self.values, known, fitted, strict=True):
            result[rows] = values
            if not rows.all():
                result[~rows] = function(x[~rows])
        return results


class Reading(NamedTuple):
    """How an estimator reads its input.

    `complete` refuses missing cells and unseen levels. `counted` says that weights count rows.
    """

    complete: bool = False
    counted: bool = False

    @classmethod
    def of(cls, weight_type: str) -> Reading:
        """Return how raw tables with weights of this type are read."""
        if weight_type not in WEIGHT_TYPES:
            raise ValueError(f"weight_type must be one of {WEIGHT_TYPES}, not {weight_type!r}")
        return cls(counted=weight_type == "counts")

    def pair(
        self, numerator: Rows, denominator: Rows, sample_weight: WeightPair | None = None
    ) -> Samples:
        """Check and encode two samples."""
        tables = as_table("numerator", numerator), as_table("denominator", denominator)
        weights = [
            self._weights(f"the {name}", rows, given)
            for name, rows, given in zip(SAMPLES, tables, split_pair(sample_weight), strict=True)
        ]
        encoding = self._learn(tables, weights)
        values = [
            self.encode(encoding, name, rows, own > 0)
            for name, rows, own in zip(SAMPLES, tables, weights, strict=True)
        ]
        return Samples(encoding, values, weights, self.counted)

    def stacked(
        self,
        table: Any,
        is_numerator: Mask,
        sample_weight: ArrayLike | None,
        encoding: Encoding | None = None,
    ) -> Samples:
        """Check and encode both samples' rows, with a new encoding unless one is given."""
        sides, all_weights = (is_numerator, ~is_numerator), self._weights("X", table, sample_weight)
        weights = [all_weights[side] for side in sides]
        for name, own in zip(SAMPLES, weights, strict=True):
            if not own.any():
                raise ValueError(f"sample_weight is zero in every row of one class, the {name}")
        if encoding is None:
            parts = [table[side] if isinstance(table, pd.DataFrame) else table for side in sides]
            encoding = self._learn(parts, weights)
        values = self.encode(encoding, "X", table, all_weights > 0)
        return Samples(encoding, [values[side] for side in sides], weights, self.counted)

    def encode(
        self, encoding: Encoding, name: str, rows: Any, present: Mask | bool = True
    ) -> Floats:
        """Encode every row. The levels of those that are not present need not be known."""
        values = encoding.encode(name, rows, missing=not self.complete)
        if self.complete:
            encoding.check_levels(name, rows, values, present)
        return values

    def _weights(self, name: str, rows: Any, given: ArrayLike | None) -> Floats:
        weights = check_weights(name, given, len(rows), row_labels(rows))
        if self.counted and (fractional := np.flatnonzero(weights % 1)).size:
            raise ValueError(
                f"sample_weight for {name} is {weights[fractional[0]]:g} at row {fractional[0]}, "
                "but counts are whole numbers; are these design weights?"
            )
        return weights

    def _learn(self, tables: Sequence[Any], weights: list[Floats]) -> Encoding:
        """Learn the encoding from the rows whose weight is not 0."""
        present = {
            name: rows[w > 0] if isinstance(rows, pd.DataFrame) and not w.all() else rows
            for name, rows, w in zip(SAMPLES, tables, weights, strict=True)
        }
        return Encoding.of(present, [w[w > 0] for w in weights] if self.counted else None)


def as_table(name: str, rows: Rows) -> Any:
    """Return a pandas frame or a two-dimensional array. A vector is n rows of one column."""
    rows = as_pandas(name, rows)
    if isinstance(rows, pd.Series):
        rows = rows.to_frame("x0" if rows.name is None else rows.name)
    if sparse.issparse(rows):
        raise TypeError(f"{name} is sparse; pass {name}.toarray(), or use Problem and solve")
    if isinstance(rows, pd.DataFrame) and not rows.empty:
        return rows
    return check_table(name, rows, missing=True)


def numerator_class(classes: list[Any], chosen: Any) -> Any:
    """Return which of two labels marks the numerator: the chosen one, or else the larger number."""
    if chosen is None and not any(isinstance(label, str | bytes) for label in classes):
        return max(classes)
    if chosen not in classes:
        raise ValueError(f"set numerator_label to the one of {classes} that marks the numerator")
    return chosen
