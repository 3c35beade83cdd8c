"""The inner problem of (9): weights in W = {0 ≤ w ≤ 1/n, Σw = ν}."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from ..data.arrays import Floats


@lru_cache(maxsize=16)
def kept_rows(nu: float, n: int) -> float:
    """Return ν·n, as a whole number where only rounding says otherwise (0.07 × 100)."""
    count = nu * n
    return float(round(count)) if math.isclose(count, round(count), rel_tol=1e-15) else count


def threshold(values: Floats, nu: float) -> float:
    """Return the ⌈ν·n⌉-th smallest value."""
    rank = math.ceil(kept_rows(nu, len(values))) - 1
    ordered = values.copy()
    ordered.partition(rank)
    return float(ordered[rank])


def keep_weights(values: Floats, nu: float) -> Floats:
    """Return the w in W that minimises ``w @ values``. Tied rows share their weight equally."""
    n = len(values)
    level = threshold(values, nu)
    kept = values <= level
    weights: Floats = kept.astype(float)
    weights *= 1 / n
    count, wanted = int(np.count_nonzero(kept)), kept_rows(nu, n)
    if count > wanted:
        tied = (values == level).nonzero()[0]
        weights[tied] = (wanted - (count - len(tied))) / (n * len(tied))
    return weights


def fill(base: Floats, rates: Floats, total: float, level: float = 0.0) -> tuple[Floats, float]:
    """Return ``clip(base + rates·t, 0, 1)`` for the t at which it sums to `total`, and that t.

    With ``total = ν·n`` this is n times the projection of ``base / n`` onto W, in the metric
    that the positive `rates` define. `level` is a first guess of t.
    """
    if total >= len(base):
        return np.ones(len(base)), level
    low, high = -math.inf, math.inf
    while True:
        raw = base + rates * level
        shares = raw.clip(0, 1)
        free_rates = rates * (shares == raw)
        missing, slope = total - shares.sum(), free_rates.sum()
        if not abs(missing) > 1e-15 * total:
            return shares, level
        low, high = (level, high) if missing > 0 else (low, level)
        if slope > 0:
            # The sum is piecewise linear in t, so Newton's step is exact within one piece.
            step = missing / slope
            moved = (raw + rates * step).clip(0, 1)
            if abs(total - moved.sum()) <= 1e-14 * total:
                return moved, level + step
            if low < level + step < high:
                level += step
                continue
        kinks = np.concatenate([-base / rates, (1 - base) / rates])
        kinks = kinks[(kinks > low) & (kinks < high)]
        if not len(kinks):
            return _interpolate(base, rates, total, low, high), level
        level = threshold(kinks, 0.5)


def _interpolate(base: Floats, rates: Floats, total: float, low: float, high: float) -> Floats:
    """Finish `fill` on a bracket that holds no kink, or that rounding cannot split."""
    under, over = (base + rates * low).clip(0, 1), (base + rates * high).clip(0, 1)
    shares: Floats = under + (over - under) * ((total - under.sum()) / (over - under).sum())
    return shares.clip(0, 1)
