"""Last rows that sum up the others, known by what they hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..data.arrays import Floats, Indices
from ..data.validation import LARGEST_VALUE
from .cells import Cells
from .faults import UnusableColumnError
from .text import matches

LABEL = r"(grand )?totals?:?"
#: With fewer values that are not 0, a row can be their sum by chance.
SUMMANDS = 5
#: Among small whole numbers of both signs, a value that is only just the largest is often their
#: sum by chance. So a sum of under this many units must be this many times as large as any value.
FEW_UNITS, BEYOND = 100, 1.5
#: The sums may share the end of a table with rows of means or counts.
LAST_ROWS = 3
#: The first rows show at little cost that a last value is within its column's range. The few
#: columns that they leave in doubt are tried on more, before all rows are read.
FIRST_ROWS, MORE_ROWS = 1000, 50_000
#: A sum may be off by this share through single precision, and by at most the second because
#: the cells were rounded after it was taken.
PRECISION, ROUNDING = 1e-6, 1e-3
#: A mean is often shown with few digits.
MEAN_ROUNDING = 1e-2


def count_data_rows(columns: Sequence[Cells], rows: Indices) -> int:
    """Return how many of these rows stand above any that sum them up.

    The last row does so if it is labelled as totals. One of the last few does if some value is the
    sum of its column and outside its range, and at least half of its numbers are sums or means.
    Rows without a number, such as footnotes, may follow those.
    """
    n = len(rows)
    if n > 1 and _is_labelled(columns, rows):
        return n - 1
    if n <= SUMMANDS:
        return n
    ends = _ends(rows, FIRST_ROWS)
    drawn = [_amounts(x, ends) for x in columns]
    above = _to_last_number(columns, drawn, rows) if all(np.isnan(x[-1]) for x in drawn) else n
    if above < n:
        size = count_data_rows(columns, rows[:above])
        return size if size < above else n
    doubtful = [x for x, own in zip(columns, drawn, strict=True) if _ends_beyond_range(own)]
    ends = _ends(rows, MORE_ROWS)
    whole = (_amounts(x, rows) for x in doubtful if _ends_beyond_range(_amounts(x, ends)))
    suspects = list(filter(_ends_beyond_range, whole))
    for size in range(n - 1, n - 1 - LAST_ROWS, -1):
        for row in range(size, n):
            if any(_is_clear_sum(x) for x in _with_total(suspects, size, row)):
                filled = _with_total((_amounts(x, rows) for x in columns), size, row)
                if np.mean([_is_sum(x) or _is_mean(x) for x in filled]) >= 0.5:
                    return size
    return n


def check_no_totals(columns: Sequence[Cells], rows: Indices, weights: Floats | None = None) -> None:
    """Refuse totals, unless they have weight 0. Uneven weights are a column like the others."""
    if weights is not None and not weights[rows[-1]]:
        return
    if weights is not None and np.ptp(weights):
        columns = [*columns, Cells(columns[0].table, "sample_weight", weights)]
    if (size := count_data_rows(columns, rows)) < len(rows):
        raise ValueError(
            f"{columns[0].table} ends in totals, from {columns[0].place(int(rows[size]))} on, "
            "which would count as data; remove those rows, or if they are data, move them up"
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
    """Return the values in these rows, which are all NaN unless they can be added up."""
    with suppress(UnusableColumnError):
        found = (cells if len(rows) == len(cells) else cells.take(rows)).infer()
        if found is not None and found[0] != "date":
            return np.where(np.abs(found[1]) < np.float64(LARGEST_VALUE), found[1], np.nan)
    return np.full(len(rows), np.nan)


def _to_last_number(columns: Sequence[Cells], drawn: Sequence[Floats], rows: Indices) -> int:
    """Count the rows down to the last with a number, in the columns whose draw has any."""
    has_number = np.zeros(len(rows), dtype=bool)
    for cells, own in zip(columns, drawn, strict=True):
        if not np.isnan(own).all():
            has_number |= ~np.isnan(_amounts(cells, rows))
    return len(np.trim_zeros(has_number, "b"))


def _ends(rows: Indices, first: int) -> Indices:
    return np.append(rows[:-LAST_ROWS][:first], rows[-LAST_ROWS:])


def _ends_beyond_range(x: Floats) -> bool:
    first, last = x[:-LAST_ROWS], x[-LAST_ROWS:]
    within = (last >= np.fmin.reduce(first)) & (last <= np.fmax.reduce(first))
    return not (within | np.isnan(last)).all()


def _with_total(columns: Iterable[Floats], size: int, row: int) -> Iterator[Floats]:
    """Yield the values in each column's first rows and then that in `row`, where it has both."""
    for x in columns:
        if not np.isnan(x[row]) and (present := ~np.isnan(x[:size])).any():
            yield np.append(x[:size][present], x[row]).astype(float, copy=False)


def _is_clear_sum(x: Floats) -> bool:
    values, total = x[:-1], x[-1]
    if values.min() <= total <= values.max() or np.count_nonzero(values) < SUMMANDS:
        return False
    largest = np.abs(values).max()
    return _is_sum(x) and bool(abs(total) > min(FEW_UNITS * _last_digit(values), BEYOND * largest))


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
