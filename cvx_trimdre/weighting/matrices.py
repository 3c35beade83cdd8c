"""What is done alike to a design's matrix, whether it is dense or sparse."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..data.arrays import Floats, Indices, Rows
from .thresholds import MAX_PAIRED


def densest_columns(matrix: Rows) -> Indices:
    """Return all columns of a dense matrix, and of a sparse one those that most rows have."""
    if not sparse.issparse(matrix):
        return np.arange(matrix.shape[1])
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return np.sort(np.argsort(-counts, kind="stable")[:MAX_PAIRED])


def chosen_columns(matrix: Rows, columns: Indices) -> Rows:
    """Return those columns, with no copy if they are all."""
    return matrix if len(columns) == matrix.shape[1] else matrix[:, columns]


def dense(matrix: Rows) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def beside(matrix: Rows, columns: Floats) -> Rows:
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_array(columns)], "csr")
    both = np.empty((len(matrix), matrix.shape[1] + columns.shape[1]), order="F")
    return np.concatenate([matrix, columns], axis=1, out=both)
