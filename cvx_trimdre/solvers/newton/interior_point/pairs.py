"""The inequalities of (8), as pairs of a slack and its multiplier that are both kept positive.

Each family of pairs eliminates itself from the Newton system, so that only δ is left in it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ....core.curvature import deviations
from ....core.objective import Objective
from ....data.arrays import Floats, Indices
from ...start import remoteness


class Move(NamedTuple):
    """A step in a family's slacks and multipliers."""

    slacks: Floats
    multipliers: Floats


#: A family's share of the Newton system's right side, and its step given the step in δ.
Elimination = tuple[Floats, Callable[[Floats], Move]]


class Family(Protocol):
    """Pairs whose products follow the central path at μ times their `shares`."""

    slacks: Floats
    multipliers: Floats
    shares: Floats

    def add_curvature(self, system: Floats) -> None:
        """Add this family's part of the Newton matrix."""

    def eliminate(self, delta: Floats, changes: Floats) -> Elimination:
        """Linearise the equations that each pair's product changes by so much."""


@dataclass
class Rows:
    """For each numerator row the pairs (s, w) and (ε, a − w), where ``s = ε + δ·f − t``.

    The arrays have shape (2, n). The threshold t is not stored: it is what ``s − ε`` implies.
    """

    objective: Objective
    slacks: Floats
    multipliers: Floats
    shares: Floats

    @classmethod
    def start(cls, objective: Objective) -> Rows:
        """Start on the central path at μ = 1, with little weight on far rows."""
        a = objective.p.weights
        w = objective.nu * a / remoteness(objective)
        multipliers = np.array([w, a - w])
        return cls(objective, a / multipliers, multipliers, np.array([a, a]))

    @property
    def w(self) -> Floats:
        return np.asarray(self.multipliers[0])

    def add_curvature(self, system: Floats) -> None:
        system += self.objective.p.scatter(self._rates)

    def eliminate(self, delta: Floats, changes: Floats) -> Elimination:
        p, rates, per_multiplier = self.objective.p, self._rates, changes / self.multipliers
        # Up to t, which drops out with the mean, this is how far s and ε are from fitting δ.
        infeasibility = p.scores(delta) - self.slacks[0] + self.slacks[1]
        pull = per_multiplier[0] - per_multiplier[1] - infeasibility
        pull += (self.objective.nu - self.w.sum() - rates @ pull) / rates.sum()

        def move(step: Floats) -> Move:
            w_step = rates * (pull - deviations(p, rates, step))
            multipliers = np.array([w_step, -w_step])
            return Move(per_multiplier - self.slacks * multipliers / self.multipliers, multipliers)

        return p.total(self.w + rates * pull), move

    @property
    def _rates(self) -> Floats:
        return np.asarray(1 / (self.slacks / self.multipliers).sum(axis=0))


@dataclass
class Columns:
    """For each column under an ℓ1 norm the pairs (δ⁺, λ − u) and (δ⁻, λ + u).

    A ball adds its multiplier to every λ, and comes last, paired with the room left in it.
    """

    columns: Indices
    slacks: Floats
    multipliers: Floats
    shares: Floats

    @classmethod
    def start(cls, objective: Objective, share: float) -> Columns:
        """Start at δ = 0 and u = 0, on the central path at μ = 1."""
        weights, radius = objective.regularizer.l1_form()
        if radius == np.inf:
            columns = np.flatnonzero(weights)
            multipliers, shares = np.tile(weights[columns], 2), np.full(2 * len(columns), share)
            return cls(columns, shares / multipliers, multipliers, shares)
        shares = np.full(2 * len(weights) + 1, share)
        level = shares.sum() / radius
        multipliers = np.append(np.tile(weights + level, 2), level)
        slacks = shares / multipliers
        slacks[-1] = radius - slacks[:-1].sum()
        return cls(np.arange(len(weights)), slacks, multipliers, shares)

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
