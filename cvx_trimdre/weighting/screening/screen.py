"""A fitted screen: the rule by which any row, old or new, is an outlier or not."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Indices, Mask
from ...tables.encoding import Encoding
from ...tables.table import map_blocks, with_row
from ..matrices import chosen_columns
from .fences import Region, in_regions

#: The reason of a row that is not an outlier.
KEPT = -1


class Limit(NamedTuple):
    """An upper limit on a score of several columns: along an axis, or the distance under several.

    With ``z = (x[columns] − centre) @ axes``, the score is z for a vector and ‖z‖ for a matrix.
    """

    columns: Indices
    centre: Floats
    axes: Floats
    limit: float = np.inf
    #: Whether the fitted rows beyond it were mostly the denominator's.
    of_denominator: bool = False

    def scores(self, x: Floats) -> Floats:
        """Return each row's score, and NaN if it lacks one of the columns."""

        def scores(rows: slice) -> Floats:
            centred = with_row(np.subtract, chosen_columns(x[rows], self.columns), self.centre)
            z = centred @ self.axes
            return np.asarray(z if z.ndim == 1 else np.sqrt(np.einsum("ij,ij->i", z, z)))

        return np.concatenate([np.zeros(0), *map_blocks(scores, x)])


@dataclass(frozen=True)
class Screen:
    """Everything beyond a column's fence is an outlier, unless it lies in a region that is kept."""

    #: Each input column's fence. That of a category holds the positions of its levels.
    low: Floats
    high: Floats
    #: The far regions that are kept.
    regions: tuple[Region, ...] = ()
    #: A column, and the positions of its levels that are set aside.
    levels: tuple[tuple[int, Floats], ...] = ()
    #: The columns whose values are noise in the rows that are far in several.
    scattered: tuple[int, ...] = ()
    limits: tuple[Limit, ...] = ()
    #: Further values that are kept, though no fitted row need have had them.
    leeway: tuple[Region, ...] = ()
    #: The regions of each sample's outliers, which have no leeway.
    numerator_aside: tuple[Region, ...] = ()
    denominator_aside: tuple[Region, ...] = ()

    def far(self, x: Floats) -> Mask:
        """Mark the cells beyond a fence."""
        return (x < self.low) | (x > self.high)

    def outside(self, x: Floats) -> Mask:
        """Mark the cells that are far, and in no region that is kept."""
        aside = in_regions(x, self.numerator_aside + self.denominator_aside)
        return self.far(x) & ~in_regions(x, self.regions) & (aside | ~in_regions(x, self.leeway))

    def far_in_several(self, x: Floats) -> Mask:
        return np.asarray(self.far(x).sum(axis=1) > 1)

    def unusual(self, x: Floats) -> Indices:
        """Return the rows that have a far or a missing cell."""

        def found(rows: slice) -> Indices:
            ordinary = with_row(np.greater_equal, x[rows], self.low)
            ordinary &= with_row(np.less_equal, x[rows], self.high)
            if ordinary.flags.f_contiguous:  # As frames are. Each layout has its quick way.
                return np.asarray(rows.start + np.flatnonzero(~ordinary.all(axis=1)))
            return np.asarray(rows.start + np.unique(np.flatnonzero(~ordinary) // x.shape[1]))

        return np.concatenate([np.zeros(0, dtype=np.intp), *map_blocks(found, x)])

    def values(self, x: Floats, raw: Collection[Region] = ()) -> Floats:
        """Return x with far values moved to the fence, except in the `raw` tails.

        Detached values and scattered noise say nothing about ordinary rows, and count as missing.
        """
        rows = self.unusual(x)
        if not len(rows):
            return x
        cells = x[rows]
        moved, far = cells.clip(self.low, self.high), np.flatnonzero(self.far(cells).any(axis=0))
        for region in (x for x in self.leeway + self.regions if x.column in far):
            held, j = region.holds(cells), region.column
            if not region.is_tail:
                moved[held, j] = np.nan
            elif region in raw:
                moved[held, j] = cells[held, j]
            else:
                moved[held, j] = cells[held, j].clip(self.low[j], self.high[j])
        if self.scattered:
            noisy = np.flatnonzero(self.far_in_several(cells))
            moved[np.ix_(noisy, np.array(self.scattered))] = np.nan
        x = x.copy()
        x[rows] = moved
        return x

    def term_values(self, x: Floats) -> Floats:
        """Return the values of which terms are functions, which scattered rows keep.

        Such rows may be honest, and a term is bounded, so that noise does it little harm.
        """
        return replace(self, scattered=()).values(x)

    def reasons(self, x: Floats, unusual: Indices | None = None) -> Indices:
        """Return each row's first reason to be an outlier, as a place in `describe`, or KEPT."""
        d, rows = len(self.low), self.unusual(x) if unusual is None else unusual
        reasons = np.full(len(x), KEPT)
        for i, limit in reversed(list(enumerate(self.limits))):
            beyond = limit.scores(x) > limit.limit
            beyond[rows] = limit.scores(self.values(x[rows])) > limit.limit
            reasons[beyond] = d + i
        far = self.outside(x[rows])
        reasons[rows] = np.where(far.any(axis=1), far.argmax(axis=1), reasons[rows])
        for column, positions in self.levels:
            reasons[np.isin(x[:, column], positions)] = column
        return reasons

    def is_outlier(self, x: Floats) -> Mask:
        return np.asarray(self.reasons(x) != KEPT)

    def like_denominators(self, x: Floats, reasons: Indices) -> Mask:
        """Mark the outliers whose reason is that of the denominator's own."""
        limits = np.array([x.of_denominator for x in self.limits], dtype=bool)
        marks = np.hstack([in_regions(x, self.denominator_aside), np.tile(limits, (len(x), 1))])
        return np.asarray(marks[np.arange(len(x)), reasons])

    def describe(self, encoding: Encoding) -> Iterator[str]:
        """Yield the words for each reason."""
        for j, column in enumerate(encoding.columns):
            low, high = column.format(self.low[j]), column.format(self.high[j])
            kept = " and its subgroups" if any(x.column == j for x in self.regions) else ""
            if column.kind == "category":
                yield f"{column.name} at a level that one sample lacks"
            elif low == high:
                yield f"{column.name} other than {high}"
            else:
                yield f"{column.name} outside [{low}, {high}]{kept}"
        for limit in self.limits:
            yield "log ratio far from the rest" if limit.axes.ndim == 1 else "unusual combination"
