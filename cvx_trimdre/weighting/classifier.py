"""The ratio that is predicted: a logistic regression, shrunk as far as held-out rows call for.

Exact balance fits the noise in every column, which does the fitted rows no harm and new rows much.
Here the log odds of a row being the numerator's are ``log(n_p / n_q) + log r``, which is the model
of problem (8) again. Its ridge is chosen by approximate leave-one-out: one Newton step, which needs
only a row's leverage, gives the score that the row would have had from a fit without it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import softmax

from ..certificate import DEFAULT_TOL
from ..data.arrays import Floats, Mask, Rows
from ..errors import ConvergenceError
from ..solution import Solution
from ..tables.table import Table
from .curvature import Curvature, Inverse, Stacked
from .influence import Sensitivity
from .logistic import LogisticFit, logistic_loss, logistic_regression
from .separation import Separation
from .terms.scores import FEATURE_RIDGE
from .thresholds import LEAST_GAIN, MAX_LEVERAGE, ROUGH_ROWS, STRONGEST

#: The path's ridge falls by this factor in each step, and its fits are smooth between those.
STEP = 4.0
#: A ridge whose held-out loss exceeds the best by this much has next to no weight, and is the last.
HOPELESS = 5.0
#: Conjugate gradients stop at this share of the gradient, which is about what a step leaves anyway.
STEP_ACCURACY = 0.01


@dataclass(frozen=True)
class Labelled:
    """Both samples' rows, labelled 1 and 0. Their weights are in effective rows."""

    tables: Sequence[Table]
    design: Stacked

    @classmethod
    def of(cls, tables: Sequence[Table], matrices: Sequence[Rows]) -> Labelled:
        """Take standardised matrices, of which sparse ones are still to be centred."""
        centre = np.zeros(matrices[0].shape[1])
        if sparse.issparse(matrices[0]):
            centre += sum(x.weights @ f for x, f in zip(tables, matrices, strict=True)) / 2
        return cls(tables, Stacked(matrices, centre))

    @cached_property
    def labels(self) -> Floats:
        return np.repeat([1.0, 0.0], [len(x) for x in self.tables])

    @cached_property
    def weights(self) -> Floats:
        return np.concatenate([x.weights * x.size for x in self.tables])

    @cached_property
    def counts(self) -> Floats:
        return np.concatenate([x.counts for x in self.tables])

    @property
    def offset(self) -> float:
        return math.log(self.tables[0].size / self.tables[1].size)

    @property
    def information(self) -> float:
        """The curvature in a standardised column, if the samples do not differ."""
        return 1 / sum(1 / x.size for x in self.tables)

    def draw(self) -> Labelled:
        if max(x.n_rows for x in self.tables) <= ROUGH_ROWS:
            return self
        tables = [x.numbered().draw(ROUGH_ROWS) for x in self.tables]
        matrices = [f[x.values] for f, x in zip(self.design.matrices, tables, strict=True)]
        return Labelled(tables, Stacked(matrices, self.design.centre))

    def fit(self, ridge: Floats, start: Floats, inverse: Inverse, **end: Any) -> LogisticFit:
        """Take Newton's steps by conjugate gradients, which a rough `inverse` makes few."""
        design, square = self.design, partial(LinearOperator, (len(start),) * 2, dtype=float)

        def step(curvatures: Floats, gradient: Floats) -> Floats:
            hessian = square(lambda x: design.hessian_times(curvatures, x) + ridge * x)
            return np.asarray(cg(hessian, gradient, rtol=STEP_ACCURACY, M=square(inverse.times))[0])

        return logistic_regression(
            design,
            self.labels,
            self.weights,
            ridge,
            start,
            offset=self.offset,
            newton_step=step,
            **end,
        )

    def held_out(self, fit: LogisticFit, inverse: Inverse) -> Floats:
        """Return each row's log odds from a fit without it, or without one of its repeats.

        The row's sample is then smaller too, which is no evidence about the ratio, and is undone.
        """
        distances = inverse.distances() / self.counts
        leverage = (fit.curvatures * distances).clip(None, MAX_LEVERAGE)
        shares = np.concatenate([x.weights / x.counts for x in self.tables])
        smaller = (2 * self.labels - 1) * shares
        return np.asarray(fit.log_odds - fit.residuals * distances / (1 - leverage) + smaller)

    def log_ratios(self, log_odds: Floats) -> list[Table]:
        """Return both samples with their log ratios as their values."""
        pairs = zip(self.tables, self.design.by_sample(log_odds - self.offset), strict=True)
        return [replace(table, values=values) for table, values in pairs]


class PathPoint(NamedTuple):
    """A fit under a ridge of some `strength`, and its rows' held-out log odds and loss."""

    strength: float
    fit: LogisticFit
    curvature: Curvature
    held_out: Floats
    loss: float


@dataclass(frozen=True)
class Classifier:
    """The regression of some rows' labels. Its ridge is a prior, and so a draw can choose it.

    `best` is the drawn rows' best fit on the path, and `strength` a mean of the path's ridges.
    """

    rows: Labelled
    is_shrunk: Mask
    drawn: Labelled
    best: PathPoint
    strength: float

    @classmethod
    def of(cls, tables: Sequence[Table], matrices: Sequence[Rows], is_term: Mask) -> Classifier:
        """Choose the ridge. It spares the constant, and terms that were found beyond chance."""
        rows, is_shrunk = Labelled.of(tables, matrices), np.append(False, ~is_term)
        path = list(_path(drawn := rows.draw(), is_shrunk))
        shares = softmax([-x.loss for x in path])
        strength = math.exp(shares @ np.log([x.strength for x in path]))
        return cls(rows, is_shrunk, drawn, path[shares.argmax()], strength)

    @cached_property
    def shrunk(self) -> LogisticFit:
        """The fit of all rows under that ridge, to a duality gap of `tol`."""
        ridge = np.where(self.is_shrunk, self.strength, FEATURE_RIDGE)
        near = self.best.curvature.inverse(ridge, self.rows.information / self.drawn.information)
        return self.rows.fit(ridge, self.best.fit.coefficients, near, tol=self.tol)

    @cached_property
    def unshrunk(self) -> tuple[LogisticFit, Curvature]:
        """The fit under the weakest ridge, and its curvature."""
        fit, ridge = self.shrunk, np.full(len(self.is_shrunk), FEATURE_RIDGE)
        curvature = Curvature.of(self.rows.design, fit.curvatures)
        gradient = (self.strength - FEATURE_RIDGE) * self.is_shrunk * fit.coefficients
        step = (inverse := curvature.inverse(ridge)).times(gradient)
        if gradient @ step <= LEAST_GAIN:  # As with many rows, whose figures then hardly change.
            return fit._replace(coefficients=fit.coefficients + step), curvature
        fit = self.rows.fit(ridge, fit.coefficients, inverse, least_gain=LEAST_GAIN)
        return fit, Curvature.of(self.rows.design, fit.curvatures)

    @property
    def tol(self) -> float:
        """The solvers' tolerance, for a loss that is a sum over the rows."""
        return DEFAULT_TOL * sum(x.size for x in self.rows.tables)

    def require_proof(self, weights: Solution) -> None:
        """Raise ConvergenceError, with the weights' solution, if the shrunk fit has no proof."""
        if not self.shrunk.gap <= self.tol:
            gap = DEFAULT_TOL * self.shrunk.gap / self.tol
            raise ConvergenceError(
                f"the predicted ratio stopped at a gap of {gap:.1e}, above the tolerance of "
                f"{DEFAULT_TOL:g}; pass a penalty, whose fit serves to predict too",
                weights,
            )

    def separation(self) -> Separation:
        scores = self.best.fit.log_odds, self.best.held_out
        return Separation.of(*map(self.drawn.log_ratios, scores))

    def sensitivity(self) -> Sensitivity:
        """Return how the unshrunk coefficients answer to the rows."""
        (fit, curvature), design, counts = self.unshrunk, self.rows.design, self.rows.counts
        if len(curvature.columns) < len(design.centre):
            curvature = Curvature.of(design, fit.curvatures, exact=True)
        inverse = curvature.inverse(np.full(len(self.is_shrunk), FEATURE_RIDGE))
        pulls, leverages = np.abs(fit.residuals), fit.curvatures / counts * inverse.distances()
        parts = zip(curvature.rows, design.by_sample(pulls), design.by_sample(counts), strict=True)
        rows = [x._replace(weights=weights, counts=own) for x, weights, own in parts]
        ridge_pull = FEATURE_RIDGE * fit.coefficients[1:]
        return Sensitivity(rows, design.by_sample(leverages), inverse.dense, ridge_pull)


def _path(rows: Labelled, is_shrunk: Mask) -> Iterator[PathPoint]:
    """Yield the fits under ever weaker ridges, until their held-out loss has clearly risen."""
    strongest = STRONGEST * rows.information
    n_steps = math.ceil(math.log(strongest / FEATURE_RIDGE, STEP))
    coefficients, least = np.zeros(len(is_shrunk)), math.inf
    curvature = Curvature.of(rows.design, rows.information * rows.weights / rows.weights.sum())
    for strength in np.geomspace(strongest, FEATURE_RIDGE, n_steps + 1).tolist():
        ridge = np.where(is_shrunk, strength, FEATURE_RIDGE)
        fit = rows.fit(ridge, coefficients, curvature.inverse(ridge), least_gain=LEAST_GAIN)
        coefficients, curvature = fit.coefficients, Curvature.of(rows.design, fit.curvatures)
        held_out = rows.held_out(fit, curvature.inverse(ridge))
        loss = logistic_loss(held_out, rows.labels, rows.weights)
        yield PathPoint(strength, fit, curvature, held_out, loss)
        if loss > least + HOPELESS:
            return
        least = min(least, loss)
