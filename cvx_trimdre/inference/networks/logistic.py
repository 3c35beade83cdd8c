"""Weighted logistic regression, with standard errors for its columns and for further ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...data.arrays import Floats
from ..arguments import InsufficientDataError

#: A normal prior of standard deviation 10, which only redundant or separating columns feel.
#: Its spread counts in the standard errors, so that such a column is not significant.
RIDGE = 0.01
#: Newton's method takes about six steps. It ends once it can gain only this share of the loss.
MAX_STEPS, LEAST_GAIN = 100, 1e-10
#: A row's residual is enlarged by at most a factor of ten.
MAX_LEVERAGE = 0.9
#: A fit that leaves under this share of the labels' variance has all but separated the samples.
LEAST_OVERLAP = 0.1
NO_OVERLAP = (
    "the samples barely overlap, so no edge can be tested; check that both have the same units, "
    "or use more rows or fewer columns"
)


class Coefficients(NamedTuple):
    values: Floats
    std_errors: Floats


@dataclass(frozen=True)
class Logistic:
    """The regression of labels 0 and 1 on the columns of `design`."""

    design: Floats
    coefficients: Floats
    #: Each row's weight times its residual, and times the variance of its label.
    residuals: Floats
    curvatures: Floats
    #: The inverse of the Hessian.
    inverse: Floats
    #: The variance of each row's weighted residual, as observed and as the model expects it.
    variances: Floats

    @classmethod
    def fit(cls, design: Floats, labels: Floats, weights: Floats, counts: Floats) -> Logistic:
        """Fit rows whose weights are each spread over `counts` repeats."""
        coefficients = _maximum_likelihood(design, labels, weights)
        residuals, curvatures, hessian = _derivatives(design, labels, weights, coefficients)
        share = np.average(labels, weights=weights)
        if curvatures.sum() < LEAST_OVERLAP * weights.sum() * share * (1 - share):
            raise InsufficientDataError(NO_OVERLAP)
        inverse: Floats = np.linalg.inv(hessian).astype(float, copy=False)
        leverage = curvatures / counts * np.vecdot(design @ inverse, design)
        observed = (residuals / (1 - leverage.clip(None, MAX_LEVERAGE))) ** 2
        variances = np.array([observed, weights * curvatures]) / counts
        return cls(design, coefficients, residuals, curvatures, inverse, variances)

    def fitted(self) -> Coefficients:
        """Return the coefficients of the design's columns."""
        variances = self._variances(self.design @ self.inverse)
        variances += RIDGE * np.square(self.inverse).sum(axis=0)
        return Coefficients(self.coefficients, np.sqrt(variances))

    def one_step(self, columns: Floats) -> Coefficients:
        """Return the coefficient that each further column would get, if it alone were added."""
        explained = self.inverse @ (self.design.T @ (self.curvatures[:, None] * columns))
        rest = columns - self.design @ explained
        prior = RIDGE * (1 + np.square(explained).sum(axis=0))
        curvature = self.curvatures @ rest**2 + prior
        std_errors = np.sqrt(self._variances(rest) + prior) / curvature
        return Coefficients(self.residuals @ columns / curvature, std_errors)

    def _variances(self, responses: Floats) -> Floats:
        """Take the larger of two variances, given how each row's residual moves each estimate.

        The observed residuals allow for a wrong model. But they vanish for a rare combination of
        values that one sample lacks by chance, and there the model's own variance holds.
        """
        return np.asarray((self.variances @ responses**2).max(axis=0))


def _derivatives(
    design: Floats, labels: Floats, weights: Floats, coefficients: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the rows' weighted residuals and curvatures, and the Hessian."""
    chances = expit(design @ coefficients)
    curvatures = weights * chances * (1 - chances)
    scaled = design * np.sqrt(curvatures)[:, None]
    hessian = scaled.T @ scaled + RIDGE * np.eye(len(coefficients))
    return weights * (labels - chances), curvatures, hessian


def _maximum_likelihood(design: Floats, labels: Floats, weights: Floats) -> Floats:
    """Run Newton's method, halving a step until it lowers the loss."""

    def loss(coefficients: Floats) -> float:
        margins = (1 - 2 * labels) * (design @ coefficients)
        return float(weights @ np.logaddexp(0, margins) + RIDGE / 2 * coefficients @ coefficients)

    coefficients = np.zeros(design.shape[1])
    for _ in range(MAX_STEPS):
        residuals, _, hessian = _derivatives(design, labels, weights, coefficients)
        gradient = residuals @ design - RIDGE * coefficients
        step, current = np.linalg.solve(hessian, gradient), loss(coefficients)
        if gradient @ step <= LEAST_GAIN * current:
            return coefficients
        while loss(coefficients + step) > current:
            step /= 2
        coefficients = coefficients + step
    raise InsufficientDataError(NO_OVERLAP)
