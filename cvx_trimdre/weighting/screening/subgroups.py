"""The terms that subgroups get in the log ratio, beside the features."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Mask
from ...tables.encoding import Encoding
from ...tables.table import zero_for_missing
from ..thresholds import LEAST_ROWS
from .evidence import Profile, UnusualRows
from .fences import Region
from .screen import Screen


class Slope(NamedTuple):
    """A column's value within a subgroup, held between two limits, less a centre."""

    column: int
    low: float
    high: float
    centre: float


@dataclass(frozen=True)
class Subgroup:
    """The rows in a far region, or with a missing cell in a column, or else far in several.

    Its terms are an indicator, and the slopes.
    """

    name: str
    region: Region | None = None
    missing: int | None = None
    slopes: tuple[Slope, ...] = ()

    def holds(self, screen: Screen, x: Floats) -> Mask:
        if self.region is not None:
            return self.region.holds(x)
        if self.missing is not None:
            return np.isnan(x[:, self.missing])
        return screen.far_in_several(x)

    def terms(self, screen: Screen, x: Floats) -> Iterator[Floats]:
        held = self.holds(screen, x)
        yield held.astype(float)
        for column, low, high, centre in self.slopes:
            yield np.where(held, zero_for_missing(x[:, column].clip(low, high) - centre), 0.0)


def find_subgroups(profile: Profile, screen: Screen) -> tuple[Subgroup, ...]:
    """Return the subgroups that both samples have among their rows that are kept.

    A tail with few rows is left to its column's own term, unless its shares differ beyond chance.
    """
    rows, found = profile.unusual.kept(screen), []
    for subgroup in _candidates(profile.encoding, screen, rows.x):
        shares = rows.shares(partial(subgroup.holds, screen))
        is_tail = subgroup.region is not None and subgroup.region.is_tail
        is_chance = min(shares.rows) < LEAST_ROWS and not shares.dominated(multiple=1)
        if shares.lacked or (is_tail and is_chance):
            continue
        slopes = tuple(_slopes(subgroup, screen, rows)) if subgroup.missing is None else ()
        found.append(replace(subgroup, slopes=slopes))
    return tuple(found)


def _candidates(encoding: Encoding, screen: Screen, x: Floats) -> Iterator[Subgroup]:
    """Yield each subgroup that some row is in."""
    for region in screen.regions:
        column, values = encoding.columns[region.column], x[region.holds(x), region.column]
        if len(values):
            low, high = column.format(values.min()), column.format(values.max())
            where = f"= {low}" if low == high else f"from {low} to {high}"
            yield Subgroup(f"{column.name} {where}", region)
    for j in np.flatnonzero(np.isnan(x).any(axis=0)).tolist():
        yield Subgroup(f"{encoding.columns[j].name} missing", missing=j)
    if screen.scattered:
        yield Subgroup("far in several columns")


def _slopes(subgroup: Subgroup, screen: Screen, rows: UnusualRows) -> Iterator[Slope]:
    """Yield the slopes that weights can match, about the denominator's mean in the subgroup.

    Where the numerator's mean is beyond the denominator's range, a tail gets none, and leaves its
    raw values to the column's own coefficient. Other subgroups' values are held to that range.
    """
    region = subgroup.region
    in_p, in_q = subgroup.holds(screen, rows.x_p), subgroup.holds(screen, rows.x_q)
    for j in screen.scattered if region is None else [region.column]:
        present = in_q & ~np.isnan(rows.x_q[:, j])
        if not present.any() or not np.ptp(values := rows.x_q[present, j]):
            continue
        low, high = float(values.min()), float(values.max())
        centre = float(np.average(values, weights=rows.b[present]))
        if region is not None:
            if low < np.average(rows.x_p[in_p, j], weights=rows.a[in_p]) < high:
                low, high = region.low, region.high
            elif region.is_tail:
                continue
        yield Slope(j, low, high, centre)
