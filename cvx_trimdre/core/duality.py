"""Lower bounds on the optimum, and the repair of dual variables that nearly give one.

For any w in W and any distribution π, with ``v = F_pᵀw − ν·F_qᵀπ`` and the row weights b::

    D(w, π) = −ν·KL(π ‖ b) − g*(v) ≤ P*
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import Floats, Mask
from ..data.rounding import (
    EPSILON,
    IMBALANCE_ROUNDING,
    PRODUCT_ROUNDING,
    RESIDUAL_ROUNDING,
    SOLVED_ROUNDING,
    TINY,
    magnitude,
)
from ..regularizer import BlockHessian
from .curvature import DIRECT_COLUMNS, Scatter, deviations, solve_scatter
from .objective import Objective

#: Each repair may push a few more columns out of the dual ball. Two or three usually settle.
MAX_REPAIRS = 8
#: A weight that a repair shrinks to less than this share of itself was meant to be 0.
VANISHED = 1e-6
#: A row of fractional weight ties with the threshold, so moving its w costs the bound next to
#: nothing. A repair prefers that to moving π by this factor.
TIE_FREEDOM = 1e3
#: The relative residual of an iteratively solved repair. Two repairs then reach rounding.
REPAIR_ACCURACY = 1e-8
#: Under a ridge v need not hit its target, and the bound loses only the square of a miss.
RIDGE_ACCURACY = 1e-3
#: Weights of the proximal term that finds a user's model's dual variables. A heavy one leaves the
#: error in v to the repair, and a light one leaves it to g*.
PROXIMAL_WEIGHTS = (1.0, 1e-3, 1e-6, 1e-9)


class Bound(NamedTuple):
    """Dual variables, their imbalance v, and what they prove."""

    w: Floats
    pi: Floats
    v: Floats
    value: float
    residual: float
    #: What was taken off the value for the rounding in v.
    charge: float = 0.0
    #: For a user's model, the x and y of its cone program that bound g*.
    cones: tuple[Floats, Floats] | None = None


def relative_gap(value: float, bound: float) -> float:
    """Return the gap over max(1, |P|). One far below 0 shows lost digits, and counts as much."""
    gap = abs(value - bound) / magnitude(value)
    return math.inf if math.isnan(gap) else gap


def lower_bound(
    objective: Objective,
    w: Floats,
    pi: Floats,
    delta: Floats,
    terms: Floats | None = None,
    cones: tuple[Floats, Floats] | None = None,
) -> Bound:
    """Return D(w, π), which is −inf unless they are feasible.

    A residual within rounding is charged at what it is worth at δ. That is next to nothing,
    unless nearly equal columns have huge coefficients that cancel. Where g* is finite everywhere,
    the charge is the most that v's rounding can add to it. `terms` are the sizes of what v sums,
    for rows that do not show them. A user's model needs `cones` to bound its g*.
    """
    g = objective.regularizer
    v = objective.imbalance(w, pi)
    if objective.user_model is not None:
        return _conic_bound(objective, Bound(w, pi, v, -math.inf, 0.0, cones=cones), delta, terms)
    outside = g.infeasibility(v)
    entries = objective.p.entry_bound + objective.q.entry_bound
    if terms is None and not outside.any() and not rounding_matters(objective, v, entries):
        residual = charge = 0.0
    else:
        terms = _terms(objective, w, pi) if terms is None else terms
        residual = _residual(objective, v, outside, terms)
        charge = float(outside @ np.abs(delta))
        if not g.is_norm:
            residual = max(residual, PRODUCT_ROUNDING)
            charge = g.conjugate_rise(v, PRODUCT_ROUNDING * terms)
    value = _value(objective, w, pi, g.conjugate(v) + charge, residual)
    return Bound(w, pi, v, value, residual, charge)


def _conic_bound(objective: Objective, bound: Bound, delta: Floats, terms: Floats | None) -> Bound:
    """The cones' x and y bound g* at one point only, and v must equal that within rounding."""
    if objective.user_model is None or bound.cones is None:
        return bound
    minorant = objective.user_model.program.minorant(*bound.cones)
    outside = np.abs(bound.v - minorant.slope)
    terms = _terms(objective, bound.w, bound.pi) if terms is None else terms
    # The slope comes from a solve in scaled columns, so it has rounding even where v has none.
    residual = _residual(objective, bound.v, outside, terms + objective.scale)
    charge = float(outside @ np.abs(delta))
    value = _value(objective, bound.w, bound.pi, minorant.conjugate + charge, residual)
    return bound._replace(value=value, residual=max(residual, minorant.residual), charge=charge)


def _value(objective: Objective, w: Floats, pi: Floats, conjugate: float, residual: float) -> float:
    value = -objective.nu * objective.q.divergence(pi) - conjugate
    feasible = residual <= RESIDUAL_ROUNDING and objective.keep_set.contains(w)
    return value if feasible and math.isfinite(value) else -math.inf


def _terms(objective: Objective, w: Floats, pi: Floats) -> Floats:
    """Return the sizes of the terms that v sums. It takes two passes, but few digits."""
    rough = objective.rough()
    return rough.p.total(w, np.abs) + rough.nu * rough.q.total(pi, np.abs)


def rounding_matters(objective: Objective, v: Floats, entries: Floats | float) -> bool:
    """Whether v's rounding may matter, by a crude bound from the size of the rows' entries."""
    errors = np.broadcast_to(EPSILON * entries, v.shape)
    if not np.all(errors <= _allowed_rounding(objective, v)):
        return True
    return objective.regularizer.conjugate_rise(v, errors) > SOLVED_ROUNDING


def _allowed_rounding(objective: Objective, v: Floats) -> Floats:
    return IMBALANCE_ROUNDING * objective.scale + SOLVED_ROUNDING * np.abs(v)


def _residual(objective: Objective, v: Floats, outside: Floats, terms: Floats) -> float:
    """Return `outside` relative to the terms that v sums, or inf if their rounding drowns v."""
    relative = outside / np.maximum(terms, TINY)
    # Far rows that cancel make the terms huge, and a real imbalance would pass for rounding.
    doubt = EPSILON * terms + np.where(relative <= RESIDUAL_ROUNDING, outside, 0)
    return float(relative.max()) if np.all(doubt <= _allowed_rounding(objective, v)) else math.inf


def _tilted(
    objective: Objective, bound: Bound, target: Floats, columns: Mask, curvature: float
) -> tuple[Floats, Floats]:
    """Tilt π, and the fractional part of w, so that v reaches `target` on the given columns.

    The tilt is the least one in the χ² sense, so it costs the bound only to second order. A
    ridge's `curvature` absorbs the part of the miss that is cheaper to leave.
    """
    w, pi = bound.w, bound.pi
    chosen = np.flatnonzero(columns)
    part = objective.restricted(chosen)
    part, accuracy = (part.rough(), RIDGE_ACCURACY) if curvature else (part, REPAIR_ACCURACY)
    mobility = TIE_FREEDOM * objective.keep_set.mobility(w)
    tilt = solve_scatter(
        [Scatter(part.q, objective.nu * pi), Scatter(part.p, mobility)],
        BlockHessian(np.full(len(chosen), curvature)),
        (bound.v - target)[chosen],
        rtol=accuracy,
    )
    if not np.isfinite(tilt).all():
        return w, pi
    new_pi = pi * (1 + deviations(part.q, pi, tilt))
    new_pi = np.where(new_pi < VANISHED * pi, 0.0, new_pi)
    new_w = w - mobility * deviations(part.p, mobility, tilt)
    new_w = np.where(new_w < VANISHED * w, 0.0, new_w)
    return objective.keep_set.nearest(new_w), new_pi / new_pi.sum()


def repaired(objective: Objective, delta: Floats, bound: Bound, goal: float) -> Bound:
    """Move v to a subgradient of g at δ, until the bound reaches the goal or stops rising.

    That is done on δ's support, and on every column that has been violated so far.
    """
    if objective.user_model is not None:
        return _conic_repair(objective, delta, bound, goal)
    g, best = objective.regularizer, bound
    level = g.ball_multiplier(delta, bound.v)
    columns = (g.magnitudes(delta) > 0) & ~g.removed(delta, bound.v, objective.scale)
    for _ in range(MAX_REPAIRS):
        columns |= g.excess(bound.v) >= level
        if best.value >= goal or not columns.any():
            break
        target = g.boundary(bound.v, level) + g.curvature * delta
        w, pi = _tilted(objective, bound, target, columns, g.curvature)
        bound = lower_bound(objective, w, pi, delta)
        if bound.value > best.value or best.value == -math.inf:
            best = bound
        elif bound.value > -math.inf:
            break
    return best


def _conic_repair(objective: Objective, delta: Floats, bound: Bound, goal: float) -> Bound:
    bounds = [bound] if bound.cones is not None else []
    for metric in _proximal_metrics(objective, bound):
        bounds.append(_matched(objective, delta, bound, metric))
        if bounds[-1].value >= goal:
            break
    return max(bounds, key=lambda x: x.value)


def _matched(objective: Objective, delta: Floats, bound: Bound, metric: Any) -> Bound:
    """Bound a user's g* at a point near v, and tilt w and π until v is that point.

    Under bounds alone each column stands by itself, so only those that miss are moved. The others
    may be more than the rows could match.
    """
    assert objective.user_model is not None
    program, anchor = objective.user_model.program, delta
    w, pi, columns = bound.w, bound.pi, np.zeros(len(delta), dtype=bool)
    for _ in range(MAX_REPAIRS):
        if not columns.all():
            cones = program.proximal(anchor, objective.imbalance(w, pi), metric)
            anchor, target = program.delta(cones[0]), program.minorant(*cones).slope
        bound = lower_bound(objective, w, pi, delta, cones=cones)
        columns |= np.abs(bound.v - target) > RESIDUAL_ROUNDING * objective.scale
        columns |= objective.cones is not None
        if bound.value > -math.inf or not columns.any():
            break
        w, pi = _tilted(objective, bound, target, columns, 0.0)
    return bound


def _proximal_metrics(objective: Objective, bound: Bound) -> Iterator[Any]:
    """Yield diagonal metrics, which are cheap, and then the one that suits the repair."""
    assert objective.user_model is not None
    scale = objective.user_model.program.scale
    for weight in sorted(PROXIMAL_WEIGHTS, reverse=not objective.regularizer.curvature):
        yield sparse.diags_array(weight * scale**2)
    if len(scale) <= DIRECT_COLUMNS:
        # This moves v only where a tilt can follow, which matters if columns are dependent.
        scatter = objective.q.scatter(objective.nu * bound.pi)
        scatter += objective.p.scatter(TIE_FREEDOM * objective.keep_set.mobility(bound.w))
        yield scatter + np.diag(SOLVED_ROUNDING * scale**2)
