"""A built-in penalty under bounds or signs, in the form that the NumPy solvers step with."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data.arrays import Floats, Indices
from ..regularizer import BlockHessian, Regularizer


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
