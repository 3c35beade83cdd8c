"""Mehrotra's predictor-corrector steps, with one linear system of size m in each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ....certificate import ZEROS_MARGINS, prove_interior
from ....core.curvature import factorise
from ....core.objective import Objective
from ....data.arrays import Floats
from ....data.memory import fits
from ....data.rounding import SUM_ROUNDING, magnitude
from ...search import CAUTION, Search
from .pairs import ColumnPairs, Family, GroupPairs, Move, RowPairs

#: Beyond this many columns, the square matrices take too long.
MAX_COLUMNS = 3000
#: How many of them exist at once.
SQUARES = 6
#: It takes 15 to 30 steps. One that takes far more has met an optimum too deep for its steps.
MAX_STEPS = 80
#: A step stops this share of the way to the nearest bound.
TO_BOUNDARY = 0.99
#: The most that a step may raise A(δ) above its tangent. Beyond, Newton's model of it is useless.
MAX_BEND = 0.5
#: Halving a step this often brings even a row that is 1e15 times too far within that.
MAX_HALVINGS = 50
#: A certificate is first tried when the estimated gap is this share of the tolerance.
FIRST_TRY = 0.5
#: Steps aim at this share of that gap at least. Any nearer to the bounds, and they would jam
#: before the nonlinear equations have converged.
CENTRING = 0.3
#: They have converged once Newton's decrement is this share of the gap.
CONVERGED = 1e-8

#: Each family of pairs, with its part of a step.
Moves = list[tuple[Family, Move]]


def suits(objective: Objective) -> bool:
    m = len(objective.spread)
    return m <= MAX_COLUMNS and fits(SQUARES * m * m)


def minimise(search: Search) -> None:
    """Follow the central path from δ = 0, until the search is done or stuck."""
    objective, g = search.objective, search.objective.regularizer
    delta, target = np.zeros(len(objective.spread)), FIRST_TRY * search.tol
    rows = RowPairs.start(objective) if objective.nu < 1 else None
    columns = (GroupPairs if g.has_groups else ColumnPairs).start(objective, 1 / len(delta))
    families: list[Family] = [columns] if rows is None else [columns, rows]
    for _ in range(MAX_STEPS):
        point = objective.evaluate(delta)
        search.offer(objective, delta, point.value)
        if objective.slope(point.value, point.pi) < 0:
            objective.check_bounded(delta)

        system = objective.q.scatter(objective.nu * point.pi)
        system.flat[:: len(delta) + 1] += g.curvature
        for family in families:
            family.add_curvature(system)
        if not np.isfinite(system).all():
            return
        solve = factorise(system)
        force = -objective.nu * objective.q.total(point.pi) - g.curvature * delta
        if rows is None:
            force += objective.p.total(point.w)

        gap = _gap(families)
        least = CENTRING * target * magnitude(point.value)
        step, moves = _corrected(families, solve, delta, force, least)
        q_step = objective.q.scores(step)
        q_step -= point.pi @ q_step
        decrement = objective.nu * float(point.pi @ q_step**2)
        search.step(gap + decrement)
        if gap + decrement <= target * magnitude(point.value):
            w = point.w if rows is None else rows.w.copy()
            search.submit(prove_interior(objective, delta, w, None, search.tol))
            if search.certified or decrement < CONVERGED * gap:
                target /= CAUTION
        if search.exhausted or (search.certified and not _lacks_zeros(search, target)):
            return

        length = min(1.0, TO_BOUNDARY * _longest(moves))
        length = _within_bend(objective, delta, point.log_normalizer, q_step, length)
        delta = delta + length * step
        for family, move in moves:
            family.advance(move, length)


def _lacks_zeros(search: Search, target: float) -> bool:
    """Whether clear zeros cost too much to make exact, as at a shallow optimum, and need steps."""
    assert search.proof is not None
    objective, (point, bound) = search.objective, search.proof
    clear = objective.regularizer.removed(point.delta, bound.v, objective.scale, ZEROS_MARGINS[-1])
    return target > SUM_ROUNDING and bool(point.delta[clear].any())


def _gap(families: Sequence[Family]) -> float:
    return sum(float(np.vdot(x.slacks, x.multipliers)) for x in families)


def _corrected(
    families: Sequence[Family],
    solve: Callable[[Floats], Floats],
    delta: Floats,
    force: Floats,
    least: float,
) -> tuple[Floats, Moves]:
    """Predict a step to μ = 0, and aim instead at the μ that this shows to be in reach.

    It aims at no gap below `least`.
    """

    def direction(changes: list[Floats]) -> tuple[Floats, Moves]:
        parts = [x.eliminate(delta, own) for x, own in zip(families, changes, strict=True)]
        step = solve(force + sum(own for own, _ in parts))
        return step, [(x, move(step)) for x, (_, move) in zip(families, parts, strict=True)]

    step, moves = direction([-x.slacks * x.multipliers for x in families])
    if not (gap := _gap(families)):
        return step, moves
    length = min(1.0, _longest(moves))
    reached = sum(
        np.vdot(x.slacks + length * move.slacks, x.multipliers + length * move.multipliers)
        for x, move in moves
    )
    mu = max((reached / gap) ** 3 * gap, least) / sum(x.shares.sum() for x in families)
    changes = [
        mu * x.shares - x.slacks * x.multipliers - length * move.slacks * move.multipliers
        for x, move in moves
    ]
    return direction(changes)


def _longest(moves: Moves) -> float:
    """Return the length at which a slack or a multiplier first reaches 0."""
    falls = [-move.slacks / x.slacks for x, move in moves]
    falls += [-move.multipliers / x.multipliers for x, move in moves]
    fall = max(np.max(x, initial=0) for x in falls)
    return 1 / fall if fall else math.inf


def _within_bend(
    objective: Objective, delta: Floats, log_normalizer: float, q_step: Floats, length: float
) -> float:
    """Shorten a step, given its centred scores, until A(δ) stays near its tangent."""
    log_ratios = objective.q.scores(delta) - log_normalizer
    for _ in range(MAX_HALVINGS):
        if objective.q.softmax(log_ratios + length * q_step)[1] <= MAX_BEND:
            break
        length /= 2
    return length
