"""What terms are sought for: to tell the samples apart, or to predict an outcome."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import Floats
from ..logistic import logistic_loss, logistic_regression, ridge_hessian
from ..thresholds import LEAST_GAIN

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


class LogisticLoss(NamedTuple):
    """The loss of telling the numerator's rows, labelled 1, from the denominator's.

    It has the same δ as problem (8), but no row can take a large weight in it. The `weights` are
    in effective rows, and `shares` is the weight of each single row where a row counts as several.
    """

    labels: Floats
    weights: Floats
    shares: Floats

    def fit(self, design: Floats, ridge: Floats, start: Floats) -> Regression:
        found, log_odds, residuals, curvatures, _ = logistic_regression(
            design, self.labels, self.weights, ridge, start, least_gain=LEAST_GAIN
        )
        deviance = 2 * logistic_loss(log_odds, self.labels, self.weights) + float(ridge @ found**2)
        return Regression(found, deviance, residuals, curvatures, curvatures * self.shares)


class SquaredLoss(NamedTuple):
    """The loss of predicting a standardised outcome, with the weights as in `LogisticLoss`."""

    outcome: Floats
    weights: Floats
    shares: Floats

    def fit(self, design: Floats, ridge: Floats, start: Floats) -> Regression:
        hessian = ridge_hessian(design, self.weights, ridge)
        found: Any = np.linalg.solve(hessian, (self.weights * self.outcome) @ design)
        errors, n = self.outcome - design @ found, self.weights.sum()
        unexplained = self.weights @ errors**2 / n + LEAST_UNEXPLAINED
        variance = unexplained * n / max(n - len(found), 1)
        curvatures = self.weights / variance
        # Half of each row's own square, so that a few large outcomes do not pass for a shape.
        noise = curvatures * self.shares * (1 + errors**2 / unexplained) / 2
        return Regression(found, n * math.log(unexplained), curvatures * errors, curvatures, noise)
