"""Pairwise products of columns, computed as they are needed."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..arrays import Floats, Rows
from ..frames import as_pandas, column_names, row_labels
from ..memory import require_memory
from ..validation import LARGEST_VALUE, check_table
from .matrix import ALL, Entrywise, Matrix, Subset, read_only


class QuadraticFeatures(Matrix):
    """The products ``x_i·x_j``, i ≤ j, of every row of x, never materialised.

    `Problem` takes it in place of an array. The columns are in the order of
    ``np.triu_indices(d)``.

    Parameters
    ----------
    x : array-like or data frame of shape (n, d)

    Attributes
    ----------
    shape : tuple
        ``(n, d·(d + 1)/2)``.
    pairs : tuple of two arrays
        The i and the j of each column.

    Raises
    ------
    ValueError, TypeError, ProblemTooLargeError
        If x is not a dense table of finite numbers, or has too many columns for the memory.
    """

    def __init__(self, x: Rows) -> None:
        if sparse.issparse(x):
            raise TypeError("x must be dense; pass x.toarray()")
        x = as_pandas("x", x)
        self.names, self.row_labels = column_names("x", x), row_labels(x)
        self.x = read_only(check_table("x", x).astype(float, copy=False))
        if max(self.x.max(), -self.x.min()) > LARGEST_VALUE**0.5:
            raise ValueError(f"x has values beyond ±{LARGEST_VALUE**0.5:g}; rescale them")
        n, d = self.x.shape
        require_memory(3 * d * d, f"Indexing the products of {d:,} columns", "use fewer columns")
        self.pairs = np.triu_indices(d)
        self.shape = (n, len(self.pairs[0]))

    def __repr__(self) -> str:
        return f"QuadraticFeatures({self.shape[0]} rows, {self.shape[1]} products)"

    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        x = self.x[rows]
        block: Floats = x[:, self.pairs[0][columns]]
        block *= x[:, self.pairs[1][columns]]
        return block

    def times(self, x: Floats, entrywise: Entrywise = None) -> Floats:
        rows = self.x if entrywise is None else entrywise(self.x)
        upper = np.zeros((rows.shape[1], rows.shape[1]))
        upper[self.pairs] = x
        return np.asarray(np.einsum("ij,ij->i", rows @ upper, rows))

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        rows = self.x if entrywise is None else entrywise(self.x)
        return np.asarray(((rows.T * w) @ rows)[self.pairs])
