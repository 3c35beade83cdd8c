"""P(δ) = −T(F_p δ) + ν·A(δ) + g(δ) on centred columns: what every NumPy solver minimises."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.arrays import Floats, Indices
from ..data.rounding import SINGLE_RANGE, SOLVED_ROUNDING, SUM_ROUNDING
from ..data.threads import is_tall
from ..regularizer import Bounded, Regularizer
from .sample import Sample
from .trimming import KeepSet

if TYPE_CHECKING:
    from .conic.user_model import UserModel

#: Where |P| is well beyond this, solvers measure log ratios in a larger unit.
LARGE = 5.0
#: A row counts as far to the extent that its size in scaled columns exceeds this.
NEAR = 3.0


class Unbounded(Exception):
    """Carries a verified direction, in all the problem's columns, out of a solver's loops."""

    def __init__(self, direction: Floats) -> None:
        self.direction = direction


class Evaluation(NamedTuple):
    """P at δ, with the w and π that attain it and the numerator's log ratios and their t."""

    delta: Floats
    value: float
    w: Floats
    pi: Floats
    log_ratios: Floats
    threshold: float
    log_normalizer: float
    penalty_subgradient: Floats
    penalty: float


@dataclass(frozen=True)
class Objective:
    """The centred samples `p` and `q`, ν, g, and each column's spread.

    Vectors with an entry per row leave out the rows of weight 0. A restriction to some of the
    columns remembers them, and the whole, in `origin`. A `user_model` holds all of g, for the
    proof. The `regularizer` is then the same g if that is `Bounded`, and otherwise 0.
    """

    p: Sample
    q: Sample
    nu: float
    regularizer: Regularizer
    spread: Floats
    origin: tuple[Objective, Indices] | None = None
    user_model: UserModel | None = None

    @cached_property
    def keep_set(self) -> KeepSet:
        """W, the weights that trimming may give to the numerator's rows."""
        return KeepSet(self.p.weights, self.nu)

    @cached_property
    def scale(self) -> Floats:
        """Units in which a change of 1 in any coefficient changes P by about 1."""
        return self.regularizer.scale(self.spread)

    @cached_property
    def cones(self) -> UserModel | None:
        """The user's model, if only its cone program can express g."""
        return None if isinstance(self.regularizer, Bounded) else self.user_model

    @property
    def is_tall(self) -> bool:
        return is_tall(len(self.p) + len(self.q), len(self.spread))

    @property
    def value_at_zero(self) -> float:
        """An upper bound on P(0), which a user's model may charge for or rule out."""
        return 0.0 if self.user_model is None else math.inf

    def penalty(self, delta: Floats) -> float:
        """Return g at a feasible δ."""
        return self.cones.value(delta) if self.cones else self.regularizer.evaluate(delta)[0]

    def nearest(self, delta: Floats) -> Floats | None:
        """Return a feasible δ near this one, if one is found."""
        if self.cones is not None:
            return self.cones.nearest(delta)
        inside = self.regularizer.inside(delta)
        return inside if self.user_model is None or self.regularizer.contains(inside) else None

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

    def rough(self) -> Objective:
        """Return the objective with products in the rows' own precision: too few digits for v."""
        p, q = self.p.rows.rough, self.q.rows.rough
        if p is self.p.rows and q is self.q.rows:
            return self
        if max(p.entry_bound, q.entry_bound, 1) > SINGLE_RANGE * min(self.spread.min(), 1):
            return self
        return replace(self, p=Sample(p, self.p.weights), q=Sample(q, self.q.weights))

    def embed(self, delta: Floats) -> Floats:
        """Return δ in the columns of the unrestricted objective."""
        if self.origin is None:
            return delta
        whole, columns = self.origin
        full = np.zeros(len(whole.spread))
        full[columns] = delta
        return full

    def evaluate(self, delta: Floats) -> Evaluation:
        """Evaluate P at δ, leaving the ball and any constraints aside."""
        return self.from_scores(delta, self.p.scores(delta), self.q.scores(delta))

    def from_scores(self, delta: Floats, p_scores: Floats, q_scores: Floats) -> Evaluation:
        """Evaluate P given ``F_p δ``, which becomes the log ratios, and ``F_q δ``."""
        pi, log_normalizer = self.q.softmax(q_scores)
        log_ratios = p_scores
        log_ratios -= log_normalizer
        t = self.keep_set.threshold(log_ratios)
        w = self.keep_set.minimiser(log_ratios, t)
        penalty, subgradient = self.regularizer.evaluate(delta)
        if self.cones is not None:
            penalty = self.cones.value(delta)
        value = penalty - float(w.dot(log_ratios))
        return Evaluation(delta, value, w, pi, log_ratios, t, log_normalizer, subgradient, penalty)

    def violation(self, delta: Floats, tol: float = SOLVED_ROUNDING) -> str | None:
        """Say how δ lies outside the ball, or breaks a user's constraints by over `tol`."""
        if self.user_model is not None:
            return self.user_model.violation(delta, tol)
        return self.regularizer.violation(delta)

    def imbalance(self, w: Floats, pi: Floats) -> Floats:
        """Return ``v = F_pᵀw − ν·F_qᵀπ``, which is minus the loss's subgradient."""
        return self.p.total(w) - self.nu * self.q.total(pi)

    def remoteness(self) -> Floats:
        """Return 1 for an ordinary numerator row, and for a far row how many times farther."""
        return np.maximum(self.p.row_sizes(self.scale) / NEAR, 1)

    def cautious_weights(self, far: Floats | None = None) -> Floats:
        """Return a first w, which keeps of each row in inverse proportion to its remoteness²."""
        far = self.remoteness() if far is None else far
        return self.keep_set.fill(np.zeros_like(far), self.p.weights / far**2, self.nu)[0]

    def slope(self, value: float, pi: Floats) -> float:
        """Return P's slope at infinity along δ, from P(δ) and the softmax there."""
        if not self.regularizer.is_norm or value >= 0:
            return math.inf
        ratios = pi / self.q.weights
        return value + self.nu * math.log(ratios[ratios.argmax()])

    def ray(self, direction: Floats) -> Floats:
        """Return a direction near this one in which δ stays feasible forever, or 0."""
        return self.cones.ray(direction) if self.cones else self.regularizer.ray(direction)

    def penalty_slope(self, direction: Floats) -> float:
        """Return an upper bound on g's slope at infinity: inf if the constraints end the ray."""
        g = self.regularizer
        if not (g.is_norm and np.array_equal(g.ray(direction), direction)):
            return math.inf
        return self.cones.program.slope(direction) if self.cones else g.evaluate(direction)[0]

    def falls_forever(self, direction: Floats) -> bool:
        """Whether P's slope at infinity along the direction is negative beyond rounding."""
        if (penalty := self.penalty_slope(direction)) == math.inf:
            return False
        p_scores, q_scores = self.p.scores(direction), self.q.scores(direction)
        if not self._slope_at_infinity(p_scores, q_scores, penalty) < 0:
            return False
        rounding = SUM_ROUNDING * np.abs(direction)
        p_scores -= self.p.scores(rounding, np.abs)
        q_scores += self.q.scores(rounding, np.abs)
        penalty += SUM_ROUNDING * abs(penalty)
        return self._slope_at_infinity(p_scores, q_scores, penalty) < 0

    def check_bounded(self, direction: Floats) -> None:
        """Raise `Unbounded` if the direction, or the nearest that is allowed, proves that."""
        if self.falls_forever(ray := self.ray(direction)):
            raise Unbounded(self.embed(ray))

    def _slope_at_infinity(self, p_scores: Floats, q_scores: Floats, penalty: float) -> float:
        kept = self.keep_set.minimiser(p_scores) @ p_scores
        return float(self.nu * q_scores.max() + penalty - kept)
