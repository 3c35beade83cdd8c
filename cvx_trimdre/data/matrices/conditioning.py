"""Robust centres and scales. They change no answer, and save the digits that solvers need."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats
from ..weights import column_quantiles, draw_rows
from .matrix import BLOCK, SMALL, Matrix

#: Rows from which quantiles are taken. More would cost as much as a small solve.
SAMPLE_ROWS = 256
#: Wide matrices give fewer rows, to save memory, but no fewer than this.
LEAST_ROWS = 32
#: The distance between a standard normal's 10% and 90% quantiles.
NORMAL_RANGE = 2.563
#: Columns whose median is within this many spreads of 0 lose no digits that matter.
HARMLESS_OFFSET = 8.0


def median_and_spread(matrix: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    """Return each column's weighted median, and its 10–90% range as a standard deviation."""
    low, median, high = column_quantiles(*_some_rows(matrix, weights), [0.1, 0.5, 0.9])
    return median, (high - low) / NORMAL_RANGE


def condition(
    p: Matrix, q: Matrix, a: Floats, b: Floats, drawn: bool = False
) -> tuple[Matrix, Matrix, Floats, Floats]:
    """Return both samples less one centre, that centre, and a positive spread per column.

    Both come from the denominator, because much of the numerator may be outliers. The rows'
    weights, a and b, each sum to 1. `drawn` says that the rows stand for many more.
    """
    centre, spread = median_and_spread(q, b)
    if drawn or max(p.shape[0], q.shape[0]) * q.shape[1] > SMALL:
        centre[np.abs(centre) <= HARMLESS_OFFSET * spread] = 0
    if centre.any():
        p, q = p.shifted(centre), q.shifted(centre)
    if not spread.all():
        spread = np.where(spread, spread, _sparse_spread(p, q, a, b, spread))
    return p, q, centre, spread


def _some_rows(matrix: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    size = max(LEAST_ROWS, min(SAMPLE_ROWS, 2 * BLOCK // matrix.shape[1]))
    rows, shares = draw_rows(weights, size)
    return matrix.block(rows), shares


def _sparse_spread(p: Matrix, q: Matrix, a: Floats, b: Floats, known: Floats) -> Floats:
    """Return a spread for centred columns that are mostly 0, and 1 for those that are all 0.

    It is the root mean square, unless outliers have put that above a small non-zero entry.
    """
    p_squares, q_squares = p.transposed_times(a, np.square), q.transposed_times(b, np.square)
    spread = np.sqrt(np.where(q_squares, q_squares, p_squares))
    rows, weights = zip(_some_rows(p, a), _some_rows(q, b), strict=True)
    distances = np.abs(np.vstack(rows))
    # Far rows, as the other columns show them, are drawn in to the size of ordinary ones.
    distances /= np.max(distances[:, known > 0] / known[known > 0], axis=1, initial=1)[:, None]
    nonzero = np.concatenate(weights)[:, None] * (distances > 0)
    (small,) = column_quantiles(distances, nonzero, [0.1])
    return np.where(small, np.minimum(spread, small), np.where(spread, spread, 1.0))
