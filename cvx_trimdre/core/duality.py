"""Lower bounds on the optimum, and the repair of dual variables that nearly give one.

For any w in W and any distribution π, with ``v = F_pᵀw − ν·F_qᵀπ``::

    D(w, π) = −ν·KL(π ‖ uniform) − g*(v) ≤ P*
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Mask
from ..regularizer import TINY, BlockHessian
from .curvature import deviations, solve_scatter
from .objective import Objective
from .trimming import fill, kept_rows

#: How far Σw may be from ν, and Σπ from 1.
SUM_TOLERANCE = 1e-12
#: How far v may lie outside a norm's dual ball, relative to the terms that it sums.
RESIDUAL_TOLERANCE = 1e-11
#: How much of v, in scaled columns, may be put down to rounding. It costs P about its square.
LEGIBLE = 1e-4
EPSILON = float(np.finfo(float).eps)
#: A weight that a repair shrinks to less than this share of itself was meant to be 0.
VANISHED = 1e-6


class Bound(NamedTuple):
    """Dual variables, their imbalance v, and what they prove."""

    w: Floats
    pi: Floats
    v: Floats
    value: float
    residual: float


def in_keep_set(w: Floats, nu: float) -> bool:
    """Whether w lies in W, up to rounding."""
    in_box = w.min() >= 0 and w.max() * len(w) <= 1 + SUM_TOLERANCE
    return bool(in_box and abs(w.sum() - nu) <= SUM_TOLERANCE * nu)


def in_simplex(pi: Floats) -> bool:
    """Whether π is a distribution, up to rounding."""
    return bool(pi.min() >= 0 and abs(pi.sum() - 1) <= SUM_TOLERANCE)


def into_keep_set(w: Floats, nu: float) -> Floats:
    """Return a point of W near w. Weights near a bound move least, as far rows need."""
    if in_keep_set(w, nu):
        return w
    n = len(w)
    shares = (w * n).clip(0, 1)
    rates = shares * (1 - shares) + 1e-12 * shares + 1e-100
    return fill(shares, rates, kept_rows(nu, n))[0] / n


def lower_bound(
    objective: Objective, w: Floats, pi: Floats, delta: Floats, v: Floats | None = None
) -> Bound:
    """Return D(w, π), which is −inf unless they are feasible. Pass their `v` if it is at hand.

    A residual within rounding is charged at what it is worth at δ. That is next to nothing,
    unless nearly equal columns have huge coefficients that cancel.
    """
    g, nu = objective.regularizer, objective.nu
    v = objective.imbalance(w, pi) if v is None else v
    outside = np.maximum(g.excess(v), 0) * np.abs(g.signs(v)) if g.is_norm else np.zeros(len(v))
    residual = _residual(objective, w, pi, v, outside)
    charge = float(outside @ np.abs(delta))
    divergence = float(pi @ np.log(np.maximum(pi * len(pi), TINY)))
    value = -nu * divergence - g.conjugate(v) - charge
    feasible = residual <= RESIDUAL_TOLERANCE and in_keep_set(w, nu) and in_simplex(pi)
    return Bound(w, pi, v, value if feasible and math.isfinite(value) else -math.inf, residual)


def _residual(objective: Objective, w: Floats, pi: Floats, v: Floats, outside: Floats) -> float:
    """Return `outside` relative to the terms that v sums, or inf if their rounding drowns v."""
    p, q = objective.p, objective.q
    allowed = LEGIBLE * objective.scale + 1e-9 * np.abs(v)
    if not outside.any() and EPSILON * (p.entry_bound + q.entry_bound) <= allowed.min():
        return 0.0
    terms = p.transposed_times(w, np.abs) + objective.nu * q.transposed_times(pi, np.abs)
    relative = outside / np.maximum(terms, TINY)
    # Far rows that cancel make the terms huge, and a real imbalance would pass for rounding.
    doubt = EPSILON * terms + np.where(relative <= RESIDUAL_TOLERANCE, outside, 0)
    return float(relative.max()) if np.all(doubt <= allowed) else math.inf


def repair(
    objective: Objective, bound: Bound, target: Floats, columns: Mask
) -> tuple[Floats, Floats]:
    """Tilt π, and the fractional part of w, so that v reaches `target` on the given columns.

    The tilt is the least one in the χ² sense, so it costs the bound only to second order. A
    ridge absorbs the part of the miss that is cheaper to leave.
    """
    nu, w, pi = objective.nu, bound.w, bound.pi
    chosen = np.flatnonzero(columns)
    part = objective.restricted(chosen)
    mobility = np.maximum(w * (1 - w * len(w)), 0)
    mobility[mobility < SUM_TOLERANCE * w] = 0
    tilt = solve_scatter(
        [(part.q, nu * pi), (part.p, mobility)],
        BlockHessian(np.full(len(chosen), 2 * objective.regularizer.ridge)),
        (bound.v - target)[chosen],
        rtol=1e-8,
    )
    if not np.isfinite(tilt).all():
        return w, pi
    new_pi = _flushed(pi * (1 + deviations(part.q, pi, tilt)), pi)
    new_w = _flushed(w - mobility * deviations(part.p, mobility, tilt), w)
    return into_keep_set(new_w, nu), new_pi / new_pi.sum()


def _flushed(new: Floats, old: Floats) -> Floats:
    return np.where(new < VANISHED * old, 0.0, new)
