"""The regressions in which terms are sought, and the exact scores of a shortlist of those."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from ...data.arrays import Floats, Rows
from ...data.rounding import TINY
from ..logistic import logistic_loss, logistic_regression, ridge_hessian
from ..thresholds import LEAST_GAIN

#: The ridge on a standardised feature and on a term, whose range is about 1: weak normal priors.
FEATURE_RIDGE, TERM_RIDGE = 1.0, 0.02
#: A candidate that the model explains but for this share of its variance is a part of it.
COLLINEAR = 1e-3
#: An outcome that the model explains but for this share of its variance needs no more terms.
LEAST_UNEXPLAINED = 1e-4


class Regression(NamedTuple):
    """A fit's coefficients and twice its loss, and for each row the loss's two derivatives.

    `noise` is the variance of each residual, which equals the curvature for rows of equal weight.
    """

    coefficients: Floats
    deviance: float
    residuals: Floats
    curvatures: Floats
    noise: Floats


class Loss(NamedTuple):
    """The logistic loss of the samples' labels, or the squared loss of a standardised outcome.

    The first has the same δ as problem (8), but no row can take a large weight in it. The `weights`
    are in effective rows, and `shares` is that of each single row where a row counts as several.
    """

    role: Literal["ratio", "outcome"]
    y: Floats
    weights: Floats
    shares: Floats
    #: A sparse matrix that marks each cluster's rows, if some are not independent.
    clusters: Rows | None

    def fit(self, design: Floats, ridge: Floats, start: Floats) -> Regression:
        role, y, weights, shares, _ = self
        found: Any
        if role == "ratio":
            found, log_odds, residuals, curvatures, _ = logistic_regression(
                design, y, weights, ridge, start, least_gain=LEAST_GAIN
            )
            deviance = 2 * logistic_loss(log_odds, y, weights) + float(ridge @ found**2)
            return Regression(found, deviance, residuals, curvatures, curvatures * shares)
        found = np.linalg.solve(ridge_hessian(design, weights, ridge), (weights * y) @ design)
        errors, n = y - design @ found, weights.sum()
        unexplained = weights @ errors**2 / n + LEAST_UNEXPLAINED
        curvatures = weights / (unexplained * n / max(n - len(found), 1))
        # Half of each row's own square, so that a few large outcomes do not pass for a shape.
        noise = curvatures * shares * (1 + errors**2 / unexplained) / 2
        return Regression(found, n * math.log(unexplained), curvatures * errors, curvatures, noise)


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
    def of(
        cls, centred: Floats, features: Floats, fit: Regression, clusters: Rows | None
    ) -> Scores:
        """Score candidates, given a row of centred values for each, which is overwritten."""
        hessian = ridge_hessian(features, fit.curvatures, FEATURE_RIDGE)
        curvatures, residuals, noise = (
            x.astype(centred.dtype) for x in (fit.curvatures, fit.residuals, fit.noise)
        )
        features = features.astype(centred.dtype)
        covariances = (centred * curvatures) @ features
        slopes = np.linalg.solve(hessian, covariances.T).T
        centred -= slopes.astype(centred.dtype) @ features.T
        squares = np.square(centred) @ np.column_stack([curvatures, noise])
        variances, noises = squares.T.astype(float) + TERM_RIDGE
        if clusters is not None:
            alone = np.square(centred) @ (noise * (clusters.sum(axis=0) == 0))
            observed = alone + _noise_of_clusters(centred, fit, variances, clusters)
            noises = np.maximum(noises + _noise_of_shared_errors(centred, fit, clusters), observed)
        floors = COLLINEAR * np.vecdot(slopes, covariances) + 2 * TERM_RIDGE
        floors += 2 * FEATURE_RIDGE * np.vecdot(slopes, slopes)  # What the ridge alone leaves.
        return cls(centred, curvatures, centred @ residuals, variances, floors, noises / variances)

    def covariances(self, rows: list[int]) -> Floats:
        """Return the covariance of some candidates with all."""
        result = ((self.values[rows] * self.curvatures) @ self.values.T).astype(float)
        result[np.arange(len(rows)), rows] = self.variances[rows]
        return result


def _noise_of_shared_errors(centred: Floats, fit: Regression, clusters: Rows) -> Floats:
    """Return what each score's variance gains if every cluster has an error of one variance.

    Unlike the clusters' own residuals, that holds for a candidate that varies in few of them.
    """
    residuals, curvatures, noise = (
        clusters @ x for x in (fit.residuals, fit.curvatures, fit.noise)
    )
    shared = max(residuals @ residuals - noise.sum(), 0) / max(curvatures @ curvatures, TINY)
    return np.asarray(shared * np.square((clusters * fit.curvatures) @ centred.T).sum(axis=0))


def _noise_of_clusters(
    centred: Floats, fit: Regression, variances: Floats, clusters: Rows
) -> Floats:
    """Return the clusters' part of each score's variance, by leaving out one at a time.

    A candidate that varies in ν clusters has a score like Student's t. The variance is enlarged so
    that t² becomes ν·log(1 + t²/ν), which chance exceeds about as often as it does a χ².
    """
    scores, own = centred @ fit.residuals, (clusters * fit.residuals) @ centred.T
    leverage = (clusters * fit.curvatures) @ np.square(centred).T / variances
    left = (own - leverage * scores) / (1 - leverage).clip(COLLINEAR)
    noise = np.square(left).sum(axis=0) + TERM_RIDGE
    excess = (scores**2 / noise * np.square(leverage).sum(axis=0)).clip(COLLINEAR)  # t²/ν
    return np.asarray(noise * excess / np.log1p(excess))
