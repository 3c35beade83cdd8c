"""P(δ) = −T(F_p δ) + ν·A(δ) + g(δ) on centred columns: what every NumPy solver minimises."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Indices
from ..data.matrices import Matrix
from ..regularizer import Regularizer
from .trimming import keep_weights

#: A slope counts as negative only beyond this share of the terms that it is the sum of.
SLOPE_ROUNDING = 1e-12
#: Where |P| is well beyond this, solvers measure log ratios in a larger unit.
LARGE = 5.0


class Unbounded(Exception):
    """Carries a verified direction, in all the problem's columns, out of a solver's loops."""

    def __init__(self, direction: Floats) -> None:
        self.direction = direction


class Evaluation(NamedTuple):
    """P at δ, with the w and π that attain it and the numerator's log ratios."""

    delta: Floats
    value: float
    w: Floats
    pi: Floats
    log_ratios: Floats
    log_normalizer: float
    penalty_subgradient: Floats


def softmax(scores: Floats) -> tuple[Floats, float]:
    """Return the softmax of the scores, and the log of their mean exponential."""
    top = scores.max()
    pi = scores - top
    np.exp(pi, out=pi)
    total = pi.sum()
    pi *= 1 / total
    return pi, float(top) + math.log(total / len(scores))


@dataclass(frozen=True)
class Objective:
    """The centred samples `p` and `q`, ν, g, and each column's spread.

    A restriction to some of the columns remembers them, and the whole, in `origin`.
    """

    p: Matrix
    q: Matrix
    nu: float
    regularizer: Regularizer
    spread: Floats
    origin: tuple[Objective, Indices] | None = None

    @cached_property
    def scale(self) -> Floats:
        """Units in which a change of 1 in any coefficient changes P by about 1."""
        return self.scale_at(1.0)

    def scale_at(self, size: float) -> Floats:
        """Units in which a change of `size` in any coefficient changes P by about `size`."""
        g = self.regularizer
        confinement = math.sqrt(2 * g.ridge * size) + np.sqrt(size * self.spread / g.radius)
        return np.hypot(np.hypot(self.spread, g.weights), confinement)

    def restricted(self, columns: Indices) -> Objective:
        """Return the objective with every other coefficient fixed at 0."""
        if len(columns) == len(self.spread):
            return self
        return replace(
            self,
            p=self.p.columns(columns),
            q=self.q.columns(columns),
            regularizer=self.regularizer.restricted(columns),
            spread=self.spread[columns],
            origin=(self, columns),
        )

    def embed(self, delta: Floats) -> Floats:
        """Return δ in the columns of the unrestricted objective."""
        if self.origin is None:
            return delta
        whole, columns = self.origin
        full = np.zeros(len(whole.spread))
        full[columns] = delta
        return full

    def evaluate(self, delta: Floats) -> Evaluation:
        """Evaluate P at δ, leaving the ball aside."""
        pi, log_normalizer = softmax(self.q.times(delta))
        log_ratios = self.p.times(delta)
        log_ratios -= log_normalizer
        w = keep_weights(log_ratios, self.nu)
        penalty, subgradient = self.regularizer.evaluate(delta)
        value = penalty - float(w @ log_ratios)
        return Evaluation(delta, value, w, pi, log_ratios, log_normalizer, subgradient)

    def slope(self, value: float, pi: Floats) -> float:
        """Return P's slope at infinity along δ, from P(δ) and the softmax there."""
        if not self.regularizer.is_norm or value >= 0:
            return math.inf
        return value + self.nu * math.log(pi.max() * len(pi))

    def imbalance(self, w: Floats, pi: Floats) -> Floats:
        """Return ``v = F_pᵀw − ν·F_qᵀπ``, which is minus the loss's subgradient."""
        return self.p.transposed_times(w) - self.nu * self.q.transposed_times(pi)

    def falls_forever(self, direction: Floats) -> bool:
        """Whether P's slope at infinity along the direction is negative beyond rounding."""
        if not self.regularizer.is_norm:
            return False
        scores, rivals = self.p.times(direction), self.q.times(direction)
        w, penalty = keep_weights(scores, self.nu), self.regularizer.evaluate(direction)[0]
        if not self.nu * rivals.max() + penalty < w @ scores:
            return False
        rounding = SLOPE_ROUNDING * np.abs(direction)
        scores -= self.p.times(rounding, np.abs)
        rivals += self.q.times(rounding, np.abs)
        worst = self.nu * rivals.max() + penalty * (1 + SLOPE_ROUNDING)
        return bool(worst < keep_weights(scores, self.nu) @ scores)

    def check_bounded(self, direction: Floats) -> None:
        """Raise `Unbounded` if the direction proves that."""
        if self.falls_forever(direction):
            raise Unbounded(self.embed(direction))
