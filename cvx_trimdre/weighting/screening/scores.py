"""Scores of several columns, in which outliers show that no single column reveals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ...data.arrays import Floats, Mask
from ...data.weights import normalised
from ...tables.table import Distribution, Table
from .fences import PADDING
from .screen import Limit

#: Added to the variances, of standardised columns, so that a derived column adds no noise.
SHRINKAGE = 0.01
#: Where a score may be cut, in distances from its median to its 90% quantile: for a Gaussian,
#: from 1.4σ outwards. The steps are equal on a log scale, on which even a heavy tail thins out.
SCORE_CUTS = 1.1 ** np.arange(1, 60)
#: The cut beyond which rows are very far: 4σ.
VERY_FAR = 11


def whitening(centred: Floats, weights: Floats) -> Floats:
    """Return the axes along which a standardised row's length is its Mahalanobis distance."""
    covariance = centred.T * normalised(weights) @ centred + SHRINKAGE * np.eye(centred.shape[1])
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)).T)


def joint_distance(tables: Sequence[Table], columns: list[int]) -> Limit:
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


@dataclass(frozen=True)
class Score:
    """A score of both samples' rows, and its values at SCORE_CUTS."""

    limit: Limit
    values: list[Floats]
    cuts: Floats

    @classmethod
    def of(cls, limit: Limit, tables: Sequence[Table]) -> Score:
        values = [limit.scores(x.values) for x in tables]
        cuts = [_cuts(Distribution.of(s, x.weights)) for s, x in zip(values, tables, strict=True)]
        return cls(limit, values, np.max(cuts, axis=0))

    def beyond(self, cut: int) -> list[Mask]:
        return [values > self.cuts[cut] for values in self.values]

    def weight_beyond(self, sample: int, weights: Floats) -> Floats:
        """Return the weight of a sample's rows beyond each cut."""
        cuts = self.cuts.searchsorted(np.fmax(self.values[sample], -np.inf))  # NaN is beyond none.
        bands = np.bincount(cuts, weights, len(SCORE_CUTS) + 1)
        return np.asarray(bands[:0:-1].cumsum()[::-1])

    def limit_at(self, cut: int) -> Limit:
        return self.limit._replace(limit=float(self.cuts[cut]))


def _cuts(scores: Distribution) -> Floats:
    median = np.mean(scores.central(0.5))
    decile, quartile = scores.central(0.1)[1] - median, scores.central(0.25)[1] - median
    # The quartile takes over where a large cluster has dragged the decile along.
    as_gaussian = quartile * ndtri(0.9) / ndtri(0.75)
    return np.asarray(median + SCORE_CUTS * min(decile, as_gaussian or decile))
