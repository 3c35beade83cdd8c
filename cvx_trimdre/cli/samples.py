"""The input tables as samples: frames with the same columns, and each row's weight and id."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ..data.arrays import Floats, Mask
from .columns import check_usable, read_feature, read_numbers, read_quantity
from .files import TableFile
from .notes import note
from .selection import Selection

#: What becomes of a row with a missing feature.
Missing: TypeAlias = Literal["keep", "drop", "refuse"]


@dataclass(frozen=True)
class Sample:
    """The rows of a table that are used, with their weights.

    `used` and `ids` have an entry for every data row of the file. `outcome` is a series, if the
    table has one.
    """

    frame: Any
    weights: Floats
    used: Mask
    ids: Any = None
    outcome: Any = None


def read_samples(
    tables: Sequence[TableFile],
    selection: Selection,
    missing: Missing,
    counts: bool = False,
    keep_emptied: bool = False,
) -> list[Sample]:
    """Return a sample for each table. `counts` says that the weights count repeated rows.

    A column that is empty in some table is left out, or with `keep_emptied` one that is in all.
    """
    columns = {}
    for name in selection.features(tables):
        series = read_feature(tables, name, selection.is_categorical(name))
        empty = [table.path for table, x in zip(tables, series, strict=True) if x.isna().all()]
        if not empty or (keep_emptied and len(empty) < len(tables)):
            columns[name] = series
        elif selection.columns:
            raise ValueError(f"--columns names {name!r}, which is empty in {empty[0]}")
        else:
            note(f"column {name!r} is empty in {empty[0]}, and is left out")
    if not columns:
        raise ValueError("no column has cells in every table")
    samples = []
    for i, table in enumerate(tables):
        frame = pd.DataFrame({name: series[i] for name, series in columns.items()}, copy=False)
        samples.append(as_sample(table, frame, selection, missing, counts))
    _check_text(tables, samples, counts)
    return samples


def as_sample(
    table: TableFile, frame: Any, selection: Selection, missing: Missing, counts: bool
) -> Sample:
    """Add to a table's features its weights, ids and outcome, and choose the rows to use."""
    weights = np.ones(len(table))
    required = frame[[]] if missing == "keep" else frame
    if selection.weight is not None and selection.weight in table:
        weights = _weights(table, selection.weight, counts)
        required = pd.concat([required, pd.Series(weights, name=selection.weight)], axis=1)
    elif selection.weight is not None:
        note(f"{table.path} has no column {selection.weight!r}, so its rows weigh the same")
    if (outcome := _outcome(table, selection.outcome)) is not None:
        required = pd.concat([required, outcome.where(weights > 0, 0.0)], axis=1)
    used = _complete_rows(table, required, drop=missing == "drop")
    if not weights[used].any():
        raise ValueError(f"every row of {table.path} has weight 0 in column {selection.weight!r}")
    ids = table.text(selection.id) if selection.id is not None and selection.id in table else None
    outcome = None if outcome is None else outcome[used]
    return Sample(frame if used.all() else frame[used], weights[used], used, ids, outcome)


def _outcome(table: TableFile, name: str | None) -> Any:
    """Return a series of numbers, or of yes and no as 1 and 0. An empty column is no outcome."""
    if name is None or name not in table:
        return None
    values = read_quantity(table, name)
    return None if values.isna().all() else values.rename(name)


def _weights(table: TableFile, name: str, counts: bool) -> Floats:
    weights = read_numbers(table, name)
    faults = {"a weight must be at least 0": weights < 0}
    if counts:
        faults["--counts takes whole numbers; leave it out for design weights"] = weights % 1 > 0
    for rule, broken in faults.items():
        if broken.any():
            row = broken.argmax()
            raise ValueError(
                f"{table.path} has {weights[row]} in column {name!r}, data row {row + 1}, "
                f"but {rule}"
            )
    return weights


def _complete_rows(table: TableFile, required: Any, drop: bool) -> Mask:
    """Return the rows that have every required cell. Others are an error, unless dropped."""
    gaps = required.isna()
    complete: Mask = ~gaps.any(axis=1).to_numpy()
    if complete.all() or (drop and complete.any()):
        return complete
    name = gaps.sum().idxmax()
    remedy = "pass --drop-missing to leave such rows out" if complete.any() else "leave it out"
    raise ValueError(
        f"{table.path} has empty or NA cells in column {name!r} ({gaps[name].sum():,} of "
        f"{len(table):,}, first in data row {gaps[name].argmax() + 1}); fill them, or {remedy}"
    )


def _check_text(tables: Sequence[TableFile], samples: Sequence[Sample], counts: bool) -> None:
    """Check the columns that are not numbers in every table, on the rows of positive weight."""
    names = [
        name for name in samples[0].frame if any(x.frame[name].dtype != float for x in samples)
    ]
    frames = [x.frame.loc[x.weights > 0, names] for x in samples]
    weights = [x.weights[x.weights > 0] for x in samples]
    check_usable(tables, frames, weights if counts else [np.ones_like(w) for w in weights])
