"""A first, linear fit to the rows that nothing makes suspect, by which the others are judged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Mask
from ...penalties import SquaredL2
from ...problem import Problem
from ...solvers.automatic import solve
from ...tables.table import Table, moments, pooled, zero_for_missing
from .fences import distributions, is_continuous
from .scores import Score, joint_distance
from .screen import Screen

#: Rarer levels than this share of either sample would add noise and time, and explain few rows.
COMMON_LEVEL = 0.02
#: Predictions are compared to within a factor of five, so a rough fit serves.
TOL = 1e-5
#: Log ratios are capped here, well short of overflow and far beyond any count of rows.
LARGEST_LOG = 100.0
#: The first refit's direction is freer of outliers than the trimmed fit's, so it cuts again.
REFITS = 2
#: A column with a larger share of gaps enters no score, since they could hide a whole region.
MOST_GAPS = 0.01


@dataclass(frozen=True)
class LinearTerms:
    """The numbers and the common levels of a table, standardised, with 0 for a missing cell."""

    numbers: list[int]
    levels: list[tuple[int, float]]
    centre: Floats | float = 0.0
    scale: Floats | float = 1.0

    @classmethod
    def of(cls, tables: Sequence[Table], categories: list[int]) -> LinearTerms:
        numbers = [j for j in range(tables[0].values.shape[1]) if j not in categories]
        p, q = tables
        common = {j: np.intersect1d(_common_levels(p, j), _common_levels(q, j)) for j in categories}
        terms = cls(numbers, [(j, level) for j in categories for level in common[j]])
        centre, scale = pooled(*(moments(terms._raw(x.values), x.weights) for x in tables))
        return replace(terms, centre=centre, scale=scale)

    def __call__(self, x: Floats) -> Floats:
        return zero_for_missing((self._raw(x) - self.centre) / self.scale)

    def _raw(self, x: Floats) -> Floats:
        indicators = (x[:, j] == level for j, level in self.levels)
        return np.column_stack([x[:, self.numbers], *indicators])


def _common_levels(table: Table, column: int) -> Floats:
    levels, positions = np.unique(table.values[:, column], return_inverse=True)
    return levels[np.bincount(positions, table.weights) >= COMMON_LEVEL]


@dataclass(frozen=True)
class Pilot:
    """A ratio that predicts the numerator's share of any region from the denominator's rows in it.

    `tables` are the drawn rows with far values moved in. `scores` are theirs in which outliers may
    show: the log ratio, up and down, and the distance from the joint shape. Only continuous columns
    enter them, since the rare rows of the others are far from the rest however clean they are. A
    row that lacks one of those columns has no scores.
    """

    tables: Sequence[Table]
    terms: LinearTerms
    delta: Floats
    offset: float
    scores: Sequence[Score] = ()

    @classmethod
    def fit(cls, screen: Screen, drawn: Sequence[Table], categories: list[int], nu: float) -> Pilot:
        """Solve (8) on the rows in no far region, and refit untrimmed without the scores' tails."""
        tables = [replace(x, values=screen.values(x.values)) for x in drawn]
        kept = [~screen.is_outlier(x.values) for x in drawn]
        inside = _narrowed(kept, [screen.far(x.values).sum(axis=1) == 0 for x in drawn])
        core = [x.select(rows) for x, rows in zip(tables, inside, strict=True)]
        terms = LinearTerms.of(core, categories)
        rows = [terms(x.values) for x in tables]

        def fitted(among: list[Mask], nu: float = 1.0) -> Pilot:
            a, b = (x.weights * own for x, own in zip(tables, among, strict=True))
            prior = SquaredL2((1 / tables[0].size + 1 / tables[1].size) / 2)  # Standard normal.
            problem = Problem(rows[0], rows[1], nu, prior, sample_weight=(a, b))
            solution = solve(problem, tol=TOL, strict=False)
            offset = np.log(a.sum() / b.sum()) - solution.log_normalizer
            return cls(tables, terms, solution.delta, offset)

        gaps = np.max([x.weights @ np.isnan(x.values) for x in drawn], axis=0)
        filled = (j for j in terms.numbers if gaps[j] <= MOST_GAPS)
        continuous = [j for j in filled if is_continuous(distributions(core, j))]
        complete = [~np.isnan(x.values[:, continuous]).any(axis=1) for x in core]
        if not continuous or not all(own.any() for own in complete):
            return fitted(inside)
        core = [x.select(np.flatnonzero(own)) for x, own in zip(core, complete, strict=True)]
        distance = Score.of(joint_distance(core, continuous), tables)
        inside = _narrowed(inside, distance.unsuspected)
        pilot = fitted(inside, nu)
        if not pilot.delta.any():  # Trimming hides small shifts.
            pilot = fitted(inside)
        for _ in range(REFITS):
            slopes = (pilot.delta / terms.scale)[np.searchsorted(terms.numbers, continuous)]
            up, down = (
                Score.of(distance.limit._replace(axes=x), tables) for x in (slopes, -slopes)
            )
            pilot = fitted(_narrowed(_narrowed(inside, up.unsuspected), down.unsuspected))
        return replace(pilot, scores=(up, down, distance))

    def ratios(self, x: Floats) -> Floats:
        return np.exp(np.minimum(self.terms(x) @ self.delta + self.offset, LARGEST_LOG))

    def shift(self, x_p: Floats, a: Floats, x_q: Floats, predicted: Floats) -> float:
        """Return the most that some rows move a mean beyond the prediction, in deviations."""
        return float(np.abs(a @ self.terms(x_p) - predicted @ self.terms(x_q)).max())


def _narrowed(inside: list[Mask], allowed: list[Mask]) -> list[Mask]:
    """Keep the allowed rows, unless that leaves a sample with none."""
    rest = [rows & own for rows, own in zip(inside, allowed, strict=True)]
    return rest if all(rows.any() for rows in rest) else inside
