"""The cones that CVXPY compiles to, and tests in NumPy of membership in them and their duals."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from ...data.arrays import Floats

ConeKind = Literal["zero", "nonnegative", "second-order", "semidefinite", "exponential", "power"]


class Cone(NamedTuple):
    """The cone in which some rows of a vector s lie.

    ============  ==========================================================================
    zero          s = 0
    nonnegative   s ≥ 0
    second-order  ‖s[1:]‖ ≤ s[0]
    semidefinite  s is such a matrix's lower triangle, row by row, times √2 off the diagonal
    exponential   s[1]·exp(s[0]/s[1]) ≤ s[2]
    power         abs(s[-1]) ≤ Π s[:-1]**exponents
    ============  ==========================================================================
    """

    kind: ConeKind
    rows: slice
    exponents: tuple[float, ...] = ()

    @property
    def is_entrywise(self) -> bool:
        """Whether each row is a constraint of its own."""
        return self.kind in ("zero", "nonnegative")

    def contains(self, vector: Floats, margins: Floats) -> bool:
        """Whether the cone's rows of the vector lie in it, once moved by about their margins.

        Negative margins ask for that much room, except on a flat face that is met exactly.
        """
        return self._holds(vector[self.rows], margins[self.rows])

    def dual_contains(self, vector: Floats, margins: Floats) -> bool:
        """Likewise for the dual cone, which but for the zero cone's is a linear image of it."""
        y = vector[self.rows]
        if self.kind == "zero":
            return True
        if self.kind == "exponential":
            y = np.array([y[0] - y[1], -y[0], y[2]])
        elif self.kind == "power":
            y = y / np.append(self.exponents, 1)
        return self._holds(y, margins[self.rows])

    def _holds(self, s: Floats, margins: Floats) -> bool:
        margin = margins[np.abs(margins).argmax()]
        match self.kind:
            case "zero":
                holds = np.all(np.abs(s) <= margins)
            case "nonnegative":
                holds = np.all(s >= -margins)
            case "second-order":
                holds = np.linalg.norm(s[1:]) <= s[0] + (margin if s[2:].any() else abs(margin))
            case "semidefinite":
                side = math.isqrt(2 * len(s))
                matrix = (triangle_to_square(side) @ s).reshape(side, side)
                used = matrix.any(axis=0)
                holds = np.all(np.linalg.eigvalsh(matrix[used][:, used]) >= -margin)
            case "exponential":
                holds = rel_entr(s[1] + margin, s[2] + margin) <= margin - s[0]
                holds |= s[1] == 0 and s[0] <= 0 <= s[2]
            case "power":
                bases = s[:-1] + margin
                holds = bases.min() >= 0 and abs(s[-1]) <= np.prod(bases**self.exponents) + margin
                holds |= s[-1] == 0 and s.min() >= 0
        return bool(holds)


def list_cones(dims: Any) -> list[Cone]:
    """Return the cones of the `ConeDims` that CVXPY compiled for Clarabel, in its order."""
    blocks: list[tuple[ConeKind, int, tuple[float, ...]]] = [
        ("zero", dims.zero, ()),
        ("nonnegative", dims.nonneg, ()),
    ]
    blocks += [("second-order", size, ()) for size in dims.soc]
    blocks += [("semidefinite", side * (side + 1) // 2, ()) for side in dims.psd]
    blocks += [("exponential", 3, ())] * dims.exp
    blocks += [("power", 3, (alpha, 1 - alpha)) for alpha in dims.p3d]
    blocks += [("power", len(alphas) + 1, tuple(alphas)) for alphas in dims.pnd]
    cones, start = [], 0
    for kind, size, exponents in blocks:
        if size:
            cones.append(Cone(kind, slice(start, start + size), exponents))
        start += size
    return cones


def triangle_to_square(side: int) -> Any:
    """Return the sparse map from a semidefinite cone's rows to its matrix's entries."""
    i, j = np.indices((side, side)).reshape(2, -1)
    row, column = np.maximum(i, j), np.minimum(i, j)
    places = np.arange(side * side), row * (row + 1) // 2 + column
    return sparse.csr_array((np.where(i == j, 1, 1 / math.sqrt(2)), places))
