"""What an estimate is made from: read from tables, and checked."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ...data.arrays import Floats, Mask
from ...data.frames import column_names
from ...data.weights import WeightPair, normalised, split_pair
from ...tables.cells import Cells
from ...tables.columns import Column
from ...tables.margins import Margins
from ...tables.samples import SAMPLES, Samples
from ...weighting.settings import RobustSettings
from ..clusters import GivenLabels, Labels, without_columns
from .outcomes import MAX_GROUPS, Outcome, check_not_a_feature, paired, read_outcomes
from .sampling import Sampling


@dataclass(frozen=True)
class Groups:
    """A column's levels by their encoded values, and its values in each sample that has it."""

    label: Hashable
    levels: dict[float, Any]
    values: dict[int, Floats]

    @classmethod
    def read(cls, cells: dict[int, Cells], weights: Sequence[Floats]) -> Groups:
        """Find the levels of the rows whose weight is not 0. A missing value is in no group."""
        column, encoded = Column.learn(list(cells.values()), [np.sign(weights[i]) for i in cells])
        values = {
            i: np.where(weights[i] > 0, x, np.nan) for i, x in zip(cells, encoded, strict=True)
        }
        found = np.unique(np.concatenate(list(values.values())))
        found = found[~np.isnan(found)]
        if not 0 < len(found) <= MAX_GROUPS:
            raise ValueError(
                f"by names {column.label!r}, which has {len(found):,} values, but there must be "
                f"from 1 to {MAX_GROUPS} groups; put its values in bands"
            )
        order = [x for x in column.level_order(cells.values()) if x in found] or found.tolist()
        levels = {x: _level(column, x, cells, values) for x in order}
        is_ordered = any(x.ordered_levels for x in cells.values())
        # Categories sort as text, even those of numbers.
        if not is_ordered and all(isinstance(level, Real) for level in levels.values()):
            levels = dict(sorted(levels.items(), key=lambda item: item[1]))
        return cls(column.label, levels, values)

    def members(self, progress: bool) -> Iterator[dict[int, Mask]]:
        """Yield which rows of each sample are in each group."""
        for value in tqdm(self.levels, "Groups", unit="group", disable=not progress):
            yield {side: x == value for side, x in self.values.items()}


@dataclass(frozen=True)
class Study:
    """Both samples, how they were drawn, and the outcomes of side 1, or for an effect of both.

    `is_list` says that the result is a table, even of one outcome.
    """

    samples: Samples
    outcomes: Sequence[Outcome]
    sampling: Sampling
    groups: Groups | None
    is_list: bool

    @classmethod
    def of(
        cls,
        samples: Samples,
        cells: Mapping[int, Sequence[Cells]],
        labels: tuple[Labels, Labels],
        by: dict[int, Cells],
        weighted: Sequence[bool],
        is_list: bool = False,
    ) -> Study:
        """Take the cells of the outcomes and groups, and which samples came with weights."""
        groups = Groups.read(by, samples.weights) if by else None
        outcomes = [x for own in paired(cells) for x in Outcome.all_in(own, samples.weights)]
        for side in cells:
            for outcome in outcomes:
                check_not_a_feature(outcome, samples, side)
        sampling, weights = Sampling.of(samples, *labels, is_effect=0 in cells), samples.weights
        if not samples.counted and not all(weighted):  # Their scale must not outweigh the other's.
            weights = [normalised(w) * np.count_nonzero(w) for w in weights]
        samples = samples._replace(weights=weights, clusters=sampling.clusters.codes)
        is_list = is_list or len(outcomes) > 1 or outcomes[0].is_level
        return cls(samples, outcomes, sampling, groups, is_list)

    def parts(self) -> Iterator[Study]:
        """Yield a study of each set of outcomes that are missing in the same rows.

        Weights for only the rows that have every outcome would be wrong for one whose answer
        decides who is asked another.
        """
        sets: dict[bytes, list[Outcome]] = {}
        for outcome in self.outcomes:
            is_missing = np.isnan(np.concatenate(list(outcome.values.values())))
            sets.setdefault(is_missing.tobytes(), []).append(outcome)
        for outcomes in sets.values():
            y = {i: np.column_stack([x.values[i] for x in outcomes]) for i in outcomes[0].values}
            samples = self.samples._replace(outcomes=(y.get(0), y[1]))
            yield replace(self, samples=samples, outcomes=outcomes)

    def within(self, members: Sequence[Mask]) -> Study:
        """Return the study of a group, given which rows of each sample are in it.

        A stratified sample keeps its other rows at weight 0, since how many of a stratum's rows
        fall in the group is a matter of chance.
        """
        rows = [
            np.flatnonzero(own) if strata is None else np.arange(len(own))
            for own, strata in zip(members, self.sampling.strata.codes, strict=True)
        ]
        sampling, old = self.sampling.take(rows), self.samples
        samples = old._replace(
            values=[old.values[i][rows[i]] for i in (0, 1)],
            weights=[(old.weights[i] * members[i])[rows[i]] for i in (0, 1)],
            clusters=sampling.clusters.codes,
            outcomes=[y if y is None else y[i] for y, i in zip(old.outcomes, rows, strict=True)],
        )
        outcomes = [
            replace(x, values={i: y[rows[i]] for i, y in x.values.items()}) for x in self.outcomes
        ]
        return replace(self, samples=samples, outcomes=outcomes, sampling=sampling)


def read_tables(
    given: tuple[Any, Any],
    given_outcomes: dict[int, tuple[str, Any]],
    sample_weight: WeightPair | None,
    given_clusters: GivenLabels | None,
    given_strata: GivenLabels | None,
    by: Hashable | None,
    settings: RobustSettings,
) -> Study:
    """Part the tables into features and the rest. An outcome comes with its argument's name."""
    has_margins = isinstance(given[0], Margins) and 0 not in given_outcomes
    tables = [
        pd.DataFrame() if has_margins else settings.reading.table("numerator", given[0]),
        settings.reading.table("denominator", given[1]),
    ]
    outcomes, others, is_list = {}, [], False
    for side, own in given_outcomes.items():
        outcomes[side], columns, is_list = read_outcomes(*own, SAMPLES[side], tables[side])
        others += columns
    clusters = Labels.read("clusters", given_clusters, tables)
    strata = Labels.read("strata", given_strata, tables)
    cells = {} if by is None else _cells_of_groups(by, tables, list(outcomes), others)

    if has_margins:
        p, q = given[0], tables[1]
    else:
        others += [*clusters.columns, *strata.columns, *([by] if len(cells) == 1 else [])]
        p, q = (without_columns(SAMPLES[i], tables[i], others) for i in (0, 1))
    samples = settings.reading.pair(p, q, sample_weight)
    weighted = [weights is not None for weights in split_pair(sample_weight)]
    return Study.of(samples, outcomes, (clusters, strata), cells, weighted, is_list)


def _cells_of_groups(
    by: Hashable, tables: Sequence[Any], needed: Sequence[int], outcomes: Sequence[Hashable]
) -> dict[int, Cells]:
    if not isinstance(by, str | int):
        raise TypeError(f"by must be one column's name, not a {type(by).__name__}")
    if by in outcomes:
        raise ValueError(f"by is {by!r}, which is the outcome; choose another column")
    sides = [i for i in (0, 1) if by in (column_names(SAMPLES[i], tables[i]) or ())]
    if lacking := [i for i in needed if i not in sides]:
        raise ValueError(f"by is {by!r}, but the {SAMPLES[lacking[0]]} has no such column")
    return {i: Cells(SAMPLES[i], by, tables[i][by]) for i in sides}


def _level(column: Column, value: float, cells: dict[int, Cells], values: dict[int, Floats]) -> Any:
    """Return a level as the tables have it: a number as a number, and text in its main spelling."""
    side = next(side for side, x in values.items() if value in x)
    row, data = int(np.argmax(values[side] == value)), cells[side].data
    cell = data.iloc[row] if isinstance(data, pd.Series) else cells[side].text()[row].as_py()
    return column.levels[int(value)] if column.levels and isinstance(cell, str) else cell
