"""Large arrays on a device, which reads all its rows sooner than the host solves a model of them.

So every step is on the rows themselves, in their own precision. Only the proof is in double.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np

from ....core.objective import Objective, Unbounded
from ....core.streaming.model import SmallModel
from ....data.arrays import Floats
from ...search import Search
from ...subgradient import lbfgs
from ...subgradient.oracle import Oracle
from .. import multipliers
from .in_memory import is_tall
from .passes import first_guess

#: A GPU takes about as long to read this many entries as to start the kernels of a step.
DRAWN_ENTRIES = 2**24
#: A Hessian from this many rows for each column is right to about a tenth.
HESSIAN_ROWS = 200
#: Trimming's curvature is averaged over this many standard deviations of the scores either way.
BANDWIDTH = 0.3
#: Where this many steps do not halve the gap, rows tie, and only the multipliers can settle them.
PATIENCE = 2
#: Some ten Newton steps are usual. Ties can stall them in single precision.
ROUGH_STEPS = 25


def minimise(search: Search, delta: Floats, w: Floats | None) -> tuple[Floats, Floats | None]:
    """Submit a proof, or else return the δ and w from which steps in double should go on."""
    rough = search.objective.rough()
    if is_tall(rough):
        near = _by_lbfgs(search, rough, delta) if lbfgs.suits(rough) else None
        if search.done:
            return delta, w
        if near is None:
            near = first_guess(search, SmallModel.of_draws(search.objective), delta).delta
        delta, w = near, rough.evaluate(near).w
    elif w is not None:  # From a warm start, active sets take only a few steps.
        return delta, w
    if rough is search.objective:
        return delta, w
    earlier, pause = search.proof, search.n_iter + ROUGH_STEPS
    working, rounds = multipliers.start(search, delta, w, pause, rough)
    rounds = takewhile(lambda _: search.proof is earlier and search.n_iter < pause, rounds)
    working.drive(search, rounds)
    return search.starting_point(search.best_delta), None


def _by_lbfgs(search: Search, rough: Objective, start: Floats) -> Floats | None:
    """Descend on a draw and then on all rows. Return δ, or None if the draw's kinks forbid it."""
    drawn = _drawn(rough)
    sampling_error = len(start) / min(len(drawn.p), len(drawn.q))
    try:
        oracle = Oracle(drawn, Search(drawn, sampling_error), start)
        if not any(gap < sampling_error and oracle.delta.any() for gap, _ in _steps(oracle, drawn)):
            return None
    except Unbounded:  # The whole may be bounded by rows that the draw lacks.
        return None
    oracle = Oracle(rough, search, oracle.delta)
    gap, earlier, curvature = math.inf, math.inf, rough.regularizer.curvature
    for gap, slope in _steps(oracle, drawn):
        search.step(gap)
        allowed = search.tol * oracle.size
        # Under a ridge, this is the gap without a repair, which costs more than two steps.
        plain = np.sum((slope * rough.scale) ** 2) / (2 * curvature)
        is_near = plain * (gap / earlier) ** 2 < allowed < plain
        if search.done or (gap < lbfgs.PROMISING * allowed and not is_near):
            break
        earlier = gap
    if gap < search.tol * oracle.size:
        search.attempt(oracle.delta, *oracle.best_duals)
    return oracle.delta


def _steps(oracle: Oracle, drawn: Objective) -> Iterator[tuple[float, Floats]]:
    """Pass on L-BFGS's steps with the draw's Hessian, for as long as they gain."""
    gaps = []
    for gap, slope in lbfgs.steps(oracle, _hessian(drawn, oracle.delta)):
        yield gap, slope
        gaps.append(gap)
        if len(gaps) > PATIENCE and not gap < gaps[-1 - PATIENCE] / 2:
            return


def _drawn(objective: Objective) -> Objective:
    m = len(objective.spread)
    size = max(DRAWN_ENTRIES // m, HESSIAN_ROWS * m)
    p, q = (
        x.select(np.flatnonzero(x.weights)[:: len(x) // size]) if len(x) >= 3 * size else x
        for x in (objective.p, objective.q)
    )
    return replace(objective, p=p, q=q)


def _hessian(objective: Objective, delta: Floats) -> Floats:
    """Return P's curvature in scaled columns, with the kinks near the threshold smoothed out."""
    p, q, nu = objective.p, objective.q, objective.nu
    hessian = np.diag(np.full(len(delta), objective.regularizer.curvature))
    if not delta.any():
        hessian += q.scatter(nu * q.weights)
    else:
        point = objective.evaluate(delta)
        hessian += q.scatter(nu * point.pi)
        width = BANDWIDTH * math.sqrt(delta @ hessian @ delta)
        if nu < 1:
            is_near = np.abs(point.log_ratios - point.threshold) < width
            hessian += p.scatter(p.weights * is_near) / (2 * width)
    return hessian / np.outer(objective.scale, objective.scale)
