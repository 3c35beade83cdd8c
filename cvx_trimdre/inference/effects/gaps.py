"""What missing cells mean: a hidden value that still acts, or a question that was skipped."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import betainc

from ...data.arrays import Floats, Indices
from ...data.rounding import SHARE_ROUNDING
from ...tables.encoding import Encoding
from ...tables.samples import SAMPLES
from ...tables.table import Table, moments, zero_for_missing
from ..arguments import LEAST_ROWS, InsufficientDataError

#: Rows of each sample that are enough to show what decides whether a cell is missing.
DRAWN_ROWS = 5000
#: For each column with missing cells, this many others are tried: the most correlated.
TRIED = 20
#: A column with no more values than this is tried as a category.
FEW_VALUES = 20
#: Rows were not asked if under this share of the answers come from rows like them.
STRAY_ANSWERS = 0.01
#: A level must have so many missing cells that chance would give them this seldom.
CHANCE = 1e-3
#: Values that nothing predicts may be this share of a sample, which moves a mean but little.
UNPREDICTED = 0.05
#: The outcome depends on whether a cell is missing from this many standard errors (p = 0.001).
TELLING = 3.3


def skipped_shares(encoding: Encoding, tables: Sequence[Table]) -> dict[int, float]:
    """Return each column that has missing cells, and the share of those that another one decides.

    That is the share that lies where the other column leaves next to no row with an answer.
    Where all answers agree, as for a box that is ticked or left blank, no cell hides anything.
    """
    columns = np.flatnonzero(np.any([np.isnan(x.values.sum(axis=0)) for x in tables], axis=0))
    drawn = [table.draw(DRAWN_ROWS) for table in tables if not table.exact]
    x = np.vstack([table.values for table in drawn])
    weights = np.concatenate([table.weights * table.size for table in drawn])
    mean, variance = moments(x, weights)
    z = zero_for_missing((x - mean) / np.sqrt(np.where(variance > 0, variance, np.inf)))
    closeness = np.abs(np.isnan(x[:, columns]).T * weights @ z)
    closeness[:, encoding.categories] = np.inf  # The positions of levels have no order.

    @cache
    def places(k: int) -> Indices:
        return np.unique(x[:, k], return_inverse=True)[1]

    shares = {}
    for j, own in zip(columns.tolist(), closeness, strict=True):
        is_gap = np.isnan(x[:, j])
        shares[j] = 0.0 if len(np.unique(x[~is_gap, j])) > 1 else 1.0
        for k in np.argsort(-own, kind="stable")[:TRIED].tolist():
            known = weights * ~np.isnan(x[:, k])
            gaps, answers = (
                np.bincount(places(k), known * y).astype(float) for y in (is_gap, ~is_gap)
            )
            if gaps.any() and answers.any():
                is_ordered = len(gaps) > FEW_VALUES and k not in encoding.categories
                decided = _at_an_end(gaps, answers) if is_ordered else _in_levels(gaps, answers)
                shares[j] = max(shares[j], decided / float(weights @ is_gap))
    return shares


def require_answers(encoding: Encoding, tables: Sequence[Table], hidden: Sequence[int]) -> None:
    """Refuse hidden values that only one sample lacks throughout a level. Nothing predicts them."""
    if not hidden or tables[0].exact:
        return
    drawn = [table.draw(DRAWN_ROWS) for table in tables]
    gaps = [np.isnan(x.values[:, list(hidden)]) for x in drawn]
    least = np.array([[max(UNPREDICTED, LEAST_ROWS / x.size)] for x in drawn])
    for k, column in enumerate(encoding.columns):
        levels = np.unique(np.concatenate([x.values[:, k] for x in drawn]))
        levels = levels[~np.isnan(levels)]
        if len(levels) > (FEW_VALUES if column.levels else 2):  # A line reaches a number's others.
            continue
        for level in levels.tolist():
            members = [x.weights * (x.values[:, k] == level) for x in drawn]
            shares = np.array([[rows.sum()] for rows in members])
            lacking = np.array([rows @ own for rows, own in zip(members, gaps, strict=True)])
            is_empty = (lacking >= (1 - STRAY_ANSWERS) * shares) & (lacking > least)
            for side, j in np.argwhere(is_empty & (lacking < shares / 2)[::-1]).tolist():
                name = column.levels[int(level)] if column.levels else column.format(level)
                raise InsufficientDataError(
                    f"there is no honest interval: column {encoding.columns[hidden[j]].label!r} is "
                    f"empty in the {SAMPLES[side]} where {column.name}={name}, so those rows "
                    "cannot be matched in it; leave out that column, or that level in both samples"
                )


def _at_an_end(gaps: Floats, answers: Floats) -> float:
    """Return the missing cells beyond the answers' range, given both at each value in order."""
    below = answers.cumsum() / answers.sum()
    above = 1 - below + answers / answers.sum()
    return float(gaps @ (np.minimum(below, above) <= STRAY_ANSWERS))


def _in_levels(gaps: Floats, answers: Floats) -> float:
    """Return the missing cells in levels that have next to no answers, though they should."""
    share = gaps.sum() / (gaps.sum() + answers.sum())
    is_unlikely = betainc(gaps, answers + 1, share) < CHANCE
    is_unasked = answers / answers.sum() <= STRAY_ANSWERS * gaps / gaps.sum() / (1 - STRAY_ANSWERS)
    return float(gaps @ (is_unlikely & is_unasked))


def telling_columns(table: Table, columns: Sequence[int], residuals: Floats) -> tuple[int, ...]:
    """Return the columns whose rows with a missing cell have other outcomes than predicted."""
    found, errors = [], residuals - table.weights @ residuals
    counts = table.weights * table.size if table.counted else np.ones(len(table))
    for j in columns:
        is_gap = np.isnan(table.values[:, j])
        share = table.weights @ is_gap
        if not 0 < share < 1 - SHARE_ROUNDING:
            continue
        contrast = table.weights * (is_gap - share)
        # A few rows may happen to agree with each other, so their variance is at least the rest's.
        squares = contrast**2 / counts
        variance = max(squares @ errors**2, squares.sum() * (table.weights @ errors**2))
        if (contrast @ errors) ** 2 > TELLING**2 * variance:
            found.append(j)
    return tuple(found)
