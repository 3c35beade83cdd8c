"""Weighted logistic regression with a ridge, from any start."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from ..data.arrays import Floats
from .regressors import Regressors, gram

#: Newton's method takes about six steps from 0, and a few dozen if the labels are separable.
MAX_STEPS = 100


def logistic_loss(log_odds: Floats, labels: Floats, weights: Floats) -> float:
    margins = (1 - 2 * labels) * log_odds
    return float(weights @ (np.log1p(np.exp(-np.abs(margins))) + margins.clip(0)))


def logistic_derivatives(
    log_odds: Floats, labels: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return each row's weight times its residual, and times the variance of its label."""
    chances = expit(log_odds)
    return weights * (labels - chances), weights * chances * (1 - chances)


def ridge_hessian(design: Regressors, curvatures: Floats, ridge: Floats | float) -> Floats:
    hessian = gram(design, curvatures)
    hessian.flat[:: len(hessian) + 1] += ridge
    return hessian


def logistic_regression(
    design: Regressors,
    labels: Floats,
    weights: Floats,
    ridge: Floats | float,
    start: Floats,
    least_gain: float,
) -> Floats:
    """Minimise the loss plus ``ridge·coefficients² / 2``, until no step gains `least_gain`."""

    def loss(coefficients: Floats) -> float:
        penalty = float(coefficients @ (ridge * coefficients)) / 2
        return logistic_loss(design @ coefficients, labels, weights) + penalty

    coefficients, current = start, loss(start)
    for _ in range(MAX_STEPS):
        residuals, curvatures = logistic_derivatives(design @ coefficients, labels, weights)
        gradient = residuals @ design - ridge * coefficients
        step = np.linalg.solve(ridge_hessian(design, curvatures, ridge), gradient)
        if gradient @ step <= least_gain:
            return np.asarray(coefficients + step)
        while (trial := loss(coefficients + step)) > current:
            step /= 2
        coefficients, current = coefficients + step, trial
    return coefficients
