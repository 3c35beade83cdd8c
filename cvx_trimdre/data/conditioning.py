"""Robust centres and scales. They change no answer, and save the digits that solvers need."""

from __future__ import annotations

import numpy as np

from .arrays import Floats, Indices
from .matrices import ALL, BLOCK, SMALL, Matrix

#: Rows from which quantiles are taken. More would cost as much as a small solve.
SAMPLE_ROWS = 256
#: The distance between a standard normal's 10% and 90% quantiles.
NORMAL_RANGE = 2.563
#: Columns whose median is within this many spreads of 0 lose no digits that matter.
HARMLESS_OFFSET = 8.0


def sample_rows(n: int, size: int) -> Indices:
    """Return at most `size` sorted row numbers, the same on every call."""
    if n <= size:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False, shuffle=False))


def median_and_spread(matrix: Matrix) -> tuple[Floats, Floats]:
    """Return each column's median, and its 10–90% range as a standard deviation."""
    ordered = np.sort(_sample(matrix), axis=0)
    middle, tenth = len(ordered) // 2, len(ordered) // 10
    return ordered[middle].copy(), (ordered[-1 - tenth] - ordered[tenth]) / NORMAL_RANGE


def condition(p: Matrix, q: Matrix) -> tuple[Matrix, Matrix, Floats, Floats]:
    """Return both samples less one centre, that centre, and a positive spread per column.

    Both come from the denominator, because much of the numerator may be outliers.
    """
    centre, spread = median_and_spread(q)
    if max(p.shape[0], q.shape[0]) * q.shape[1] > SMALL:
        centre[np.abs(centre) <= HARMLESS_OFFSET * spread] = 0
    if centre.any():
        p, q = p.shifted(centre), q.shifted(centre)
    if not spread.all():
        spread = np.where(spread, spread, _sparse_spread(p, q, spread))
    return p, q, centre, spread


def _sample(matrix: Matrix) -> Floats:
    n, m = matrix.shape
    rows = sample_rows(n, max(32, min(SAMPLE_ROWS, 4 * BLOCK // m)))
    return matrix.block(ALL if len(rows) == n else rows)


def _sparse_spread(p: Matrix, q: Matrix, known: Floats) -> Floats:
    """Return a spread for centred columns that are mostly 0, and 1 for those that are all 0.

    It is the root mean square, unless outliers have put that above a typical non-zero entry.
    """
    p_squares, q_squares = (
        f.transposed_times(np.full(f.shape[0], 1 / f.shape[0]), np.square) for f in (p, q)
    )
    distances = np.abs(np.vstack([_sample(p), _sample(q)]))
    # Far rows, as the other columns show them, are drawn in to the size of ordinary ones.
    distances /= np.max(distances[:, known > 0] / known[known > 0], axis=1, initial=1)[:, None]
    distances.sort(axis=0)
    nonzero = np.count_nonzero(distances, axis=0)
    typical = distances[-1 - nonzero * 9 // 10, np.arange(len(nonzero))]
    spread = np.sqrt(np.where(q_squares, q_squares, p_squares))
    return np.where(typical, np.minimum(spread, typical), np.where(spread, spread, 1.0))


def row_sizes(matrix: Matrix, scale: Floats) -> Floats:
    """Return each row's root mean square in scaled columns: about 1, except for far rows."""
    return np.sqrt(matrix.times(scale**-2 / len(scale), np.square))
