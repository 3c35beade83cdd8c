"""Changes in what only one sample has: new levels, and too many outliers to be strays.

If nothing had changed, k such rows would all fall in a sample with the chance s^k, for that
sample's share s of all rows. These p-values come from that.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...data.arrays import Floats
from ...data.rounding import SOLVED_ROUNDING
from ...data.weights import normalised
from ...tables.encoding import Encoding
from ...tables.samples import Samples
from ...tables.table import Table
from ..outliers import Outliers
from .result import ColumnChange, NewLevel

#: Setting aside more of a sample than this is a change, and not a few outliers.
MOST_OUTLIERS = 0.1
#: That change is put down to the columns with at least this share of the top column's outliers.
BLAMED = 0.5
#: New levels get this share of the allowed false alarms, on top of the main test's.
ERROR_SHARE = 0.1


def far_value_changes(samples: Samples, outliers: Outliers) -> Iterator[tuple[int, ColumnChange]]:
    """Yield the columns behind the outliers of a sample that loses too many rows."""
    columns, shares = samples.encoding.columns, np.zeros((2, len(samples.encoding.columns)))
    for side, rows in enumerate(outliers.rows):
        if rows.any():
            farthest = outliers.farthest_columns(samples.values[side][rows])
            weights = normalised(samples.weights[side])[rows]
            shares[side] = np.bincount(farthest, weights, len(columns))
    sizes = [table.size for table in samples.tables()]
    for own, size in zip(shares, sizes, strict=True):
        if round(own.sum(), 9) > MOST_OUTLIERS:  # Rounding keeps exactly a tenth from passing.
            chance = float((size / sum(sizes)) ** (size * own.sum()))
            for j in np.flatnonzero(own >= BLAMED * own.max()).tolist():
                p, q = shares[:, j].tolist()
                yield j, ColumnChange(columns[j].name, chance, "far values", None, p, q)


def new_levels(encoding: Encoding, p: Table, q: Table) -> Iterator[tuple[int, NewLevel]]:
    """Yield each level that one sample lacks, with its column's position.

    Its p-value adds up the chances of all levels that are as unlikely to fall in one sample.
    """
    found, all_chances = [], []
    for j in encoding.categories:
        rows = np.array([_level_rows(x, j, len(encoding.columns[j].levels)) for x in (p, q)])
        present = rows.sum(axis=1, keepdims=True)
        if not present.all():  # What has changed then is the share missing.
            continue
        chances = (present / present.sum()) ** rows.sum(axis=0)
        all_chances += chances.ravel().tolist()
        for i in np.flatnonzero(np.count_nonzero(rows, axis=0) == 1).tolist():
            found.append((j, i, rows[:, i] / present[:, 0], chances[rows[:, i].argmax(), i]))
    ordered = np.sort(all_chances)
    running = ordered.cumsum()
    for j, i, (own, other), chance in found:
        total = running[ordered.searchsorted(chance * (1 + SOLVED_ROUNDING), "right") - 1]
        column, p_value = encoding.columns[j], min(1.0, float(total) / ERROR_SHARE)
        yield j, NewLevel(column.name, str(column.levels[i]), float(own), float(other), p_value)


def _level_rows(table: Table, column: int, n_levels: int) -> Floats:
    """Return how many rows each level of a category is worth."""
    present = table.values[:, column] >= 0
    codes = table.values[present, column].astype(np.intp)
    return np.asarray(np.bincount(codes, table.weights[present] * table.size, n_levels), float)
