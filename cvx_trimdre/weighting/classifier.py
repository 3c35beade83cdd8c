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
from ..data.arrays import Floats, Indices, Mask, Rows
from ..data.weights import normalised
from ..errors import ConvergenceError
from ..solution import Solution
from ..tables.table import Table
from .influence import Sensitivity, WeightedRows
from .logistic import LogisticFit, logistic_loss, logistic_regression
from .matrices import chosen_columns, densest_columns
from .separation import Separation
from .terms.search import FEATURE_RIDGE
from .thresholds import LEAST_GAIN, MAX_LEVERAGE, ROUGH_ROWS, STRONGEST

#: The path's ridge falls by this factor in each step, and its fits are smooth between those.
STEP = 4.0
#: A ridge whose held-out loss exceeds the best by this much has next to no weight, and is the last.
HOPELESS = 5.0
#: Conjugate gradients stop at this share of the gradient, which is about what a step leaves anyway.
STEP_ACCURACY = 0.01


class Labelled(LinearOperator):  # type: ignore[misc]
    """Both samples' rows as a regression's design: a constant, and their columns less a centre.

    The numerator's rows are labelled 1, and the weights are in effective rows. `information` is
    the curvature in a standardised column, if the samples do not differ.
    """

    def __init__(self, tables: Sequence[Table], matrices: Sequence[Rows], centre: Floats) -> None:
        self.tables, self.matrices, self.centre = tables, matrices, centre
        self.labels = np.repeat([1.0, 0.0], [len(x) for x in tables])
        self.weights = np.concatenate([x.weights * x.size for x in tables])
        self.counts = np.concatenate([x.counts for x in tables])
        self.offset = math.log(tables[0].size / tables[1].size)
        self.information = 1 / sum(1 / x.size for x in tables)
        super().__init__(float, (len(self.labels), 1 + len(centre)))

    def _matvec(self, x: Floats) -> Floats:
        scores = np.concatenate([f @ x[1:] for f in self.matrices])
        scores += x[0] - self.centre @ x[1:]
        return scores

    def _rmatvec(self, w: Floats) -> Floats:
        sums = sum(own @ f for own, f in zip(self.by_sample(w), self.matrices, strict=True))
        return np.append(total := w.sum(), sums - total * self.centre)

    def by_sample(self, values: Floats) -> list[Floats]:
        return np.split(values, [len(self.tables[0])])

    def draw(self) -> Labelled:
        if max(x.n_rows for x in self.tables) <= ROUGH_ROWS:
            return self
        tables = [x.numbered().draw(ROUGH_ROWS) for x in self.tables]
        matrices = [f[x.values] for f, x in zip(self.matrices, tables, strict=True)]
        return Labelled(tables, matrices, self.centre)

    def fit(self, ridge: Floats, start: Floats, near: Hessian, **end: Any) -> LogisticFit:
        """Take Newton's steps by conjugate gradients, which a Hessian that is `near` makes few."""
        square = partial(LinearOperator, (len(start),) * 2, dtype=float)

        def step(curvatures: Floats, gradient: Floats) -> Floats:
            hessian = square(lambda x: self._rmatvec(curvatures * self._matvec(x)) + ridge * x)
            return np.asarray(cg(hessian, gradient, rtol=STEP_ACCURACY, M=square(near.solve))[0])

        return logistic_regression(
            self, self.labels, self.weights, ridge, start, offset=self.offset, step_for=step, **end
        )

    def held_out(self, fit: LogisticFit, hessian: Hessian) -> Floats:
        """Return each row's log odds from a fit without it, or without one of its repeats.

        The row's sample is then smaller too, which is no evidence about the ratio, and is undone.
        """
        distances = hessian.distances() / self.counts
        leverage = (fit.curvatures * distances).clip(None, MAX_LEVERAGE)
        shares = np.concatenate([x.weights / x.counts for x in self.tables])
        smaller = (2 * self.labels - 1) * shares
        return np.asarray(fit.log_odds - fit.residuals * distances / (1 - leverage) + smaller)

    def log_ratios(self, log_odds: Floats) -> list[Table]:
        """Return both samples with their log ratios as their values."""
        pairs = zip(self.tables, self.by_sample(log_odds - self.offset), strict=True)
        return [replace(table, values=values) for table, values in pairs]


@dataclass(frozen=True)
class Hessian:
    """That of a regression under a ridge, about the mean `shift` of its columns.

    It is exact among some `columns`, whose `rows` and `scatter` it has. Any others are rare levels,
    which seldom meet in a row, and of those only the diagonal counts. That is infinite elsewhere.
    """

    design: Labelled
    ridge: Floats
    total: float
    shift: Floats
    columns: Indices
    rows: Sequence[WeightedRows]
    scatter: Floats
    diagonal: Floats

    @classmethod
    def of(
        cls, design: Labelled, curvatures: Floats, ridge: Floats, exact: bool = False
    ) -> Hessian:
        total = float(curvatures.sum())
        shift = design.rmatvec(curvatures)[1:] / total
        columns = np.arange(len(shift)) if exact else densest_columns(design.matrices[1])
        mean = (design.centre + shift)[columns]
        pairs = list(zip(design.matrices, design.by_sample(curvatures), strict=True))
        p, q = (WeightedRows(chosen_columns(f, columns), w, 1.0, mean) for f, w in pairs)
        diagonal = np.zeros(len(shift))
        if len(columns) < len(shift):
            diagonal += sum(w @ f.power(2) for f, w in pairs)
        diagonal[columns] = np.inf
        scatter = p.scatter(p.weights) + q.scatter(q.weights)
        return cls(design, ridge, total, shift, columns, (p, q), scatter, diagonal)

    @cached_property
    def inverse(self) -> Floats:
        """Its inverse among the `columns`."""
        return np.asarray(np.linalg.inv(self.scatter + np.diag(self.ridge[1:][self.columns])))

    def solve(self, gradient: Floats) -> Floats:
        centred = gradient[1:] - gradient[0] * self.shift
        slopes = centred / (self.diagonal + self.ridge[1:])
        slopes[self.columns] = self.inverse @ centred[self.columns]
        return np.append(gradient[0] / self.total - self.shift @ slopes, slopes)

    def distances(self) -> Floats:
        """Return each row's quadratic form. Times the row's curvature, that is its leverage."""
        forms = np.concatenate([rows.distances(self.inverse) for rows in self.rows])
        if (rare := 1 / (self.diagonal + self.ridge[1:])).any():
            forms += np.concatenate([f.power(2) @ rare for f in self.design.matrices])
        forms += 1 / self.total
        return forms


class PathPoint(NamedTuple):
    """A fit under a ridge of some `strength`, and its rows' held-out log odds and loss."""

    strength: float
    fit: LogisticFit
    hessian: Hessian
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
        centre = np.zeros(len(is_term))
        if sparse.issparse(matrices[0]):  # It is still to be centred.
            centre += sum(x.weights @ f for x, f in zip(tables, matrices, strict=True)) / 2
        rows, is_shrunk = Labelled(tables, matrices, centre), np.append(False, ~is_term)
        path = list(_path(drawn := rows.draw(), is_shrunk))
        shares = softmax([-x.loss for x in path])
        strength = math.exp(shares @ np.log([x.strength for x in path]))
        return cls(rows, is_shrunk, drawn, path[shares.argmax()], strength)

    @cached_property
    def shrunk(self) -> LogisticFit:
        """The fit of all rows under that ridge, to a duality gap of `tol`."""
        ridge = np.where(self.is_shrunk, self.strength, FEATURE_RIDGE)
        share = self.drawn.information / self.rows.information
        near = replace(self.best.hessian, ridge=share * ridge)
        return self.rows.fit(ridge, self.best.fit.coefficients, near, tol=self.tol)

    @cached_property
    def unshrunk(self) -> tuple[LogisticFit, Hessian]:
        """The fit under the weakest ridge, and its Hessian."""
        fit, ridge = self.shrunk, np.full(len(self.is_shrunk), FEATURE_RIDGE)
        hessian = Hessian.of(self.rows, fit.curvatures, ridge)
        gradient = (self.strength - FEATURE_RIDGE) * self.is_shrunk * fit.coefficients
        step = hessian.solve(gradient)
        if gradient @ step <= LEAST_GAIN:  # As with many rows, whose figures then hardly change.
            return fit._replace(coefficients=fit.coefficients + step), hessian
        fit = self.rows.fit(ridge, fit.coefficients, hessian, least_gain=LEAST_GAIN)
        return fit, Hessian.of(self.rows, fit.curvatures, ridge)

    @cached_property
    def scores(self) -> list[Table]:
        """Both samples, with the shrunk fit's log ratios as their values."""
        return self.rows.log_ratios(self.shrunk.log_odds)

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
        (fit, hessian), design, counts = self.unshrunk, self.rows, self.rows.counts
        if len(hessian.columns) < len(design.centre):
            hessian = Hessian.of(design, fit.curvatures, hessian.ridge, exact=True)
        pulls, leverages = np.abs(fit.residuals), fit.curvatures / counts * hessian.distances()
        parts = zip(hessian.rows, design.by_sample(pulls), design.by_sample(counts), strict=True)
        rows = [x._replace(weights=weights, counts=own) for x, weights, own in parts]
        ridge_pull = FEATURE_RIDGE * fit.coefficients[1:]
        return Sensitivity(rows, design.by_sample(leverages), hessian.inverse, ridge_pull)


def _path(rows: Labelled, is_shrunk: Mask) -> Iterator[PathPoint]:
    """Yield the fits under ever weaker ridges, until their held-out loss has clearly risen."""
    strongest = STRONGEST * rows.information
    n_steps = math.ceil(math.log(strongest / FEATURE_RIDGE, STEP))
    coefficients, least = np.zeros(len(is_shrunk)), math.inf
    curvatures = rows.information * normalised(rows.weights)
    hessian = Hessian.of(rows, curvatures, np.full(len(is_shrunk), strongest))
    for strength in np.geomspace(strongest, FEATURE_RIDGE, n_steps + 1).tolist():
        ridge = np.where(is_shrunk, strength, FEATURE_RIDGE)
        fit = rows.fit(ridge, coefficients, replace(hessian, ridge=ridge), least_gain=LEAST_GAIN)
        coefficients, hessian = fit.coefficients, Hessian.of(rows, fit.curvatures, ridge)
        held_out = rows.held_out(fit, hessian)
        loss = logistic_loss(held_out, rows.labels, rows.weights)
        yield PathPoint(strength, fit, hessian, held_out, loss)
        if loss > least + HOPELESS:
            return
        least = min(least, loss)
