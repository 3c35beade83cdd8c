"""A first, linear fit to the rows that nothing makes suspect, by which the others are judged.

Its scores of several columns show outliers that no single column reveals.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ...data.arrays import Floats
from ...data.validation import LARGEST_VALUE
from ...data.weights import normalised
from ...penalties import SquaredL2
from ...problem import Problem
from ...solution import Solution
from ...solvers.automatic import solve
from ...tables.table import Distribution, Table, moments, pooled, zero_for_missing
from ..thresholds import NEGLIGIBLE_SHARE, ROUGH_TOL
from .fences import PADDING, distributions, is_continuous
from .screen import Limit, Screen

#: Each coefficient's prior is standard normal, or narrower where ‖δ‖² would then be over this.
PRIOR_SIZE = 15
#: Added to the variances, of standardised columns, so that a derived column adds no noise.
SHRINKAGE = 0.01
#: Where a score may be cut, in distances from its median to its 90% quantile: for a Gaussian,
#: from 1.4σ outwards. The steps are equal on a log scale, on which even a heavy tail thins out.
SCORE_CUTS = 1.1 ** np.arange(1, 60)
#: The cut beyond which rows are very far: 4σ.
VERY_FAR = 11


class Score(NamedTuple):
    """A score of both samples' rows, and its values at SCORE_CUTS."""

    limit: Limit
    values: list[Floats]
    cuts: Floats

    @classmethod
    def of(cls, limit: Limit, tables: Sequence[Table]) -> Score:
        values, cuts = [limit.scores(x.values) for x in tables], []
        for scores in map(Distribution.of, values, (x.weights for x in tables)):
            median = np.mean(scores.central(0.5))
            decile, quartile = scores.central(0.1)[1] - median, scores.central(0.25)[1] - median
            # The quartile takes over where a large cluster has dragged the decile along.
            as_gaussian = quartile * ndtri(0.9) / ndtri(0.75)
            cuts.append(median + SCORE_CUTS * min(decile, as_gaussian or decile))
        return cls(limit, values, np.max(cuts, axis=0))

    def weight_beyond(self, sample: int, weights: Floats) -> Floats:
        """Return the weight of a sample's rows beyond each cut."""
        cuts = self.cuts.searchsorted(np.fmax(self.values[sample], -np.inf))  # NaN is beyond none.
        bands = np.bincount(cuts, weights, len(SCORE_CUTS) + 1)
        return np.asarray(bands[:0:-1].cumsum()[::-1])


@dataclass(frozen=True)
class Pilot:
    """A rough ratio, which says how much the denominator's far rows would weigh.

    `tables` are the `drawn` rows with far values moved in, and `core` those in no far region. The
    ratio is linear in the `columns` that are numbers, once they are standardised.
    """

    drawn: Sequence[Table]
    tables: Sequence[Table]
    core: Sequence[Table]
    columns: list[int]
    centre: Floats
    scale: Floats
    #: The log of the numerator's share in the core, over the denominator's.
    offset: float
    nu: float

    @classmethod
    def of(cls, screen: Screen, drawn: Sequence[Table], categories: list[int], nu: float) -> Pilot:
        tables = [replace(x, values=screen.values(x.values)) for x in drawn]
        inside = [~screen.is_outlier(x.values) for x in drawn]
        is_far = [screen.far(x.values).any(axis=1) for x in drawn]
        near = [rows & ~far for rows, far in zip(inside, is_far, strict=True)]
        if all(rows.any() for rows in near):
            inside = near
        core = [x.select(rows) for x, rows in zip(tables, inside, strict=True)]
        columns = [j for j in range(len(screen.low)) if j not in categories]
        centre, scale = pooled(*(moments(x.values[:, columns], x.weights) for x in core))
        p_share, q_share = (x.weights[rows].sum() for x, rows in zip(tables, inside, strict=True))
        return cls(drawn, tables, core, columns, centre, scale, np.log(p_share / q_share), nu)

    def numbers(self, x: Floats) -> Floats:
        return zero_for_missing((x[:, self.columns] - self.centre) / self.scale)

    @cached_property
    def solution(self) -> Solution:
        """That of (8) in the core, without trimming where that would hide a small shift."""
        p, q = self.core
        precision = max(1.0, len(self.columns) / PRIOR_SIZE)
        prior = SquaredL2(precision * (1 / p.size + 1 / q.size) / 2)
        f_p, f_q = self.numbers(p.values), self.numbers(q.values)
        problem = Problem(f_p, f_q, self.nu, prior, sample_weight=(p.weights, q.weights))
        solution = solve(problem, tol=ROUGH_TOL, strict=False)
        return solution if self.nu == 1 or solution.delta.any() else replace(self, nu=1).solution

    @cached_property
    def scores(self) -> list[Score]:
        """The log ratio, up and down, and the distance from the joint shape.

        Only continuous columns enter them, since the rare rows of the others are far from the rest
        however clean they are. A row that lacks one of those columns has no scores.
        """
        # More blanks in a column could hide a whole region.
        blanks = np.max([x.weights @ np.isnan(x.values) for x in self.drawn], axis=0)
        filled = (j for j in self.columns if round(blanks[j], 9) <= NEGLIGIBLE_SHARE)
        continuous = [j for j in filled if is_continuous(distributions(self.core, j))]
        complete = [~np.isnan(x.values[:, continuous]).any(axis=1) for x in self.core]
        if not continuous or not all(rows.any() for rows in complete):
            return []
        distance = _joint_distance(list(map(Table.select, self.core, complete)), continuous)
        slopes = (self.solution.delta / self.scale)[np.searchsorted(self.columns, continuous)]
        limits = distance._replace(axes=slopes), distance._replace(axes=-slopes), distance
        return [Score.of(limit, self.tables) for limit in limits]

    def ratios(self, x: Floats) -> Floats:
        """Return the ratios, held well short of overflow and far beyond any count of rows."""
        scores = self.numbers(x) @ self.solution.delta + self.offset - self.solution.log_normalizer
        return np.exp(np.minimum(scores, np.log(LARGEST_VALUE)))

    def shift(self, x_p: Floats, a: Floats, x_q: Floats, b: Floats) -> float:
        """Return the most that some rows move a mean, in deviations, once those of q weigh b."""
        return float(np.abs(a @ self.numbers(x_p) - b @ self.numbers(x_q)).max())


def whitening(centred: Floats, weights: Floats) -> Floats:
    """Return the axes along which a standardised row's length is its Mahalanobis distance."""
    covariance = centred.T * normalised(weights) @ centred + SHRINKAGE * np.eye(centred.shape[1])
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)).T)


def _joint_distance(tables: Sequence[Table], columns: list[int]) -> Limit:
    """Return the Mahalanobis distance from the three quarters of the rows nearest the middle.

    The tables' rows must have no missing cell in these columns.
    """
    x = np.vstack([table.values[:, columns] for table in tables])
    weights = np.concatenate([table.weights for table in tables])
    quartiles = np.array([Distribution.of(values, weights).central(0.25) for values in x.T])
    centre, scale = quartiles.mean(axis=1), np.ptp(quartiles, axis=1)
    scale[scale == 0] = np.inf
    z = (x - centre) / scale
    distances = np.linalg.norm(z, axis=1)
    reach = Distribution.of(distances, weights).central(0.25)[1]
    central = normalised(np.where(distances <= reach * (1 + PADDING), weights, 0.0))
    mean = central @ z
    axes = whitening(z - mean, central)
    centre += np.where(np.isfinite(scale), scale, 0.0) * mean
    return Limit(np.array(columns), centre, axes / scale[:, None])
