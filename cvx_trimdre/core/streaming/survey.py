"""The first pass over lazy rows: it checks them, sums their weights and draws some."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...data.arrays import Floats, Names
from ...data.matrices.blocks import Block
from ...data.matrices.conditioning import condition
from ...data.matrices.matrix import Dense
from ...data.rounding import SUM_ROUNDING
from ...data.validation import LARGEST_VALUE, first_fault
from ...data.weights import weight_faults
from ...regularizer import Regularizer
from ..objective import Objective
from .sketch import DrawnRows, Sketch
from .stream import DRAWN, SPARE, Stream, rows_for

if TYPE_CHECKING:
    from ...data.matrices.partitions import LazyBlocks


class Survey(NamedTuple):
    """Some rows' sketch by weight, each column's largest size, and the first fault among them."""

    sketch: Sketch
    largest: Floats
    fault: str | None

    @property
    def total(self) -> float:
        return float(self.sketch.masses[0] + self.sketch.held.weights.sum())

    @classmethod
    def of(cls, sample: str, names: Names, rate: float, block: Block) -> Survey:
        name, rows, weights = sample.removeprefix("the "), block.rows.block(), block.weights
        largest = np.maximum(rows.max(axis=0), -rows.min(axis=0))
        is_sound = np.all(largest <= LARGEST_VALUE)
        faults = [] if is_sound else [first_fault(name, names, rows, block.start)]
        faults += [
            f"sample_weight for {sample} is {fault} at row {block.start + found.argmax()}; "
            "every weight must be finite and at least 0"
            for fault, found in weight_faults(weights)
            if found.any()
        ]
        if not weights.all():
            largest = np.abs(rows).max(axis=0, where=weights[:, None] > 0, initial=0)
        sketch = Sketch.of(block, weights / weights.mean(), rate, [weights.copy()])
        return cls(sketch, largest, next(iter(faults), None))

    @classmethod
    def merge(cls, parts: Sequence[Survey], size: int) -> Survey:
        return cls(
            Sketch.merge([part.sketch for part in parts], size),
            np.max([part.largest for part in parts], axis=0),
            next((part.fault for part in parts if part.fault), None),
        )


def surveyed(
    samples: Sequence[LazyBlocks], names: Names, nu: float
) -> tuple[Stream, Floats, tuple[Any, Any]]:
    """Return the samples' stream with no penalty, its centre, and the rows' weights."""
    surveys = [checked_survey(blocks, names) for blocks in samples]
    draws = [survey.sketch.draw for survey in surveys]
    a, b = (draw.sample.weights for draw in draws)
    *_, centre, spread = condition(Dense(draws[0].rows), Dense(draws[1].rows), a, b, drawn=True)
    for survey in surveys:  # The denominator has the last word.
        spread = _with_rare_columns(spread, centre, survey)

    def centred(blocks: LazyBlocks, survey: Survey) -> tuple[LazyBlocks, DrawnRows]:
        draw, total = survey.sketch.draw, survey.total
        shift, bound = centre if centre.any() else None, survey.largest + np.abs(centre)
        blocks = replace(blocks, total=total, centre=shift, entry_bound=bound)
        return blocks, DrawnRows(draw.rows - centre, draw.weights / total, draw.multiples)

    (p, p_draw), (q, q_draw) = map(centred, samples, surveys)
    drawn = Objective(p_draw.sample, q_draw.sample, nu, Regularizer(np.zeros(len(centre))), spread)
    stream = Stream(p, q, (p_draw, q_draw), drawn)
    return stream, centre, (p.weights / p.total, q.weights / q.total)


def checked_survey(blocks: LazyBlocks, names: Names) -> Survey:
    """Survey a sample in one pass, and raise for the first fault in its rows or weights."""
    sample, (n, m) = blocks.name, blocks.array.shape
    size = rows_for(DRAWN, m)
    rate = math.inf if n <= size else size / n
    survey: Survey = blocks.reduce(
        partial(Survey.of, sample, names, rate), partial(Survey.merge, size=SPARE * size)
    )
    if survey.fault:
        raise ValueError(survey.fault)
    if survey.total == 0:
        raise ValueError(f"sample_weight for {sample} is zero in every row")
    if survey.total == math.inf:
        raise ValueError(f"sample_weight for {sample} overflows when summed; scale it down")
    return survey


def _with_rare_columns(spread: Floats, centre: Floats, survey: Survey) -> Floats:
    """Give a column that varies only in rows not drawn the root mean square of an indicator."""
    sketch = survey.sketch
    mean = (sketch.moments[0] + sketch.held.weights @ sketch.held.rows) / survey.total
    offset = np.abs(mean - centre)
    rare = np.all(sketch.held.rows == centre, axis=0) & (offset > SUM_ROUNDING * np.abs(centre))
    return np.where(rare, np.sqrt(offset * survey.largest), spread)
