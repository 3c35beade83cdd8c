"""Newton steps on the augmented Lagrangian of (9): P with its kinks rounded off."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.curvature import Scatter, solve_scatter
from ...core.objective import Objective
from ...data.arrays import Floats
from ...data.rounding import VALUE_ROUNDING, magnitude
from ...regularizer import BlockHessian

#: A line search ends where the slope is this share of the first, or at this multiple of the step.
FLATTENED, LONGEST = 0.3, 10.0
#: Until it overshoots, it lengthens the step by this factor.
EXPANSION = 2.5
#: A trial stays this share of the bracket away from its ends, so that the bracket shrinks.
INSET = 0.1
#: Enough to close in on the wall of a row that is 1e18 times too far.
MAX_TRIES = 60
#: The relative residual at which an iteratively solved Newton step is good enough.
CG_TOLERANCE = 0.03


class Point(NamedTuple):
    """The smoothed objective at δ, with the multipliers that attain it."""

    delta: Floats
    p_scores: Floats
    q_scores: Floats
    value: float
    w: Floats
    level: float
    pi: Floats
    log_normalizer: float
    #: δ after the penalty's proximal map, with exact zeros, and the subgradient u there.
    sparse_delta: Floats
    u: Floats
    #: The quadratic charge for moving the multipliers, which is 0 at the optimum of (9).
    movement: float


@dataclass(frozen=True)
class Smoothed:
    """``max over (w, u) of  L(δ, w, u) − ‖w − w̄‖²/2 − ‖u − ū‖²/2``, in weighted norms.

    Here u is the multiplier of the penalty's norm. The maximum turns trimming into a Huber
    function, whose rounded stretch at row i is ``a[i] / row_rates[i]`` wide, and the norm into its
    Moreau envelope. Both have a gradient, and a Hessian that is constant piece by piece.
    """

    objective: Objective
    w: Floats
    row_rates: Floats
    u: Floats
    column_rates: Floats
    #: How far each row's kink is moved, so that a far row ends on the side where it costs nothing.
    margins: Floats
    #: Above 1, this rounds off the softmax too, which in large units is as sharp as a maximum.
    temperature: float

    @cached_property
    def _base(self) -> Floats:
        return self.w + self.row_rates * self.margins

    def at(self, delta: Floats, p_scores: Floats, q_scores: Floats, level: float) -> Point:
        """Evaluate at δ, given ``F_p δ``, ``F_q δ`` and a guess of the threshold's score."""
        objective, g = self.objective, self.objective.regularizer
        cooled = q_scores if self.temperature == 1 else q_scores / self.temperature
        pi, log_normalizer = objective.q.softmax(cooled)
        log_normalizer *= self.temperature
        base = self._base - self.row_rates * p_scores
        w, level = objective.keep_set.fill(base, self.row_rates, level)
        change = w - self.w
        movement = float(change @ (change / self.row_rates)) / 2
        loss = objective.nu * log_normalizer - float(w @ p_scores - w @ self.margins)
        value = loss - movement + g.curvature * float(delta @ delta) / 2
        y, u = delta, self.u
        if g.is_sparse:
            y, u = g.split(self.u + self.column_rates * delta, self.column_rates)
            pull = float((u - self.u) @ ((u - self.u) / self.column_rates)) / 2
            value += g.norm(y) + float(u @ (delta - y)) - pull
            movement += pull
        return Point(delta, p_scores, q_scores, value, w, level, pi, log_normalizer, y, u, movement)

    def gradient(self, point: Point) -> Floats:
        return self._penalty_gradient(point) - self.objective.imbalance(point.w, point.pi)

    def slope(self, point: Point, step: Floats, p_step: Floats, q_step: Floats) -> float:
        """Return the derivative along a step, given the step's scores."""
        loss = self.objective.nu * (point.pi @ q_step) - point.w @ p_step
        return float(loss + self._penalty_gradient(point) @ step)

    def band(self, point: Point) -> Floats:
        """Return the curvature of each numerator row, which is 0 outside the rounded stretch."""
        return self.row_rates * ((point.w > 0) & (point.w < self.objective.p.weights))

    def line_search(
        self,
        start: Point,
        band: Floats,
        step: Floats,
        decrement: float,
        rise: float = 0.0,
        longest: float = LONGEST,
    ) -> tuple[Point, float]:
        """Return a point along the step where the slope has mostly vanished, and how far it is.

        `band` is the start's. A linear term is added, which has this `rise` over the whole step.
        """
        p_step, q_step = self.objective.p.scores(step), self.objective.q.scores(step)
        drift = float(band @ p_step / (band.sum() or 1.0))
        ceiling = start.value + VALUE_ROUNDING * magnitude(start.value)
        best, alpha = start, 1.0
        low, low_slope, high, high_slope = 0.0, -decrement, math.inf, math.inf
        for tries in range(MAX_TRIES):
            point = self.at(
                start.delta + alpha * step,
                start.p_scores + alpha * p_step,
                start.q_scores + alpha * q_step,
                start.level + alpha * drift,
            )
            slope = self.slope(point, step, p_step, q_step) + rise
            if point.value + alpha * rise <= ceiling and abs(slope) <= FLATTENED * decrement:
                return point, alpha
            if slope < 0:
                best, low, low_slope = point, alpha, slope
            else:
                high, high_slope = alpha, slope
            if high < math.inf:
                # Secant steps, between bisections that close in on the wall of a far row.
                share = min(max(INSET, low_slope / (low_slope - high_slope)), 1 - INSET)
                alpha = low + (high - low) * (0.5 if low and tries % 2 else share)
            elif alpha < longest:
                alpha *= EXPANSION
            else:
                break
        return best, low

    def _penalty_gradient(self, point: Point) -> Floats:
        return point.u + self.objective.regularizer.curvature * point.delta


@dataclass
class Stepper:
    """What one Newton step leaves to the next: the denominator's scatter, and a limit on length.

    The limit, `reach`, is in scaled columns, and follows what line searches accept.
    """

    q_scatter: Scatter
    reach: float = 100.0
    #: The value and a subgradient of what the smoothed objective leaves out of g.
    cost: float = 0.0
    slope: Floats | float = 0.0

    #: A line search that takes less than this share of a step has found it too long.
    SHORT = 0.3
    #: The reach then falls by at most this factor, to this multiple of the step that was taken.
    CUT = 10.0
    #: It grows by this factor after a full step, and never falls below the second number.
    GROWTH, LEAST = 4.0, 1e-3

    def step(
        self, smoothed: Smoothed, point: Point, gradient: Floats, damping: float
    ) -> tuple[Point, float]:
        """Return where a step ends, and Newton's decrement, which is NaN if none was found."""
        objective, rates = smoothed.objective, smoothed.column_rates
        g, extra = objective.regularizer, BlockHessian(np.zeros(len(gradient)))
        if g.is_sparse:
            extra = g.split_hessian(smoothed.u + rates * point.delta, rates)
        extra = extra._replace(diagonal=extra.diagonal + g.curvature + damping * objective.scale**2)
        band = smoothed.band(point)
        terms = [self.q_scatter, Scatter(objective.p, band)]
        step = solve_scatter(terms, extra, -gradient, rtol=CG_TOLERANCE)
        decrement = -float(gradient @ step)
        if not decrement > 0:
            return point, 0.0
        point, alpha = smoothed.line_search(point, band, step, decrement)
        self._learn(alpha, float(np.linalg.norm(step * objective.scale)))
        return point, decrement

    def _learn(self, alpha: float, length: float) -> None:
        """Learn from a line search that took the share `alpha` of a step of this length."""
        if alpha < self.SHORT:
            wanted = min(self.reach, self.CUT * alpha * length)
            self.reach = max(wanted, self.reach / self.CUT, self.LEAST)
        elif alpha >= 1:
            self.reach *= self.GROWTH


class ProximalStepper(Stepper):
    """Minimises the loss's quadratic model plus a user's g (Lee, Sun and Saunders, 2014).

    Both ends of a step are feasible, and between them g lies below its chord. So the line search
    needs no value of g, and `cost` is an upper bound.
    """

    def step(
        self, smoothed: Smoothed, point: Point, gradient: Floats, damping: float
    ) -> tuple[Point, float]:
        objective = smoothed.objective
        assert objective.user_model is not None
        program, band = objective.user_model.program, smoothed.band(point)
        hessian = np.asarray(self.q_scatter.matrix) + objective.p.scatter(band)
        hessian.flat[:: len(hessian) + 1] += damping * objective.scale**2
        x = program.newton_point(point.delta, -gradient, hessian)
        if x is None:
            return point, math.nan
        step, cost = program.delta(x) - point.delta, program.cost(x)
        self.slope, rise = -gradient - hessian @ step, cost - self.cost
        decrement = -float(gradient @ step) - rise
        if not 0 < decrement < math.inf:  # The start is outside g's domain, or the step is tiny.
            self.cost, end = cost, program.delta(x)
            scores = objective.p.scores(end), objective.q.scores(end)
            return smoothed.at(end, *scores, point.level), float(step @ hessian @ step)
        point, alpha = smoothed.line_search(point, band, step, decrement, rise, longest=1.0)
        self.cost += alpha * rise
        self._learn(alpha, float(np.linalg.norm(step * objective.scale)))
        return point, decrement
