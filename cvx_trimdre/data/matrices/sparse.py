"""Feature rows in a SciPy sparse array."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import Floats, Indices
from .matrix import ALL, BLOCK, ColumnView, Entrywise, Matrix, Subset


class Sparse(Matrix):
    """A SciPy CSR or CSC array."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape = array, array.shape

    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        part = self.array if rows is ALL else self.array[rows]
        return np.asarray(part[:, columns].toarray(), dtype=float)

    def times(self, x: Floats, entrywise: Entrywise = None) -> Floats:
        return np.asarray(self._mapped(entrywise) @ x, dtype=float)

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        return np.asarray(self._mapped(entrywise).T @ w, dtype=float)

    def scatter(self, weights: Floats) -> Floats:
        total = self.transposed_times(weights)
        gram: Floats = (self.array.T @ self.array.multiply(weights[:, None])).toarray()
        return gram - np.outer(total, total / (weights.sum() or 1.0))

    def rows(self, rows: Indices) -> Matrix:
        return Sparse(self.array[rows])

    def _row_length(self) -> float:
        return float(self.array.nnz / self.shape[0])

    def columns(self, columns: Indices) -> Matrix:
        if self.shape[0] * len(columns) <= BLOCK:
            return super().columns(columns)
        if 2 * len(columns) > self.shape[1]:
            return ColumnView(self, columns)
        return Sparse(self.array[:, columns])

    def _mapped(self, entrywise: Entrywise) -> Any:
        a = self.array
        if entrywise is None:
            return a
        return type(a)((entrywise(a.data, dtype=float), a.indices, a.indptr), shape=a.shape)
