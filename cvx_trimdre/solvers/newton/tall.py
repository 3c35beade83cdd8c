"""Newton steps for tall data, where each kink of P is too small to matter.

A pass over the data is what costs here, so the Hessian comes from a sample of the rows, every
pass gives a step, and the last one is the certificate.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...certificate import Proof, polished
from ...core.duality import lower_bound
from ...core.objective import Evaluation, Objective
from ...data.arrays import Floats
from ...data.rounding import SOLVED_ROUNDING, magnitude
from ...data.weights import column_quantiles, draw_rows
from ..search import Search

#: Data is tall from this many numerator rows, with at least so many rows per column.
TALL_ROWS, ROWS_PER_COLUMN = 50_000, 500
#: Rows of each sample, per column, from which the start is found; the Hessian takes more.
PILOT_ROWS, HESSIAN_ROWS = 300, 1000
#: Narrow data is sampled as if it had this many columns.
LEAST_COLUMNS = 20
#: Larger shares of the rows than these would save little over using all.
PILOT_SHARE, HESSIAN_SHARE = 0.1, 0.2
#: A step that promises less than this share of the tolerance is not worth its pass.
LAST_STEP = 0.01
#: Smooth data takes about four passes. Far more than that shows that the kinks matter.
MAX_PASSES = 12
#: ADMM's penalty as a share of the Hessian's diagonal, and a limit that it seldom nears.
ADMM_RATE, MAX_PROXIMAL_STEPS = 0.3, 2000


def is_tall(objective: Objective) -> bool:
    return len(objective.p) >= max(TALL_ROWS, ROWS_PER_COLUMN * len(objective.spread))


def subsample(objective: Objective) -> Objective:
    """Return the objective of a few of the rows."""
    size = _sample_size(objective, PILOT_ROWS, PILOT_SHARE)
    return replace(objective, p=objective.p.draw(size), q=objective.q.draw(size))


def _sample_size(objective: Objective, rows_per_column: int, share: float) -> int:
    columns = max(len(objective.spread), LEAST_COLUMNS)
    return min(rows_per_column * columns, int(share * len(objective.p)))


def descend_smoothly(search: Search, delta: Floats) -> tuple[Floats, Floats | None]:
    """Step until P is certified or proves not to be smooth. Return the best δ, and its w."""
    objective, g = search.objective, search.objective.regularizer
    point = objective.evaluate(delta)
    if not point.value <= 0:
        return search.best_delta, None
    hessian, v = _sampled_hessian(objective, point), objective.imbalance(point.w, point.pi)
    for _ in range(MAX_PASSES):
        search.offer(objective, point.delta, point.value)
        target = _model_minimum(objective, hessian, point.delta, v)
        step, allowed = target - point.delta, search.tol * magnitude(point.value)
        promise = float(step @ hessian @ step)
        gap = g.evaluate(point.delta)[0] + g.conjugate(v) - v @ point.delta
        search.step(promise)
        # Closing a gap by repair costs about three passes, so it waits until steps stop paying.
        if promise < LAST_STEP * allowed or (not g.is_norm and gap < allowed):
            break
        trial = objective.evaluate(target)
        if search.done or not trial.value < point.value:
            break
        trial_v = objective.imbalance(trial.w, trial.pi)
        hessian = _secant_update(hessian, step, v - trial_v)
        point, v = trial, trial_v
    if promise < allowed or (not g.is_norm and gap < allowed):
        bound = lower_bound(objective, point.w, point.pi, point.delta, v)
        search.submit(polished(objective, Proof(point, bound), search.tol))
    return point.delta, point.w if point.delta.any() else None


def _sampled_hessian(objective: Objective, point: Evaluation) -> Floats:
    """Estimate ν·C, plus the density at t times the covariance of the numerator rows there."""
    nu, size = objective.nu, _sample_size(objective, HESSIAN_ROWS, HESSIAN_SHARE)
    drawn = objective.q.draw(size, point.pi)
    hessian = nu * drawn.scatter(drawn.weights)
    reach = min(size / len(objective.p), nu, 1 - nu) / 2
    rows, weights = draw_rows(objective.p.weights, size)
    low, high = column_quantiles(point.log_ratios[rows, None], weights, [nu - reach, nu + reach])
    if high > low:
        band = (point.log_ratios >= low) & (point.log_ratios <= high)
        hessian += objective.p.scatter(np.where(band, objective.p.weights, 0.0)) / (high - low)
    return hessian + np.diag(SOLVED_ROUNDING * objective.scale**2)


def _secant_update(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """Correct the Hessian along the last step, by the BFGS formula."""
    image, curvature = hessian @ step, float(change @ step)
    if not curvature > 0:
        return hessian
    return hessian + np.outer(change, change / curvature) - np.outer(image, image / (image @ step))


def _model_minimum(objective: Objective, hessian: Floats, delta: Floats, v: Floats) -> Floats:
    """Minimise the loss's quadratic model plus the exact penalty, by ADMM if that has kinks."""
    g = objective.regularizer
    rhs, system = hessian @ delta + v, hessian + g.curvature * np.eye(len(v))
    rates = g.pooled(np.sqrt(system.diagonal())) ** 2 * (ADMM_RATE if g.is_sparse else 0)
    unit = (system.diagonal() + rates) ** -0.5
    scaled = (system + np.diag(rates)) * np.outer(unit, unit)
    if not np.isfinite(scaled).all():
        return delta + math.nan
    inverse = np.linalg.pinv(scaled, hermitian=True) * np.outer(unit, unit)
    if not g.is_sparse:
        return delta + inverse @ (rhs - system @ delta)
    y, u = delta, v - g.curvature * delta
    for _ in range(MAX_PROXIMAL_STEPS):
        x, last = inverse @ (rhs - u + rates * y), y
        y, u = g.split(u + rates * x, rates)
        if rates @ ((x - y) ** 2 + (y - last) ** 2) < SOLVED_ROUNDING**2:
            break
    return y
