"""A second-order solver: the method of multipliers, with semismooth Newton steps inside."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from ...certificate import DEFAULT_TOL
from ...core.objective import LARGE, Unbounded, softmax
from ...core.trimming import keep_weights, threshold
from ...data.arrays import Floats
from ...problem import Problem
from ...solution import Solution
from ..run import Run, Start
from ..working_set import cautious_weights, entering, first_columns, remoteness
from .smoothing import Point, Smoothed
from .tall import descend_smoothly, is_tall, subsample

#: The Huber function's width, in units of log ratio, from a cold start and from a warm one.
FIRST_WIDTH, WARM_WIDTH = 1.0, 0.02
#: Each round narrows it by this factor, down to where rounding would decide who is in the band.
NARROWING, LEAST_WIDTH = 0.35, 1e-9
#: A round ends when Newton's decrement is this share of the multipliers' movement.
INEXACTNESS = 0.3
MAX_ROUNDS, MAX_STEPS_PER_ROUND = 100, 30
#: The longest scaled step that damping allows at first. It then follows the line searches.
FIRST_REACH = 100.0
#: A far row ends this share of tol, times its size, clear of its kink.
MARGIN = 0.03
#: The accuracy, and the most steps, of a start found on a sample of the rows.
PILOT_TOL, PILOT_STEPS = 3e-3, 30


def solve_newton(
    problem: Problem,
    *,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = 2000,
    time_limit: float | None = None,
    strict: bool = True,
    start: Start = None,
    progress: bool = False,
) -> Solution:
    """Solve (8) by Newton's method on an augmented Lagrangian of (9).

    It takes tens of steps where `solve_subgradient` takes hundreds, and holds nothing of size
    m × m beyond 1,000 columns. The parameters, result and errors are those of
    `solve_subgradient`. A `Solution` as `start` lends its dual variables as well as its δ.
    """
    run = Run(problem, "newton", tol, max_iter, time_limit, strict, progress)
    delta, w = run.warm_start(start)
    return run.solve(lambda: minimise(run, delta, w))


def minimise(run: Run, delta: Floats, w: Floats | None) -> None:
    """Work on the run from δ, and from w if that is known, until it is done or stuck."""
    if w is not None and not delta.any():  # All rows tie at 0, where only a known w helps.
        run.attempt(delta, w, None)
    if not run.done and is_tall(run.objective):
        delta, w = descend_smoothly(run, delta if delta.any() else _rough_solution(run))
    if not run.done:
        _Newton(run, delta, w).minimise()


def _rough_solution(run: Run) -> Floats:
    """Solve the problem roughly on a sample of its rows."""
    pilot = Run.auxiliary(run.problem, subsample(run.objective), PILOT_TOL, PILOT_STEPS)
    with suppress(Unbounded):  # A sample may be separable where the whole is not.
        _Newton(pilot, pilot.best_delta, None).minimise()
        return pilot.best_delta
    return run.best_delta


class _Newton:
    """The state that one round hands to the next: δ, the multipliers, the width, the columns."""

    def __init__(self, run: Run, delta: Floats, w: Floats | None) -> None:
        self.run, self.delta = run, delta
        objective, n = run.objective, run.objective.p.shape[0]
        far = remoteness(objective)
        self.softness, self.margins = far**-2, (far - 1) * (MARGIN * run.tol)
        self.width, self.unit, self.reach = WARM_WIDTH, 1.0, FIRST_REACH
        if w is None:
            w, self.width = cautious_weights(far, objective.nu), FIRST_WIDTH
        g, v = objective.regularizer, np.zeros(len(delta))
        if g.is_sparse:
            v = objective.imbalance(w, softmax(objective.q.times(delta))[0])
        limits = g.weights + g.ball_multiplier(delta, v)
        self.u = np.where(
            g.magnitudes(delta) > 0,
            limits * g.signs(delta),
            np.minimum(limits, g.magnitudes(v)) * g.signs(v),
        )
        self.shares, self.columns = w * n, first_columns(objective, delta, v)
        self.part = objective.restricted(np.flatnonzero(self.columns))
        self.trigger = run.tol / 2

    def minimise(self) -> None:
        run, start = self.run, self.delta[self.columns]
        scores = self.part.p.times(start), self.part.q.times(start)
        level = threshold(scores[0], self.part.nu)
        for _ in range(MAX_ROUNDS):
            smoothed = self._smoothed()
            point = smoothed.at(self.delta[self.columns], *scores, level)
            point, decrement, settled = self._descend(smoothed, point)
            scores, level, self.shares = (point.p_scores, point.q_scores), point.level, point.shares
            self.delta, self.u = self.part.embed(point.delta), self.part.embed(point.u)
            self.unit = self._unit(point)

            answer, gap = self._primal(smoothed, point)
            w, close = point.shares / len(point.shares), self.trigger * max(1, abs(point.value))
            joined = self._admit_columns(point, w)
            if not joined and gap + decrement <= close:
                run.attempt(answer, w, point.pi)
                self.trigger /= 4
            if run.done:
                return
            if not settled:
                self.width = min(self.width / NARROWING, FIRST_WIDTH)
            elif gap > run.tol / 10 and 10 * joined < self.columns.sum():
                self.width = max(self.width * NARROWING, LEAST_WIDTH / self.unit)

    def _unit(self, point: Point) -> float:
        return max(1.0, -point.value / (self.part.nu * LARGE))

    def _smoothed(self) -> Smoothed:
        width = self.width * self.unit
        stiffness = self.part.regularizer.pooled(self.part.scale_at(self.unit)) ** 2
        return Smoothed(
            self.part,
            shares=self.shares,
            row_rates=self.softness / width,
            u=self.u[self.columns],
            column_rates=stiffness / width,
            margins=self.margins,
            temperature=max(1.0, width),
        )

    def _descend(self, smoothed: Smoothed, point: Point) -> tuple[Point, float, bool]:
        """Take Newton steps. Return the point, what is left to gain, and whether that is little."""
        run, part, decrement = self.run, self.part, math.inf
        for _ in range(MAX_STEPS_PER_ROUND):
            gradient = smoothed.gradient(point)
            norm = float(np.linalg.norm(gradient / part.scale))
            if max(norm**2 * self.unit, decrement / 100) < self._enough(point):
                return point, norm**2 * self.unit, True
            step = smoothed.newton_step(point, gradient, norm / self.reach)
            decrement = -float(gradient @ step)
            if not decrement > 0:
                return point, 0.0, True
            point, alpha = smoothed.search(point, step, decrement)
            if alpha < 0.3:
                length = float(np.linalg.norm(step * part.scale))
                self.reach = max(self.reach / 10, min(self.reach, 10 * alpha * length), 1e-3)
            elif alpha >= 1:
                self.reach *= 4
            run.step(decrement + point.movement)
            if part.slope(point.value, point.pi) < 0:
                part.check_bounded(point.delta)
            if decrement < self._enough(point):
                return point, decrement, True
            if run.done or self._unit(point) > 10 * self.unit:
                break
        return point, decrement, False

    def _enough(self, point: Point) -> float:
        return INEXACTNESS * max(point.movement, self.trigger * max(1, abs(point.value)))

    def _primal(self, smoothed: Smoothed, point: Point) -> tuple[Floats, float]:
        """Return the δ to certify, and its gap were the Newton steps to converge."""
        part, g = self.part, self.part.regularizer
        delta, y, w = point.delta, point.sparse_delta, point.shares / len(point.shares)
        normalizer = part.nu * point.log_normalizer
        lagrangian = normalizer - float(w @ point.p_scores) + g.evaluate(y)[0]
        lagrangian += float((point.u + g.ridge * (delta + y)) @ (delta - y))
        if smoothed.temperature > 1 or not g.contains(delta):
            delta = g.into_ball(delta)
            value = part.evaluate(delta).value
        else:  # The scores at hand save two passes over the data.
            kept = float(keep_weights(point.p_scores, part.nu) @ point.p_scores)
            value = normalizer - kept + g.evaluate(delta)[0]
        # Exact zeros are wanted, unless they put a far row on the wrong side of its kink.
        if g.is_sparse and (sparse_value := part.evaluate(y).value) <= value + self.run.tol:
            delta, value = y, sparse_value
        self.run.offer(part, delta, value)
        return part.embed(delta), float(min(value, 0) - lagrangian)

    def _admit_columns(self, point: Point, w: Floats) -> int:
        """Add the columns whose dual constraints are violated most, and return their number."""
        if self.columns.all():
            return 0
        objective, g = self.run.objective, self.run.objective.regularizer
        v = objective.imbalance(w, point.pi)
        joining = entering(objective, self.columns, self.part.embed(point.sparse_delta), v)
        if joining.any():
            self.u[joining] = (g.weights * g.signs(v))[joining]
            self.columns = self.columns | joining
            self.part = objective.restricted(np.flatnonzero(self.columns))
        return int(joining.sum())
