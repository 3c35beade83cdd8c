"""From a model's solution to the next pass: a rule for every row's weight, and the rows to hold."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ...data.arrays import Floats
from ...data.matrices.matrix import Dense
from ...data.rounding import SOLVED_ROUNDING, SUM_ROUNDING, magnitude
from ..curvature import factorise
from .model import SmallModel
from .passes import DenominatorPass, KeepRule, NumeratorPass
from .stream import HELD_P, HELD_Q, Snapshot, Stream, rows_for

#: A row that keeps between this share of its weight and 1 less it ties with the threshold.
FRACTIONAL = 0.01
#: So do rows up to this many times as far from it, since the model is solved only roughly.
TIE_MARGIN = 5.0
#: Unless those have this share of the weight within so many times that width, they are no more
#: crowded than their neighbours, and only the rough solution made them look tied.
CROWDED, AROUND = 0.4, 4.0
#: The next step is expected to be this share of the last, and no shorter than this share of the
#: scores' own spread.
NEXT_STEP, LEAST_STEP = 0.1, 3e-4
#: However heavy a tie is, it takes only about this many of the rows held for each other one.
TIED_PER_OTHER = 3.0
#: Newton's method fits the tied rows' shares within these steps, to this decrement.
TILT_STEPS, TILT_ACCURACY = 20, 1e-12
#: A share is aimed no nearer to 0 or 1 than this, so that its log odds are finite.
EXTREME = 1e-6
#: At a given δ each pass finds the threshold some ten times more closely, and P a hundred times.
VALUE_PASSES = 10


def plan(
    model: SmallModel, delta: Floats, w: Floats, step: Floats, careful: bool
) -> tuple[NumeratorPass, DenominatorPass]:
    """Return the passes at δ, which `step` led to, for a rule that extends the model's w.

    With `careful`, far rows are held more often.
    """
    objective, (p_draw, q_draw), m = model.objective, model.draws, len(delta)
    scale = objective.spread if careful else None
    if objective.nu == 1:
        p_pass = NumeratorPass(KeepRule(delta, math.inf, 0.0, 0 * delta, 0.0), 1.0, 1.0, rate=0.0)
    else:
        p, rule = objective.p, _rule(model, delta, w)
        moves = p.scores(step)
        move = _median(np.abs(moves - _median(moves, p.weights)), p.weights)
        distances = np.abs(p.scores(delta) - rule.level)
        farthest = max(_median(distances, p.weights), move) or 1.0
        tied = float(p.weights[distances <= LEAST_STEP * farthest].sum())
        reach = max(NEXT_STEP * move, max(LEAST_STEP, tied / TIED_PER_OTHER) * farthest)
        p_pass = NumeratorPass(rule, reach, farthest, scale)
        importance = p_pass.importance(Dense(p_draw.rows), p_draw.rows @ delta, p_draw.weights)
        p_pass = replace(p_pass, rate=p_draw.rate_for(rows_for(HELD_P, m), importance))
    q_pass = DenominatorPass(delta, model.log_normalizer(delta), scale)
    masses = q_pass.masses(q_draw.rows @ delta, q_draw.weights)[0]
    importance = q_pass.importance(Dense(q_draw.rows), masses, q_draw.weights)
    return p_pass, replace(q_pass, rate=q_draw.rate_for(rows_for(HELD_Q, m), importance))


@np.errstate(all="ignore")
def snapshot_at(stream: Stream, delta: Floats) -> Snapshot:
    """Return a pass at δ, moving the threshold until the value of (8) stops falling."""
    model, step = SmallModel(stream.drawn, stream.draws), delta
    snapshots: list[Snapshot] = []
    for _ in range(VALUE_PASSES):
        value = snapshots[-1].value if snapshots else math.inf
        w = model.objective.evaluate(delta).w
        snapshot = stream.snapshot(*plan(model, delta, w, step, careful=True))
        snapshots = [*snapshots[-1:], snapshot]
        if snapshot.value == math.inf:  # A row that was not drawn has dwarfed the guess of A(δ).
            model = replace(model, offset=model.offset + snapshot.q.top - snapshot.q_pass.origin)
        elif snapshot.value >= value - SUM_ROUNDING * magnitude(snapshot.value):
            break
        else:
            model, step = SmallModel.of(snapshot), np.zeros(len(delta))
    return min(snapshots, key=lambda x: x.value)


def _rule(model: SmallModel, delta: Floats, w: Floats) -> KeepRule:
    """Extend w to all rows. Those that were sure to be held will be again, and need no rule."""
    objective, sure = model.objective, np.flatnonzero(model.draws[0].multiples <= 1)
    p, scores = objective.p, objective.p.scores(delta)
    level, shares = objective.keep_set.threshold(scores), w / p.weights
    distances, fractional = np.abs(scores - level), np.abs(shares - 0.5) < 0.5 - FRACTIONAL
    width = TIE_MARGIN * distances.max(where=fractional, initial=0.0)
    if p.weights @ (distances <= width) < CROWDED * p.weights @ (distances <= AROUND * width):
        width = 0.0
    width += SOLVED_ROUNDING * magnitude(level)
    tied = np.flatnonzero(distances <= width)
    if len(drawn := np.setdiff1d(tied, sure, assume_unique=True)):
        tied = drawn
    rows = p.rows.block(tied) / objective.spread
    tilt, offset = _logistic(rows, p.weights[tied], shares[tied].clip(EXTREME, 1 - EXTREME))
    return KeepRule(delta, level, float(width), tilt / objective.spread, offset)


def _logistic(rows: Floats, weights: Floats, shares: Floats) -> tuple[Floats, float]:
    """Return the log odds, linear in the row, that keep the same weight and the same ``Σ w·f``."""
    weights = weights / weights.sum()
    centre, (n, m) = weights @ rows, rows.shape
    x, beta = np.column_stack([rows - centre, np.ones(n)]), np.zeros(m + 1)
    beta[-1] = logit(weights @ shares)

    def loss(beta: Floats) -> float:
        log_odds = x @ beta
        return float(weights @ (np.logaddexp(0, log_odds) - shares * log_odds))

    for _ in range(TILT_STEPS if n > 2 * m else 0):  # A few rows tie at every optimum.
        fitted = expit(x @ beta)
        gradient = (weights * (shares - fitted)) @ x
        hessian = x.T * (weights * fitted * (1 - fitted)) @ x + SOLVED_ROUNDING * np.eye(m + 1)
        step, before = factorise(hessian)(gradient), loss(beta)
        while gradient @ step > TILT_ACCURACY and loss(beta + step) > before - gradient @ step / 4:
            step /= 2
        if not gradient @ step > TILT_ACCURACY:
            break
        beta += step
    return beta[:-1], float(beta[-1] - centre @ beta[:-1])


def _median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
