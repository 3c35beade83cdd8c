"""Row weights: checking them, drawing rows by them, and the quantiles that they define."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Floats, Indices, Mask
from .foreign import on_host
from .frames import as_pandas, check_index
from .rounding import EPSILON

#: The numerator's weights and the denominator's. None means equal weights.
WeightPair: TypeAlias = tuple[ArrayLike | None, ArrayLike | None]


def split_pair(sample_weight: object) -> WeightPair:
    """Return both samples' weights, unchecked."""
    if sample_weight is None:
        return None, None
    if isinstance(sample_weight, tuple | list) and len(sample_weight) == 2:
        numerator, denominator = sample_weight
        if not isinstance(numerator, Real) and not isinstance(denominator, Real):
            return numerator, denominator
    raise ValueError(
        "sample_weight must be a pair: (the numerator's weights, the denominator's weights), "
        "of which either may be None"
    )


def check_weights(sample: str, weights: ArrayLike | None, n: int, row_labels: Any) -> Floats:
    """Return a weight for each of a sample's n rows, as a copy."""
    if weights is None:
        return np.ones(n)
    name = f"sample_weight for {sample}"
    weights = as_pandas(name, on_host(name, weights))
    try:
        values = _as_floats(weights)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold one number per row: {error}") from None
    check_weights_shape(sample, values.shape, n)
    check_index(name, weights, sample, row_labels)
    return checked_weight_values(name, values)


def checked_weight_values(name: str, values: Floats) -> Floats:
    """Refuse weights that are not finite, are negative, or are all 0."""
    for fault, found in weight_faults(values):
        if found.any():
            rows = np.flatnonzero(found)
            raise ValueError(
                f"{name} is {fault} at row {rows[0]} ({len(rows)} of {len(values)} rows); "
                "every weight must be finite and at least 0"
            )
    if not values.any():
        raise ValueError(f"{name} is zero in every row; at least one weight must be positive")
    return values


def check_weights_shape(sample: str, shape: tuple[int, ...], n: int) -> None:
    if shape != (n,):
        raise ValueError(
            f"sample_weight for {sample} has shape {shape}, but {sample} has {n} rows; "
            "give one weight per row"
        )


def weight_faults(weights: Floats) -> list[tuple[str, Mask]]:
    """Return each fault that a weight may have, with the rows that have it."""
    return [("NaN", np.isnan(weights)), ("infinite", np.isinf(weights)), ("negative", weights < 0)]


def _as_floats(weights: Any) -> Floats:
    """Convert numbers to floats, and missing values of any kind to NaN."""
    if np.ma.isMaskedArray(weights):
        weights = np.where(np.ma.getmaskarray(weights), np.nan, weights.data)
    values = np.asarray(weights)
    if values.dtype.kind in "biuf":
        return values.astype(float)
    import pandas as pd

    cells = np.array(weights, dtype=object)
    cells[pd.isna(cells)] = np.nan
    for row, cell in enumerate(cells.flat):
        if values.dtype.kind in "mM" or not isinstance(cell, Real | np.bool_):
            raise ValueError(f"it has {cell!r} at row {row}")
    return cells.astype(float)


def normalised(weights: Floats) -> Floats:
    """Return weights that sum to 1."""
    with np.errstate(over="ignore"):
        total = weights.sum()
    return normalised(weights / weights.max()) if np.isinf(total) else weights / total


def effective_size(weights: Floats, counts: Floats | float = 1.0) -> float:
    """Return Kish's ``(Σw)² / Σw²``. A row's weight may be shared by `counts` repeats of it."""
    if not weights.any():
        return 0.0
    shares = normalised(weights)
    return float(
        1 / (shares @ (shares / counts)) if np.ndim(counts) else counts / (shares @ shares)
    )


def draw_rows(weights: Floats, size: int) -> tuple[Indices, Floats]:
    """Return at most `size` sorted rows, and weights with which they stand for all the rows.

    One row is drawn from each of `size` stretches of equal weight, the same on every call. A
    heavy row is listed each time that it is drawn.
    """
    if np.count_nonzero(weights != 0) <= size:
        rows = np.asarray(np.flatnonzero(weights))
        return rows, normalised(weights[rows])
    positions = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    if weights.min() == weights.max():
        rows = (positions * len(weights)).astype(np.intp)
    else:
        running = np.cumsum(weights)
        rows = running.searchsorted(positions * running[-1])
    return rows, np.full(size, 1 / size)


def column_quantiles(values: Floats, weights: Floats, shares: list[float]) -> list[Floats]:
    """Return, for each share, every column's least value with that share of weight up to it.

    `weights` has one entry per row, or one per cell. A column of no weight gives its least value.
    """
    less_rounding = 1 - len(values) * EPSILON
    if weights.min() == weights.max() > 0:  # A plain sort is several times as fast.
        ordered = np.sort(values, axis=0)
        counts = (math.ceil(share * len(values) * less_rounding) for share in shares)
        return [ordered[max(count, 1) - 1].copy() for count in counts]
    order = np.argsort(values, axis=0)
    cells = np.broadcast_to(weights.reshape(len(values), -1), values.shape)
    running = np.take_along_axis(cells, order, axis=0).cumsum(axis=0)
    columns = np.arange(values.shape[1])
    totals = running[-1] * less_rounding
    ranks = (np.argmax(running >= share * totals, axis=0) for share in shares)
    return [values[order[rank, columns], columns] for rank in ranks]


def without_absent_rows(values: NDArray[Any], weights: Floats) -> NDArray[Any]:
    """Return the entries of the rows whose weight is not 0."""
    return values if weights.all() else values[weights > 0]


def with_absent_rows(values: NDArray[Any], weights: Floats | Mask) -> NDArray[Any]:
    """Undo `without_absent_rows`, with 0 for the rows that were left out."""
    if len(values) >= len(weights):  # Margins have a value, and no rows.
        return values[: len(weights)]
    full = np.zeros(len(weights), dtype=values.dtype, like=values)
    full[weights > 0] = values
    return full
