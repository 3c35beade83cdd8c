"""A regression's columns, of which those of rare levels stay sparse though they are centred."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from ..data.arrays import Floats, Rows
from ..data.matrices.sparse import Sparse

#: A column that fewer than this share of the rows have is quicker to multiply as a sparse one.
RARE = 0.1


class RareColumns(NamedTuple):
    """The matrix ``entries + groups @ offsets``: sparse, but for a shift in a few sets of rows."""

    entries: Rows
    groups: Floats
    offsets: Floats

    def times(self, x: Floats) -> Floats:
        return np.asarray(self.entries @ x + self.groups @ (self.offsets @ x))

    def transposed_times(self, x: Floats) -> Floats:
        return np.asarray(self.entries.T @ x + self.offsets.T @ (self.groups.T @ x))

    def gram(self, weights: Floats) -> Floats:
        weighted = self.groups * weights[:, None]
        cross = self.entries.T @ weighted + self.offsets.T @ (self.groups.T @ weighted) / 2
        cross = cross @ self.offsets
        return np.asarray(sparse_gram(self.entries, weights) + cross + cross.T)


class PartlySparse(LinearOperator):  # type: ignore[misc]
    """Rare columns, and dense ones after them."""

    def __init__(self, rare: RareColumns, dense: Floats) -> None:
        self.rare, self.dense, self.n_rare = rare, dense, rare.entries.shape[1]
        super().__init__(float, (len(dense), self.n_rare + dense.shape[1]))

    def _matmat(self, x: Floats) -> Floats:
        return self.rare.times(x[: self.n_rare]) + self.dense @ x[self.n_rare :]

    def _rmatmat(self, x: Floats) -> Floats:
        return np.concatenate([self.rare.transposed_times(x), self.dense.T @ x])

    _rmatvec = _rmatmat


Regressors: TypeAlias = Floats | PartlySparse


def gram(regressors: Regressors, weights: Floats) -> Floats:
    """Return ``Xᵀ·diag(weights)·X``, for weights that are not negative."""
    if isinstance(regressors, PartlySparse):
        rare, dense = regressors.rare, regressors.dense
        cross = rare.transposed_times(dense * weights[:, None])
        return np.block([[rare.gram(weights), cross], [cross.T, gram(dense, weights)]])
    scaled = regressors * np.sqrt(weights)[:, None]
    return np.asarray(scaled.T @ scaled)


def sparse_gram(matrix: Rows, weights: Floats) -> Floats:
    """Return ``Xᵀ·diag(weights)·X`` of a sparse matrix, for any weights."""
    if weights.min() < 0:
        return sparse_gram(matrix, weights.clip(0)) - sparse_gram(matrix, (-weights).clip(0))
    total = weights @ matrix
    scatter = Sparse(matrix).scatter(weights)
    return np.asarray(scatter + np.outer(total, total / (weights.sum() or 1.0)))


def with_columns(regressors: Regressors, columns: Floats) -> Regressors:
    if isinstance(regressors, PartlySparse):
        return PartlySparse(regressors.rare, np.hstack([regressors.dense, columns]))
    return np.hstack([regressors, columns])


def centred_regressors(features: Rows, shares: Floats, gaps: Floats) -> Regressors:
    """Return a constant and the centred features, and a second set for the rows with gaps.

    `gaps` has a column of 0 and 1 for each kind of gap, and those columns are included too.
    Dense features are overwritten.
    """
    mean, ones = shares @ features, np.ones((len(shares), 1))
    has_gap = gaps.max(axis=1, keepdims=True, initial=0)
    if not sparse.issparse(features):
        features -= mean
        return np.hstack([ones, features, gaps, *([features * has_gap] if gaps.size else [])])
    # A missing level is filled with a share of every level. The offsets take that up.
    fills = np.zeros((gaps.shape[1], len(mean)))
    for fill, rows in zip(fills, gaps.T, strict=True):
        fill[:] = features[rows > 0].min(axis=0).toarray().clip(0)
    entries = features - sparse.csr_array(gaps) @ sparse.csr_array(fills)
    is_rare = np.bincount(entries.indices, minlength=len(mean)) < RARE * len(shares)
    dense = centred_regressors(features[:, ~is_rare].toarray(), shares, gaps)
    entries, mean, fills = entries[:, is_rare], mean[None, is_rare], fills[:, is_rare]
    if not gaps.size:
        return PartlySparse(RareColumns(entries, ones, -mean), dense)
    rare = RareColumns(
        sparse.hstack([entries, sparse.diags_array(has_gap[:, 0]) @ entries], "csr"),
        np.hstack([ones, has_gap, gaps]),
        np.block([[-mean, 0 * mean], [0 * mean, -mean], [fills, fills]]),
    )
    return PartlySparse(rare, dense)
