"""From raw tables to numbers: columns matched by name, and categories one-hot encoded."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..data.arrays import Floats, Indices, Mask
from ..data.frames import column_names
from ..data.memory import require_memory
from ..data.validation import check_table
from ..reporting.documents import listed
from .cells import Cells, crossed, sources, table_cells
from .columns import Column
from .faults import Fault, UnusableColumnError
from .levels import UNSEEN
from .table import Moments, moments, zero_for_missing

#: One-hot columns are kept sparse once they outnumber the input's columns this many times over.
SPARSE_WIDTH = 20
#: A fit holds a sparse entry, which takes two numbers, up to five times over.
PER_FILLED = 10


@dataclass(frozen=True)
class Encoding:
    """The input's columns, and whether they came with names or are called x0, x1, …"""

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def of_width(cls, width: int) -> Encoding:
        """Return the encoding of an array."""
        return cls(tuple(Column(f"x{j}") for j in range(width)), named=False)

    @classmethod
    def learn(
        cls, cells: Iterable[Sequence[Cells]], width: int, repeats: Sequence[Floats]
    ) -> tuple[Encoding, list[Floats]]:
        """Learn each column from its cells in every sample, and encode those as well.

        `repeats` says how many rows each row counts as. One error names every unusable column.
        """
        tables = [np.empty((len(counts), width), order="F") for counts in repeats]
        columns: list[Column] = []
        faults: list[Fault] = []
        for j, samples in enumerate(cells):
            try:
                column, values = Column.learn(samples, repeats)
            except UnusableColumnError as error:
                faults += error.faults
                continue
            columns.append(column)
            for table, own in zip(tables, values, strict=True):
                table[:, j] = own
        if faults:
            raise UnusableColumnError(*faults)
        return cls(tuple(columns), named=True), tables

    @property
    def names(self) -> list[str]:
        """A name for each column of `one_hot`."""
        return [name for column in self.columns for name in column.outputs]

    @property
    def sources(self) -> Indices:
        """For each column of `one_hot`, the input column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [c.width for c in self.columns])

    @property
    def categories(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.kind == "category"]

    @property
    def is_sparse(self) -> bool:
        """Whether `one_hot` gives a sparse array, unless it is told not to."""
        return sum(column.width for column in self.columns) > SPARSE_WIDTH * len(self.columns)

    def place(self, label: Hashable) -> int:
        """Return the position of a column that a plan names."""
        if label not in self._places:
            raise ValueError(
                f"the plan names the column {label!r}, but the columns that are matched are "
                f"{listed(repr(column.label) for column in self.columns)}"
            )
        return self._places[label]

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        return {column.label: j for j, column in enumerate(self.columns)}

    def encode(self, name: str, rows: Any, missing: bool = True) -> Floats:
        """Return a float for each cell, as `Column.encode` does. Extra columns are ignored."""
        labels = [column.label for column in self.columns]
        if isinstance(rows, pd.DataFrame) and self.named:
            names = set(column_names(name, rows) or ())
            if absent := [x for label in labels for x in sources(label, names) if x not in names]:
                raise ValueError(f"{name} lacks the fitted columns {absent}")
        elif rows.shape[1] != len(labels):
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but the estimator is expecting "
                f"{len(labels)} features as input"
            )
        elif any(column.kind != "number" for column in self.columns):
            raise TypeError(f"{name} must be a data frame, since not all columns are numbers")
        if not isinstance(rows, pd.DataFrame):
            return check_table(name, rows, missing=missing).astype(float, copy=False)
        cells = table_cells(name, rows)
        if self.named:
            own = {x.label: x for x in cells}
            cells = [crossed(x, [own[part] for part in sources(x, own)]) for x in labels]
        values = self.encode_cells(cells, len(rows))
        if not missing:
            check_table(name, pd.DataFrame(values, columns=labels, copy=False))
        return values

    def encode_cells(self, cells: Iterable[Cells], n_rows: int) -> Floats:
        """Encode the cells of each column in turn."""
        values = np.empty((n_rows, len(self.columns)), order="F")
        for j, (own, column) in enumerate(zip(cells, self.columns, strict=True)):
            values[:, j] = column.encode(own)
        return values

    def check_levels(
        self, cells: Callable[[int], Cells], values: Floats, among: Mask | bool
    ) -> None:
        """Refuse a level that no fitted row had. `cells` returns a column's, by its position."""
        for j in self.categories:
            if (unseen := (values[:, j] == UNSEEN) & among).any():
                found = cells(j).describe(int(unseen.argmax()))
                raise ValueError(f"{found}, a category that neither sample had in fit")

    def one_hot(self, values: Floats, fill: Floats | None = None, dense: bool = False) -> Any:
        """Return encoded rows with a column per level, as a CSR array if those are many.

        A missing cell takes its columns' entries of `fill`. An unseen level is 0 in all of them.
        """
        if fill is not None and not np.isnan(values.sum()):
            fill = None
        if not self.categories:
            return values if fill is None else np.where(np.isnan(values), fill, values)
        if self.is_sparse and not dense:
            return self._sparse_one_hot(values, fill)
        sources = self.sources
        self._require_room(len(values), len(values) * len(sources))
        matrix = values[:, sources]
        for j in self.categories:
            first, count = sources.searchsorted(j), self.columns[j].width
            matrix[:, first : first + count] = values[:, [j]] == np.arange(count)
        if fill is None:
            return zero_for_missing(matrix)
        np.copyto(matrix, fill, where=np.isnan(values)[:, sources])
        return matrix

    def _sparse_one_hot(self, values: Floats, fill: Floats | None) -> Any:
        n, sources = len(values), self.sources
        columns = np.tile(np.searchsorted(sources, np.arange(len(self.columns))), (n, 1))
        entries, codes = np.nan_to_num(values), values[:, self.categories]
        entries[:, self.categories] = codes >= 0
        columns[:, self.categories] += np.where(codes >= 0, codes, 0).astype(np.intp)
        starts = np.arange(n + 1) * len(self.columns)
        matrix = sparse.csr_array((entries.ravel(), columns.ravel(), starts), (n, len(sources)))
        if fill is None:
            return matrix
        missing, filled = np.isnan(values), np.flatnonzero(fill)
        self._require_room(n, PER_FILLED * missing.sum(axis=0)[sources[filled]].sum())
        shape = len(self.columns), len(sources)
        # By way of columns, the product's entries come out in order and need no sorting.
        fills = sparse.csc_array((fill[filled], (sources[filled], filled)), shape)
        return matrix + (sparse.csc_array(missing) @ fills).tocsr()

    def _require_room(self, n_rows: int, n_floats: int) -> None:
        purpose = f"Encoding {n_rows:,} rows as {len(self.sources):,} columns"
        require_memory(n_floats, purpose, "leave out categories with many levels")

    def rare_levels(self, values: Floats, weights: Floats, share: float) -> Indices:
        """Return the columns of `one_hot` that under this share of a large category's rows have."""
        is_large = np.array([column.width > SPARSE_WIDTH for column in self.columns])[self.sources]
        if not is_large.any():
            return np.zeros(0, np.intp)
        return np.flatnonzero(is_large & (self.moments(values, weights).mean.round(9) < share))

    def moments(
        self, values: Floats, weights: Floats, through: Callable[[Floats], Floats] = np.asarray
    ) -> Moments:
        """Return the moments of `one_hot`'s columns, without forming them.

        The rows are first passed `through` a function, which must leave the levels alone.
        """
        sources = self.sources
        mean, variance = (x[..., sources] for x in moments(values, weights, through))
        for j in self.categories:
            present = values[:, j] >= 0
            codes, count = values[present, j].astype(np.intp), len(self.columns[j].levels)
            count_levels = partial(np.bincount, codes, minlength=count)
            totals = np.apply_along_axis(count_levels, -1, weights[..., present])
            mass, own = totals.sum(axis=-1, keepdims=True), sources == j
            shares = totals / np.where(mass > 0, mass, np.nan)
            mean[..., own], variance[..., own] = shares, shares * (1 - shares)
        return Moments(mean, variance)
