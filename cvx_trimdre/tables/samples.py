"""Both samples, read from two tables or from one whose rows are marked."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from ..data.arrays import Floats, Indices, Mask, Rows
from ..data.frames import as_pandas, column_names, match_columns, row_labels
from ..data.threads import map_threads
from ..data.validation import check_table
from ..data.weights import WeightPair, check_weights, split_pair, with_absent_rows
from .cells import Cells, table_cells
from .encoding import Encoding
from .levels import has_code
from .margins import Margins
from .rounding import in_common_precision, without_near_ties
from .table import Table, moments, pooled
from .totals import check_no_totals

SAMPLES = ("numerator", "denominator")
WEIGHT_TYPES = ("design", "counts")


class Samples(NamedTuple):
    """Every row of the numerator and of the denominator, encoded, with the weights as given.

    A numerator that is known by its `margins`, the means of the one-hot columns, has no rows.
    A sample whose rows are not independent has each row's cluster, and one of an estimate may have
    each row's outcomes, as columns.
    """

    encoding: Encoding
    values: Sequence[Floats]
    weights: Sequence[Floats]
    counted: bool = False
    margins: Floats | None = None
    clusters: Sequence[Indices | None] = (None, None)
    outcomes: Sequence[Floats | None] = (None, None)
    orders: Sequence[Indices | None] = (None, None)

    def tables(self, among: Sequence[Mask] | None = None) -> tuple[Table, Table]:
        """Return both samples without their rows of weight 0, or with only some rows."""
        weights = self.weights if among is None else [*map(np.multiply, self.weights, among)]
        p, q = (Table.of(self.values[i], weights[i], self.counted, self.orders[i]) for i in (0, 1))
        return p, q

    def answered(self, side: int) -> Mask:
        """Mark a sample's rows that have all its outcomes, if it has any."""
        if (y := self.outcomes[side]) is None:
            return np.ones(len(self.weights[side]), dtype=bool)
        return np.asarray(~np.isnan(y).any(axis=1))

    def in_order(self) -> Samples:
        """Order the rows by what they hold, so that no draw depends on how a file lists them."""
        if self.orders[1] is not None:
            return self

        def order(side: int) -> Indices | None:
            if not len(self.values[side]):
                return None
            parts = self.values[side], self.outcomes[side], self.clusters[side]
            return np.argsort(sum(_keys(x, self.weights[side]) for x in parts if x is not None))

        return self._replace(orders=list(map_threads(order, (0, 1), self.values[0].size)))

    def completed(
        self, known: list[Floats], fitted: Sequence[Mask], function: Callable[[Floats], Floats]
    ) -> list[Floats]:
        """Return a function's value at every row, given its values at the rows that were fitted."""
        results = [with_absent_rows(*pair) for pair in zip(known, fitted, strict=True)]
        for result, x, rows in zip(results, self.values, fitted, strict=True):
            if len(others := np.flatnonzero(~rows)):
                result[others] = function(x[others])
        return results


def _keys(x: Any, weights: Floats) -> Floats:
    """Add up each row's cells in deviations, which depends on no unit or order of the columns."""
    x = x.reshape(len(x), -1).astype(float, copy=False)
    own = moments(x, weights)
    centre, scale = pooled(own, own)
    keys = x @ (1 / scale)
    incomplete = np.flatnonzero(np.isnan(keys))
    keys[incomplete] = np.where(np.isnan(x[incomplete]), centre, x[incomplete]) @ (1 / scale)
    return np.asarray(keys)


class Reading(NamedTuple):
    """How an estimator reads its input.

    `complete` refuses missing cells and unseen levels. `counted` says that weights count rows.
    """

    complete: bool = False
    counted: bool = False
    takes_margins: bool = False
    codes: Mapping[Hashable, Collection[Any]] | None = None

    @classmethod
    def of(cls, weight_type: str) -> Reading:
        """Return how raw tables with weights of this type are read."""
        if weight_type not in WEIGHT_TYPES:
            raise ValueError(f"weight_type must be one of {WEIGHT_TYPES}, not {weight_type!r}")
        return cls(counted=weight_type == "counts")

    def table(self, name: str, rows: Rows) -> Any:
        """Return `as_table`'s, with the codes made missing."""
        return self._blanked(name, as_table(name, rows))

    def pair(
        self, numerator: Rows, denominator: Rows, sample_weight: WeightPair | None = None
    ) -> Samples:
        """Check and encode two samples, of which the first may be `Margins`."""
        if self.takes_margins and isinstance(numerator, Margins):
            table, given = self.table("denominator", denominator), split_pair(sample_weight)
            if given[0] is not None:
                raise ValueError("Margins have no rows to weight; pass sample_weight=(None, ...)")
            own = self._weights("the denominator", table, given[1])
            if not isinstance(table, pd.DataFrame):
                raise TypeError("Margins go by name, so the denominator must be a data frame")
            columns = table_cells("denominator", table)
            check_no_totals(columns, np.arange(len(own)), own)
            return self.with_margins(numerator, {x.label: x for x in columns}, own)
        tables = [self.table("numerator", numerator), self.table("denominator", denominator)]
        weights = [
            self._weights(f"the {name}", rows, given)
            for name, rows, given in zip(SAMPLES, tables, split_pair(sample_weight), strict=True)
        ]
        frames = [i for i, rows in enumerate(tables) if isinstance(rows, pd.DataFrame)]
        if len(frames) == 2:
            labels = column_names(SAMPLES[0], tables[0])
            tables[1] = match_columns(SAMPLES[1], tables[1], labels, SAMPLES[0])
        cells = [table_cells(name, rows) for name, rows in zip(SAMPLES, tables, strict=True)]
        for columns, own in zip(cells, weights, strict=True):
            check_no_totals(columns, np.arange(len(own)), own)
        if frames:
            encoding, learnt = self._learn([cells[i] for i in frames], [weights[i] for i in frames])
            if len(frames) == 2 and all(map(self._allows, learnt)):
                return self.samples(encoding, learnt, weights)
        else:
            encoding, tables = Encoding.of_width(tables[0].shape[1]), in_common_precision(tables)
        values = [
            self.encode(encoding, name, rows, own > 0)
            for name, rows, own in zip(SAMPLES, tables, weights, strict=True)
        ]
        return self.samples(encoding, values, weights)

    def with_margins(self, margins: Margins, cells: dict[Any, Cells], weights: Floats) -> Samples:
        """Encode margins as the numerator, and the denominator's cells of their columns."""
        encoding, values = margins.encode(cells, weights)
        pairs = [values[:0], values], [weights[:0], weights]
        return Samples(encoding, *pairs, self.counted, margins.one_hot())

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
        cells = table_cells("X", table := self._blanked("X", table))
        for side in sides:
            check_no_totals(cells, np.flatnonzero(side), all_weights)
        if encoding is None and isinstance(table, pd.DataFrame):
            parts = [[x.take(rows) for x in cells] for rows in map(np.flatnonzero, sides)]
            encoding, learnt = self._learn(parts, weights)
            if all(map(self._allows, learnt)):
                return self.samples(encoding, learnt, weights)
        encoding = encoding or Encoding.of_width(table.shape[1])
        values = self.encode(encoding, "X", table, all_weights > 0)
        return self.samples(encoding, [values[side] for side in sides], weights)

    def samples(
        self, encoding: Encoding, values: Sequence[Floats], weights: Sequence[Floats]
    ) -> Samples:
        """Return two encoded samples, with values that differ only by rounding made equal."""
        return Samples(encoding, without_near_ties(*values), weights, self.counted)

    def repeats(self, weights: Floats) -> Floats:
        """Return how many rows each row counts as when levels are found."""
        return weights if self.counted else np.sign(weights)

    def encode(
        self, encoding: Encoding, name: str, rows: Any, present: Mask | bool = True
    ) -> Floats:
        """Encode every row. The levels of those that are not present need not be known."""
        values = encoding.encode(name, self._blanked(name, rows), missing=not self.complete)
        if self.complete:
            labels = [column.label for column in encoding.columns]
            encoding.check_levels(
                lambda j: Cells(name, labels[j], rows[labels[j]]), values, present
            )
        return values

    def _blanked(self, name: str, table: Any) -> Any:
        """Return a data frame with its codes made missing, and any other table as it is."""
        if self.codes and isinstance(table, pd.DataFrame) and table.columns.is_unique:
            table = table.copy(deep=False)
            for label in filter(table.__contains__, self.codes):
                is_code = has_code(Cells(name, label, table[label]), self.codes[label])
                table[label] = table[label].mask(is_code)
        return table

    def _weights(self, name: str, rows: Any, given: ArrayLike | None) -> Floats:
        weights = check_weights(name, given, len(rows), row_labels(rows))
        if self.counted and (fractional := np.flatnonzero(weights % 1)).size:
            raise ValueError(
                f"sample_weight for {name} is {weights[fractional[0]]:g} at row {fractional[0]}, "
                "but counts are whole numbers; are these design weights?"
            )
        return weights

    def _learn(
        self, samples: Sequence[Sequence[Cells]], weights: Sequence[Floats]
    ) -> tuple[Encoding, list[Floats]]:
        columns = zip(*samples, strict=True)
        return Encoding.learn(columns, len(samples[0]), list(map(self.repeats, weights)))

    def _allows(self, values: Floats) -> bool:
        """Whether no missing cell is to be refused, which is left to `encode`."""
        return not (self.complete and np.isnan(values).any())


def as_table(name: str, rows: Rows) -> Any:
    """Return a pandas frame or a two-dimensional array. A vector is n rows of one column."""
    if isinstance(rows, Margins):
        raise TypeError(
            f"{name} is Margins, which can be the numerator only of RobustDensityRatio.fit_samples "
            "and of estimate_mean"
        )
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
