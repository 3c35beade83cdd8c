"""Large arrays on a device, which reads all its rows sooner than the host solves a model of them.

So every step is on the rows themselves, in their own precision, until the proof in double.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import numpy as np

from ....core.objective import Objective, Unbounded
from ....core.sample import Sample
from ....core.streaming.model import SmallModel
from ....data.arrays import Floats
from ...search import Search
from ...subgradient import lbfgs
from ...subgradient.oracle import Oracle
from .. import multipliers
from .passes import first_guess

#: A GPU takes about as long to read this many entries as to start the kernels of a step.
DRAWN_ENTRIES = 2**24
#: A Hessian from this many rows for each column is right to about a tenth.
HESSIAN_ROWS = 200
#: Trimming's curvature is averaged over this many standard deviations of the scores either way.
BANDWIDTH = 0.3
#: In scaled columns. It keeps rounding from sending δ along a direction in which no row varies.
LEAST_CURVATURE = 1e-4
#: Where this many steps do not halve the gap, rows tie, and only the multipliers can settle them.
PATIENCE = 3
#: After a step that left under this share of the gap, the next needs no test but the proof.
SURE_PACE = 0.01
#: Some ten Newton steps are usual. Ties can stall them in single precision.
ROUGH_STEPS = 25


def minimise(search: Search, delta: Floats, w: Floats | None) -> tuple[Floats, Floats | None]:
    """Submit a proof, or else return the δ and w from which steps in double should go on."""
    rough = search.objective.rough()
    if rough.is_tall:
        delta = _descend(search, rough, delta)
        if search.done:
            return delta, None
        w = rough.evaluate(delta).w
    elif w is not None or rough.cones is not None:  # Few of those steps' seconds go on the rows.
        return delta, w
    if rough is search.objective:
        return delta, w
    earlier, pause = search.proof, search.n_iter + ROUGH_STEPS
    working, rounds = multipliers.start(search, delta, w, pause, rough)
    rounds = takewhile(lambda _: search.proof is earlier and search.n_iter < pause, rounds)
    working.drive(search, rounds)
    if not search.done:
        search.revalue()
    return search.starting_point(search.best_delta), None


def _descend(search: Search, rough: Objective, start: Floats) -> Floats:
    """Come near the optimum on a draw. Where L-BFGS does that, it goes on with all the rows."""
    if lbfgs.suits(rough):
        drawn = replace(rough, p=_drawn(rough.p), q=_drawn(rough.q))
        if (delta := _drawn_optimum(drawn, start)) is not None:
            oracle = Oracle(rough, search, delta)
            _on_all_rows(search, oracle, drawn)
            return oracle.delta
    return first_guess(search, SmallModel.of_draws(search.objective), start).delta


def _drawn(sample: Sample) -> Sample:
    """Return evenly spaced rows, or all of them where that would not spare most of the work."""
    n, m = sample.rows.shape
    stride = n // max(DRAWN_ENTRIES // m, HESSIAN_ROWS * m)
    return sample.select(np.flatnonzero(sample.weights)[::stride]) if stride > 2 else sample


def _drawn_optimum(drawn: Objective, start: Floats) -> Floats | None:
    """Return a δ within the draw's own error of its optimum, if L-BFGS finds one."""
    error = len(start) / min(len(drawn.p), len(drawn.q))
    with suppress(Unbounded):  # The whole may be bounded by rows that the draw lacks.
        for outlook in _steps(Oracle(drawn, Search(drawn, error), start), drawn):
            if outlook.gap < error:
                return outlook.target / drawn.scale
    return None


def _on_all_rows(search: Search, oracle: Oracle, drawn: Objective) -> None:
    """Step until the gap looks small enough, and then try to prove it."""
    scale, curvature = drawn.scale, drawn.regularizer.curvature
    last, allowed = math.inf, 0.0
    for gap, slope, target in _steps(oracle, drawn):
        search.step(gap)
        pace, last, allowed = gap / last, gap, search.tol * oracle.size
        if gap < allowed and pace < SURE_PACE:
            return search.attempt(target / scale)
        # The gap without a repair, which costs more than two steps. With no ridge it is infinite.
        unrepaired = np.sum((slope * scale) ** 2) / (2 * curvature)
        is_worth_steps = unrepaired * pace**2 < allowed < unrepaired
        if search.done or (gap < allowed and not is_worth_steps):
            break
    if last < allowed:
        search.attempt(oracle.delta, *oracle.best_duals)


def _steps(oracle: Oracle, drawn: Objective) -> Iterator[lbfgs.Outlook]:
    """Pass on L-BFGS's steps with the draw's Hessian, for as long as they gain."""
    hessian, gaps = _hessian(drawn, oracle.delta), []
    if not (np.isfinite(hessian).all() and math.isfinite(oracle.best.value)):
        return
    for outlook in lbfgs.steps(oracle, hessian):
        yield outlook
        gaps.append(outlook.gap)
        if len(gaps) > PATIENCE and not gaps[-1] < gaps[-1 - PATIENCE] / 2:
            return


def _hessian(objective: Objective, delta: Floats) -> Floats:
    """Return P's curvature in scaled columns, with the kinks near the threshold smoothed out."""
    p, q, nu, scale = objective.p, objective.q, objective.nu, objective.scale
    point = objective.evaluate(delta) if delta.any() else None
    hessian = q.scatter(nu * (q.weights if point is None else point.pi))
    hessian += np.diag(objective.regularizer.curvature + LEAST_CURVATURE * scale**2)
    if point is not None and nu < 1:
        width = BANDWIDTH * np.sqrt(delta @ hessian @ delta)
        is_near = np.abs(point.log_ratios - point.threshold) < width
        hessian += p.scatter(p.weights * is_near) / (2 * width)
    return hessian / np.outer(scale, scale)
