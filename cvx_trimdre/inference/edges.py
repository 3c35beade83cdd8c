"""The change in each edge of a Markov network, with its standard error.

The log ratio of two pairwise networks is linear in the products x_i·x_j. An ℓ1 fit chooses the
products that may matter. They are refitted by logistic regression, which estimates the same
coefficients, but with bounded weights where exp(δ·f) has heavy tails. Each other product then gets
one Newton step along the part of it that the chosen ones do not explain.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..data.arrays import Floats, Indices, Mask
from ..data.memory import require_memory
from ..data.quadratic import QuadraticFeatures
from ..data.rounding import SOLVED_ROUNDING
from ..estimators.table import Table
from ..penalties import L1
from ..problem import Problem
from ..solvers.automatic import solve
from ..solvers.run import progress_bar
from .arguments import InsufficientDataError

#: The ℓ1 fit stays in a ball of this radius for each variable, so that it always has an optimum.
RADIUS = 1.0
#: Only the signs of the ℓ1 fit are used, so a rough one serves.
TOL = 1e-5
#: The refit has at most one product for this many rows of the smaller sample.
ROWS_PER_PRODUCT = 5
#: The refit's ridge: a normal prior of standard deviation 10, felt only by redundant products.
RIDGE = 0.01
#: Newton's method takes about six steps. It ends once the log likelihood can gain only this much.
MAX_STEPS, LEAST_GAIN = 100, 1e-10
#: A row's residual is enlarged by at most a factor of ten.
MAX_LEVERAGE = 0.9
#: Entries in the products that are held at once: 16 MB.
CHUNK = 2**21


class Edges(NamedTuple):
    """For each product i ≤ j, its coefficient in the log ratio and its standard error."""

    coefficients: Floats
    std_errors: Floats


def estimate_edges(p: Table, q: Table, is_binary: Mask, progress: bool) -> Edges:
    """Estimate every product's coefficient, from complete, centred and standardised samples."""
    x = np.vstack([p.values, q.values])
    products, (i, j) = QuadraticFeatures(x), np.triu_indices(x.shape[1])
    with progress_bar("Comparing", "product", len(i), progress) as bar:
        chosen = _chosen_edges(p, q)
        purpose = f"Fitting {len(chosen):,} edges to {len(x):,} rows"
        require_memory(4 * len(x) * (len(chosen) + x.shape[1]), purpose, "use fewer of either")
        # A variable of two values has one term of its own, and its square may be constant.
        own = np.where(is_binary, x, x**2)
        fit = Logistic.fit(
            np.column_stack([np.ones(len(x)), own, products.block(columns=chosen)]), p, q
        )

        edges = np.empty((2, len(i)))
        fitted = np.concatenate([np.flatnonzero(i == j), chosen])
        edges[:, fitted] = np.array(fit.edges())[:, 1:]
        edges[:, np.flatnonzero(i == j)[is_binary]] = np.nan
        bar.update(len(fitted))
        others, step = np.setdiff1d(np.arange(len(i)), fitted), max(1, CHUNK // len(x))
        for start in range(0, len(others), step):
            columns = others[start : start + step]
            edges[:, columns] = fit.one_step(products.block(columns=columns))
            bar.update(len(columns))
    return Edges(*edges)


def _chosen_edges(p: Table, q: Table) -> Indices:
    """Return the products of two variables that an ℓ1 fit keeps, at the usual λ = √(log m / n)."""
    f_p, f_q = QuadraticFeatures(p.values), QuadraticFeatures(q.values)
    samples = (f_p, p.weights), (f_q, q.weights)
    variance = sum(
        f.transposed_times(w, np.square) - f.transposed_times(w) ** 2 for f, w in samples
    )
    deviations = np.sqrt(np.clip(variance / 2, SOLVED_ROUNDING, None))
    lam = math.sqrt(math.log(len(deviations)) * (1 / p.size + 1 / q.size) / 2)
    penalty = L1(lam, deviations, radius=RADIUS * p.values.shape[1])
    problem = Problem(f_p, f_q, 1, penalty, sample_weight=(p.weights, q.weights))
    effects = np.abs(solve(problem, tol=TOL).delta) * deviations
    effects[f_p.pairs[0] == f_p.pairs[1]] = 0
    most = min(np.count_nonzero(effects), int(min(p.size, q.size)) // ROWS_PER_PRODUCT)
    return np.sort(np.argsort(-effects, kind="stable")[:most])


@dataclass(frozen=True)
class Logistic:
    """A weighted logistic regression of the sample's label on the columns of `design`."""

    design: Floats
    coefficients: Floats
    #: Each row's weight times its residual, and times the variance of its label.
    residuals: Floats
    curvatures: Floats
    #: The inverse of the Hessian.
    inverse: Floats
    #: What each row adds to a score's variance, per squared unit of the score's direction.
    spreads: Floats

    @classmethod
    def fit(cls, design: Floats, p: Table, q: Table) -> Logistic:
        labels = np.repeat([1.0, 0.0], [len(p), len(q)])
        weights = np.concatenate([p.weights * p.size, q.weights * q.size])
        coefficients = _maximum_likelihood(design, labels, weights)
        residuals, curvatures, hessian = _derivatives(design, labels, weights, coefficients)
        inverse: Floats = np.linalg.inv(hessian).astype(float, copy=False)
        counts = weights if p.counted else 1.0
        leverage = curvatures / counts * np.vecdot(design @ inverse, design)
        spreads = (residuals / (1 - leverage.clip(None, MAX_LEVERAGE))) ** 2 / counts
        return cls(design, coefficients, residuals, curvatures, inverse, spreads)

    def edges(self) -> Edges:
        """Return the fitted columns' coefficients."""
        return Edges(self.coefficients, self._std_errors(self.design @ self.inverse))

    def one_step(self, columns: Floats) -> Edges:
        """Return the coefficient that each further column would get, if it alone were added."""
        explained = self.inverse @ (self.design.T @ (self.curvatures[:, None] * columns))
        rest = columns - self.design @ explained
        rest /= self.curvatures @ rest**2 + RIDGE
        return Edges(self.residuals @ rest, self._std_errors(rest))

    def _std_errors(self, directions: Floats) -> Floats:
        return np.sqrt(self.spreads @ directions**2)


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
    raise InsufficientDataError(
        "the samples barely overlap, so their networks cannot be compared; check that both have "
        "the same units"
    )
