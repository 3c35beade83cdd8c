"""Both samples' matrices as one regression's design, and that regression's Hessian."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from ..data.arrays import Floats, Indices, Rows
from ..tables.table import map_threads, row_blocks
from .influence import WeightedRows
from .matrices import chosen_columns, densest_columns

#: A product with a vector takes about this many times less for each cell than other work does.
QUICKER = 8


class Stacked(LinearOperator):  # type: ignore[misc]
    """A constant, and both samples' columns less a centre, with no copy of them."""

    def __init__(self, matrices: Sequence[Rows], centre: Floats) -> None:
        self.matrices, self.centre = matrices, centre
        self._work, n = sum(f.size for f in matrices) // QUICKER, 0
        self._blocks: list[tuple[Rows, slice]] = []
        for f in matrices:
            for block in [f] if sparse.issparse(f) else [f[rows] for rows in row_blocks(f)]:
                self._blocks.append((block, slice(n, n := n + block.shape[0])))
        super().__init__(float, (n, 1 + len(centre)))

    def by_sample(self, values: Floats) -> list[Floats]:
        return np.split(values, [self.matrices[0].shape[0]])

    def hessian_times(self, curvatures: Floats, x: Floats) -> Floats:
        """Return ``Xᵀ·diag(curvatures)·X·x``, reading the rows only once."""
        constant = x[0] - self.centre @ x[1:]
        return self._sum_of_rows(lambda f, rows: curvatures[rows] * (f @ x[1:] + constant))

    def _matvec(self, x: Floats) -> Floats:
        result, constant = np.empty(self.shape[0]), x[0] - self.centre @ x[1:]
        self._map(lambda f, rows: np.add(f @ x[1:], constant, out=result[rows]))
        return result

    def _rmatvec(self, x: Floats) -> Floats:
        return self._sum_of_rows(lambda _, rows: x[rows])

    def _sum_of_rows(self, weights: Callable[[Rows, slice], Floats]) -> Floats:
        def own(f: Rows, rows: slice) -> Floats:
            return np.append((w := weights(f, rows)).sum(), w @ f)

        total = np.sum(self._map(own), axis=0)
        total[1:] -= total[0] * self.centre
        return np.asarray(total)

    def _map(self, function: Callable[[Rows, slice], Floats]) -> list[Floats]:
        """Apply a function to blocks of rows and their places, on threads if they are many."""
        return list(map_threads(lambda block: function(*block), self._blocks, self._work))


class Curvature(NamedTuple):
    """A Hessian, about the mean `shift` of the design's columns under the rows' curvatures.

    It is exact among some `columns`, whose `rows` and `scatter` it has. Any others are rare levels,
    which seldom meet in a row, and of those only the `diagonal` counts.
    """

    design: Stacked
    total: float
    shift: Floats
    columns: Indices
    rows: Sequence[WeightedRows]
    scatter: Floats
    diagonal: Floats

    @classmethod
    def of(cls, design: Stacked, curvatures: Floats, exact: bool = False) -> Curvature:
        total = float(curvatures.sum())
        shift = design.rmatvec(curvatures)[1:] / total
        columns = np.arange(len(shift)) if exact else densest_columns(design.matrices[1])
        mean = (design.centre + shift)[columns]
        pairs = list(zip(design.matrices, design.by_sample(curvatures), strict=True))
        p, q = (WeightedRows(chosen_columns(f, columns), w, 1.0, mean) for f, w in pairs)
        diagonal = np.zeros(len(shift))
        if len(columns) < len(shift):
            diagonal += sum(w @ f.power(2) for f, w in pairs)
        scatter = p.scatter(p.weights) + q.scatter(q.weights)
        return cls(design, total, shift, columns, (p, q), scatter, diagonal)

    def inverse(self, ridge: Floats, growth: float = 1.0) -> Inverse:
        """Invert it under a ridge, after the constant's, and for `growth` times as many rows."""
        dense = np.linalg.inv(growth * self.scatter + np.diag(ridge[1:][self.columns]))
        rare = 1 / (growth * self.diagonal + ridge[1:])
        rare[self.columns] = 0
        return Inverse(self, dense.astype(float, copy=False), rare, 1 / (growth * self.total))


class Inverse(NamedTuple):
    """A `Curvature`'s inverse: among its columns, of the rare ones, and of the constant."""

    curvature: Curvature
    dense: Floats
    rare: Floats
    constant: float

    def times(self, gradient: Floats) -> Floats:
        shift, columns = self.curvature.shift, self.curvature.columns
        centred = gradient[1:] - gradient[0] * shift
        slopes = self.rare * centred
        slopes[columns] = self.dense @ centred[columns]
        return np.append(self.constant * gradient[0] - shift @ slopes, slopes)

    def distances(self) -> Floats:
        """Return each row's quadratic form. Times the row's curvature, that is its leverage."""
        forms = np.concatenate([rows.distances(self.dense) for rows in self.curvature.rows])
        if self.rare.any():
            matrices = self.curvature.design.matrices
            forms += np.concatenate([f.power(2) @ self.rare for f in matrices])
        return forms + self.constant
