"""Reading outcomes, and keeping them out of the features."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Rows
from ...data.frames import as_pandas, column_names, one_per_row
from ...tables.cells import Cells, table_cells
from ...tables.columns import Column
from ...tables.samples import SAMPLES, Samples
from ...tables.totals import check_no_totals

#: What results call an outcome that came without a name.
UNNAMED = "outcome"
#: A column with more values than this is a measurement, and makes no groups or levels.
MAX_GROUPS = 200


@dataclass(frozen=True, eq=False)
class Outcome:
    """A number, or the indicator of a level, in each sample that has it. NaN is a missing one.

    Its `limits`, and whether it has any value between them, are those of all the groups together.
    """

    label: Hashable
    values: Mapping[int, Floats]
    limits: tuple[float, float]
    is_binary: bool
    is_level: bool

    @classmethod
    def of(cls, label: Hashable, values: Mapping[int, Floats], is_level: bool) -> Outcome:
        """Find the limits. An outcome that is always 0, or always 1, is a yes or no."""
        if empty := [SAMPLES[side] for side, y in values.items() if np.isnan(y).all()]:
            raise ValueError(f"the outcome {label!r} is missing in every row of the {empty[0]}")
        y = np.concatenate(list(values.values()))
        least, most = float(np.nanmin(y)), float(np.nanmax(y))
        if least == most and least in (0, 1):
            least, most = 0.0, 1.0
        is_binary = least < most and not np.any((y > least) & (y < most))
        return cls(label, values, (least, most), is_binary, is_level)

    @classmethod
    def all_in(cls, cells: Mapping[int, Cells], weights: Sequence[Floats]) -> Iterator[Outcome]:
        """Yield a column's outcome, or one for each level of a category other than yes and no."""
        label, repeats = cells[1].label, [np.sign(weights[side]) for side in cells]
        # A row of weight 0 is absent, whatever its cell holds.
        present = [x.take(np.flatnonzero(weights[side])) for side, x in cells.items()]
        column, values = Column.learn(present, [own[own > 0] for own in repeats])
        if column.kind == "category" and all(map(_is_yes_or_no, present)):
            column, values = Column(label), [x.read("number") for x in present]
        if column.kind not in ("number", "category") or column.width > MAX_GROUPS:
            raise ValueError(
                f"the outcome {label!r} must hold numbers, or a category of at most {MAX_GROUPS} "
                "levels; count dates and durations in days, and merge rare levels"
            )
        whole = {side: np.full(len(weights[side]), np.nan) for side in cells}
        for side, own in zip(cells, values, strict=True):
            whole[side][weights[side] > 0] = own
        if column.kind == "number":
            yield cls.of(label, whole, is_level=False)
        for k in column.level_order(cells.values()):
            marks = {side: np.where(x >= 0, x == k, np.nan) for side, x in whole.items()}
            yield cls.of(column.outputs[k], marks, is_level=True)


def _is_yes_or_no(cells: Cells) -> bool:
    with suppress(ValueError):
        values = cells.read("number")
        return bool(np.isin(values[~np.isnan(values)], (0, 1)).all())
    return False


def read_outcomes(
    argument: str, given: Any, sample: str, table: Rows
) -> tuple[list[Cells], list[Hashable], bool]:
    """Return each outcome's cells, the table's columns among them, and whether a list was given."""
    names, given = column_names(sample, table) or (), as_pandas(argument, given)
    is_list = isinstance(given, list | tuple) and all(isinstance(x, str) for x in given)
    is_list = is_list and (len(given) != len(table) or any(x in names for x in given))
    if isinstance(given, pd.DataFrame) and given.shape[1] > 1:
        is_list, given = True, [series for _, series in given.items()]
    if is_list and not len(given):
        raise ValueError(f"{argument} is an empty list; name at least one column")
    found = [_read(argument, x, sample, table) for x in (given if is_list else [given])]
    return [cells for cells, _ in found], [x.label for x, is_column in found if is_column], is_list


def _read(argument: str, given: Any, sample: str, table: Rows) -> tuple[Cells, bool]:
    """Read a column's name, or a value for each row. Say whether that is a column of the table."""
    names = column_names(sample, table) or ()
    if isinstance(given, str):
        if given not in names:
            raise ValueError(f"{argument} is {given!r}, but the {sample} has no such column")
        return Cells(sample, given, table[given]), True
    series = one_per_row(argument, given, f"the {sample}", table)
    label = series.name if isinstance(series.name, str) else None
    is_column = label in names
    if is_column and not np.array_equal(_comparable(table[label]), _comparable(series), True):
        if _determines(table[label], _comparable(series)):
            raise ValueError(
                f"{argument} is named {label!r}, as is a column of the {sample} that it seems to "
                "be made from; leave that column out, or rename one of them if it is a feature"
            )
        label, is_column = None, False  # Arithmetic on a series keeps its name.
    cells = Cells(argument, label or UNNAMED, series)
    if not is_column:
        check_no_totals([*table_cells(sample, table), cells], np.arange(len(table)))
    return cells, is_column


def _comparable(series: Any) -> Floats:
    """Return a series' numbers, or else its levels' positions."""
    with suppress(ValueError):
        return Cells("", "", series).read("number").astype(float, copy=False)
    return np.asarray(pd.factorize(series.astype(str), sort=True)[0], dtype=float)


def _determines(column: Any, values: Floats) -> bool:
    """Whether the values are a column's recoded, or in its order, as its logarithms are."""
    codes = pd.factorize(column, sort=True)[0]
    rows = np.flatnonzero((codes >= 0) & np.isfinite(values))
    rows = rows[np.argsort(codes[rows])]
    steps, are_tied = np.diff(values[rows]), np.diff(codes[rows]) == 0
    if steps[are_tied].any():
        return False
    return bool(2 * are_tied.sum() > len(steps) or (steps >= 0).all() or (steps <= 0).all())


def paired(cells: Mapping[int, Sequence[Cells]]) -> list[dict[int, Cells]]:
    """Return each outcome's cells by sample. They go by name if both have the same, or by order."""
    labels: dict[int, Collection[Hashable]] = {i: [x.label for x in cells[i]] for i in cells}
    if any(len(set(own)) < len(own) for own in labels.values()):
        raise ValueError(f"each outcome needs a name of its own, but they are {labels[1]}")
    if len(labels.get(0, labels[1])) != len(labels[1]):
        raise ValueError(f"the samples' outcomes must pair up, but are {labels[0]} and {labels[1]}")
    if all(set(own) == set(labels[1]) for own in labels.values()):
        return [{i: x for i in cells for x in cells[i] if x.label == own} for own in labels[1]]
    return [dict(zip(cells, pair, strict=True)) for pair in zip(*cells.values(), strict=True)]


def check_not_a_feature(outcome: Outcome, samples: Samples, side: int) -> None:
    """Refuse a feature that is the outcome under another name. Matching it would hide an effect."""
    present = ~np.isnan(outcome.values[side])
    values, x = outcome.values[side][present], samples.values[side]
    if values.min() == values.max():  # A constant equals a constant column by coincidence.
        return
    is_first = values == values[0]
    is_binary = np.ptp(values[~is_first]) == 0
    for j, column in enumerate(samples.encoding.columns):
        cells = x[present, j]
        if is_binary:  # Any two codes or levels may stand for its two values.
            first, other = cells[is_first], cells[~is_first]
            is_same = np.ptp(first) == np.ptp(other) == 0 and first[0] != other[0]
        else:
            is_same = column.kind == "number" and np.array_equal(cells, values)
        if is_same:
            raise ValueError(
                f"column {column.label!r} of the {SAMPLES[side]} equals the outcome "
                f"{outcome.label!r}, which must not be a feature; leave that column out of both"
            )
