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
from scipy.sparse.linalg import lsqr

from ...data.arrays import Floats
from ...data.rounding import EPSILON, SOLVED_ROUNDING, SUM_ROUNDING, magnitude
from .backends import STEP_FRACTION, call_clarabel
from .cones import Cone, list_cones
from .guards import BackendError

#: These programs are small, so Clarabel is asked for all that rounding allows, in ample steps.
ACCURACY, MAX_ITER = 1e-13, 200
#: Newton's steps are many, so they get less accuracy, and Clarabel's usual share of a step.
STEP_ACCURACY, LONG_STEPS = 1e-10, 0.99
#: An interior point leaves multipliers that should be 0 at anything from its accuracy to beyond
#: the root of that. Each of these shares of the largest is tried as the cut.
STRAY_SHARES = (1e-12, 1e-9, 1e-6, 1e-3)
#: A cone has an interior if a point of size 1 lies this deep in it: far more than a solve can fake.
ROOM = 1e-4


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

    @cached_property
    def _sizes(self) -> Any:
        return abs(self.A)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats, int]:
        """What the rows of one coefficient allow δ, and the number of those and of idle rows."""
        m, rows = len(self.scale), sparse.csr_array(self.A)
        is_equality, ones = np.arange(len(self.b)) < self.dims.zero, np.ones(len(self.c))
        is_linear = np.arange(len(self.b)) < self.dims.zero + self.dims.nonneg
        own, others = (rows[:, :m] != 0) @ ones[:m], (rows[:, m:] != 0) @ ones[m:]
        is_bound = is_linear & (own == 1) & (others == 0)
        is_idle = is_linear & (own + others == 0) & np.where(is_equality, self.b == 0, self.b >= 0)
        entries = sparse.coo_array(rows[np.flatnonzero(is_bound)])
        entries.eliminate_zeros()
        limits = self.b[is_bound][entries.row] / entries.data / self.scale[entries.col]
        is_fixed = is_equality[is_bound][entries.row]
        lower, upper = np.full(m, -math.inf), np.full(m, math.inf)
        np.maximum.at(lower, entries.col, np.where(is_fixed | (entries.data < 0), limits, -np.inf))
        np.minimum.at(upper, entries.col, np.where(is_fixed | (entries.data > 0), limits, np.inf))
        return lower, upper, int(np.count_nonzero(is_bound | is_idle))

    def snapped(self, delta: Floats, x: Floats) -> Floats:
        """Return δ with those coefficients exactly at 0 or a bound, which x has there."""
        for kink in (0.0, *self.bounds[:2]):
            is_there = np.abs(self.delta(x) - kink) * self.scale <= SOLVED_ROUNDING
            delta = np.where(is_there, kink, delta)
        return delta

    def cost(self, x: Floats) -> float:
        return float(x @ (self.P @ x) / 2 + self.c @ x + self.offset)

    def delta(self, x: Floats) -> Floats:
        return x[: len(self.scale)] / self.scale

    def is_feasible(self, x: Floats) -> bool:
        """Whether x meets the constraints, up to the rounding of a solve."""
        margins = SOLVED_ROUNDING * np.maximum(self._sizes @ np.abs(x) + np.abs(self.b), 1)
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
        """Whether y is in the dual cone with ``Aᵀy = 0`` and ``b·y < 0``, beyond rounding.

        A variable may be of any size, so each column must cancel to the rounding of its own terms.
        And y needs room in its cones: at a curved edge, rounding would pass for a proof.
        """
        if not (len(y) and np.isfinite(y).all()):
            return False
        room = SOLVED_ROUNDING * np.abs(y)
        cancels = np.all(np.abs(self.A.T @ y) <= SUM_ROUNDING * (abs(self.A.T) @ np.abs(y)))
        is_inside = all(cone.dual_contains(y, -room) for cone in self.cones)
        return bool(cancels and is_inside and self.b @ y < -np.abs(self.b) @ room)

    def infeasibility_proof(self) -> Floats | None:
        """Return a y that `proves_infeasible`, if one is found."""
        _, y = replace(self, P=0 * self.P, c=0 * self.c)._solve()
        if not self.b @ y < 0:
            return None
        proofs = (self._cancelling(y, share * np.abs(y).max()) for share in STRAY_SHARES)
        return next(filter(self.proves_infeasible, proofs), None)

    def _cancelling(self, y: Floats, cut: float) -> Floats:
        """Return y less its entries below the cut, with the least relative change to Aᵀy = 0."""
        y = np.where(np.abs(y) > cut, y, 0)
        sizes = abs(self.A.T) @ np.abs(y)
        terms = sparse.diags_array(1 / np.where(sizes, sizes, 1)) @ self.A.T @ sparse.diags_array(y)
        y = y * (1 - lsqr(terms, terms @ np.ones(len(y)), atol=EPSILON, btol=EPSILON)[0])
        return np.where(np.abs(y) > cut, y, 0)

    def proximal(self, delta: Floats, v: Floats, metric: Any) -> tuple[Floats, Floats]:
        """Return the x and y that minimise ``g(δ′) − v·δ′ + ½(δ′ − δ)ᵀ·metric·(δ′ − δ)``."""
        return self._plus_quadratic(delta, v, metric)._solve()

    def newton_point(self, delta: Floats, v: Floats, hessian: Floats) -> Floats | None:
        """Return `proximal`'s x, sooner and less exactly, or None unless it is feasible."""
        program = self._plus_quadratic(delta, v, hessian)
        if self.is_feasible(x := program._solve(STEP_ACCURACY, LONG_STEPS)[0]):
            return x
        return x if self.is_feasible(x := program._solve()[0]) else None

    def _plus_quadratic(self, delta: Floats, v: Floats, metric: Any) -> ConeProgram:
        scaled = sparse.csc_array(metric, copy=True)
        scaled.data /= self.scale[scaled.indices] * self.scale.repeat(np.diff(scaled.indptr))
        scaled.resize(self.P.shape)
        pull = np.pad((v + metric @ delta) / self.scale, (0, len(self.c) - len(delta)))
        return replace(self, P=self.P + scaled, c=self.c - pull)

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
        pick, ones = sparse.eye_array(len(z), n), np.ones((len(z), 1))
        rows = sparse.block_array([[pick, -ones], [-pick, -ones]])
        x = widened._with_rows("nonneg", rows, np.append(z, -z))._solve()[0][:n]
        return self.delta(x) if self.is_feasible(x) else None

    def rules_out(self, delta: Floats, distance: float) -> bool:
        """Whether a proof is found that no δ′ with ``|scale·(δ′ − δ)| ≤ distance`` is feasible."""
        pick, z = sparse.eye_array(len(delta), len(self.c)), self.scale * delta
        near = self._with_rows("nonneg", sparse.vstack([pick, -pick]), np.append(z, -z) + distance)
        return near.infeasibility_proof() is not None

    def value(self, delta: Floats) -> float:
        """Return g at a feasible δ, or inf if no x is found to show it."""
        x = self._completed(delta)
        return self.cost(x) if self.is_feasible(x) else math.inf

    def slope(self, direction: Floats) -> float:
        """Return an upper bound on g's slope at infinity: inf unless the ray is shown feasible."""
        length = float(np.abs(self.scale * direction).max())
        if not 0 < length < math.inf:
            return math.inf
        recession = self.recession
        x = recession._completed(direction / length)
        if not (recession.is_feasible(x) and recession._has_room_near(x)):
            return math.inf
        allowance = SOLVED_ROUNDING * magnitude(float(np.abs(self.c) @ np.maximum(np.abs(x), 1)))
        return length * (recession.cost(x) + allowance)

    @cached_property
    def recession(self) -> ConeProgram:
        """The program of g's slope at infinity, along the directions that stay feasible."""
        curved = sparse.csr_array(self.P)[np.flatnonzero(self.P.diagonal())]
        linear = replace(self, P=0 * self.P, offset=0.0, b=0 * self.b)._flattened()
        flat = linear._with_rows("zero", curved, np.zeros(curved.shape[0]))
        # A weak ridge or a far bound ends a ray like any other, so each gets a row of size 1.
        sizes = abs(flat.A) @ np.ones(len(self.c))
        sizes[flat.dims.zero + flat.dims.nonneg :] = 1
        return replace(flat, A=sparse.diags_array(1 / np.where(sizes, sizes, 1)) @ flat.A)

    def _flattened(self) -> ConeProgram:
        """Where b = 0, write as linear rows each cone that is left with only a flat face.

        Such are those of a square, an exponential, a logarithm and an entropy. The variables
        that they fix at 0 may flatten further cones, as in a power.
        """
        rows, dims = sparse.csr_array(self.A), copy(self.dims)
        dims.soc, dims.exp = [], 0
        is_empty = abs(rows) @ np.ones(len(self.c)) == 0
        signs = np.ones(len(self.b))
        zero: list[int] = []
        nonneg: list[int] = []
        rest: list[int] = []
        for cone in self.cones:
            own, i = range(cone.rows.start, cone.rows.stop), cone.rows.start
            if cone.is_entrywise:
                (zero if cone.kind == "zero" else nonneg).extend(own)
            elif cone.kind == "exponential" and (is_empty[i + 1] or is_empty[i + 2]):
                signs[i] = -1
                zero.append(i + 1)
                nonneg += [i, i + 2]
            elif cone.kind == "second-order" and len(own) > 1 and _are_level(rows[[i, i + 1]]):
                zero += own[2:]
                nonneg.append(i)
            else:
                rest += own
                dims.soc += [len(own)] * (cone.kind == "second-order")
                dims.exp += cone.kind == "exponential"
        zero, nonneg = ([i for i in x if not is_empty[i]] for x in (zero, nonneg))
        dims.zero, dims.nonneg = len(zero), len(nonneg)
        order = np.array(zero + nonneg + rest, dtype=int)
        matrix = sparse.csr_array(sparse.diags_array(signs[order]) @ rows[order])
        equalities, others = matrix[: dims.zero], matrix[dims.zero :]
        is_single = (equalities != 0) @ np.ones(len(self.c)) == 1
        is_free = abs(equalities.T) @ is_single == 0
        matrix = sparse.vstack([equalities, others @ sparse.diags_array(1.0 * is_free)])
        flat = replace(self, A=matrix, b=np.zeros(len(order)), dims=dims)
        return flat._flattened() if (abs(others) @ ~is_free).any() else flat

    def _has_room_near(self, x: Floats) -> bool:
        """Where b = 0, whether each curved cone that x uses has feasible points well inside it.

        Only then is an x that is feasible within rounding near one that truly is. Otherwise a
        superlinear penalty, or a parabola, can pass for a cone.
        """
        sizes = np.abs(self.A @ x)
        curved = (k for k in self.cones if not k.is_entrywise)
        used = [k for k in curved if sizes[k.rows].max() > SOLVED_ROUNDING]
        if not used:
            return True
        # With no cost, an interior point ends near the middle of what a box leaves feasible.
        box = sparse.vstack([sparse.eye_array(len(x)), -sparse.eye_array(len(x))])
        boxed = replace(self, c=0 * self.c)._with_rows("nonneg", box, np.ones(2 * len(x)))
        middle = boxed._solve()[0]
        slack, room = -(self.A @ middle), np.full(len(self.b), ROOM)
        return boxed.is_feasible(middle) and all(cone.contains(slack, -room) for cone in used)

    def _completed(self, delta: Floats) -> Floats:
        """Return the x of least cost that has this δ, as far as a solve finds it."""
        z, m = self.scale * delta, len(delta)
        if len(self.c) == m:
            return z
        quadratic, rows = sparse.csc_array(self.P), sparse.csc_array(self.A)
        limits = self.b - rows[:, :m] @ z
        # A row of δ alone may miss by a rounding error, which no other variable can make up for.
        is_settled = abs(rows[:, m:]) @ np.ones(len(self.c) - m) == 0
        is_settled[self.dims.zero + self.dims.nonneg :] = False
        b = np.where(is_settled, np.arange(len(limits)) >= self.dims.zero, limits)
        c = self.c[m:] + quadratic[m:, :m] @ z
        others = replace(self, P=quadratic[m:, m:], c=c, A=rows[:, m:], b=b)
        return np.append(z, others._solve()[0])

    def _with_rows(self, cone: str, rows: Any, limits: Floats) -> ConeProgram:
        """Add ``rows·x = limits`` for the cone "zero", or ``≤`` for "nonneg", where those meet."""
        dims, at, old = copy(self.dims), self.dims.zero, sparse.csr_array(self.A)
        setattr(dims, cone, getattr(dims, cone) + len(limits))
        matrix = sparse.vstack([old[:at], rows, old[at:]])
        return replace(self, A=matrix, b=np.insert(self.b, at, limits), dims=dims)

    def _solve(
        self, accuracy: float = ACCURACY, step_fraction: float = STEP_FRACTION
    ) -> tuple[Floats, Floats]:
        """Return Clarabel's last x and y, which are NaN if it has none."""
        data = {"P": self.P, "c": self.c, "A": self.A.tocsc(), "b": self.b, "dims": self.dims}
        try:
            last, _ = call_clarabel(data, MAX_ITER, math.inf, accuracy, step_fraction)
        except BackendError:
            return np.full(len(self.c), math.nan), np.full(len(self.b), math.nan)
        return np.array(last.x), np.array(last.z)


def _are_level(pair: Any) -> bool:
    """Whether two sparse rows are equal, or opposite."""
    return any(not (pair.T @ np.array([1, sign])).any() for sign in (1, -1))
