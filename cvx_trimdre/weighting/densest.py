"""The part of a design's matrix that is small enough to be worked on as an array."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..data.arrays import Floats, Indices, Rows

#: Of a sparse matrix, this many columns are taken. The others are rare levels.
DENSEST = 400


def densest_columns(matrix: Rows) -> Indices:
    """Return all columns of a dense matrix, and of a sparse one those that most rows have."""
    if not sparse.issparse(matrix):
        return np.arange(matrix.shape[1])
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return np.sort(np.argsort(-counts, kind="stable")[:DENSEST])


def chosen_columns(matrix: Rows, columns: Indices) -> Rows:
    """Return those columns, which for a dense matrix is itself."""
    return matrix[:, columns] if sparse.issparse(matrix) else matrix


def dense_columns(matrix: Rows, columns: Indices) -> Floats:
    """Return them as an array."""
    return np.asarray(matrix[:, columns].toarray() if sparse.issparse(matrix) else matrix)
