"""The rows that a comparison reports apart, so that they are not taken for a change."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Indices, Mask
from ..tables.encoding import Encoding
from ..tables.samples import Samples
from ..weighting.diagnostics.summarise import count_set_aside
from ..weighting.diagnostics.summary import SetAside
from ..weighting.screening.fitting import find_screen
from ..weighting.screening.screen import KEPT, Screen

#: The share of the numerator that the screen's first fit keeps, as in `RobustDensityRatio`.
NU = 0.9


class Outliers(NamedTuple):
    """The screen of some `columns`, and each row's reason, as a place in `texts`, or KEPT."""

    columns: list[int]
    screen: Screen | None
    reasons: list[Indices]
    texts: list[str]

    @classmethod
    def find(cls, samples: Samples) -> Outliers:
        """Screen the numeric columns that vary in both samples.

        In any other column, a value that one sample lacks is a new level, and so a change.
        """
        p, q = samples.tables()
        varying = _varies(p.values) & _varies(q.values)
        varying[samples.encoding.categories] = False
        columns = np.flatnonzero(varying).tolist()
        if not columns:
            return cls([], None, [np.full(len(x), KEPT) for x in samples.values], [])
        encoding = Encoding(tuple(samples.encoding.columns[j] for j in columns), named=True)
        values = [x if varying.all() else x[:, columns] for x in samples.values]
        screen = find_screen(encoding, *samples._replace(values=values).tables(), NU)
        reasons = [screen.reasons(x) for x in values]
        return cls(columns, screen, reasons, list(screen.describe(encoding)))

    @property
    def rows(self) -> list[Mask]:
        return [reasons != KEPT for reasons in self.reasons]

    def counts(self, samples: Samples) -> tuple[SetAside, ...]:
        return count_set_aside(self.reasons, self.texts, samples.weights)

    def farthest_columns(self, x: Floats) -> Indices:
        """Return the column in which each row lies farthest out, relative to its fence."""
        assert self.screen is not None
        low, high = self.screen.low, self.screen.high
        width = np.where(high > low, high - low, 1.0)
        distances = np.nan_to_num(np.abs(x[:, self.columns] - (low + high) / 2) / width)
        return np.asarray(np.take(self.columns, distances.argmax(axis=1)))


def _varies(x: Floats) -> Mask:
    """Mark the columns that have two different values, missing cells aside."""
    return np.asarray(np.fmax.reduce(x) > np.fmin.reduce(x))
