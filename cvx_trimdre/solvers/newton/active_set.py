"""Newton's method on the optimality conditions themselves, for a start near the optimum.

Guess which coefficients are not 0, with their signs, and which rows tie with the threshold t. The
conditions are then smooth equations in δ on that support, w on those rows, and t::

    v = λ·sign(δ) + 2·ridge·δ  on the support,     δ·f = t  on the tied rows,     Σw = ν.

Each step solves them to first order, and corrects the guess where the result contradicts it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...core.curvature import ALWAYS_DIRECT
from ...core.objective import Objective
from ...data.arrays import Floats, Indices, Mask
from ...data.rounding import SOLVED_ROUNDING, SUM_ROUNDING
from ..search import Search

#: A good start takes three or four steps. More than this many are likely to be a cycle.
MAX_STEPS = 12
#: A step is cut short once this many rows have reached the threshold. If more join the tie at
#: once, its equations soon contradict each other.
JOINING = 2
#: A start is too far off if it has this many more ties than δ can hold, or a step takes so many
#: rows across the threshold.
TOO_MANY = 15
#: So is one from which a step moves the denominator's log ratios by this variance.
TOO_FAR = 0.25
#: A certificate is tried when the step's neglected second order costs this share of the tolerance.
FIRST_TRY = 0.5


class Step(NamedTuple):
    """A step in δ, the threshold as a score, and the w and π that meet the linear equations."""

    delta: Floats
    level: float
    w: Floats
    pi: Floats
    #: About ν·KL between that linear π and the true one, which is the gap that it leaves.
    gap: float


def minimise(search: Search, delta: Floats, w: Floats) -> None:
    """Certify the optimum within a few steps of δ and w, or give up."""
    objective, g = search.objective, search.objective.regularizer
    if g.has_ball or g.has_groups:
        return
    limits, signs, free = objective.p.weights, np.sign(delta), ~g.penalised
    scores = objective.p.scores(delta)
    level = objective.keep_set.threshold(scores)
    tied = objective.keep_set.mobility(w) > 0
    for _ in range(MAX_STEPS):
        if objective.nu < 1 and not tied.any():  # One row must fix the threshold.
            tied[np.abs(scores - level).argmin()] = True
        support, ties = np.flatnonzero(free | (signs != 0)), np.flatnonzero(tied)
        if not 0 < len(support) <= ALWAYS_DIRECT or len(ties) > len(support) + TOO_MANY:
            return
        ties = np.asarray(ties)  # So few may leave their device.
        step = _newton_step(objective, delta, w, signs, scores, support, ties)
        if step is None:
            return
        search.step()
        moves = objective.p.scores(step.delta)
        after = scores + moves - step.level
        crossing, lengths = _crossings(objective, w, tied, scores - level, after)
        if len(crossing) > TOO_MANY or search.exhausted:
            return
        crossing = np.asarray(crossing)
        v = objective.imbalance(step.w, step.pi)
        entering = (g.excess(v) > 0) & (signs == 0) & ~free
        released, w = _released(w, step.w, limits, ties, len(support) + 1)

        length = float(lengths[JOINING]) if len(crossing) > JOINING else 1.0
        delta, scores = delta + length * step.delta, scores + length * moves
        level += length * (step.level - level)
        leaving = (signs * delta < 0) & ~free
        if leaving.any():
            delta[leaving] = signs[leaving] = 0
            scores = objective.p.scores(delta)
        guess_holds = not (len(crossing) or len(released) or entering.any() or leaving.any())
        if guess_holds and step.gap <= FIRST_TRY * search.tol:
            search.attempt(delta, w, step.pi)
            return
        signs[entering] = np.sign(v[entering])
        tied[released], tied[crossing[:JOINING]] = False, True


def _newton_step(
    objective: Objective,
    delta: Floats,
    w: Floats,
    signs: Floats,
    scores: Floats,
    support: Indices,
    ties: Indices,
) -> Step | None:
    """Solve the linearised conditions in scaled columns. Return None if that leads too far."""
    g, nu, m = objective.regularizer, objective.nu, len(support)
    q, scale = objective.q.columns(support), objective.scale[support]
    pi = q.softmax(q.scores(delta[support]))[0]
    mean = q.total(pi)
    residual = (objective.p.total(w) - g.boundary(signs) - g.curvature * delta)[support] - nu * mean

    size = m + len(ties) + 1
    system, rows = np.zeros((size, size)), objective.p.rows.block(ties, support) / scale
    system[:m, :m] = q.scatter(nu * pi) / np.outer(scale, scale)
    system[m:-1, :m], system[:m, m:-1] = -rows, -rows.T
    system[m:-1, -1] = system[-1, m:-1] = 1
    # A little on the diagonal lets equal columns, and equal rows, share what falls to them.
    diagonal = system.reshape(-1)[:: size + 1]
    diagonal[:m] += g.curvature / scale**2 + SUM_ROUNDING
    diagonal[m:-1] = -SUM_ROUNDING / objective.p.weights[ties]
    diagonal[-1] = not len(ties)
    right = np.concatenate([residual / scale, scores[ties], [nu - w.sum()]])
    try:
        solution = np.linalg.solve(system, right)
    except np.linalg.LinAlgError:
        return None

    step, w = np.zeros(len(delta)), w.copy()
    step[support] = solution[:m] / scale
    w[ties] += solution[m:-1]
    q_moves = q.scores(step[support]) - mean @ step[support]
    if not pi @ q_moves**2 < TOO_FAR:
        return None
    pi = pi * np.maximum(1 + q_moves, 0)
    return Step(step, float(solution[-1]), w, pi, nu * float(pi @ np.square(q_moves**2)) / 8)


def _crossings(
    objective: Objective, w: Floats, tied: Mask, before: Floats, after: Floats
) -> tuple[Indices, Floats]:
    """Return the rows that end on the wrong side of the threshold, and when each crosses it.

    `before` and `after` are the rows' heights above it. The earliest row comes first.
    """
    if objective.nu == 1:
        return np.zeros(0, dtype=np.intp), np.zeros(0)
    is_wrong = ((after > 0) == (w > objective.p.weights / 2)) & ~tied
    rows = is_wrong.nonzero()[0]
    rows = rows[np.abs(after[rows]) > SOLVED_ROUNDING]
    start = np.maximum(-before[rows] * np.sign(after[rows]), 0)
    lengths = start / (start + np.abs(after[rows]))
    order = lengths.argsort()
    return rows[order], lengths[order]


def _released(
    w: Floats, wanted: Floats, limits: Floats, ties: Indices, room: int
) -> tuple[Indices, Floats]:
    """Return the tied rows whose weight leaves its bounds, and the weights within those bounds.

    With more ties than there is `room` for, only the direction in which the weights move has a
    meaning. They follow it until the first reaches a bound, as in the simplex method.
    """
    old, new, limits = w[ties], wanted[ties], limits[ties]
    inside = np.minimum(np.maximum(new, 0), limits)
    out = np.flatnonzero(np.abs(new - inside) > SUM_ROUNDING * limits)
    if len(out) and len(ties) > room:
        lengths = (inside - old)[out] / (new - old)[out]
        out = out[[lengths.argmin()]]
        inside = np.minimum(np.maximum(old + lengths.min() * (new - old), 0), limits)
    w = w.copy()
    w[ties] = inside
    return ties[out], w
