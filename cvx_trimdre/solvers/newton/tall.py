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
from ...data.conditioning import sample_rows
from ..run import Run

#: Data is tall from this many numerator rows, with at least so many rows per column.
TALL_ROWS, ROWS_PER_COLUMN = 50_000, 500
#: Rows of each sample, per column, from which the start is found; the Hessian takes more.
PILOT_ROWS, HESSIAN_ROWS = 300, 1000
MAX_PASSES = 12
MAX_PROXIMAL_STEPS = 2000


def is_tall(objective: Objective) -> bool:
    n, m = objective.p.shape
    return n >= max(TALL_ROWS, ROWS_PER_COLUMN * m)


def subsample(objective: Objective) -> Objective:
    """Return the objective of a few of the rows."""
    size = min(PILOT_ROWS * max(objective.p.shape[1], 20), objective.p.shape[0] // 10)
    p, q = (f.rows(sample_rows(f.shape[0], size)) for f in (objective.p, objective.q))
    return replace(objective, p=p, q=q)


def descend_smoothly(run: Run, delta: Floats) -> tuple[Floats, Floats | None]:
    """Step until P is certified or proves not to be smooth. Return the best δ, and its w."""
    objective, g = run.objective, run.objective.regularizer
    point = objective.evaluate(delta)
    if not point.value <= 0:
        return run.best_delta, None
    hessian, v = _sampled_hessian(objective, point), objective.imbalance(point.w, point.pi)
    for _ in range(MAX_PASSES):
        run.offer(objective, point.delta, point.value)
        target = _model_minimum(objective, hessian, point.delta, v)
        step, allowed = target - point.delta, run.tol * max(1, abs(point.value))
        promise = float(step @ hessian @ step)
        gap = g.evaluate(point.delta)[0] + g.conjugate(v) - v @ point.delta
        run.step(promise)
        # Closing a gap by repair costs about three passes, so it waits until steps stop paying.
        if promise < allowed / 100 or (not g.is_norm and gap < allowed):
            break
        trial = objective.evaluate(target)
        if run.done or not trial.value < point.value:
            break
        trial_v = objective.imbalance(trial.w, trial.pi)
        hessian = _secant_update(hessian, step, v - trial_v)
        point, v = trial, trial_v
    if promise < allowed or (not g.is_norm and gap < allowed):
        bound = lower_bound(objective, point.w, point.pi, point.delta, v)
        run.submit(polished(objective, Proof(point, bound), run.tol))
    return point.delta, point.w if point.delta.any() else None


def _sampled_hessian(objective: Objective, point: Evaluation) -> Floats:
    """Estimate ν·C, plus the density at t times the covariance of the numerator rows there."""
    n, m = objective.p.shape
    draws = min(HESSIAN_ROWS * max(m, 20), n // 5)
    running = np.cumsum(point.pi)
    drawn = np.searchsorted(running, (np.arange(draws) + 0.5) * (running[-1] / draws))
    hessian = objective.q.scatter(np.bincount(drawn, minlength=len(running)) / draws)
    hessian *= objective.nu
    reach = min(draws / (2 * n), objective.nu / 2, (1 - objective.nu) / 2)
    some = point.log_ratios[sample_rows(n, draws)]
    low, high = np.quantile(some, [objective.nu - reach, objective.nu + reach])
    if high > low:
        band = (point.log_ratios >= low) & (point.log_ratios <= high)
        hessian += objective.p.scatter(band / (n * (high - low)))
    return hessian + np.diag(1e-9 * objective.scale**2)


def _secant_update(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """Correct the Hessian along the last step, by the BFGS formula."""
    image, curvature = hessian @ step, float(change @ step)
    if not curvature > 0:
        return hessian
    return hessian + np.outer(change, change / curvature) - np.outer(image, image / (image @ step))


def _model_minimum(objective: Objective, hessian: Floats, delta: Floats, v: Floats) -> Floats:
    """Minimise the loss's quadratic model plus the exact penalty, by ADMM if that has kinks."""
    g = objective.regularizer
    rhs, system = hessian @ delta + v, hessian + 2 * g.ridge * np.eye(len(v))
    rates = g.pooled(np.sqrt(system.diagonal())) ** 2 * (0.3 if g.is_sparse else 0)
    unit = (system.diagonal() + rates) ** -0.5
    scaled = (system + np.diag(rates)) * np.outer(unit, unit)
    if not np.isfinite(scaled).all():
        return delta + math.nan
    inverse = np.linalg.pinv(scaled, hermitian=True) * np.outer(unit, unit)
    if not g.is_sparse:
        return delta + inverse @ (rhs - system @ delta)
    y, u = delta, v - 2 * g.ridge * delta
    for _ in range(MAX_PROXIMAL_STEPS):
        x, last = inverse @ (rhs - u + rates * y), y
        y, u = g.split(u + rates * x, rates)
        if rates @ ((x - y) ** 2 + (y - last) ** 2) < 1e-18:
            break
    return y
