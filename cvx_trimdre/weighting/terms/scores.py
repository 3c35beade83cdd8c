"""The exact scores of a shortlist of candidates, given the features of the model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from ..logistic import ridge_hessian
from .losses import Regression

#: The ridge on a standardised feature and on a term, whose range is about 1: weak normal priors.
FEATURE_RIDGE, TERM_RIDGE = 1.0, 0.02
#: A candidate that the model explains but for this share of its variance is a part of it.
COLLINEAR = 1e-3


class Scores(NamedTuple):
    """K candidates, each less its regression on the features, under a fit's curvatures.

    Adding one would lower the deviance by about its score squared, over its variance. It is new
    to the model if that is over its `floor`. Chance makes the gain `inflation` times a χ².
    """

    values: Floats
    curvatures: Floats
    scores: Floats
    variances: Floats
    floors: Floats
    inflations: Floats

    @classmethod
    def of(cls, centred: Floats, features: Floats, fit: Regression) -> Scores:
        """Score candidates, given a row of centred values for each, which is overwritten."""
        hessian = ridge_hessian(features, fit.curvatures, FEATURE_RIDGE)
        features, curvatures, residuals, noise = (
            x.astype(centred.dtype) for x in (features, fit.curvatures, fit.residuals, fit.noise)
        )
        covariances = centred @ (features * curvatures[:, None])
        slopes = np.linalg.solve(hessian, covariances.T).T
        centred -= slopes.astype(centred.dtype) @ features.T
        squares = np.square(centred) @ np.column_stack([curvatures, noise])
        variances, noises = squares.T.astype(float) + TERM_RIDGE
        floors = COLLINEAR * np.vecdot(slopes, covariances) + 2 * TERM_RIDGE
        floors += 2 * FEATURE_RIDGE * np.vecdot(slopes, slopes)  # What the ridge alone leaves.
        return cls(centred, curvatures, centred @ residuals, variances, floors, noises / variances)

    def covariances(self, rows: list[int]) -> Floats:
        """Return the covariance of some candidates with all."""
        result = ((self.values[rows] * self.curvatures) @ self.values.T).astype(float)
        result[np.arange(len(rows)), rows] = self.variances[rows]
        return result
