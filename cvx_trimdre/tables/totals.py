"""A last row that sums up the others, known by what it holds."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..data.arrays import Floats, Indices
from .cells import Cells
from .faults import UnusableColumnError
from .text import matches

LABEL = r"(grand )?totals?:?"
#: With fewer values that are not 0, a row can be their sum by chance.
SUMMANDS = 5
#: The first rows show at little cost that a last value is within its column's range.
FIRST_ROWS = 1000
#: A sum may be off by this share through single precision, and by at most the second because
#: the cells were rounded after it was taken.
PRECISION, ROUNDING = 1e-6, 1e-3
#: A mean is often shown with few digits.
MEAN_ROUNDING = 1e-2


def ends_in_totals(columns: Sequence[Cells], rows: Indices) -> bool:
    """Whether the last of these rows holds the totals of the others.

    It does if it is labelled so. It also does if some value is the sum of its column and outside
    its range, and at least half of the row's numbers are sums or means.
    """
    if len(rows) < 2:
        return False
    if _is_labelled(columns, rows):
        return True
    ends = np.append(rows[:-1][:FIRST_ROWS], rows[-1])
    beyond = (x for x in columns if _is_beyond(_amounts(x, ends)))
    if not any(_is_clear_sum(_amounts(x, rows)) for x in beyond):
        return False
    amounts = (_amounts(x, rows) for x in columns)
    summarised = [_is_sum(x) or _is_mean(x) for x in amounts if len(x)]
    return 2 * sum(summarised) >= len(summarised)


def check_no_totals(columns: Sequence[Cells], rows: Indices) -> None:
    if ends_in_totals(columns, rows):
        raise ValueError(
            f"{columns[0].table} ends in a row of totals ({columns[0].place(int(rows[-1]))}), "
            "which would count as data; drop that row, or if it is data, move it up"
        )


def _is_labelled(columns: Sequence[Cells], rows: Indices) -> bool:
    """Whether the row's first filled cell says "Total", and no other in its column does."""
    with suppress(UnusableColumnError):
        for cells in columns:
            last = cells.take(rows[-1:])
            if not last.is_empty():
                if last.is_typed or not matches(last.words.trimmed, LABEL)[0]:
                    return False
                is_label = matches(cells.words.trimmed, LABEL)[cells.words.codes[rows]]
                return bool(np.count_nonzero(is_label) == 1)
    return False


def _amounts(cells: Cells, rows: Indices) -> Floats:
    """Return the values present, if they can be added up and the last row has one; or else none."""
    with suppress(UnusableColumnError):
        found = (cells if len(rows) == len(cells) else cells.take(rows)).infer()
        if found is not None and found[0] != "date" and np.isfinite(found[1][-1]):
            values = found[1][np.isfinite(found[1])].astype(float, copy=False)
            return values if len(values) > 1 else values[:0]
    return np.zeros(0)


def _is_beyond(x: Floats) -> bool:
    return len(x) > 0 and not x[:-1].min() <= x[-1] <= x[:-1].max()


def _is_clear_sum(x: Floats) -> bool:
    return _is_beyond(x) and int(np.count_nonzero(x[:-1])) >= SUMMANDS and _is_sum(x)


def _is_sum(x: Floats) -> bool:
    error, size = abs(x[:-1].sum() - x[-1]), abs(x[-1])
    if error > ROUNDING * size:
        return False
    return bool(error <= max(PRECISION * size, _last_digit(x[:-1]) * np.sqrt(len(x))))


def _is_mean(x: Floats) -> bool:
    error, size = abs(x[:-1].mean() - x[-1]), abs(x[-1])
    return bool(error <= max(PRECISION * size, min(MEAN_ROUNDING * size, _last_digit(x[-1:]))))


def _last_digit(x: Floats) -> float:
    """Return the unit to which the values are rounded, or 0 if they have over six decimals."""
    return next((10.0**-d for d in range(7) if np.array_equal(x.round(d), x)), 0.0)
