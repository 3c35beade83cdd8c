"""The rows that a comparison reports apart, so that they are not taken for a change."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Indices, Mask
from ..tables.encoding import Encoding
from ..tables.samples import Samples
from ..weighting.diagnostics.summarise import count_set_aside
from ..weighting.plan import SetAside
from ..weighting.screening.fitting import fit_screen, profile_of
from ..weighting.screening.screen import KEPT, Screen
from ..weighting.settings import RobustSettings


class Outliers(NamedTuple):
    """The screen of some `columns`, and each row's reason, as a place in `texts`, or KEPT."""

    columns: list[int]
    screen: Screen | None
    reasons: list[Indices]
    texts: list[str]

    @classmethod
    def find(cls, samples: Samples, lenient: bool) -> Outliers:
        """Screen the columns that vary in both samples.

        A level that one sample lacks is a change, and so is a value that a constant column lacks.
        A screen that is not `lenient` takes more from the larger of two samples that are alike.
        """
        varying = np.all([_varies(table.values) for table in samples.tables()], axis=0)
        columns = np.flatnonzero(varying).tolist()
        if set(columns) <= set(samples.encoding.categories):
            return cls([], None, [np.full(len(x), KEPT) for x in samples.values], [])
        encoding = Encoding(tuple(samples.encoding.columns[j] for j in columns), named=True)
        values = [x if varying.all() else x[:, columns] for x in samples.values]
        profile = profile_of(samples._replace(encoding=encoding, values=values))
        screen = replace(fit_screen(profile, RobustSettings.nu, lenient), levels=())
        reasons = [screen.reasons(x) for x in values]
        return cls(columns, screen, reasons, list(screen.describe(encoding)))

    @property
    def rows(self) -> list[Mask]:
        return [reasons != KEPT for reasons in self.reasons]

    def counts(self, samples: Samples) -> tuple[SetAside, ...]:
        return count_set_aside(self.reasons, self.texts, samples.weights)

    def ends(self, samples: Samples) -> Indices:
        """Say where each of both samples' outliers lies farthest out, relative to the fences.

        That is 2·j for the low end of column j, and 2·j + 1 for its high end. Other rows have −1.
        """
        rows = [own & (w > 0) for own, w in zip(self.rows, samples.weights, strict=True)]
        ends = np.full(sum(map(len, rows)), -1)
        if self.screen is not None:
            x = np.vstack([values[own] for values, own in zip(samples.values, rows, strict=True)])
            x[:, samples.encoding.categories] = np.nan
            low, high = self.screen.low, self.screen.high
            width = np.where(high > low, high - low, 1.0)
            offsets = np.nan_to_num((x[:, self.columns] - (low + high) / 2) / width)
            farthest = np.abs(offsets).argmax(axis=1)
            is_high = offsets[np.arange(len(x)), farthest] > 0
            ends[np.concatenate(rows)] = 2 * np.array(self.columns)[farthest] + is_high
        return ends


def _varies(x: Floats) -> Mask:
    """Mark the columns that have two different values, missing cells aside."""
    return np.asarray(np.fmax.reduce(x) > np.fmin.reduce(x))
