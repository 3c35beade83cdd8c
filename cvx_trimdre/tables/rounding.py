"""Values that differ only by rounding, made equal in the two samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Floats, Mask
from ..data.rounding import SINGLE_EPSILON

#: Values this close for their size are one. Spreadsheets keep 15 digits, and a few steps of
#: arithmetic lose no more.
NEAR = 1e-14
#: Rounding matters only in a value that many rows have, and this many rows of a sample show those.
ROWS = 2000


def in_common_precision(samples: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Round arrays of floats to the narrowest type among them, where it can hold their values."""
    types = [x.dtype for x in samples if x.dtype.kind == "f"]
    if len(set(types)) <= 1:
        return list(samples)
    with np.errstate(over="ignore"):
        rounded = [x.astype(min(types, key=lambda dtype: dtype.itemsize)) for x in samples]
    return [np.where(np.isinf(y), x, y) for x, y in zip(samples, rounded, strict=True)]


def without_near_ties(p: Floats, q: Floats) -> list[Floats]:
    """Return two tables in which each group of values that differ only by rounding is one value.

    A table is copied if it changes.
    """
    samples = [p, q]
    drawn = [x[np.linspace(0, len(x) - 1, min(len(x), ROWS), dtype=int)] for x in samples]
    pooled = np.sort(np.vstack(drawn).T)
    steps = np.diff(pooled)
    has_close_values = ((steps > 0) & (steps <= SINGLE_EPSILON * np.abs(pooled[:, 1:]))).any(axis=1)
    for j in np.flatnonzero(has_close_values & (steps == 0).any(axis=1)):
        if not (groups := _groups(drawn[0][:, j], drawn[1][:, j])):
            continue
        low, high = np.array([(group[0], group[-1]) for group in groups]).T
        shortest = np.array([min(group, key=lambda x: len(repr(x))) for group in groups])
        for i, original in enumerate((p, q)):
            values = original[:, j]
            group = (np.searchsorted(low, values, "right") - 1).clip(0)
            moved = (values >= low[group]) & (values <= high[group]) & (values != shortest[group])
            if moved.any():
                samples[i] = original.copy("K") if samples[i] is original else samples[i]
                samples[i][moved, j] = shortest[group[moved]]
    return samples


def _groups(p: Floats, q: Floats) -> list[list[float]]:
    """Return the runs of a column's distinct values that stand for one value."""
    values = np.unique(np.concatenate([p[~np.isnan(p)], q[~np.isnan(q)]]))
    low, high = values[:-1], values[1:]
    steps = (high - low) / np.maximum(-low, high)
    is_near = steps <= NEAR
    # Single precision gives a value one twin, in the other sample, and nothing else so close.
    close = np.pad(steps <= SINGLE_EPSILON, 1)
    side = np.isin(values, p).astype(int) - np.isin(values, q)
    is_twin = close[1:-1] & ~close[:-2] & ~close[2:] & (side[:-1] * side[1:] < 0)
    if is_twin.any():
        is_twin &= _are_twins(values, p) | _are_twins(values, q)
    are_whole = (low % 1 == 0) & (high % 1 == 0)  # Ids and counts are exact.
    edges = np.flatnonzero(np.diff(np.pad((is_near | is_twin) & ~are_whole, 1)))
    runs = [values[first : last + 1].tolist() for first, last in edges.reshape(-1, 2)]
    # A long chain of small steps is a real spread, as of timestamps.
    return [x for x in runs if len(x) == 2 or x[-1] - x[0] <= 2 * NEAR * abs(x[0])]


def _are_twins(values: Floats, sample: Floats) -> Mask:
    """Mark the neighbours that are one value in single precision, if that is all a sample has."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    own = np.isin(values, sample)
    is_exact = np.array_equal(values[own], single[own])
    is_single = is_exact or np.array_equal(values[own], single[own].astype(str).astype(float))
    return np.asarray((single[:-1] == single[1:]) & is_single)
