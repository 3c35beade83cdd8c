"""The arguments of an estimate: read from tables, and checked against each other."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Floats
from ...data.frames import column_names
from ...data.weights import WeightPair, normalised, split_pair
from ...tables.cells import Cells
from ...tables.margins import Margins
from ...tables.samples import SAMPLES, Samples, as_table
from ...weighting.settings import RobustSettings
from ..clusters import GivenLabels, Labels, without_columns
from .groups import Groups
from .outcomes import Outcome, check_not_a_feature
from .sampling import Sampling
from .study import Study


@dataclass(frozen=True)
class StudyData:
    """The arguments as they were read. `weighted` says which samples came with weights."""

    samples: Samples
    outcomes: Mapping[int, Outcome]
    clusters: Labels
    strata: Labels
    groups: Groups | None
    weighted: Sequence[bool]


def read_tables(
    given: tuple[Any, Any],
    given_outcomes: dict[int, tuple[str, Any]],
    sample_weight: WeightPair | None,
    given_clusters: GivenLabels | None,
    given_strata: GivenLabels | None,
    by: Hashable | None,
    settings: RobustSettings,
) -> StudyData:
    """Part the tables into features and the rest. An outcome comes with its argument's name."""
    has_margins = isinstance(given[0], Margins) and 0 not in given_outcomes
    tables = [
        pd.DataFrame() if has_margins else as_table("numerator", given[0]),
        as_table("denominator", given[1]),
    ]
    outcomes = {i: Outcome.read(*x, SAMPLES[i], tables[i]) for i, x in given_outcomes.items()}
    clusters = Labels.read("clusters", given_clusters, tables)
    strata = Labels.read("strata", given_strata, tables)
    cells = {} if by is None else _cells_of_groups(by, tables, outcomes)

    if has_margins:
        p, q = given[0], tables[1]
    else:
        others: list[Hashable] = [x.label for x in outcomes.values() if x.is_column]
        others += [*clusters.columns, *strata.columns, *([by] if len(cells) == 1 else [])]
        p, q = (without_columns(SAMPLES[i], tables[i], others) for i in (0, 1))
    samples = settings.reading.pair(p, q, sample_weight)
    groups = Groups.read(cells, samples.weights) if cells else None
    weighted = [weights is not None for weights in split_pair(sample_weight)]
    return StudyData(samples, outcomes, clusters, strata, groups, weighted)


def _cells_of_groups(
    by: Hashable, tables: Sequence[Any], outcomes: Mapping[int, Outcome]
) -> dict[int, Cells]:
    if not isinstance(by, str | int):
        raise TypeError(f"by must be one column's name, not a {type(by).__name__}")
    if any(x.is_column and x.label == by for x in outcomes.values()):
        raise ValueError(f"by is {by!r}, which is the outcome; choose another column")
    sides = [i for i in (0, 1) if by in (column_names(SAMPLES[i], tables[i]) or ())]
    if lacking := [i for i in outcomes if i not in sides]:
        raise ValueError(f"by is {by!r}, but the {SAMPLES[lacking[0]]} has no such column")
    return {i: Cells(SAMPLES[i], by, tables[i][by]) for i in sides}


def checked_study(data: StudyData) -> Study:
    samples, outcomes = data.samples, data.outcomes
    for side, outcome in outcomes.items():
        outcome.check_complete(samples.weights[side] > 0)
        check_not_a_feature(outcome, samples, side)
    sampling = Sampling.of(samples, data.clusters, data.strata, is_effect=0 in outcomes)
    if not samples.counted and not all(data.weighted):  # Their scale must not outweigh the other's.
        samples = samples._replace(weights=[_with_mean_1(w) for w in samples.weights])
    y = {side: np.where(samples.weights[side] > 0, x.values, 0.0) for side, x in outcomes.items()}
    return Study(samples._replace(clusters=sampling.clusters.codes), y, sampling)


def _with_mean_1(weights: Floats) -> Floats:
    return normalised(weights) * np.count_nonzero(weights)
