"""The method of multipliers: rounds of Newton steps on ever less smoothed objectives."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...certificate import price_of_zeros
from ...core.curvature import Scatter
from ...core.objective import LARGE, Objective
from ...data.arrays import Floats
from ...data.rounding import SOLVED_ROUNDING, magnitude
from ..search import CAUTION, Search
from ..working_set import Candidate, WorkingSet
from .smoothing import Point, ProximalStepper, Smoothed, Stepper

#: The Huber function's width, in units of log ratio, from a cold start and from a warm one.
FIRST_WIDTH, WARM_WIDTH = 1.0, 0.02
#: Each round narrows it by this factor, down to where rounding would decide who is in the band.
NARROWING = 0.35
#: With fewer rows for each column than this, the band soon holds too few to guide a step. This
#: gentler factor then saves a third of the time.
FEW_ROWS_PER_COLUMN, GENTLE_NARROWING = 20, 0.5
#: A round ends when Newton's decrement is this share of the multipliers' movement.
INEXACTNESS = 0.3
#: The most that one step is trusted to have cut the decrement by, where the gradient says so.
TRUSTED_GAIN = 100.0
#: A round also ends when the optimum proves this many times deeper than its units assume.
DEEPER = 10.0
MAX_ROUNDS, MAX_STEPS_PER_ROUND = 100, 30
#: A far row ends this share of tol, times its size, clear of its kink.
MARGIN = 0.03
#: Shares of tol: a certificate is first tried at this gap, and the band is narrow enough at this.
FIRST_TRY, NARROW_ENOUGH = 0.5, 0.1


@dataclass
class Schedule:
    """How smooth the objective is, and how accurately each round minimises it."""

    width: float
    #: The relative gap at which a certificate is worth trying.
    target: float
    #: The count of steps at which another method gets its turn.
    pause: float
    #: The unit of log ratio, which is above 1 for a very deep optimum.
    unit: float = 1.0

    def enough(self, point: Point) -> float:
        """Return the decrement at which a round may end."""
        return INEXACTNESS * max(point.movement, self.target * magnitude(point.value))


def start(
    search: Search,
    delta: Floats,
    w: Floats | None,
    pause: float = math.inf,
    rough: Objective | None = None,
) -> tuple[WorkingSet, Iterator[Candidate]]:
    """Return a working set and the rounds for it to drive, from δ, and from w if that is known.

    A round is cut short where the search reaches `pause` steps. The steps may be taken on a
    `rough` copy of the objective.
    """
    objective = rough or search.objective
    far = objective.remoteness()
    schedule = Schedule(FIRST_WIDTH if w is None else WARM_WIDTH, FIRST_TRY * search.tol, pause)
    w = objective.cautious_weights(far) if w is None else w
    v = np.zeros(len(delta))
    if objective.regularizer.is_sparse:
        v = objective.imbalance(w, objective.q.softmax(objective.q.scores(delta))[0])
    working = WorkingSet(objective, delta, v)
    return working, _rounds(search, working, schedule, far, delta, w)


def _rounds(
    search: Search, working: WorkingSet, schedule: Schedule, far: Floats, delta: Floats, w: Floats
) -> Iterator[Candidate]:
    """Minimise the smoothed objective, move the multipliers w and u, and adjust the smoothing."""
    objective, g = working.objective, working.objective.regularizer
    q_scatter = Scatter(objective.q, objective.nu * objective.q.weights)
    stepper = Stepper(q_scatter)
    if objective.cones is not None:
        stepper = ProximalStepper(q_scatter, cost=objective.penalty(delta))
    softness, margins = objective.p.weights / far**2, (far - 1) * (MARGIN * search.tol)
    u, first = g.subgradient_near(delta, working.v), delta[working.columns]
    scores = working.part.p.scores(first), working.part.q.scores(first)
    level = objective.keep_set.threshold(scores[0])
    for _ in range(MAX_ROUNDS):
        part, width = working.part, schedule.width * schedule.unit
        stiffness = part.regularizer.pooled(part.regularizer.scale(part.spread, schedule.unit)) ** 2
        smoothed = Smoothed(
            part,
            w=w,
            row_rates=softness / width,
            u=u[working.columns],
            column_rates=stiffness / width,
            margins=margins,
            temperature=max(1.0, width),
        )
        point = smoothed.at(delta[working.columns], *scores, level)
        point, decrement, settled = _descend(search, smoothed, point, schedule, stepper)
        if math.isnan(decrement):
            return
        scores, level, w = (point.p_scores, point.q_scores), point.level, point.w
        delta, u = part.embed(point.delta), part.embed(point.u)
        schedule.unit = _unit(smoothed, point)

        answer, gap = _answer(search, smoothed, point, stepper.cost)
        promising = gap + decrement <= schedule.target * magnitude(point.value + stepper.cost)
        yield Candidate(answer, part.embed(point.sparse_delta), w, point.pi, promising)

        if working.joined.any():
            u[working.joined] = g.boundary(working.v)[working.joined]
        elif promising:
            schedule.target /= CAUTION
        is_wide = len(part.p) < FEW_ROWS_PER_COLUMN * len(part.spread)
        narrowing = GENTLE_NARROWING if is_wide else NARROWING
        if not settled:
            schedule.width = min(schedule.width / narrowing, FIRST_WIDTH)
        elif gap > NARROW_ENOUGH * search.tol and working.nearly_settled:
            schedule.width = max(schedule.width * narrowing, SOLVED_ROUNDING / schedule.unit)


def _unit(smoothed: Smoothed, point: Point) -> float:
    return max(1.0, abs(point.value) / (smoothed.objective.nu * LARGE))


def _descend(
    search: Search, smoothed: Smoothed, point: Point, schedule: Schedule, stepper: Stepper
) -> tuple[Point, float, bool]:
    """Take Newton steps. Return where they end, what is left to gain, and whether it is little."""
    part, decrement = smoothed.objective, math.inf
    for count in range(1, MAX_STEPS_PER_ROUND + 1):
        gradient = smoothed.gradient(point)
        norm = float(np.linalg.norm((gradient + stepper.slope) / part.scale))
        expected = norm**2 * schedule.unit
        if max(expected, decrement / TRUSTED_GAIN) < schedule.enough(point):
            return point, expected, True
        curvatures = part.nu / smoothed.temperature * point.pi
        stepper.q_scatter = stepper.q_scatter.updated(part.q, curvatures)
        point, decrement = stepper.step(smoothed, point, gradient, norm / stepper.reach)
        if not decrement > 0:
            return point, decrement, True
        search.step(decrement + point.movement)
        is_deeper = _unit(smoothed, point) > DEEPER * schedule.unit
        # The cones are asked for a ray only where P keeps falling, as that takes several solves.
        is_due = part.cones is None or is_deeper or count == MAX_STEPS_PER_ROUND
        if is_due and part.slope(point.value + stepper.cost, point.pi) < 0:
            search.objective.check_bounded(part.embed(point.delta))
        if decrement < schedule.enough(point):
            return point, decrement, True
        if search.done or search.n_iter == schedule.pause or is_deeper:
            break
    return point, decrement, False


def _answer(search: Search, smoothed: Smoothed, point: Point, cost: float) -> tuple[Floats, float]:
    """Return the δ to certify, and its gap were the Newton steps to converge.

    `cost` is the part of g that the smoothed objective leaves out.
    """
    part, g = smoothed.objective, smoothed.objective.regularizer
    delta, y = point.delta, point.sparse_delta
    normalizer = part.nu * point.log_normalizer
    lagrangian = normalizer - float(point.w @ point.p_scores) + g.evaluate(y)[0] + cost
    lagrangian += float((point.u + g.curvature * (delta + y) / 2) @ (delta - y))
    if smoothed.temperature > 1 or not g.contains(delta):
        delta = g.inside(delta)
        value = part.evaluate(delta).value
    else:  # The scores at hand save two passes over the data.
        kept = float(part.keep_set.minimiser(point.p_scores) @ point.p_scores)
        value = normalizer - kept + g.evaluate(delta)[0] + cost
    # Exact zeros are wanted, unless they put a far row on the wrong side of its kink.
    if g.is_sparse:
        sparse_value = part.evaluate(y).value
        if sparse_value <= value + min(search.tol, price_of_zeros(value, search.tol)):
            delta, value = y, sparse_value
    search.offer(part, delta, value)
    return part.embed(delta), float(min(value, part.value_at_zero) - lagrangian)
