"""The one interface to feature rows, however they are stored; dense arrays; and views."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Indices

Subset: TypeAlias = Indices | slice
#: `np.abs` or `np.square`, applied to every entry before a product.
Entrywise: TypeAlias = np.ufunc | None

ALL = slice(None)
#: Entries in a block of rows: 1 MB, which stays in the processor's cache.
BLOCK = 2**17
#: BLAS needs this many rows at once to multiply a block by itself at full speed.
GRAM_ROWS = 1024
#: Entries up to which a dense copy is made, because that is quicker to work on: 16 MB.
SMALL = 2**21


class Matrix(ABC):
    """A read-only n × m matrix F. Every result is in double precision."""

    shape: tuple[int, int]

    @cached_property
    def entry_bound(self) -> float:
        """An upper bound on every entry's absolute value, or inf if there is no cheap one."""
        return math.inf

    @property
    def rough(self) -> Matrix:
        """The same matrix, with products in its own precision if that is much quicker."""
        return self

    def filled(self, value: float) -> Floats:
        """Return the value for each row, in the place where products leave theirs."""
        return np.full(self.shape[0], value)

    @abstractmethod
    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        """Return the chosen entries as a dense array, which the caller must not change."""

    def times(self, x: Floats, entrywise: Entrywise = None) -> Floats:
        """Return ``F @ x``."""
        return np.concatenate([block @ x for _, block in self._blocks(entrywise)])

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        """Return ``F.T @ w``."""
        total = np.zeros(self.shape[1])
        for rows, block in self._blocks(entrywise):
            total += w[rows] @ block
        return total

    def mean_squares(self, scale: Floats) -> Floats:
        """Return each row's mean square in scaled columns."""
        return self.times(scale**-2 / len(scale), np.square)

    def scatter(self, weights: Floats) -> Floats:
        """Return ``Σ_i weights_i·(F_i − mean)(F_i − mean)ᵀ``, about the weighted mean."""
        n, m = self.shape
        rows, step = (weights != 0).nonzero()[0], max(BLOCK // m, GRAM_ROWS)
        total, mean, mass = None, np.zeros(m), 0.0
        for i in range(0, len(rows), step):
            chosen = slice(i, i + step) if len(rows) == n else rows[i : i + step]
            block, w = self.block(chosen), weights[chosen]
            block_mass = w.sum()
            block_mean = w @ block / block_mass
            centred = block - block_mean
            centred *= np.sqrt(w)[:, None]
            # Pooling the blocks' own scatters avoids the cancellation in E[x²] − E[x]².
            shift, share = block_mean - mean, block_mass / (mass + block_mass)
            if total is None:
                total = centred.T @ centred
            else:
                total += centred.T @ centred
                total += np.outer(shift, shift * (mass * share))
            mean, mass = mean + share * shift, mass + block_mass
        return np.zeros((m, m)) if total is None else total

    def resident_scatter(self, weights: Floats) -> Floats:
        """Return `scatter` in the place where products leave their results."""
        return self.scatter(weights)

    def view_rows(self, rows: Indices) -> Matrix:
        """Return the matrix of the chosen rows, as a copy only if that is small."""
        if len(rows) * self.shape[1] <= SMALL:
            return Dense(self.block(rows))
        return RowView(self, rows)

    def columns(self, columns: Indices) -> Matrix:
        """Return the matrix of the chosen columns."""
        if self.shape[0] * len(columns) <= SMALL:
            return Dense(self.block(ALL, columns))
        return ColumnView(self, columns)

    def shifted(self, centre: Floats) -> Matrix:
        """Return the matrix with `centre` subtracted from every row."""
        return Shifted(self, centre)

    def _blocks(self, entrywise: Entrywise) -> Iterator[tuple[slice, Floats]]:
        step = max(1, BLOCK // self.shape[1])
        for start in range(0, self.shape[0], step):
            rows = slice(start, start + step)
            block = self.block(rows)
            yield rows, block if entrywise is None else entrywise(block)


class Dense(Matrix):
    """An array or memory map of any real type, converted and centred a block at a time."""

    def __init__(
        self, array: NDArray[Any], centre: Floats | None = None, bound: float | None = None
    ) -> None:
        self.array, self.centre, self.shape = array, centre, (array.shape[0], array.shape[1])
        if bound is not None:
            self.entry_bound = bound
        contiguous = array.itemsize in array.strides and min(array.strides) > 0
        self._suits_blas = centre is None and array.dtype == np.float64 and contiguous
        # dot starts sooner than @, and lets other threads run, but it copies a strided array.
        self._is_whole = array.flags.forc

    @cached_property
    def entry_bound(self) -> float:
        return float(np.linalg.norm(self.array)) if self._suits_blas else math.inf

    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        if isinstance(rows, slice) or not self.array.flags.c_contiguous:
            block = self.array[rows]
        else:  # This is quicker than indexing, but would copy any other array whole.
            block = self.array.take(rows, axis=0)
        block = block[:, columns].astype(float, copy=False)
        return block if self.centre is None else block - self.centre[columns]

    def times(self, x: Floats, entrywise: Entrywise = None) -> Floats:
        if self._suits_blas and entrywise is None:
            return np.asarray(self.array.dot(x) if self._is_whole else self.array @ x)
        return super().times(x, entrywise)

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        if self._suits_blas and entrywise is None:
            return np.asarray(w.dot(self.array) if self._is_whole else w @ self.array)
        return super().transposed_times(w, entrywise)

    def shifted(self, centre: Floats) -> Matrix:
        if self.array.size <= SMALL:
            return Dense(np.subtract(self.array, centre, order="F", dtype=float))
        return Dense(self.array, centre, self.entry_bound + float(np.abs(centre).max()))


class ColumnView(Matrix):
    """Some columns of a matrix, too many to copy."""

    def __init__(self, base: Matrix, columns: Indices) -> None:
        self.base, self.chosen, self.shape = base, columns, (base.shape[0], len(columns))

    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        return self.base.block(rows, self.chosen[columns])

    def times(self, x: Floats, entrywise: Entrywise = None) -> Floats:
        full = np.zeros(self.base.shape[1])
        full[self.chosen] = x
        return self.base.times(full, entrywise)

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        return self.base.transposed_times(w, entrywise)[self.chosen]

    def columns(self, columns: Indices) -> Matrix:
        return self.base.columns(self.chosen[columns])


class RowView(Matrix):
    """Some rows of a matrix, too many to copy."""

    def __init__(self, base: Matrix, rows: Indices) -> None:
        self.base, self.chosen, self.shape = base, rows, (len(rows), base.shape[1])
        self.entry_bound = base.entry_bound

    @property
    def rough(self) -> Matrix:
        return self if (rough := self.base.rough) is self.base else RowView(rough, self.chosen)

    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        return self.base.block(self.chosen[rows], columns)

    def times(self, x: Floats, entrywise: Entrywise = None) -> Floats:
        return self.base.times(x, entrywise)[self.chosen]

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        return self.base.transposed_times(self._padded(w), entrywise)

    def scatter(self, weights: Floats) -> Floats:
        return self.base.scatter(self._padded(weights))

    def resident_scatter(self, weights: Floats) -> Floats:
        return self.base.resident_scatter(self._padded(weights))

    def view_rows(self, rows: Indices) -> Matrix:
        return self.base.view_rows(self.chosen[rows])

    def columns(self, columns: Indices) -> Matrix:
        return self.base.columns(columns).view_rows(self.chosen)

    def _padded(self, w: Floats) -> Floats:
        full = self.base.filled(0.0)
        full[self.chosen] = w
        return full


class _Centred(Matrix):
    """A matrix less a centre, computed a block at a time."""

    def __init__(self, base: Matrix, centre: Floats) -> None:
        self.base, self.centre, self.shape = base, centre, base.shape

    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        return self.base.block(rows, columns) - self.centre[columns]


class Shifted(_Centred):
    """A sparse or implicit matrix less a centre. Only the shifted columns are ever dense.

    Subtracting the centre after a product would lose the digits that centring is meant to save.
    """

    def __init__(self, base: Matrix, centre: Floats) -> None:
        super().__init__(base, centre)
        self.moved = np.flatnonzero(centre)
        self.dense: Matrix = _Centred(ColumnView(base, self.moved), centre[self.moved])
        if base.shape[0] * len(self.moved) <= SMALL:
            self.dense = Dense(self.dense.block())

    def times(self, x: Floats, entrywise: Entrywise = None) -> Floats:
        unmoved = self.base.times(np.where(self.centre == 0, x, 0.0), entrywise)
        return unmoved + self.dense.times(x[self.moved], entrywise)

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        total = self.base.transposed_times(w, entrywise)
        total[self.moved] = self.dense.transposed_times(w, entrywise)
        return total

    def columns(self, columns: Indices) -> Matrix:
        if self.centre[columns].any():
            return super().columns(columns)
        return self.base.columns(columns)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Copy a small array and view a large one, leaving the caller's own flags alone."""
    array = array.astype(float) if array.size <= SMALL else array.view()
    array.flags.writeable = False
    return array
