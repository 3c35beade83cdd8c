"""The loop: read the data, solve a small model of it, and read again at that solution."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ....core.duality import Bound
from ....core.objective import Objective, Unbounded
from ....core.streaming.lifting import Lifted, lift
from ....core.streaming.model import SmallModel
from ....core.streaming.planning import plan
from ....core.streaming.stream import Snapshot, Stream
from ....data.arrays import Floats
from ....data.rounding import SUM_ROUNDING, magnitude
from ...search import Search
from .. import direct

#: The start from the drawn rows is about this far from the optimum.
FIRST_GAIN = 1e-2
#: The drawn rows' problem, and a rough pass's, are solved to a tenth of their own errors.
FIRST_ACCURACY, ROUGH_ACCURACY = 1e-3, 3e-5
#: A model gains some 300 times less than the last, and errs 300 times less again. It is solved to
#: this share of the last gain, and at best of the tolerance.
ACCURACY, BEST_ACCURACY = 1e-5, 1e-2
#: A model that takes more steps than this is used as far as it got.
MODEL_STEPS = 300
#: A step that raises P is cut to this share.
BACKTRACK = 0.3
#: Among the drawn rows, one of this size in scaled columns shows that there are heavy tails.
HEAVY = 5.0
#: Where a model is unbounded, δ goes this far along the direction, in spreads, and then further.
FIRST_LEAP, LEAP_GROWTH = 2.0, 3.0
#: The share of the tolerance that a repair aims at. That leaves room for its rounding, and for the
#: amount by which a relaxed stream's value is too low.
REPAIR_SHARE = 0.8
#: Where the trend of the gains leaves under this share of the tolerance, a pass's own dual
#: variables usually prove it, and no model is needed.
EARLY_SHARE = 0.1
#: The share of the tolerance by which the value that is reported may exceed P.
EXCESS_SHARE = 0.01
#: The most, as a share of the tolerance, that the bound loses by the rows given no mass.
FAINT_SHARE = 0.2
#: Where δ is optimal and the gap is still this large, far rows may be upsetting the rule.
FAR_OFF = 0.1


class Guess(NamedTuple):
    """A model, a δ and its w there, the step that led to δ, and whether there are far rows."""

    model: SmallModel
    delta: Floats
    w: Floats
    step: Floats
    gain: float
    careful: bool


def first_guess(search: Search, model: SmallModel, start: Floats) -> Guess:
    """Solve the problem of the drawn rows, unless those stand badly for all."""
    drawn = model.objective
    delta, w, gain = _solved(search, model, start, FIRST_ACCURACY, FIRST_LEAP)
    # Where draws overlap, P is above −log of their size. These are far apart, or lack a
    # rare column's rows.
    if gain < math.inf and drawn.evaluate(delta).value < -math.log(len(drawn.q)):
        delta, w = start, drawn.evaluate(start).w
    is_heavy = max(x.row_sizes(drawn.spread).max() for x in (drawn.p, drawn.q)) > HEAVY
    misses_rare_rows = not all(np.ptp(x.rows, axis=0).all() for x in model.draws)
    return Guess(model, delta, w, delta, FIRST_GAIN, careful=bool(is_heavy or misses_rare_rows))


def refined(search: Search, stream: Stream, guess: Guess) -> Guess | None:
    """Return a better guess from one pass over a part of the rows, unless that runs away."""
    snapshot = stream.snapshot(*plan(guess.model, guess.delta, guess.w, guess.step, guess.careful))
    if _trusted_value(snapshot, search.tol) == math.inf:
        return None
    model = SmallModel.of(snapshot)
    delta, w, gain = _solved(search, model, guess.delta, ROUGH_ACCURACY, FIRST_LEAP)
    if gain == math.inf:
        return None
    return Guess(model, delta, w, delta - guess.delta, gain, guess.careful)


def certified_pass(
    search: Search,
    stream: Stream,
    guess: Guess,
    max_passes: int,
    records: tuple[Floats, Floats] | None = None,
) -> tuple[Snapshot, Lifted | None]:
    """Return the best pass, and its proof if that is within the tolerance.

    `records` take the numerator's scores and shares, and the denominator's scores, of each pass.
    """
    model, delta, w, step, gain, careful = guess
    best, anchor, leap, earlier_gain = None, search.starting_point(), FIRST_LEAP, 0.0
    for turn in range(max_passes):
        p_pass, q_pass = plan(model, delta, w, step, careful)
        p_pass = replace(p_pass, turn=turn)
        q_pass = replace(q_pass, turn=turn, floor=FAINT_SHARE * search.tol)
        if records is not None:
            p_pass, q_pass = replace(p_pass, record=records[0]), replace(q_pass, record=records[1])
        snapshot = stream.snapshot(p_pass, q_pass)
        value = _trusted_value(snapshot, search.tol)
        if not stream.is_relaxed:
            search.offer(stream.drawn, delta, value)
        search.step(gain)
        if stream.drawn.regularizer.is_norm and snapshot.may_fall_forever:
            _check_bounded(snapshot, model)
        ceiling = math.inf if best is None else best.value + search.tol * magnitude(best.value)
        if not value < ceiling:
            delta, careful = anchor + BACKTRACK * (delta - anchor), True
            w = model.objective.evaluate(delta).w
        else:
            allowed = search.tol * magnitude(snapshot.value)
            if records is not None and gain**2 < EARLY_SHARE * allowed * earlier_gain:
                lifted = lift(snapshot, None, REPAIR_SHARE * allowed)
                if _is_proof(search, lifted):
                    return snapshot, lifted
            best, anchor, earlier_gain = snapshot, delta, gain
            model = SmallModel.of(snapshot, model.covariance)
            accuracy = max(ACCURACY * min(gain, FIRST_GAIN), BEST_ACCURACY * search.tol)
            delta, w, gain = _solved(search, model, anchor, accuracy, leap)
            leap *= LEAP_GROWTH if gain == math.inf else 1
            # With every score on record, the best threshold is found afterwards.
            is_exact = records is not None or model.excess(snapshot) < EXCESS_SHARE * allowed
            if gain < allowed and is_exact:
                shares, solve = w / model.objective.p.weights, partial(_best_bound, search)
                lifted = lift(snapshot, shares, REPAIR_SHARE * allowed, solve)
                if _is_proof(search, lifted):
                    return snapshot, lifted
                careful = careful or lifted.relative_gap > FAR_OFF
        step = delta - anchor
        if search.exhausted:
            break
    if best is None:  # Every pass overflowed, which one at δ = 0 cannot.
        w = model.objective.evaluate(anchor).w
        best = stream.snapshot(*plan(model, anchor, w, anchor, careful))
    return best, None


def _check_bounded(snapshot: Snapshot, model: SmallModel) -> None:
    """Raise if δ, or the nearest direction that the constraints allow, proves P unbounded."""
    stream, ray = snapshot.stream, model.objective.ray(snapshot.delta)
    if ray.any() and not np.array_equal(ray, snapshot.delta):
        w = model.objective.keep_set.minimiser(model.objective.p.scores(ray))
        snapshot = stream.snapshot(*plan(model, ray, w, ray, careful=True))
    if ray.any() and snapshot.falls_forever():
        raise Unbounded(ray)


def _is_proof(search: Search, lifted: Lifted) -> bool:
    """Take note of the bound, and say whether it is near enough."""
    search.best_bound = max(search.best_bound, lifted.bound.value)
    share = REPAIR_SHARE if lifted.snapshot.stream.is_relaxed else 1
    return lifted.relative_gap <= share * search.tol


def _trusted_value(snapshot: Snapshot, tol: float) -> float:
    """Return the pass's value, or inf if δ is so long that rounding could pass for a gain."""
    rounding = SUM_ROUNDING * np.abs(snapshot.delta) @ snapshot.stream.drawn.spread
    return snapshot.value if rounding <= tol * magnitude(snapshot.value) else math.inf


def _small_search(whole: Search, objective: Objective, tol: float) -> Search:
    return Search(objective, tol, MODEL_STEPS, whole.time_limit - whole.seconds)


def _best_bound(whole: Search, objective: Objective, delta: Floats, w: Floats) -> Bound | None:
    search = _small_search(whole, objective, BEST_ACCURACY * whole.tol)
    try:
        direct.minimise(search, delta, w)
    except Unbounded:
        return None
    return search.best_proof().bound


def _solved(
    whole: Search, model: SmallModel, start: Floats, tol: float, leap: float
) -> tuple[Floats, Floats, float]:
    """Return the model's solution, its w, and by how much it improves on the start."""
    objective, search = model.objective, _small_search(whole, model.objective, tol)
    try:
        direct.minimise(search, start, model.w)
        point, bound = search.best_proof()
    except Unbounded as found:  # The whole may be bounded by rows that the model lacks.
        delta = start + found.direction * (leap / np.abs(found.direction * objective.spread).max())
        return delta, objective.evaluate(delta).w, math.inf
    return point.delta, bound.w, objective.evaluate(start).value - point.value
