"""A penalty with its constraints as a cone program, which involves none of the samples' rows.

Clarabel proposes points and dual variables for it. NumPy checks each before it is used.
"""

from __future__ import annotations

import math
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data.arrays import Floats
from ...data.rounding import EPSILON, SOLVED_ROUNDING, SUM_ROUNDING, magnitude
from .backends import call_clarabel
from .cones import Cone, list_cones
from .guards import BackendError

#: These programs are small, so Clarabel is asked for all that rounding allows, in ample steps.
ACCURACY, MAX_ITER = 1e-13, 200
#: A proof of infeasibility must rule out all points this many times larger than the constants.
REACH = 1e3


class Minorant(NamedTuple):
    """``g(δ) ≥ slope·δ − conjugate`` for every feasible δ, if `residual` is within rounding."""

    slope: Floats
    conjugate: float
    residual: float


@dataclass(frozen=True, eq=False)
class ConeProgram:
    """``g(δ) = min ½xᵀPx + c·x + offset`` over x with ``b − Ax ∈ K`` and ``x[:m] = scale·δ``.

    P and A are sparse arrays, and K is the product of `cones`.
    """

    P: Any
    c: Floats
    offset: float
    A: Any
    b: Floats
    dims: Any
    scale: Floats

    @cached_property
    def cones(self) -> list[Cone]:
        return list_cones(self.dims)

    def cost(self, x: Floats) -> float:
        return float(x @ (self.P @ x) / 2 + self.c @ x + self.offset)

    def delta(self, x: Floats) -> Floats:
        return x[: len(self.scale)] / self.scale

    def is_feasible(self, x: Floats) -> bool:
        """Whether x meets the constraints, up to the rounding of a solve."""
        margins = SOLVED_ROUNDING * np.maximum(abs(self.A) @ np.abs(x) + np.abs(self.b), 1)
        slack = self.b - self.A @ x
        if not np.isfinite(x).all():
            return False
        return all(cone.contains(slack, margins) for cone in self.cones)

    def is_dual_feasible(self, y: Floats) -> bool:
        """Whether y lies in the dual cone of K, up to rounding."""
        if not np.isfinite(y).all():
            return False
        return all(cone.dual_contains(y, SUM_ROUNDING * np.abs(y)) for cone in self.cones)

    def minorant(self, x: Floats, y: Floats) -> Minorant:
        """Return the affine lower bound on g that any x, and a y in the dual cone, prove.

        With ``r = Px + c + Aᵀy``, every feasible x′ costs at least
        ``r·x′ − ½xᵀPx − b·y + offset``. So r must vanish outside δ's entries. What rounding
        leaves of it there is charged at what it is worth at x.
        """
        m = len(self.scale)
        gradient = self.P @ x + self.c
        r = gradient + self.A.T @ y
        # Huge multipliers that cancel must not hide a residual, nor enlarge what is allowed.
        errors = EPSILON * (abs(self.A.T) @ np.abs(y))
        errors[m:] += np.abs(r[m:])
        residual = float(errors.max() / magnitude(np.abs(np.append(gradient, r[:m])).max()))
        charge = errors @ np.abs(x) + EPSILON * np.abs(self.b) @ np.abs(y)
        conjugate = x @ (self.P @ x) / 2 + self.b @ y - self.offset + charge
        if not (residual <= SOLVED_ROUNDING and self.is_dual_feasible(y)):
            conjugate = math.inf
        return Minorant(r[:m] * self.scale, float(conjugate), residual)

    def proves_infeasible(self, y: Floats) -> bool:
        """Whether y is in the dual cone with ``Aᵀy = 0`` and ``b·y < 0``, beyond rounding."""
        if not (len(y) and self.is_dual_feasible(y)):
            return False
        residual = np.abs(self.A.T @ y).sum()
        doubt = REACH * residual * magnitude(np.abs(self.b) @ np.abs(y) / (np.abs(y).sum() or 1))
        doubt += SUM_ROUNDING * np.abs(self.b) @ np.abs(y)
        return bool(residual <= SOLVED_ROUNDING * np.abs(y).sum() and self.b @ y < -doubt)

    def infeasibility_proof(self) -> Floats | None:
        """Return a y that `proves_infeasible`, if one is found."""
        _, y = replace(self, P=0 * self.P, c=0 * self.c)._solve()
        return y if self.proves_infeasible(y) else None

    def proximal(self, delta: Floats, v: Floats, metric: Any) -> tuple[Floats, Floats]:
        """Return the x and y that minimise ``g(δ′) − v·δ′ + ½(δ′ − δ)ᵀ·metric·(δ′ − δ)``."""
        to_delta = sparse.diags_array(1 / self.scale) @ self._pick()
        quadratic = self.P + to_delta.T @ sparse.csc_array(metric) @ to_delta
        linear = self.c - to_delta.T @ (v + metric @ delta)
        return replace(self, P=quadratic, c=linear)._solve()

    def nearest(self, delta: Floats) -> Floats | None:
        """Return a feasible δ′ with the least ``max |scale·(δ′ − δ)|``, if one is found."""
        n, z = len(self.c), self.scale * delta
        # One more variable bounds every difference, and is the whole cost.
        widened = replace(
            self,
            P=sparse.csc_array((n + 1, n + 1)),
            c=np.append(np.zeros(n), 1.0),
            A=sparse.hstack([self.A, sparse.csc_array((len(self.b), 1))]),
        )
        pick, ones = self._pick(), np.ones((len(z), 1))
        rows = sparse.block_array([[pick, -ones], [-pick, -ones]])
        x = widened._with_rows("nonneg", rows, np.append(z, -z))._solve()[0][:n]
        return self.delta(x) if self.is_feasible(x) else None

    def value(self, delta: Floats) -> float:
        """Return g at a feasible δ, or inf if no x is found to show it."""
        x = self.scale * delta
        if len(self.c) > len(x):
            x = np.append(x, self._given(x)._solve()[0])
        return self.cost(x) if self.is_feasible(x) else math.inf

    def recession(self) -> ConeProgram:
        """Return the program of g's slope at infinity, along the directions that stay feasible."""
        curved = sparse.csr_array(self.P)[np.flatnonzero(self.P.diagonal())]
        linear = replace(self, P=0 * self.P, offset=0.0, b=0 * self.b)
        flat = linear._with_rows("zero", curved, np.zeros(curved.shape[0]))
        # A weak ridge or a far bound ends a ray like any other, so each gets a row of size 1.
        sizes = abs(flat.A) @ np.ones(len(self.c))
        sizes[flat.dims.zero + flat.dims.nonneg :] = 1
        return replace(flat, A=sparse.diags_array(1 / np.where(sizes, sizes, 1)) @ flat.A)

    def _given(self, z: Floats) -> ConeProgram:
        """Return the program of the other variables, with δ's entries of x fixed at z."""
        m, quadratic, rows = len(z), sparse.csc_array(self.P), sparse.csc_array(self.A)
        limits = self.b - rows[:, :m] @ z
        # A row of δ alone may miss by a rounding error, which no other variable can make up for.
        is_settled = abs(rows[:, m:]) @ np.ones(len(self.c) - m) == 0
        is_settled[self.dims.zero + self.dims.nonneg :] = False
        return replace(
            self,
            P=quadratic[m:, m:],
            c=self.c[m:] + quadratic[m:, :m] @ z,
            A=rows[:, m:],
            b=np.where(is_settled, np.arange(len(limits)) >= self.dims.zero, limits),
        )

    def _pick(self) -> Any:
        """Return the matrix that takes δ's entries out of x."""
        return sparse.eye_array(len(self.scale), len(self.c), format="csc")

    def _with_rows(self, cone: str, rows: Any, limits: Floats) -> ConeProgram:
        """Add ``rows·x = limits`` for the cone "zero", or ``≤`` for "nonneg", where those meet."""
        dims, at, old = copy(self.dims), self.dims.zero, sparse.csr_array(self.A)
        setattr(dims, cone, getattr(dims, cone) + len(limits))
        matrix = sparse.vstack([old[:at], rows, old[at:]])
        return replace(self, A=matrix, b=np.insert(self.b, at, limits), dims=dims)

    def _solve(self) -> tuple[Floats, Floats]:
        """Return Clarabel's last x and y, which are NaN if it has none."""
        data = {"P": self.P, "c": self.c, "A": self.A.tocsc(), "b": self.b, "dims": self.dims}
        try:
            last, _ = call_clarabel(data, MAX_ITER, math.inf, ACCURACY)
        except BackendError:
            return np.full(len(self.c), math.nan), np.full(len(self.b), math.nan)
        return np.array(last.x), np.array(last.z)
