"""Each column's whole distribution in both samples, before and after weighting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from ...data.arrays import Floats, Indices
from ...data.threads import map_threads
from ...data.weights import normalised
from ...tables.table import Distribution, Table
from ..fit import Fit
from ..thresholds import DRAWN_ROWS, NEGLIGIBLE_SHARE

#: A histogram has this many bins, over all but a negligible share of the rows.
BINS = 16
#: A plot shows no more decimals of a share.
DECIMALS = 3


@dataclass(frozen=True, eq=False)
class Histogram:
    """A number's shares in equal bins from `low` to `high`, the last of which hold what is beyond.

    The rows of `shares` are the numerator, the denominator and the weighted denominator. The
    values run from `least` to `most`. Where they are evenly spaced, `step` is the space.
    """

    column: int
    least: float
    low: float
    high: float
    most: float
    shares: Floats
    step: float = 0.0

    @property
    def edges(self) -> Floats:
        return np.linspace(self.low, self.high, self.shares.shape[1] + 1)

    def quantiles(self, shares: Floats) -> Floats:
        """Return about the values with these shares of both samples below them."""
        running = np.append(0, normalised(self.shares[:2].sum(axis=0)).cumsum())
        values, first = np.interp(shares, running, self.edges), self.low + self.step / 2
        if self.step:
            values = first + self.step * np.round((values - first) / self.step)
        return np.asarray(values.clip(self.least, self.most))


def distributions(fit: Fit) -> tuple[Sequence[float | None], tuple[Histogram, ...]]:
    """Return every column's distance after weighting, and the histograms of the numbers."""
    samples, (a, b) = fit.samples, fit.kept_weights
    if not a.any():  # A small ν may trim every row.
        a = samples.weights[0]
    weights = np.array([normalised(b), normalised(fit.denominator_weights)])
    # One draw serves the denominator before and after weighting.
    p, q = map(_drawn_rows, (a, weights.sum(axis=0)), samples.orders)
    weights = weights[:, q.values] * (q.weights / weights[:, q.values].sum(axis=0))
    weights = block_diag(p.weights[None], weights)
    x = np.vstack([samples.values[0][p.values], samples.values[1][q.values]]).T.copy()

    def described(k: int) -> tuple[float | None, Histogram | None]:
        if k in fit.imputed:  # Only a mean is known.
            return None, None
        is_category = samples.encoding.columns[k].kind == "category"
        values, running = Distribution.of(x[k], weights).distinct()
        if is_category and samples.margins is not None:
            shares = samples.margins[samples.encoding.sources == k]
            running[0] = shares.cumsum()[values.astype(np.intp)]
        size = distance(running[0], running[2], is_category)
        return size, None if is_category or size is None else histogram(k, values, running)

    distances, histograms = zip(*map_threads(described, range(len(x)), x.size), strict=True)
    return distances, tuple(filter(None, histograms))


def _drawn_rows(weights: Floats, order: Indices | None) -> Table:
    """Return the numbers of drawn rows. A draw passes over those of weight 0 by itself."""
    rows = np.arange(len(weights))
    if np.count_nonzero(weights) <= DRAWN_ROWS:
        return Table.of(rows, weights)
    return Table(rows, normalised(weights), len(rows), order=order).draw(DRAWN_ROWS)


def distance(p: Floats, q: Floats, is_category: bool) -> float | None:
    """Return the largest gap between two distribution functions, or levels' total variation."""
    if not len(p) or not p[-1] or not q[-1]:
        return None
    gaps = p - q
    return float(np.abs(np.diff(gaps, prepend=0)).sum() / 2 if is_category else np.abs(gaps).max())


def histogram(column: int, values: Floats, running: Floats) -> Histogram:
    """Return a histogram, given distinct values in order, and each sample's share up to each."""
    beyond = NEGLIGIBLE_SHARE / 2
    first, last = running[:2].mean(axis=0)[:-1].searchsorted([beyond, 1 - beyond])
    inner = values[first : last + 1] if first < last else values
    low, high = float(inner[0]), float(inner[-1])
    bins, step = BINS, float(np.diff(inner).min()) if len(inner) > 1 else abs(low) or 1.0
    if high - low > BINS**2 * step:  # One more value in a bin would then hardly show.
        step = 0.0
    else:  # Every bin must hold as many whole numbers, or the histogram would be jagged.
        count = round((high - low) / step) + 1
        width = math.ceil(count / BINS)
        bins, low = math.ceil(count / width), low - step / 2
        high = low + bins * width * step
    ends = values.searchsorted(np.linspace(low, high, bins + 1)[1:-1], "right") - 1
    shares = np.diff(running[:, np.append(ends, -1)], prepend=0).round(DECIMALS)
    return Histogram(column, float(values[0]), low, high, float(values[-1]), shares, step)
