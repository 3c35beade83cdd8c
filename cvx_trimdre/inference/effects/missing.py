"""The checks on imputed values that an estimate needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtri

from ...tables.encoding import Encoding
from ...tables.samples import SAMPLES
from ...tables.table import Table
from ...weighting.influence import Influence
from ...weighting.prepared import Prepared
from ...weighting.thresholds import LEAST_ROWS, NEGLIGIBLE_SHARE, ROUGH_ROWS, SIGNIFICANCE
from ..arguments import InsufficientDataError

#: Values that nothing predicts may be this share of a sample, which moves a mean but little.
UNPREDICTED = 0.05


def require_answers(encoding: Encoding, tables: Sequence[Table], imputed: Sequence[int]) -> None:
    """Refuse values that only one sample lacks throughout a level. Nothing predicts them."""
    if not imputed or len(tables[0]) == 1:  # As for margins.
        return
    drawn = [table.draw(ROUGH_ROWS) for table in tables]
    blanks = [np.isnan(x.values[:, list(imputed)]) for x in drawn]
    least = np.array([[max(UNPREDICTED, LEAST_ROWS / x.size)] for x in drawn])
    for k, column in enumerate(encoding.columns):
        levels = np.unique(np.concatenate([x.values[:, k] for x in drawn]))
        levels = levels[~np.isnan(levels)]
        if len(levels) > (LEAST_ROWS if column.levels else 2):  # A line reaches a number's others.
            continue
        for level in levels.tolist():
            members = [x.weights * (x.values[:, k] == level) for x in drawn]
            shares = np.array([[rows.sum()] for rows in members])
            lacking = np.array([rows @ own for rows, own in zip(members, blanks, strict=True)])
            is_empty = (lacking >= (1 - NEGLIGIBLE_SHARE) * shares) & (lacking > least)
            for side, j in np.argwhere(is_empty & (lacking < shares / 2)[::-1]).tolist():
                name = column.levels[int(level)] if column.levels else column.format(level)
                raise InsufficientDataError(
                    f"there is no honest interval: column {encoding.columns[imputed[j]].label!r} "
                    f"is empty in the {SAMPLES[side]} where {column.name}={name}, so those rows "
                    "cannot be matched in it; leave out that column, or that level in both samples"
                )


def informative_columns(rows: Prepared, influence: Influence) -> Iterator[int]:
    """Yield the imputed columns whose rows with a blank have other outcomes than predicted.

    The weights can match only blanks that both samples have.
    """
    table, outcome = rows.tables[1], rows.samples.outcomes[1]
    if not (columns := set(rows.imputed_columns) - set(rows.one_sided)) or outcome is None:
        return
    errors = np.column_stack([influence.regression(y)[1] for y in outcome[rows.kept[1]].T])
    errors -= table.weights @ errors
    for j in columns:
        is_blank = np.isnan(table.values[:, j])
        contrast = table.weights * (is_blank - table.weights @ is_blank)
        # A few rows may happen to agree with each other, so their variance is at least the rest's.
        squares = contrast**2 / table.counts
        variance = np.maximum(squares @ errors**2, squares.sum() * (table.weights @ errors**2))
        if np.any((contrast @ errors) ** 2 > chdtri(1, SIGNIFICANCE / len(variance)) * variance):
            yield j
