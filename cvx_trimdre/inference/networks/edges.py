"""The change in each edge of a Markov network, with its standard error.

The log ratio of two pairwise networks is linear in the products x_i·x_j. An ℓ1 fit chooses the
products that may matter. They are refitted by logistic regression, which estimates the same
coefficients, but with bounded weights where exp(δ·f) has heavy tails. Each other product then gets
one Newton step along the part of it that the chosen ones do not explain.
"""

from __future__ import annotations

import math

import numpy as np

from ...data.arrays import Floats, Indices, Mask
from ...data.matrices.quadratic import QuadraticFeatures
from ...data.memory import require_memory
from ...data.rounding import SOLVED_ROUNDING
from ...data.threads import MANY_CELLS
from ...penalties import L1
from ...problem import Problem
from ...solvers.automatic import solve
from ...solvers.run import progress_bar
from ...tables.table import Distribution, Table
from ...weighting.logistic import logistic_regression, ridge_hessian
from ...weighting.screening.pilot import whitening
from ...weighting.thresholds import MAX_LEVERAGE, ROUGH_TOL
from ..arguments import InsufficientDataError

#: Rows lose weight beyond this multiple of the squared distance that all but a tenth are within.
#: Of Gaussian rows in eight dimensions or more, under one in a thousand lies there.
FAR = 2.0
#: The refit has at most one product for this many rows of the smaller sample.
ROWS_PER_PRODUCT = 5
#: A normal prior of standard deviation 10, which only redundant or separating columns feel.
#: Its spread counts in the standard errors, so that such a column is not significant.
RIDGE = 0.01
#: A fit that leaves under this share of the labels' variance has all but separated the samples.
LEAST_OVERLAP = 0.1


def estimate_edges(p: Table, q: Table, linear: Mask, square: Mask, progress: bool) -> Floats:
    """Return d × d coefficients and their standard errors, from complete and standardised samples.

    The masks say which variables have a linear term, and which a square. One without gets NaN.
    """
    x = np.vstack([p.values, q.values])
    labels = np.repeat([1.0, 0.0], [len(p), len(q)])
    sizes = np.concatenate([p.weights * p.size, q.weights * q.size])
    weights, counts = sizes * _damping(x, sizes), sizes if p.counted else np.ones(len(x))
    products = QuadraticFeatures(x)
    diagonal = np.flatnonzero(np.equal(*products.pairs))
    edges = np.full((2, products.shape[1]), np.nan)
    with progress_bar("Comparing", "product", products.shape[1], progress) as bar:
        chosen = _chosen_edges(p, q, weights[: len(p)], weights[len(p) :])
        fitted = np.concatenate([diagonal[square], chosen])
        purpose = f"Fitting {len(chosen):,} edges to {len(x):,} rows"
        require_memory(4 * len(x) * len(fitted), purpose, "use fewer of either")
        design = np.column_stack([products.block(columns=fitted), x[:, linear], np.ones(len(x))])
        regression = Logistic(design, labels, weights, counts)
        edges[:, fitted] = regression.fitted()[:, : len(fitted)]
        bar.update(len(diagonal) + len(chosen))

        others = np.setdiff1d(np.arange(products.shape[1]), np.concatenate([diagonal, chosen]))
        step = max(1, MANY_CELLS // len(x))
        for start in range(0, len(others), step):
            columns = others[start : start + step]
            edges[:, columns] = regression.one_step(products.block(columns=columns))
            bar.update(len(columns))
    matrices, (i, j) = np.empty((2, len(linear), len(linear))), products.pairs
    matrices[:, i, j] = matrices[:, j, i] = edges
    return matrices


class Logistic:
    """The regression of labels 0 and 1. A row's weight is spread over its `counts` repeats."""

    def __init__(self, design: Floats, labels: Floats, weights: Floats, counts: Floats) -> None:
        start, least_gain = np.zeros(design.shape[1]), SOLVED_ROUNDING * weights.sum()
        fit = logistic_regression(design, labels, weights, RIDGE, start, least_gain=least_gain)
        share = np.average(labels, weights=weights)
        if fit.curvatures.sum() < LEAST_OVERLAP * weights.sum() * share * (1 - share):
            raise InsufficientDataError(
                "the samples barely overlap, so no edge can be tested; check that both have the "
                "same units, or use more rows or fewer columns"
            )
        self._design, self._fit = design, fit
        self._inverse = np.linalg.inv(ridge_hessian(design, fit.curvatures, RIDGE))
        leverage = fit.curvatures / counts * np.vecdot(design @ self._inverse, design)
        # The observed residuals allow for a wrong model. But they vanish for a rare combination of
        # values that one sample lacks by chance, so the model's own variance counts if larger.
        observed = (fit.residuals / (1 - leverage.clip(None, MAX_LEVERAGE))) ** 2
        self._variances = np.array([observed, weights * fit.curvatures]) / counts

    def fitted(self) -> Floats:
        """Return the coefficients of the design's columns, and their standard errors."""
        variances = (self._variances @ (self._design @ self._inverse) ** 2).max(axis=0)
        prior = RIDGE * np.square(self._inverse).sum(axis=0)
        return np.array([self._fit.coefficients, np.sqrt(variances + prior)])

    def one_step(self, columns: Floats) -> Floats:
        """Return the same of each further column, if it alone were added."""
        explained = self._inverse @ (self._design.T @ (self._fit.curvatures[:, None] * columns))
        squares = (columns - self._design @ explained) ** 2
        prior = RIDGE * (1 + np.square(explained).sum(axis=0))
        noise = np.sqrt((self._variances @ squares).max(axis=0) + prior)
        curvature = self._fit.curvatures @ squares + prior
        return np.array([self._fit.residuals @ columns / curvature, noise / curvature])


def _damping(x: Floats, weights: Floats) -> Floats:
    """Return a factor for each row's weight, which falls faster than its products grow.

    One far row would otherwise move every edge. The factor is the same function in both samples,
    and so leaves their ratio as it is.
    """
    squared_distances = np.square(x @ whitening(x, weights)).sum(axis=1)
    # The mean distance, the dimension, takes over where nearly all rows are one point.
    limit = FAR * max(Distribution.of(squared_distances, weights).central(0.1)[1], x.shape[1])
    return np.asarray((limit / np.maximum(squared_distances, limit)) ** 2)


def _chosen_edges(p: Table, q: Table, a: Floats, b: Floats) -> Indices:
    """Return the products of two variables that an ℓ1 fit keeps.

    λ is √(2·log m) standard errors of a difference in means: about the largest of m that chance
    gives. A smaller one fills the refit with noise, which hides the edges that did change.
    """
    f_p, f_q = QuadraticFeatures(p.values), QuadraticFeatures(q.values)
    variances = (_variances(f_p, a / a.sum()) + _variances(f_q, b / b.sum())) / 2
    deviations = np.sqrt(variances.clip(SOLVED_ROUNDING))
    lam = math.sqrt(2 * math.log(len(deviations)) * (1 / p.size + 1 / q.size))
    penalty = L1(lam, deviations, radius=p.values.shape[1])  # In a ball, there is an optimum.
    problem = Problem(f_p, f_q, 1, penalty, sample_weight=(a, b))
    effects = np.abs(solve(problem, tol=ROUGH_TOL).delta) * deviations
    effects[np.equal(*f_p.pairs)] = 0
    most = min(np.count_nonzero(effects), int(min(p.size, q.size)) // ROWS_PER_PRODUCT)
    return np.sort(np.argsort(-effects, kind="stable")[:most])


def _variances(products: QuadraticFeatures, shares: Floats) -> Floats:
    return products.transposed_times(shares, np.square) - products.transposed_times(shares) ** 2
