"""Feature rows as users give them: arrays, frames, sparse matrices and implicit products."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..errors import require_memory
from .arrays import Floats, Rows
from .matrices import ALL, SMALL, Dense, Entrywise, Matrix, Selection, Sparse
from .validation import (
    LARGEST_VALUE,
    Names,
    check_sparse,
    check_table,
    column_names,
    match_columns,
)

#: Vectors, of one number per row or per column, that a fast solver holds at its peak.
VECTORS_PER_ROW, VECTORS_PER_COLUMN = 20, 80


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
    """

    def __init__(self, x: Rows) -> None:
        if sparse.issparse(x):
            raise TypeError("x must be dense; pass x.toarray()")
        self.names = column_names("x", x)
        self.x = _read_only(check_table("x", x).astype(float, copy=False))
        if max(self.x.max(), -self.x.min()) > LARGEST_VALUE**0.5:
            raise ValueError(f"x has values beyond ±{LARGEST_VALUE**0.5:g}; rescale them")
        n, d = self.x.shape
        require_memory(3 * d * d, f"Indexing the products of {d:,} columns", "use fewer columns")
        self.pairs = np.triu_indices(d)
        self.shape = (n, len(self.pairs[0]))

    def __repr__(self) -> str:
        return f"QuadraticFeatures({self.shape[0]} rows, {self.shape[1]} products)"

    def block(self, rows: Selection = ALL, columns: Selection = ALL) -> Floats:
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


def input_names(name: str, rows: Rows) -> Names:
    """Return the column names of a frame, or of the frame behind `QuadraticFeatures`."""
    return rows.names if isinstance(rows, QuadraticFeatures) else column_names(name, rows)


def as_matrix(name: str, rows: Rows, names: Names = None, source: str = "") -> Matrix:
    """Validate feature rows. Named columns are put in the order of `names`, from `source`."""
    shape = list(getattr(rows, "shape", ()))
    if len(shape) in (1, 2):
        require_memory(
            VECTORS_PER_ROW * shape[0] + VECTORS_PER_COLUMN * sum(shape[1:]),
            f"Working on {name}, of shape {tuple(shape)},",
            "use fewer rows or columns",
        )
    if isinstance(rows, QuadraticFeatures):
        if rows.names is None or names is None or rows.names == names:
            return rows
        import pandas as pd

        frame = pd.DataFrame(rows.x, columns=list(rows.names))
        return QuadraticFeatures(match_columns(name, frame, names, source))
    if sparse.issparse(rows):
        return Sparse(check_sparse(name, rows))
    return Dense(_read_only(check_table(name, match_columns(name, rows, names, source))))


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Copy a small array and view a large one, leaving the caller's own flags alone."""
    array = array.astype(float) if array.size <= SMALL else array.view()
    array.flags.writeable = False
    return array
