"""Feature rows in a SciPy sparse array."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import Floats, Indices
from .matrix import ALL, BLOCK, GRAM_ROWS, SMALL, ColumnView, Entrywise, Matrix, RowView, Subset

#: A row with this share of its entries stored is quicker to multiply by itself as a dense one.
DENSE_SHARE = 0.06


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
        array = self.array.tocsr()
        is_present = weights != 0
        is_dense = np.diff(array.indptr) > DENSE_SHARE * self.shape[1]
        rows = np.flatnonzero(is_present & ~is_dense)
        part = array if len(rows) == len(weights) else array[rows]
        common, block, rest = split_common(part)
        gram: Floats = (rest.T @ rest.multiply(weights[rows, None])).toarray()
        weighted = block * weights[rows, None]
        gram[:, common] = rest.T @ weighted
        gram[common] = gram[:, common].T
        gram[np.ix_(common, common)] = block.T @ weighted
        dense = np.flatnonzero(is_present & is_dense)
        for start in range(0, len(dense), GRAM_ROWS):
            rows = dense[start : start + GRAM_ROWS]
            block = array[rows].toarray() * np.sqrt(weights[rows, None])
            gram += block.T @ block
        return gram - np.outer(total, total / (weights.sum() or 1.0))

    def view_rows(self, rows: Indices) -> Matrix:
        is_small = self.array.nnz * len(rows) / self.shape[0] <= SMALL
        return Sparse(self.array[rows]) if is_small else RowView(self, rows)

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


def split_common(array: Any) -> tuple[Indices, Floats, Any]:
    """Return the columns that most rows of a CSR array have, as a dense block, and the rest.

    A table's numbers beside a category of many levels multiply far sooner as such a block.
    """
    is_common = 2 * np.bincount(array.indices, minlength=array.shape[1]) > array.shape[0]
    common, rest = np.flatnonzero(is_common), array.copy()
    rest.data[is_common[rest.indices]] = 0
    rest.eliminate_zeros()
    return common, array[:, common].toarray(), rest
