"""Rows that sum up the others, known by what they hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Floats, Indices, Mask
from ..data.validation import LARGEST_VALUE
from ..reporting.documents import listed
from .cells import Cells
from .faults import UnusableColumnError
from .text import matches

#: A last row needs no more than this label.
LABEL = r"(grand )?totals?:?"
#: Any row that has such a cell, or a blank one as SQL's ROLLUP leaves, is tried as a subtotal.
SUBTOTAL = (
    r".*\b((sub)?total[es]?|totaal|sum|(zwischen)?summe|gesamt|ergebnis)\b.*|all|.*[合小][計计]"
)
#: Subtotals show among the first such rows, so that a table with blank cells is not read whole.
FIRST_MARKS = 20
#: With fewer values that are not 0, a row can be their sum by chance.
SUMMANDS = 5
#: Among small whole numbers of both signs, a value that is only just the largest is often their
#: sum by chance. So a sum of under this many units must be this many times as large as any value.
FEW_UNITS, BEYOND = 100, 1.5
#: The sums may share the end of a table with rows of means or counts.
LAST_ROWS = 3
#: About so many rows show at little cost that a last value is within its column's range.
SPREAD_ROWS = 2000
#: A sum may be off by this share through single precision, and by at most the second because
#: the cells were rounded after it was taken.
PRECISION, ROUNDING = 1e-6, 1e-3
#: A mean is often shown with few digits.
MEAN_ROUNDING = 1e-2
IF_DATA = "if they are data, shuffle the rows"


class Totals(NamedTuple):
    """The positions of rows that sum up others, and of rows that go with those but may be data."""

    sure: Indices
    doubtful: Indices


def find_totals(columns: Sequence[Cells], rows: Indices) -> Totals:
    """Find the totals at either end of these rows, and the subtotals between them."""
    drawn = _ends(rows)
    amounts = [x for x in columns if not np.isnan(_amounts(x, drawn)).all()]
    summable = set(amounts)
    texts = [x for x in columns if x not in summable]
    labelled = _marked(texts, rows, SUBTOTAL)
    within = _subtotals(amounts, rows, labelled)
    if not len(within.sure):
        within = _subtotals(amounts, rows, _marked(texts, rows, ""))
    found = [within, *_at_ends(columns, amounts, rows)]
    if len(within.sure):  # They hide a total of all rows, whose column they double.
        found += _at_ends(columns, amounts, np.setdiff1d(rows, within.sure))
    sure, doubtful = (np.unique(np.concatenate(x)) for x in zip(*found, strict=True))
    is_left = ~np.isin(rows, sure)
    large = _large_at_an_end(amounts, rows[is_left], labelled[is_left])
    return Totals(sure, np.setdiff1d(np.union1d(doubtful, large), sure))


def check_no_totals(columns: Sequence[Cells], rows: Indices, weights: Floats | None = None) -> None:
    """Refuse totals, unless they have weight 0. Uneven weights are a column like the others."""
    if weights is not None and np.ptp(weights):
        columns = [*columns, Cells(columns[0].table, "sample_weight", weights)]
    found = np.union1d(*find_totals(columns, rows))
    if weights is not None:
        found = found[weights[found] > 0]
    if len(found):
        places = listed(columns[0].place(row) for row in found.tolist())
        raise ValueError(
            f"{columns[0].table} has totals in {places}, which would count as data; remove those "
            f"rows, or {IF_DATA}"
        )


def _at_ends(columns: Sequence[Cells], amounts: Sequence[Cells], rows: Indices) -> Iterator[Totals]:
    """Yield the totals in the last rows and in the first. Rows beside a sum may be data."""
    size = len(rows) - 1 if _is_labelled(columns, rows) else _count_data_rows(columns, rows)
    last, none = rows[size:], rows[:0]
    yield Totals(last, none) if len(last) == 1 else Totals(none, last)
    # Sorted tables start with their extremes, so among several first rows a sum is often chance.
    if _count_data_rows(amounts, rows[::-1]) == len(rows) - 1:
        yield Totals(rows[:1], none)


def _large_at_an_end(columns: Sequence[Cells], rows: Indices, marked: Mask) -> Indices:
    """Return the marked rows if they stand together at one end, and dwarf a column's others."""
    if np.count_nonzero(np.diff(marked)) == 1:
        for x in (np.abs(np.nan_to_num(_amounts(cells, rows))) for cells in columns):
            others = x[~marked]
            if np.count_nonzero(others) >= SUMMANDS and x[marked].min() > BEYOND * others.max():
                return rows[marked]
    return rows[:0]


def _marked(texts: Sequence[Cells], rows: Indices, pattern: str) -> Mask:
    """Mark the rows in which some cell of text matches."""
    marked = np.zeros(len(rows), dtype=bool)
    for cells in texts:
        with suppress(UnusableColumnError):
            if cells.is_typed:
                continue
            if (found := matches(cells.words.trimmed, pattern)).any() and not found.all():
                marked |= found[cells.words.codes[rows]]
    return marked


def _subtotals(columns: Sequence[Cells], rows: Indices, marked: Mask) -> Totals:
    """Find the marked rows that sum up their groups, then those that sum up groups of groups."""
    sure = rows[:0]
    while marked.any():
        size = np.append(np.flatnonzero(marked), len(rows))[: FIRST_MARKS + 1][-1]
        shown = (x for x in columns if _group_sums(_amounts(x, rows[:size]), marked[:size]).any())
        sums = (_group_sums(_amounts(x, rows), marked) for x in shown)
        is_sum = reduce(np.logical_or, sums, np.zeros_like(marked))
        if not is_sum.any():
            break
        sure = np.union1d(sure, rows[is_sum])
        rows, marked = rows[~is_sum], marked[~is_sum]
    return Totals(sure, rows[marked] if len(sure) else sure)


def _group_sums(x: Floats, marked: Mask) -> Mask:
    """Mark the sums of the rows up to the mark above, or else down to the mark below."""
    above = _sums_of_rows_above(x, marked)
    return above if above.any() else _sums_of_rows_above(x[::-1], marked[::-1])[::-1]


def _sums_of_rows_above(x: Floats, marked: Mask) -> Mask:
    """Mark none unless half of the groups with several values end in sums, and one stands out."""
    groups = marked.cumsum() - marked
    values = np.where(marked, 0.0, np.nan_to_num(x))
    totals, n = x[marked], np.count_nonzero(marked)
    sums, sizes, summands = (np.bincount(groups, w)[:n] for w in (values, ~marked, values != 0))
    is_sum = _is_close(sums, totals, _last_digit(values) * np.sqrt(sizes)) & (sizes > 0)
    found, is_clear = np.zeros_like(marked), is_sum & (summands > 1)
    if summands[is_clear].sum() >= SUMMANDS and np.mean(is_clear[summands > 1]) >= 0.5:
        clear, added = totals[is_clear], values[np.append(summands, 0)[groups] > 1]
        least = min(FEW_UNITS * _last_digit(added), BEYOND * np.abs(added).max())
        stands_out = ((clear < added.min()) | (clear > added.max())) & (np.abs(clear) > least)
        found[marked] = is_sum & stands_out.any()
    return found


def _count_data_rows(columns: Sequence[Cells], rows: Indices) -> int:
    """Return how many of these rows stand above any that sum them up.

    One of the last few does if some value is the sum of its column and outside its range, and at
    least half of its numbers are sums or means. Rows without a number may follow those.
    """
    n = _to_last_number(columns, rows)
    if n <= SUMMANDS:
        return len(rows)
    ends = _ends(rows[:n])
    whole = (_amounts(x, rows[:n]) for x in columns if _ends_beyond_range(_amounts(x, ends)))
    suspects = list(filter(_ends_beyond_range, whole))
    for size in range(n - 1, n - 1 - LAST_ROWS, -1):
        for row in range(size, n):
            tried = filter(_is_sum, _with_total(suspects, size, row))
            if any(_sums_of_rows_above(x, np.arange(len(x)) == len(x) - 1)[-1] for x in tried):
                filled = _with_total((_amounts(x, rows[:n]) for x in columns), size, row)
                if np.mean([_is_sum(x) or _is_mean(x) for x in filled]) >= 0.5:
                    return size
    return len(rows)


def _is_labelled(columns: Sequence[Cells], rows: Indices) -> bool:
    """Whether the last row's first filled cell says "Total", and no other in its column does."""
    with suppress(UnusableColumnError):
        for cells in columns:
            last = cells.take(rows[-1:])
            if not last.is_empty():
                if last.is_typed or not matches(last.words.trimmed, LABEL)[0]:
                    return False
                is_label = matches(cells.words.trimmed, LABEL)[cells.words.codes[rows]]
                return bool(np.count_nonzero(is_label) == 1 < len(rows))
    return False


def _amounts(cells: Cells, rows: Indices) -> Floats:
    """Return the values in these rows, which are all NaN unless they can be added up."""
    with suppress(UnusableColumnError):
        is_whole = len(rows) == len(cells)
        found = (cells if is_whole else cells.take(rows)).infer(("number", "duration"))
        if found is not None and found[0] != "date":
            values = found[1][rows] if is_whole else found[1]
            return np.where(np.abs(values) < np.float64(LARGEST_VALUE), values, np.nan)
    return np.full(len(rows), np.nan)


def _to_last_number(columns: Sequence[Cells], rows: Indices) -> int:
    """Count the rows down to the last with a number."""
    if any(np.isfinite(_amounts(x, rows[-1:])).all() for x in columns):
        return len(rows)
    filled = (x for x in columns if np.isfinite(_amounts(x, _ends(rows))).any())
    counts = (len(np.trim_zeros(np.isfinite(_amounts(x, rows)), "b")) for x in filled)
    return max(counts, default=0)


def _ends(rows: Indices) -> Indices:
    """Return rows from all over the table, and then its last."""
    return np.append(rows[: -LAST_ROWS : len(rows) // SPREAD_ROWS or 1], rows[-LAST_ROWS:])


def _ends_beyond_range(x: Floats) -> bool:
    first, last = x[:-LAST_ROWS], x[-LAST_ROWS:]
    within = (last >= np.fmin.reduce(first)) & (last <= np.fmax.reduce(first))
    return not (within | np.isnan(last)).all()


def _with_total(columns: Iterable[Floats], size: int, row: int) -> Iterator[Floats]:
    """Yield the values in each column's first rows and then that in `row`, where it has both."""
    for x in columns:
        if not np.isnan(x[row]) and (present := ~np.isnan(x[:size])).any():
            yield np.append(x[:size][present], x[row]).astype(float, copy=False)


def _is_sum(x: Floats) -> bool:
    return bool(_is_close(x[:-1].sum(), x[-1], _last_digit(x[:-1]) * np.sqrt(len(x))))


def _is_close(sums: NDArray[Any], totals: Floats, rounding: Floats) -> Mask:
    """Mark the totals that are these sums, of cells whose rounding adds up to this much."""
    size = np.abs(totals)
    return np.asarray(np.abs(sums - totals) <= np.clip(rounding, PRECISION * size, ROUNDING * size))


def _is_mean(x: Floats) -> bool:
    error, size = abs(x[:-1].mean() - x[-1]), abs(x[-1])
    return bool(error <= max(PRECISION * size, min(MEAN_ROUNDING * size, _last_digit(x[-1:]))))


def _last_digit(x: Floats) -> float:
    """Return the unit to which the values are rounded, or 0 if they have over six decimals."""
    return next((10.0**-d for d in range(7) if np.array_equal(x.round(d), x)), 0.0)
