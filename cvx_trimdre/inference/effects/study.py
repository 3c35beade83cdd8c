"""What an estimate is made from: read from tables, and checked."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Mask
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


@dataclass(frozen=True)
class Study:
    """Both samples, how they were drawn, and the outcome of side 1, or for an effect of both.

    The samples have the outcomes' values too, with 0 in the rows of weight 0.
    """

    samples: Samples
    outcomes: Mapping[int, Outcome]
    sampling: Sampling
    groups: Groups | None

    @classmethod
    def of(
        cls,
        samples: Samples,
        outcomes: Mapping[int, Outcome],
        labels: tuple[Labels, Labels],
        by: dict[int, Cells],
        weighted: Sequence[bool],
    ) -> Study:
        """Take the clusters and strata, the groups' cells, and which samples came with weights."""
        groups = Groups.read(by, samples.weights) if by else None
        y: list[Floats | None] = [None, None]
        for side, outcome in outcomes.items():
            outcome.check_complete(samples.weights[side] > 0)
            check_not_a_feature(outcome, samples, side)
            y[side] = np.where(samples.weights[side] > 0, outcome.values, 0.0)
        sampling, weights = Sampling.of(samples, *labels, is_effect=0 in outcomes), samples.weights
        if not samples.counted and not all(weighted):  # Their scale must not outweigh the other's.
            weights = [normalised(w) * np.count_nonzero(w) for w in weights]
        samples = samples._replace(weights=weights, clusters=sampling.clusters.codes, outcomes=y)
        return cls(samples, outcomes, sampling, groups)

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
        return replace(self, samples=samples, sampling=sampling)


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
    weighted = [weights is not None for weights in split_pair(sample_weight)]
    return Study.of(samples, outcomes, (clusters, strata), cells, weighted)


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
