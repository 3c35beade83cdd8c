"""The arithmetic of g(δ), in the one form that every penalty takes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .data.arrays import Floats, Indices, Mask
from .data.rounding import SOLVED_ROUNDING, TINY

#: A δ within this share of the ball's surface may be held back by it.
NEAR_SURFACE = 1e-3


class BlockHessian(NamedTuple):
    """A diagonal matrix, plus ``sign·e·eᵀ`` within each block of columns that share a label."""

    diagonal: Floats
    e: Floats | None = None
    labels: Indices | None = None
    sign: float = 1.0

    def times(self, x: Floats) -> Floats:
        if self.e is None or self.labels is None:
            return self.diagonal * x
        sums = np.bincount(self.labels, self.e * x)[self.labels]
        return self.diagonal * x + self.sign * self.e * sums

    def add_to(self, matrix: Floats) -> None:
        matrix.flat[:: len(matrix) + 1] += self.diagonal
        if self.e is not None and self.labels is not None:
            matrix += self.sign * np.outer(self.e, self.e) * (self.labels[:, None] == self.labels)


@dataclass(frozen=True)
class Regularizer:
    """``g(δ) = Σ_G a_G·‖δ_G‖₂ + ridge·‖δ‖²`` on ``‖δ‖₁ ≤ radius``.

    `weights` holds a_G for each column, and `groups` its group's number. Without `groups`
    every column is its own group. A radius goes with neither groups nor a ridge.

    Raises
    ------
    ValueError
        If the fields do not describe such a function.
    """

    weights: Floats
    ridge: float = 0.0
    radius: float = math.inf
    groups: Indices | None = None

    def __post_init__(self) -> None:
        weights = np.asarray(self.weights, dtype=float)
        if weights.ndim != 1 or not np.all(np.isfinite(weights) & (weights >= 0)):
            raise ValueError("a Regularizer's weights must be one finite number ≥ 0 per column")
        object.__setattr__(self, "weights", weights)
        if not (0 <= self.ridge < math.inf and self.radius > 0):
            raise ValueError("a Regularizer needs a finite ridge ≥ 0 and a radius > 0")
        if self.has_ball and (self.ridge or self.groups is not None):
            raise ValueError("a Regularizer's radius goes with neither groups nor a ridge")
        if self.groups is not None:
            if np.shape(self.groups) != weights.shape:
                raise ValueError("a Regularizer's groups must be one number per column")
            _, first, groups = np.unique(self.groups, return_index=True, return_inverse=True)
            if np.any(weights != weights[first][groups]):
                raise ValueError("a Regularizer's weights must be equal within each group")
            object.__setattr__(self, "groups", groups)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def has_ball(self) -> bool:
        return self.radius < math.inf

    @property
    def is_confined(self) -> bool:
        """Whether some δ are infeasible."""
        return self.has_ball

    @property
    def has_groups(self) -> bool:
        return self.groups is not None

    @property
    def curvature(self) -> float:
        """The second derivative of the ridge, in any direction."""
        return 2 * self.ridge

    @property
    def penalised(self) -> Mask:
        """The columns that the sum of norms acts on."""
        return self.weights > 0

    @cached_property
    def is_sparse(self) -> bool:
        """Whether g has kinks that set coefficients to 0."""
        return self.has_ball or bool(self.weights.any())

    @property
    def is_norm(self) -> bool:
        """Whether g grows only linearly, so that the problem can be unbounded."""
        return self.ridge == 0 and not self.has_ball

    def restricted(self, columns: Indices) -> Regularizer:
        groups = None if self.groups is None else self.groups[columns]
        return replace(self, weights=self.weights[columns], groups=groups)

    def scale(self, spread: Floats, size: float = 1.0) -> Floats:
        """Return units in which a change of `size` in any coefficient changes P by about that."""
        confinement = math.sqrt(self.curvature * size) + np.sqrt(size * spread / self.radius)
        return np.hypot(np.hypot(spread, self.weights), confinement)

    def magnitudes(self, x: Floats) -> Floats:
        """Return, for each column, the norm of its group in x."""
        if self.groups is None:
            return np.abs(x)
        return np.sqrt(np.bincount(self.groups, x * x))[self.groups]

    def pooled(self, x: Floats) -> Floats:
        """Return, for each column, the root mean square of its group in x."""
        return x if self.groups is None else self.magnitudes(x) / self.magnitudes(np.ones(len(x)))

    def signs(self, x: Floats) -> Floats:
        """Return x with every non-zero group scaled to norm 1."""
        return np.sign(x) if self.groups is None else x / np.maximum(self.magnitudes(x), TINY)

    def evaluate(self, delta: Floats) -> tuple[float, Floats]:
        """Return g(δ) and a subgradient, leaving the ball aside."""
        if self.ridge == 0:
            slope = self.weights * self.signs(delta)
            return float(slope @ delta), slope
        half = self.ridge * delta
        slope = self.weights * self.signs(delta) + half
        return float(slope @ delta), slope + half

    def norm(self, delta: Floats) -> float:
        """Return the sum of norms alone."""
        return float(self.weights @ (self.signs(delta) * delta))

    def dual_norm(self, v: Floats) -> float:
        """Return the least multiple of the norms whose dual ball holds v's penalised part."""
        return float(np.max(self.magnitudes(v)[self.penalised] / self.weights[self.penalised]))

    def boundary(self, direction: Floats, level: float = 0.0) -> Floats:
        """Return the norms' subgradient in a direction, where the ball's multiplier is `level`."""
        return (self.weights + level) * self.signs(direction)

    def subgradient_near(self, delta: Floats, v: Floats) -> Floats:
        """Return the subgradient of g less its ridge at δ that is nearest to v."""
        level = self.ball_multiplier(delta, v)
        inside = np.minimum(self.weights + level, self.magnitudes(v)) * self.signs(v)
        return np.where(self.magnitudes(delta) > 0, self.boundary(delta, level), inside)

    def beyond(self, delta: Floats, scale: Floats) -> tuple[float, Floats]:
        """Return how far an infeasible δ is outside, in radii or `scale`, and that's gradient."""
        return float(np.abs(delta).sum()) / self.radius - 1, np.sign(delta) / self.radius

    def ray(self, direction: Floats) -> Floats:
        """Return the part of a direction that no bound ends."""
        return direction

    def violation(self, delta: Floats) -> str | None:
        """Say how δ lies outside the ball, if it does."""
        if self.contains(delta):
            return None
        return (
            f"lies outside the penalty's ball: its l1 norm is {np.abs(delta).sum():.10g}, "
            f"and the radius {self.radius:g}"
        )

    def contains(self, delta: Floats) -> bool:
        return bool(np.abs(delta).sum() <= self.radius * (1 + SOLVED_ROUNDING))

    def project(self, delta: Floats) -> Floats:
        """Return the nearest point of the ball."""
        if self.contains(delta):
            return delta
        ball = Regularizer(np.zeros(len(delta)), radius=self.radius)
        return self.inside(ball.split(delta, np.ones(len(delta)))[0])

    def inside(self, delta: Floats) -> Floats:
        """Shrink δ until it lies in the ball. Unlike `project`, this keeps rows' ties."""
        norm = float(np.abs(delta).sum())
        return delta * (self.radius / norm) if norm > self.radius else delta

    def excess(self, v: Floats) -> Floats:
        """Return, for each column, how far v lies outside the dual ball (negative inside)."""
        return self.magnitudes(v) - self.weights

    def infeasibility(self, v: Floats) -> Floats:
        """Return, for each column, how far v is from where g* is finite."""
        if not self.is_norm:
            return np.zeros(len(v))
        return np.maximum(self.excess(v), 0) * np.abs(self.signs(v))

    def conjugate(self, v: Floats) -> float:
        """Return g*(v). For a norm this is 0, and the caller must check `infeasibility`."""
        if self.is_norm:
            return 0.0
        outside = np.maximum(self.excess(v), 0)
        if self.ridge == 0:
            return self.radius * float(outside.max())
        outside *= self.signs(v)
        return float(outside @ outside) / (4 * self.ridge)

    def conjugate_rise(self, v: Floats, errors: Floats) -> float:
        """Return the most by which errors of these sizes in v can raise `conjugate`."""
        return self.conjugate(np.abs(v) + errors) - self.conjugate(v)

    def ball_multiplier(self, delta: Floats, v: Floats) -> float:
        """Estimate the multiplier of the ball from a nearly optimal δ and v."""
        if np.abs(delta).sum() < self.radius * (1 - NEAR_SURFACE):
            return 0.0
        return max(0.0, float(np.abs(delta) @ self.excess(v)) / self.radius)

    def removed(self, delta: Floats, v: Floats, scale: Floats, margin: float = 1.0) -> Mask:
        """Mark coefficients that are `margin` times nearer to 0 than v is to letting them in."""
        scale = self.pooled(scale)
        room = self.ball_multiplier(delta, v) - self.excess(v)
        return margin * self.magnitudes(delta) * scale < room / scale

    def split(self, point: Floats, rates: Floats) -> tuple[Floats, Floats]:
        """Write `point` as ``u + rates·y``, with u a subgradient at y of g less its ridge.

        Returns (y, u). This is the proximal map in the metric `rates`, which must be constant
        within each group.
        """
        limits = self.weights + self._ball_level(point, rates)
        u = self.signs(point) * limits
        u = np.where(self.magnitudes(point) > limits, u, point)
        return (point - u) / rates, u

    def split_hessian(self, point: Floats, rates: Floats) -> BlockHessian:
        """Return the derivative of `split`'s u with respect to ``point / rates``."""
        level = self._ball_level(point, rates)
        magnitudes = self.magnitudes(point)
        active = magnitudes >= self.weights + level
        e = self.signs(point) * active
        if self.groups is not None:
            diagonal = rates * np.where(active, self.weights / np.maximum(magnitudes, TINY), 1)
            return BlockHessian(diagonal, e * np.sqrt(diagonal), self.groups, -1.0)
        if level == 0:
            return BlockHessian(np.where(active, 0.0, rates))
        e /= np.sqrt(np.sum(active / rates))
        return BlockHessian(np.where(active, 0.0, rates), e, np.zeros(len(e), dtype=np.intp))

    def _ball_level(self, point: Floats, rates: Floats) -> float:
        """Return the least addition to the weights that puts `split`'s y inside the ball."""
        if not self.has_ball:
            return 0.0
        excess = self.excess(point)
        order = np.argsort(-excess)
        inverse = 1 / rates[order]
        levels = (np.cumsum(excess[order] * inverse) - self.radius) / np.cumsum(inverse)
        return max(0.0, float(levels.max()))


@dataclass(frozen=True, kw_only=True)
class Bounded(Regularizer):
    """g on ``lower ≤ δ ≤ upper``, with neither groups nor a ball.

    Its conjugate leaves the bounds aside, so the proof is that of the user's cone program.
    """

    lower: Floats
    upper: Floats

    @cached_property
    def is_sparse(self) -> bool:
        return True

    @property
    def is_confined(self) -> bool:
        return True

    def restricted(self, columns: Indices) -> Regularizer:
        lower, upper = self.lower[columns], self.upper[columns]
        return replace(self, weights=self.weights[columns], lower=lower, upper=upper)

    def contains(self, delta: Floats) -> bool:
        return bool(np.all((self.lower <= delta) & (delta <= self.upper)))

    def inside(self, delta: Floats) -> Floats:
        return delta.clip(self.lower, self.upper)

    def beyond(self, delta: Floats, scale: Floats) -> tuple[float, Floats]:
        miss = delta - self.inside(delta)
        return float(scale @ np.abs(miss)), scale * np.sign(miss)

    def ray(self, direction: Floats) -> Floats:
        is_open = np.isinf(np.where(direction > 0, self.upper, self.lower))
        return np.where(is_open, direction, 0.0)

    def split(self, point: Floats, rates: Floats) -> tuple[Floats, Floats]:
        y = self.inside(super().split(point, rates)[0])
        return y, point - rates * y

    def split_hessian(self, point: Floats, rates: Floats) -> BlockHessian:
        y = super().split(point, rates)[0]
        is_free = (np.abs(point) >= self.weights) & (self.lower < y) & (y < self.upper)
        return BlockHessian(np.where(is_free, 0.0, rates))
