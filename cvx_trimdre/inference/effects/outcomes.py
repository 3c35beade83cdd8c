"""Reading an outcome, and keeping it out of the features."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Mask, Rows
from ...data.frames import column_names, one_per_row
from ...data.rounding import SINGLE_EPSILON
from ...data.validation import LARGEST_VALUE
from ...tables.cells import Cells, table_cells
from ...tables.samples import SAMPLES, Samples
from ...tables.totals import check_no_totals
from .codes import FarCodeError, far_codes


class Outcome(NamedTuple):
    """The argument that gave an outcome, its values, its name, and whether its table has it."""

    argument: str
    values: Floats
    label: str | None
    is_column: bool

    @classmethod
    def read(cls, argument: str, given: Any, sample: str, table: Rows) -> Outcome:
        """Read a column's name, or one number for each row of the sample's table."""
        if isinstance(given, str):
            if given not in (column_names(sample, table) or ()):
                raise ValueError(f"{argument} is {given!r}, but the {sample} has no such column")
            given = table[given]
        cells = one_per_row(argument, given, f"the {sample}", table)
        label = cells.name if isinstance(cells.name, str) else None
        values = _numbers(argument, cells)
        is_column = label in (column_names(sample, table) or ())
        if is_column and not _holds(table[label], values):
            if _determines(table[label], values):
                raise ValueError(
                    f"{argument} is named {label!r}, as is a column of the {sample} that it seems "
                    "to be made from; leave that column out, or rename one of them if it is a "
                    "feature"
                )
            label, is_column = None, False  # Arithmetic on a series keeps its name.
        own = [] if is_column else [Cells(sample, label, values)]
        check_no_totals([*table_cells(sample, table), *own], np.arange(len(table)))
        return cls(argument, values, label, is_column)

    def check_complete(self, present: Mask) -> None:
        """Refuse a missing or infinite value in the rows whose weight is not 0."""
        faults = {
            "missing": np.isnan(self.values),
            "infinite or too large": np.abs(self.values) > LARGEST_VALUE,
        }
        name = self.argument if self.label is None else f"{self.argument} {self.label!r}"
        for fault, found in faults.items():
            if len(rows := np.flatnonzero(found & present)):
                raise ValueError(
                    f"{name} is {fault} in {len(rows):,} of {len(found):,} rows, first at row "
                    f"{rows[0]}; drop those rows or fill them in"
                )


def _numbers(argument: str, series: Any) -> Floats:
    """Return numbers, or yes and no as 1 and 0, with NaN for missing cells."""
    label = series.name if isinstance(series.name, str) else "outcome"
    return Cells(argument, label, series).read("number").astype(float, copy=False)


def _holds(column: Any, values: Floats) -> bool:
    try:
        return np.array_equal(_numbers("", column), values, equal_nan=True)
    except ValueError:  # The column is not one of numbers.
        return False


def _determines(column: Any, values: Floats) -> bool:
    """Whether the values are a column's recoded, or in its order, as its logarithms are."""
    codes = pd.factorize(column, sort=True)[0]
    rows = np.flatnonzero((codes >= 0) & np.isfinite(values))
    rows = rows[np.argsort(codes[rows])]
    steps, are_tied = np.diff(values[rows]), np.diff(codes[rows]) == 0
    if steps[are_tied].any():
        return False
    return bool(2 * are_tied.sum() > len(steps) or (steps >= 0).all() or (steps <= 0).all())


def check_no_codes(
    outcomes: Mapping[int, Outcome], counts: Sequence[Floats], real_values: Collection[float]
) -> None:
    """Refuse a far code in the rows that count, unless its value is said to be real."""
    y = np.concatenate([x.values[counts[side] > 0] for side, x in outcomes.items()])
    repeats = np.concatenate([counts[side][counts[side] > 0] for side in outcomes])
    codes = {
        f"{value:.15g}": rows
        for value, rows in far_codes(y, repeats)
        if not np.isclose(value, list(real_values), rtol=SINGLE_EPSILON, atol=0).any()
    }
    if codes:
        found = " and ".join(
            f"{code} in {rows:,} row{'s' * (rows > 1)}" for code, rows in codes.items()
        )
        name = "" if outcomes[1].label is None else f" {outcomes[1].label!r}"
        raise FarCodeError(
            f"the outcome{name} is {found}, far from its other values, as a code for an unknown "
            "value would be; drop those rows or fill them in",
            list(codes),
        )


def check_not_a_feature(outcome: Outcome, samples: Samples, side: int) -> None:
    """Refuse a feature that is the outcome under another name. Matching it would hide an effect."""
    present = samples.weights[side] > 0
    values, x = outcome.values[present], samples.values[side]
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
                f"column {column.label!r} of the {SAMPLES[side]} equals {outcome.argument}, and "
                "an outcome must not be a feature; leave that column out of both samples"
            )
