"""What an estimate is made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Mask
from ...tables.samples import Samples
from .sampling import Sampling


class Study(NamedTuple):
    """Both samples, how they were drawn, and the outcome of side 1, or for an effect of both.

    An outcome is 0 in the rows of weight 0.
    """

    samples: Samples
    outcomes: Mapping[int, Floats]
    sampling: Sampling

    def within(self, members: Sequence[Mask]) -> Study:
        """Return the study of a group, given which rows of each sample are in it.

        A stratified sample keeps its other rows at weight 0, since how many of a stratum's rows
        fall in the group is a matter of chance.
        """
        rows = [
            np.flatnonzero(own) if strata is None else np.arange(len(own))
            for own, strata in zip(members, self.sampling.strata.codes, strict=True)
        ]
        sampling = self.sampling.take(rows)
        samples = self.samples._replace(
            clusters=sampling.clusters.codes,
            values=[self.samples.values[i][rows[i]] for i in (0, 1)],
            weights=[(self.samples.weights[i] * members[i])[rows[i]] for i in (0, 1)],
        )
        outcomes = {side: y[rows[side]] for side, y in self.outcomes.items()}
        return Study(samples, outcomes, sampling)
