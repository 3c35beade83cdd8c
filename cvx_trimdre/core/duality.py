"""Lower bounds on the optimum, and the repair of dual variables that nearly give one.

For any w in W and any distribution π, with ``v = F_pᵀw − ν·F_qᵀπ`` and the row weights b::

    D(w, π) = −ν·KL(π ‖ b) − g*(v) ≤ P*
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Mask
from ..data.rounding import EPSILON, IMBALANCE_ROUNDING, RESIDUAL_ROUNDING, SOLVED_ROUNDING, TINY
from ..regularizer import BlockHessian
from .curvature import deviations, solve_scatter
from .objective import Objective

#: A weight that a repair shrinks to less than this share of itself was meant to be 0.
VANISHED = 1e-6
#: The relative residual of an iteratively solved repair. Two repairs then reach rounding.
REPAIR_ACCURACY = 1e-8


class Bound(NamedTuple):
    """Dual variables, their imbalance v, and what they prove."""

    w: Floats
    pi: Floats
    v: Floats
    value: float
    residual: float


def lower_bound(
    objective: Objective, w: Floats, pi: Floats, delta: Floats, v: Floats | None = None
) -> Bound:
    """Return D(w, π), which is −inf unless they are feasible. Pass their `v` if it is at hand.

    A residual within rounding is charged at what it is worth at δ. That is next to nothing,
    unless nearly equal columns have huge coefficients that cancel.
    """
    g = objective.regularizer
    v = objective.imbalance(w, pi) if v is None else v
    outside = g.infeasibility(v)
    residual = _residual(objective, w, pi, v, outside)
    charge = float(outside @ np.abs(delta))
    value = -objective.nu * objective.q.divergence(pi) - g.conjugate(v) - charge
    feasible = residual <= RESIDUAL_ROUNDING and objective.keep_set.contains(w)
    return Bound(w, pi, v, value if feasible and math.isfinite(value) else -math.inf, residual)


def _residual(objective: Objective, w: Floats, pi: Floats, v: Floats, outside: Floats) -> float:
    """Return `outside` relative to the terms that v sums, or inf if their rounding drowns v."""
    p, q = objective.p, objective.q
    allowed = IMBALANCE_ROUNDING * objective.scale + SOLVED_ROUNDING * np.abs(v)
    if not outside.any() and EPSILON * (p.rows.entry_bound + q.rows.entry_bound) <= allowed.min():
        return 0.0
    terms = p.total(w, np.abs) + objective.nu * q.total(pi, np.abs)
    relative = outside / np.maximum(terms, TINY)
    # Far rows that cancel make the terms huge, and a real imbalance would pass for rounding.
    doubt = EPSILON * terms + np.where(relative <= RESIDUAL_ROUNDING, outside, 0)
    return float(relative.max()) if np.all(doubt <= allowed) else math.inf


def repair(
    objective: Objective, bound: Bound, target: Floats, columns: Mask
) -> tuple[Floats, Floats]:
    """Tilt π, and the fractional part of w, so that v reaches `target` on the given columns.

    The tilt is the least one in the χ² sense, so it costs the bound only to second order. A
    ridge absorbs the part of the miss that is cheaper to leave.
    """
    w, pi = bound.w, bound.pi
    chosen = np.flatnonzero(columns)
    part = objective.restricted(chosen)
    mobility = objective.keep_set.mobility(w)
    tilt = solve_scatter(
        [(part.q, objective.nu * pi), (part.p, mobility)],
        BlockHessian(np.full(len(chosen), objective.regularizer.curvature)),
        (bound.v - target)[chosen],
        rtol=REPAIR_ACCURACY,
    )
    if not np.isfinite(tilt).all():
        return w, pi
    new_pi = _flushed(pi * (1 + deviations(part.q, pi, tilt)), pi)
    new_w = _flushed(w - mobility * deviations(part.p, mobility, tilt), w)
    return objective.keep_set.nearest(new_w), new_pi / new_pi.sum()


def _flushed(new: Floats, old: Floats) -> Floats:
    return np.where(new < VANISHED * old, 0.0, new)
