"""Weighted logistic regression, with standard errors for its columns and for further ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from ...data.rounding import SOLVED_ROUNDING
from ...weighting.logistic import logistic_regression, ridge_hessian
from ...weighting.thresholds import MAX_LEVERAGE
from ..arguments import InsufficientDataError

#: A normal prior of standard deviation 10, which only redundant or separating columns feel.
#: Its spread counts in the standard errors, so that such a column is not significant.
RIDGE = 0.01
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
        start, least_gain = np.zeros(design.shape[1]), SOLVED_ROUNDING * weights.sum()
        coefficients, _, residuals, curvatures, _ = logistic_regression(
            design, labels, weights, RIDGE, start, least_gain=least_gain
        )
        hessian = ridge_hessian(design, curvatures, RIDGE)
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
