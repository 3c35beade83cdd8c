"""Weighted logistic regression with a ridge, from any start."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Rows
from .thresholds import MAX_STEPS


def logistic_loss(log_odds: Floats, labels: Floats, weights: Floats) -> float:
    margins = (1 - 2 * labels) * log_odds
    return float(weights @ (np.log1p(np.exp(-np.abs(margins))) + margins.clip(0)))


@np.errstate(over="ignore")
def _chances(log_odds: Floats) -> Floats:
    """SciPy's `expit` takes three times as long."""
    chances = np.negative(log_odds)
    np.exp(chances, out=chances)
    chances += 1
    return np.reciprocal(chances, out=chances)


def ridge_hessian(design: Floats, curvatures: Floats, ridge: Floats | float) -> Floats:
    scaled = design * np.sqrt(curvatures)[:, None]
    hessian: Floats = scaled.T @ scaled
    hessian.flat[:: len(hessian) + 1] += ridge
    return hessian


class LogisticFit(NamedTuple):
    """Coefficients, and the rows' log odds and the loss's derivatives there.

    `residuals` and `curvatures` are each row's weight times its residual, and times the variance
    of its label. The duality `gap` is the most by which the loss and ridge can miss their minimum.
    """

    coefficients: Floats
    log_odds: Floats
    residuals: Floats
    curvatures: Floats
    gap: float


def logistic_regression(
    design: Rows,
    labels: Floats,
    weights: Floats,
    ridge: Floats | float,
    start: Floats,
    *,
    least_gain: float = 0.0,
    tol: float = 0.0,
    offset: float = 0.0,
    step_for: Callable[[Floats, Floats], Floats] | None = None,
) -> LogisticFit:
    """Minimise the loss of ``offset + design @ coefficients`` plus ``ridge·coefficients² / 2``.

    It ends when the gap is within `tol`, or after a step that gains no more than `least_gain`.
    `step_for` turns the rows' curvatures and the gradient into Newton's step.
    """

    def exact_step(curvatures: Floats, gradient: Floats) -> Floats:
        return np.asarray(np.linalg.solve(ridge_hessian(design, curvatures, ridge), gradient))

    def at(coefficients: Floats, log_odds: Floats) -> tuple[LogisticFit, Floats]:
        chances = _chances(log_odds)
        residuals = (labels - chances) * weights
        gradient = residuals @ design - ridge * coefficients
        gap = float(gradient @ (gradient / ridge)) / 2
        curvatures = (1 - chances) * chances * weights
        return LogisticFit(coefficients, log_odds, residuals, curvatures, gap), gradient

    def loss(coefficients: Floats, log_odds: Floats) -> float:
        penalty = float(coefficients @ (ridge * coefficients)) / 2
        return logistic_loss(log_odds, labels, weights) + penalty

    fit, gradient = at(start, design @ start + offset)
    for _ in range(MAX_STEPS):
        if fit.gap <= tol:
            break
        step = (step_for or exact_step)(fit.curvatures, gradient)
        gain, moves = float(gradient @ step), design @ step
        # No row's curvature grows more than e-fold in a move of 1, so such a step always descends.
        if (longest := max(moves.max(), -moves.min())) > 1:
            current = loss(fit.coefficients, fit.log_odds)
            while longest > 1 and loss(fit.coefficients + step, fit.log_odds + moves) > current:
                step, moves, longest = step / 2, moves / 2, longest / 2
        fit, gradient = at(fit.coefficients + step, fit.log_odds + moves)
        if gain <= least_gain:
            break
    return fit
