"""The inner problem of (9): the numerator's weights in W = {0 ≤ w ≤ a, Σw = ν}."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ..data.arrays import Floats
from ..data.rounding import EPSILON, SHARE_ROUNDING, SUM_ROUNDING

#: `fill` is done when its sum is this close, relatively: a few roundings of a pairwise sum.
FILLED = 50 * EPSILON
#: The rate at which `nearest` moves a weight of 0: only once all others are at their limits.
LAST_RESORT = 1e-100


class KeepSet:
    """W, for positive row weights a that sum to 1 and the share ν of weight that is kept."""

    def __init__(self, weights: Floats, nu: float) -> None:
        self.limits, self.nu = weights, nu
        # The threshold's rank lies between those that the heaviest and the lightest rows imply,
        # counted from either end. The nearer the weights are to equal, the less there is to sort.
        n, heaviest, lightest = len(weights), float(weights.max()), float(weights.min())
        self._reached = kept = nu * (1 - SHARE_ROUNDING)
        trimmed = 1 - kept
        first = max(kept / heaviest, n - trimmed / lightest)
        last = min(kept / lightest, n - trimmed / heaviest)
        self._first, self._last = sorted(math.ceil(min(max(x, 1), n)) - 1 for x in (first, last))

    def threshold(self, values: Floats) -> float:
        """Return the least value at or below which the rows have the weight ν."""
        if self.nu == 1:
            return float(values.max())
        ordered = values.copy()
        ordered.partition(self._last)
        high = ordered[self._last]
        if self._first == self._last:
            return float(high)
        ordered[: self._last].partition(self._first)
        low = ordered[self._first]
        between = np.flatnonzero((values >= low) & (values <= high))
        if not len(between):  # The values have overflowed.
            return math.nan
        between = between[values[between].argsort()]
        # A running sum loses more digits than SHARE_ROUNDING allows in double precision.
        running = np.cumsum(self.limits[between], dtype=np.longdouble)
        rank = running.searchsorted(self._reached - (self.limits * (values < low)).sum())
        return float(values[between[min(rank, len(between) - 1)]])

    def minimiser(self, values: Floats, level: float | None = None) -> Floats:
        """Return the w that minimises ``w @ values``, given their threshold if that is known.

        Tied rows keep equal shares of their a.
        """
        if self.nu == 1:
            return self.limits.copy()
        level = self.threshold(values) if level is None else level
        w: Floats = (values < level).astype(float)
        w *= self.limits
        tied = (values == level).nonzero()[0]
        if len(tied):
            is_alone = len(tied) == 1  # As it usually is, and numbers are quicker than arrays.
            tied = tied[0] if is_alone else tied
            limits = self.limits[tied]
            missing, available = self.nu - float(w.sum()), limits if is_alone else limits.sum()
            whole = missing >= available - SHARE_ROUNDING * self.nu
            w[tied] = limits if whole else limits * (max(missing, 0) / available)
        return w

    def contains(self, w: Floats) -> bool:
        """Whether w lies in W, up to rounding."""
        in_box = w.min() >= 0 and np.all(w <= self.limits * (1 + SUM_ROUNDING))
        return bool(in_box and abs(w.sum() - self.nu) <= SUM_ROUNDING * self.nu)

    def mobility(self, w: Floats) -> Floats:
        """Return how freely each weight can move either way: 0 at its bounds."""
        room = 1 - w / self.limits
        return np.where(room > SUM_ROUNDING, w * room, 0.0)

    def nearest(self, w: Floats) -> Floats:
        """Return a point of W near w. Weights near a bound move least, as far rows need."""
        if self.contains(w):
            return w
        w = self._clipped(w)
        return self.fill(w, self.mobility(w) + SUM_ROUNDING * w + LAST_RESORT * self.limits)[0]

    def fill(self, base: Floats, rates: Floats, level: float = 0.0) -> tuple[Floats, float]:
        """Return ``clip(base + rates·t, 0, a)`` for the t at which it sums to ν, and that t.

        This projects `base` onto W, in the metric that the positive `rates` define. `level` is a
        first guess of t.
        """
        if self.nu == 1:
            return self.limits, level
        low, high = -math.inf, math.inf
        while True:
            raw = base + rates * level
            w = self._clipped(raw)
            missing, slope = self.nu - w.sum(), rates @ (w == raw)
            if not abs(missing) > FILLED * self.nu:
                return w, level
            low, high = (level, high) if missing > 0 else (low, level)
            if slope > 0:
                # The sum is piecewise linear in t, so Newton's step is exact within one piece.
                step = missing / slope
                moved = self._clipped(raw + rates * step)
                if abs(self.nu - moved.sum()) <= FILLED * self.nu:
                    return moved, level + step
                if low < level + step < high:
                    level += step
                    continue
            kinks = np.concatenate([-base / rates, (self.limits - base) / rates])
            kinks = kinks[(kinks > low) & (kinks < high)]
            if not len(kinks):
                return self._between(base + rates * low, base + rates * high), level
            middle = (len(kinks) - 1) // 2
            level = float(np.partition(kinks, middle)[middle])

    def _between(self, under: Floats, over: Floats) -> Floats:
        """Finish `fill` on a bracket that holds no kink, or that rounding cannot split."""
        under, over = self._clipped(under), self._clipped(over)
        share = (self.nu - under.sum()) / (over - under).sum()
        return self._clipped(under + share * (over - under))

    def _clipped(self, w: Floats) -> Floats:
        clipped: Floats = np.minimum(w, self.limits)
        np.maximum(clipped, self._zeros, out=clipped)
        return clipped

    @cached_property
    def _zeros(self) -> Floats:
        """NumPy compares with an array three times as fast as with a number."""
        return np.zeros_like(self.limits)
