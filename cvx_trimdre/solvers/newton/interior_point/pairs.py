"""The inequalities of (8), as pairs of a slack and its multiplier that are both kept positive.

Each family of pairs eliminates itself from the Newton system, so that only δ is left in it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....core.curvature import deviations
from ....core.objective import Objective
from ....data.arrays import Floats, Indices


class Move(NamedTuple):
    """A step in a family's slacks and multipliers, and in its u if it keeps one."""

    slacks: Floats
    multipliers: Floats
    u: Floats | None = None


#: A family's share of the Newton system's right side, and its step given the step in δ.
Elimination = tuple[Floats, Callable[[Floats], Move]]


@dataclass
class Family(ABC):
    """Pairs whose products follow the central path at μ times their `shares`."""

    slacks: Floats
    multipliers: Floats
    shares: Floats

    @abstractmethod
    def add_curvature(self, system: Floats) -> None:
        """Add this family's part of the Newton matrix."""

    @abstractmethod
    def eliminate(self, delta: Floats, changes: Floats) -> Elimination:
        """Linearise the equations that each pair's product changes by so much."""

    def advance(self, move: Move, length: float) -> None:
        self.slacks += length * move.slacks
        self.multipliers += length * move.multipliers


@dataclass
class RowPairs(Family):
    """For each numerator row the pairs (s, w) and (ε, a − w), where ``s = ε + δ·f − t``.

    The arrays have shape (2, n). The threshold t is not stored: it is what ``s − ε`` implies.
    """

    objective: Objective

    @classmethod
    def start(cls, objective: Objective) -> RowPairs:
        """Start on the central path at μ = 1, with little weight on far rows."""
        a = objective.p.weights
        w = objective.nu * a / objective.remoteness()
        multipliers = np.stack([w, a - w])
        return cls(a / multipliers, multipliers, np.stack([a, a]), objective)

    @property
    def w(self) -> Floats:
        w: Floats = self.multipliers[0]
        return w

    def add_curvature(self, system: Floats) -> None:
        system += self.objective.p.scatter(self._rates)

    def eliminate(self, delta: Floats, changes: Floats) -> Elimination:
        p, rates, per_multiplier = self.objective.p, self._rates, changes / self.multipliers
        # Up to t, which drops out with the mean, this is how far s and ε are from fitting δ.
        infeasibility = p.scores(delta) - self.slacks[0] + self.slacks[1]
        pull = per_multiplier[0] - per_multiplier[1] - infeasibility
        for _ in range(2):  # The rates are huge, and magnify the first subtraction's rounding.
            pull += (self.objective.nu - self.w.sum() - rates @ pull) / rates.sum()

        def move(step: Floats) -> Move:
            w_step = rates * (pull - deviations(p, rates, step))
            multipliers = np.stack([w_step, -w_step])
            return Move(per_multiplier - self.slacks * multipliers / self.multipliers, multipliers)

        return p.total(self.w + rates * pull), move

    @property
    def _rates(self) -> Floats:
        rates: Floats = 1 / (self.slacks / self.multipliers).sum(axis=0)
        return rates


@dataclass
class ColumnPairs(Family):
    """For each column under an ℓ1 norm the pairs (δ⁺, λ − u) and (δ⁻, λ + u).

    A ball adds its multiplier to every λ, and comes last, paired with the room left in it.
    """

    columns: Indices

    @classmethod
    def start(cls, objective: Objective, share: float) -> ColumnPairs:
        """Start at δ = 0 and u = 0, on the central path at μ = 1."""
        weights, radius = objective.regularizer.weights, objective.regularizer.radius
        if radius == np.inf:
            columns = np.flatnonzero(weights)
            multipliers, shares = np.tile(weights[columns], 2), np.full(2 * len(columns), share)
            return cls(shares / multipliers, multipliers, shares, columns)
        shares = np.full(2 * len(weights) + 1, share)
        level = shares.sum() / radius
        multipliers = np.append(np.tile(weights + level, 2), level)
        slacks = shares / multipliers
        slacks[-1] = radius - slacks[:-1].sum()
        return cls(slacks, multipliers, shares, np.arange(len(weights)))

    def add_curvature(self, system: Floats) -> None:
        (plus, minus), room = self._split(self.slacks / self.multipliers)
        system[self.columns, self.columns] += 1 / (plus + minus)
        if len(room):
            signs, softness = _ball_terms(plus, minus, room)
            system += np.outer(signs, signs / softness)

    def eliminate(self, delta: Floats, changes: Floats) -> Elimination:
        (plus, minus), room = self._split(self.slacks / self.multipliers)
        (up, down), spare = self._split(changes / self.multipliers)
        (below, above), _ = self._split(self.multipliers)
        signs, softness = _ball_terms(plus, minus, room)

        def multiplier_steps(step: Floats) -> tuple[Floats, float]:
            wanted = step - (up - down)
            level = (spare[0] + (up + down).sum() + signs @ wanted) / softness if len(room) else 0.0
            return wanted / (plus + minus) + signs * level, level

        def move(step: Floats) -> Move:
            u, level = multiplier_steps(step[self.columns])
            multipliers = np.concatenate([level - u, level + u, np.full(len(room), level)])
            return Move((changes - self.slacks * multipliers) / self.multipliers, multipliers)

        force = np.zeros(len(delta))
        force[self.columns] = (below - above) / 2 - multiplier_steps(np.zeros(len(plus)))[0]
        return force, move

    def _split(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the entries of δ⁺ and δ⁻ as two rows, and the ball's if there is one."""
        size = 2 * len(self.columns)
        return values[:size].reshape(2, -1), values[size:]


def _ball_terms(plus: Floats, minus: Floats, room: Floats) -> tuple[Floats, float]:
    """Return the ball's normal, and how softly it resists a step along that."""
    total = plus + minus
    return (plus - minus) / total, float(room.sum() + (4 * plus * minus / total).sum())


@dataclass
class GroupPairs(Family):
    """For each group under a norm, the room that ``‖u‖ ≤ λ`` leaves, paired with ‖δ‖.

    The room is ``(λ² − ‖u‖²)/(2λ)``, and δ is ‖δ‖·u/λ. Both hold only once the steps converge.
    """

    columns: Indices
    #: Each of those columns' group, and each group's λ.
    labels: Indices
    limits: Floats
    u: Floats

    @classmethod
    def start(cls, objective: Objective, share: float) -> GroupPairs:
        """Start at δ = 0 and u = 0, on the central path at μ = 1."""
        weights, groups = objective.regularizer.weights, np.asarray(objective.regularizer.groups)
        columns = np.flatnonzero(weights)
        _, first, labels = np.unique(groups[columns], return_index=True, return_inverse=True)
        limits, shares = weights[columns][first], share * np.bincount(labels).astype(float)
        u = np.zeros(len(columns))
        return cls(limits / 2, 2 * shares / limits, shares, columns, labels, limits, u)

    def add_curvature(self, system: Floats) -> None:
        normal, stiffness, release = self._geometry()
        e = normal * np.sqrt(stiffness * release)[self.labels]
        is_same_group = self.labels[:, None] == self.labels
        block = np.diag(stiffness[self.labels]) - np.outer(e, e) * is_same_group
        system[np.ix_(self.columns, self.columns)] += block

    def eliminate(self, delta: Floats, changes: Floats) -> Elimination:
        (normal, stiffness, release), labels = self._geometry(), self.labels
        excess = self.slacks + (self._sums(self.u**2) - self.limits**2) / (2 * self.limits)
        size = self.multipliers + (changes + self.multipliers * excess) / self.slacks
        misfit = delta[self.columns] - size[labels] * normal

        def u_step(step: Floats) -> Floats:
            wanted = step + misfit
            along = (release * self._sums(normal * wanted))[labels] * normal
            return np.asarray(stiffness[labels] * (wanted - along))

        def move(step: Floats) -> Move:
            u = u_step(step[self.columns])
            slacks = -excess - self._sums(normal * u)
            return Move(slacks, (changes - self.multipliers * slacks) / self.slacks, u)

        force = np.zeros(len(delta))
        force[self.columns] = -self.u - u_step(np.zeros(len(labels)))
        return force, move

    def advance(self, move: Move, length: float) -> None:
        super().advance(move, length)
        assert move.u is not None
        self.u += length * move.u

    def _geometry(self) -> tuple[Floats, Floats, Floats]:
        """Return u/λ, each group's stiffness, and how much of that is released along u."""
        normal = self.u / self.limits[self.labels]
        release = 1 / (self.slacks / self.limits + self._sums(normal**2))
        return normal, self.limits / self.multipliers, release

    def _sums(self, values: Floats) -> Floats:
        return np.bincount(self.labels, values, len(self.limits)).astype(float)
