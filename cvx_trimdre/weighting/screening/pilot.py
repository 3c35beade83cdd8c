"""A first, linear fit to the rows that nothing makes suspect, by which the others are judged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from ...data.validation import LARGEST_VALUE
from ...penalties import SquaredL2
from ...problem import Problem
from ...solvers.automatic import solve
from ...tables.table import Table, moments, pooled, zero_for_missing
from ..thresholds import NEGLIGIBLE_SHARE, ROUGH_TOL
from .fences import distributions, is_continuous
from .scores import Score, joint_distance
from .screen import Screen

#: Each coefficient's prior is standard normal, or narrower where ‖δ‖² would then be over this.
PRIOR_SIZE = 15


class Numbers(NamedTuple):
    """The columns that are numbers, standardised, with 0 for a missing cell."""

    columns: list[int]
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, tables: Sequence[Table], categories: list[int]) -> Numbers:
        columns = [j for j in range(tables[0].values.shape[1]) if j not in categories]
        return cls(columns, *pooled(*(moments(x.values[:, columns], x.weights) for x in tables)))

    def __call__(self, x: Floats) -> Floats:
        return zero_for_missing((x[:, self.columns] - self.centre) / self.scale)


@dataclass(frozen=True)
class Pilot:
    """A rough ratio, which says how much the denominator's far rows would weigh.

    `tables` are the drawn rows with far values moved in. `scores` are theirs in which outliers may
    show: the log ratio, up and down, and the distance from the joint shape. Only continuous columns
    enter them, since the rare rows of the others are far from the rest however clean they are. A
    row that lacks one of those columns has no scores.
    """

    tables: Sequence[Table]
    numbers: Numbers
    delta: Floats
    offset: float
    scores: Sequence[Score] = ()

    @classmethod
    def fit(cls, screen: Screen, drawn: Sequence[Table], categories: list[int], nu: float) -> Pilot:
        """Solve (8) on the rows in no far region."""
        tables = [replace(x, values=screen.values(x.values)) for x in drawn]
        inside = [~screen.is_outlier(x.values) for x in drawn]
        near = [
            rows & ~screen.far(x.values).any(axis=1) for x, rows in zip(drawn, inside, strict=True)
        ]
        if all(rows.any() for rows in near):
            inside = near
        core = [x.select(rows) for x, rows in zip(tables, inside, strict=True)]
        numbers = Numbers.of(core, categories)
        delta, log_normalizer = _solved(core, numbers, nu)
        p_share, q_share = (x.weights[rows].sum() for x, rows in zip(tables, inside, strict=True))
        pilot = cls(tables, numbers, delta, np.log(p_share / q_share) - log_normalizer)

        # More blanks in a column could hide a whole region.
        blanks = np.max([x.weights @ np.isnan(x.values) for x in drawn], axis=0)
        filled = (j for j in numbers.columns if round(blanks[j], 9) <= NEGLIGIBLE_SHARE)
        continuous = [j for j in filled if is_continuous(distributions(core, j))]
        complete = [~np.isnan(x.values[:, continuous]).any(axis=1) for x in core]
        if not continuous or not all(rows.any() for rows in complete):
            return pilot
        core = [x.select(rows) for x, rows in zip(core, complete, strict=True)]
        distance = joint_distance(core, continuous)
        slopes = (delta / numbers.scale)[np.searchsorted(numbers.columns, continuous)]
        limits = distance._replace(axes=slopes), distance._replace(axes=-slopes), distance
        return replace(pilot, scores=[Score.of(limit, tables) for limit in limits])

    def ratios(self, x: Floats) -> Floats:
        """Return the ratios, held well short of overflow and far beyond any count of rows."""
        scores = self.numbers(x) @ self.delta + self.offset
        return np.exp(np.minimum(scores, np.log(LARGEST_VALUE)))

    def shift(self, x_p: Floats, a: Floats, x_q: Floats, predicted: Floats) -> float:
        """Return the most that some rows move a mean beyond the prediction, in deviations."""
        return float(np.abs(a @ self.numbers(x_p) - predicted @ self.numbers(x_q)).max())


def _solved(tables: Sequence[Table], numbers: Numbers, nu: float) -> tuple[Floats, float]:
    """Return δ and the log normalizer, without trimming where that would hide a small shift."""
    p, q = tables
    precision = max(1.0, len(numbers.columns) / PRIOR_SIZE)
    prior = SquaredL2(precision * (1 / p.size + 1 / q.size) / 2)
    weights = p.weights, q.weights
    problem = Problem(numbers(p.values), numbers(q.values), nu, prior, sample_weight=weights)
    solution = solve(problem, tol=ROUGH_TOL, strict=False)
    if nu < 1 and not solution.delta.any():
        return _solved(tables, numbers, 1.0)
    return solution.delta, solution.log_normalizer
