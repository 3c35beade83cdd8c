"""How much each row moves an untrimmed fit. A variance is the sum of the squared influences.

The numerator's rows have the weights a, and the denominator's the fitted weights π. f̃ is a row's
features less its sample's mean under those, and H = Σ_j π_j·f̃_j·f̃_jᵀ + 2λI. A numerator row moves
δ by a_i·H⁻¹f̃_i, and a denominator row by −π_j·H⁻¹f̃_j. Dividing each by 1 − h, for the row's
leverage h, gives the effect of leaving the row out, without which intervals are too short.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import Floats, Mask, Rows
from ..data.matrices.matrix import BLOCK
from ..data.matrices.sparse import DENSE_SHARE, Sparse, split_common
from ..data.memory import require_memory
from ..data.weights import effective_size, normalised
from ..penalties import Penalty, SquaredL2
from ..tables.table import BLOCK_ROWS, Table, map_blocks
from .balancing import default_ridge
from .footprint import SQUARES

#: One-hot columns make H singular without a ridge. Under this one, its inverse keeps enough digits.
LEAST_RIDGE = 1e-7


class WeightedRows(NamedTuple):
    """A sample's features, its weights that sum to 1, and how many rows each row counts as."""

    features: Rows
    weights: Floats
    counts: Floats | float
    mean: Floats

    @classmethod
    def of(cls, features: Rows, weights: Floats, table: Table) -> WeightedRows:
        return cls(features, weights, table.counts if table.counted else 1.0, weights @ features)

    @property
    def shares(self) -> Floats:
        """The weight of each single row: a counted row's is split among its repeats."""
        return self.weights / self.counts

    @property
    def size(self) -> float:
        """Kish's effective number of rows."""
        return effective_size(self.weights, self.counts)

    def influences(self, residuals: Floats | float, leverage: Floats) -> Floats:
        """Return how far leaving out each row moves a weighted mean, given its residual."""
        return self.weights * residuals / (1 - leverage)

    def deviations(self, direction: Floats) -> Floats:
        """Return f̃·direction for every row."""
        return np.asarray(self.features @ direction - self.mean @ direction)

    def scatter(self, weights: Floats) -> Floats:
        """Return ``Σ_i weights_i·f̃_i·f̃_iᵀ``."""
        f, mean = self.features, self.mean
        if weights.min() < 0:
            return self.scatter(weights.clip(0)) - self.scatter((-weights).clip(0))
        if sparse.issparse(f):  # Centring would fill it.
            shift = weights @ f / (weights.sum() or 1.0) - mean
            return np.asarray(Sparse(f).scatter(weights) + weights.sum() * np.outer(shift, shift))

        def own(rows: slice) -> Floats:
            block = f[rows] - mean
            block *= np.sqrt(weights[rows, None])  # A matrix times itself takes half the work.
            return np.asarray(block.T.dot(block))

        return sum(map_blocks(own, f), np.zeros((len(mean), len(mean))))

    def distances(self, inverse: Floats) -> Floats:
        """Return ``f̃ᵀ·inverse·f̃`` for every row."""
        f, pull = self.features, inverse @ self.mean

        def own(rows: slice) -> Floats:
            block = (f[rows] - self.mean).T
            return np.asarray(np.einsum("ij,ij->j", inverse @ block, block))

        if not sparse.issparse(f):
            return np.concatenate(list(map_blocks(own, f)))
        common, block, rest = split_common(sparse.csr_array(f))
        pulls = block @ inverse[np.ix_(common, common)] + 2 * (rest @ inverse[:, common])
        squares = np.vecdot(block, pulls) + _sparse_quadratic_forms(rest, inverse)
        return np.asarray(squares - 2 * (f @ pull) + self.mean @ pull)


def _sparse_quadratic_forms(f: Rows, matrix: Floats) -> Floats:
    """Return ``fᵀ·matrix·f`` for each row of a CSR array, reading only the entries needed."""
    forms, lengths = np.empty(f.shape[0]), np.diff(f.indptr)
    is_long = lengths > DENSE_SHARE * len(matrix)
    long = np.flatnonzero(is_long)
    for chosen in np.split(long, range(BLOCK_ROWS, len(long), BLOCK_ROWS)):
        block = f[chosen].toarray()
        forms[chosen] = np.vecdot(block @ matrix, block)
    for length in np.unique(lengths[~is_long]):
        rows = np.flatnonzero(lengths == length)
        step = max(1, BLOCK // max(length, 1) ** 2)
        for chosen in np.split(rows, range(step, len(rows), step)):
            places = f.indptr[chosen, None] + np.arange(length)
            columns, values = f.indices[places], f.data[places]
            entries = matrix[columns[:, :, None], columns[:, None, :]]
            forms[chosen] = np.vecdot(values, (entries @ values[:, :, None])[:, :, 0])
    return forms


class Sensitivity(NamedTuple):
    """How coefficients answer to both samples' rows: each by ``weight·inverse·f̃ / (1 − leverage)``.

    The gradient of the weak ridge is `ridge_pull`, and that of any other penalty `penalty_pull`.
    """

    rows: Sequence[WeightedRows]
    leverages: Sequence[Floats]
    inverse: Floats
    ridge_pull: Floats
    penalty_pull: Floats | None = None


@dataclass(frozen=True)
class Influence:
    """The rows that were fitted, and the ridge λ of H.

    `free` is π, with 0 for rows at a cap. Those do not answer to δ, and so have no part in H or in
    the denominator's mean. `imbalance` is what the penalty leaves between the features' means.
    `shrunk` says that the fit's penalty was not that ridge, but a stronger or another one.
    """

    numerator: WeightedRows
    denominator: WeightedRows
    free: Floats
    imbalance: Floats
    ridge: float
    shrunk: bool

    @classmethod
    def of(
        cls,
        tables: Sequence[Table],
        features: Sequence[Rows],
        pi: Floats,
        capped: Mask,
        penalty: Penalty | None,
    ) -> Influence:
        """Return the influence under the default ridge, or under a penalty that is a weaker one."""
        p, q = tables
        numerator = WeightedRows.of(features[0], p.weights, p)
        denominator = WeightedRows.of(features[1], pi, q)
        imbalance, free = numerator.mean - denominator.mean, pi * ~capped
        if capped.any():
            denominator = denominator._replace(mean=normalised(free) @ features[1])
        penalty, default = penalty or SquaredL2(0.0), default_ridge(p, q)
        shrunk = type(penalty) is not SquaredL2 or penalty.lam > default.lam
        ridge = default.lam if shrunk else penalty.lam
        return cls(numerator, denominator, free, imbalance, ridge, shrunk)

    @cached_property
    def inverse(self) -> Floats:
        """H⁻¹."""
        q, m = self.denominator, len(self.denominator.mean)
        purpose = f"Finding standard errors with {m:,} features"
        require_memory(SQUARES * m * m, purpose, "leave out categories with many levels")
        hessian = q.scatter(self.free)
        hessian.flat[:: m + 1] += 2 * max(self.ridge, LEAST_RIDGE)
        return np.asarray(np.linalg.inv(hessian))

    @cached_property
    def leverage(self) -> Floats:
        """Each denominator row's ``h_j = π_j·(1 + f̃_jᵀH⁻¹f̃_j)``."""
        q = self.denominator
        return self.free / q.counts * (1 + q.distances(self.inverse))

    def sensitivity(self, delta: Floats) -> Sensitivity:
        p, q, ridge_pull = self.numerator, self.denominator, 2 * self.ridge * delta
        other = self.imbalance - ridge_pull if self.shrunk else None
        return Sensitivity((p, q), (p.shares, self.leverage), self.inverse, ridge_pull, other)

    def regression(self, y: Floats) -> tuple[Floats, Floats]:
        """Return the slopes β of the denominator's outcome on the features, and its residuals."""
        centred = y - normalised(self.free) @ y
        beta = self.inverse @ ((self.free * centred) @ self.denominator.features)
        return beta, centred - self.denominator.deviations(beta)
