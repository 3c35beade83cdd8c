"""Changes in what one sample has to itself: new levels, and far values.

If nothing had changed, each such row would fall in a sample with a chance equal to that sample's
share of all rows. These p-values come from that. A cluster's rows fall together, and count as one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import betainc

from ...data.arrays import Floats, Indices, Mask
from ...data.rounding import SOLVED_ROUNDING, TINY
from ...tables.samples import Samples
from ...tables.table import Table
from ...weighting.thresholds import NEGLIGIBLE_SHARE
from .blocks import effective_draws
from .result import ColumnChange, NewLevel

#: Too many in all are put down to the columns with this share of the top column's excess.
BLAMED = 0.5
#: New levels get this share of the allowed false alarms on top of the main test's; far values too.
ERROR_SHARE = 0.1


class Tally(NamedTuple):
    """Each sample's `shares` of m groups, and the independent `draws` behind them: shape (2, m).

    `chances` has the chance that a draw falls in each sample.
    """

    shares: Floats
    draws: Floats
    chances: Floats

    @classmethod
    def of(
        cls, tables: Sequence[Table], groups: Indices, m: int, clusters: Indices | None
    ) -> Tally:
        """Count both samples' rows, given every row's group from 0 to m − 1, or −1 for none."""
        totals, draws, sizes = np.zeros((2, m)), np.zeros((2, m)), np.zeros((2, 2))
        for side, table in enumerate(tables):
            is_member = groups[table.values] >= 0
            rows, weights = table.values[is_member], table.weights[is_member] * table.size
            totals[side] = np.bincount(groups[rows], weights, m)
            squares = np.bincount(groups[rows], weights if table.counted else weights**2, m)
            sizes[:, side] = table.size, effective_draws(table, clusters)
            if clusters is not None:
                shape = m, clusters.max() + 1
                parts = sparse.csr_array((weights, (groups[rows], clusters[rows])), shape)
                squares = parts.power(2).sum(axis=1)
            # Kish's size keeps one heavy row, or one cluster, from counting as many draws.
            draws[side] = np.minimum(totals[side], totals[side] ** 2 / squares.clip(TINY))
        chances = (sizes / sizes.sum(axis=1, keepdims=True)).max(axis=0)
        return cls(totals / sizes[0, :, None], draws, chances)

    def chances_of_many(self) -> Floats:
        """Return the binomial chance of so many draws in each sample, or 1 for a small share."""
        is_many = self.shares.round(9) > NEGLIGIBLE_SHARE  # Rounding keeps exactly 1% from passing.
        chances = betainc(self.draws, self.draws[::-1] + 1, self.chances[:, None])
        return np.where(is_many, chances, 1.0)


def far_value_changes(
    samples: Samples, ends: Indices, tables: Sequence[Table], clusters: Indices | None
) -> Iterator[tuple[int, ColumnChange]]:
    """Yield the columns whose outliers are too many: at one end, or with all the others'.

    `ends` is as `Outliers.ends` returns it.
    """
    if ends.max() < 0:
        return
    d = len(samples.encoding.columns)
    by_end = Tally.of(tables, ends, 2 * d, clusters)
    in_all = Tally.of(tables, ends.clip(None, 0), 1, clusters)
    shares = by_end.shares.reshape(2, d, 2).sum(axis=2)
    excesses = shares - shares[::-1]
    is_blamed = (excesses > 0) & (excesses >= BLAMED * excesses.max(axis=1, keepdims=True))
    alone = by_end.chances_of_many().reshape(2, d, 2).min(axis=2)
    together = np.where(is_blamed, in_all.chances_of_many(), 1.0)
    n_tests = 2 * (2 * (d - len(samples.encoding.categories)) + 1)
    p_values = np.minimum(alone, together).min(axis=0) * n_tests / ERROR_SHARE
    sizes = np.abs(by_end.shares[0] - by_end.shares[1]).reshape(d, 2).max(axis=1)
    for j in np.flatnonzero(p_values < 1).tolist():
        name, p_value = samples.encoding.columns[j].name, float(p_values[j])
        (p, q), size = shares[:, j].tolist(), float(sizes[j])
        yield j, ColumnChange(name, "far values", None, p, q, size, p_value=p_value)


def new_levels(
    samples: Samples, tables: Sequence[Table], clusters: Indices | None
) -> Iterator[tuple[int, NewLevel]]:
    """Yield each level that one sample lacks, with its column's position.

    Its p-value adds up the chances of all levels that are as unlikely to fall in one sample.
    """
    found, all_chances = [], []
    for j in samples.encoding.categories:
        cells = np.concatenate([x[:, j] for x in samples.values])
        present: list[Mask] = [~np.isnan(cells)[x.values] for x in tables]
        if not all(map(np.any, present)):  # What has changed then is the share missing.
            continue
        levels = np.nan_to_num(cells, copy=False, nan=-1).astype(np.intp)
        filled = [x.select(rows) for x, rows in zip(tables, present, strict=True)]
        tally = Tally.of(filled, levels, len(samples.encoding.columns[j].levels), clusters)
        chances = tally.chances[:, None] ** tally.draws.sum(axis=0)
        all_chances += chances.ravel().tolist()
        for i in np.flatnonzero(np.count_nonzero(tally.shares, axis=0) == 1).tolist():
            found.append((j, i, tally.shares[:, i], chances[tally.shares[:, i].argmax(), i]))
    ordered = np.sort(all_chances)
    running = ordered.cumsum()
    for j, i, (own, other), chance in found:
        total = running[ordered.searchsorted(chance * (1 + SOLVED_ROUNDING), "right") - 1]
        column, p_value = samples.encoding.columns[j], min(1.0, float(total) / ERROR_SHARE)
        yield j, NewLevel(column.name, str(column.levels[i]), float(own), float(other), p_value)
