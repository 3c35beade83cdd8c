"""One damped Newton step on the smoothed objective: a linear system, or a user's cone program."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.curvature import Scatter
from ...data.arrays import Floats
from .smoothing import Point, Smoothed


class Step(NamedTuple):
    """Where a step ended, and Newton's decrement, which is NaN if no step was found."""

    point: Point
    decrement: float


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

    def step(self, smoothed: Smoothed, point: Point, gradient: Floats, norm: float) -> Step:
        """Take a step, given the gradient and the residual's norm in scaled columns."""
        self.q_scatter = self.q_scatter.updated(smoothed.objective.q, smoothed.q_curvature(point))
        return self._along(smoothed, point, gradient, norm / self.reach)

    def _along(self, smoothed: Smoothed, point: Point, gradient: Floats, damping: float) -> Step:
        step = smoothed.newton_step(point, gradient, self.q_scatter, damping)
        decrement = -float(gradient @ step)
        if not decrement > 0:
            return Step(point, 0.0)
        point, alpha = smoothed.line_search(point, step, decrement)
        self._learn(alpha, float(np.linalg.norm(step * smoothed.objective.scale)))
        return Step(point, decrement)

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

    def _along(self, smoothed: Smoothed, point: Point, gradient: Floats, damping: float) -> Step:
        objective = smoothed.objective
        assert objective.user_model is not None
        program = objective.user_model.program
        hessian = self.q_scatter.matrix + objective.p.scatter(smoothed.band(point))
        hessian.flat[:: len(hessian) + 1] += damping * objective.scale**2
        x = program.newton_point(point.delta, -gradient, hessian)
        if x is None:
            return Step(point, math.nan)
        step, cost = program.delta(x) - point.delta, program.cost(x)
        self.slope, rise = -gradient - hessian @ step, cost - self.cost
        decrement = -float(gradient @ step) - rise
        if not 0 < decrement < math.inf:  # The start is outside g's domain, or the step is tiny.
            self.cost, end = cost, program.delta(x)
            scores = objective.p.scores(end), objective.q.scores(end)
            return Step(smoothed.at(end, *scores, point.level), float(step @ hessian @ step))
        point, alpha = smoothed.line_search(point, step, decrement, rise, longest=1.0)
        self.cost += alpha * rise
        self._learn(alpha, float(np.linalg.norm(step * objective.scale)))
        return Step(point, decrement)
