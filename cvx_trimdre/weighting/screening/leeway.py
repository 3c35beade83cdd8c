"""What rows may have beyond the screen's fences and levels, and still be ordinary.

A fit sees only so much of a tail, and only so many of a category's rare levels. How often its own
rows are the first of their kind says how often new rows will be, as Good and Turing found.

A *lenient* screen gives the fitted rows that leeway too, where only chance has left them to one
sample. No weights can match such rows, and so an estimate's screen is not lenient.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...data.validation import LARGEST_VALUE
from ...tables.levels import UNSEEN
from ..thresholds import FEW_ROWS, SIGNIFICANCE
from .evidence import Profile, Shares
from .fences import JUMP, PADDING, Region
from .screen import Screen

#: A table is heavy-tailed as far as this many of its columns are. Fewer may be faults.
MANY_COLUMNS = 5
#: No table's tails excuse a value that is this many times as far out as its fence, as codes are.
MOST_LEEWAY = 8.0
#: This last share of the way to an honest tail holds more than this share of its rows, even
#: of a Cauchy's, and next to none of a Gaussian's. Half of that allows for chance.
NEAR_FENCE = 0.25
#: Both samples together need this many rows to show a column's tails or levels.
SMALL_TABLE = 50
#: Rare levels are many if they number at least this, and a new row is not unlikely to have one.
MANY_RARE = 3


def with_tails(screen: Screen, profile: Profile, lenient: bool) -> Screen:
    """Let rows extend each tail, but not into the regions that have been set aside."""
    fenced, kept, dropped = profile.fenced, {x[:3] for x in screen.regions}, {}
    for region in (x for x in fenced.regions if x[:3] not in kept):
        for part in screen.regions:  # A tail that was cut short keeps a part.
            if part.column == region.column and region.low <= part.low <= region.high:
                region = _beyond(region, part)
        dropped[region] = profile.unusual.shares(region.holds)
    honest = [x for x, own in dropped.items() if _runs_on(x, own, screen, profile)]
    leeway = _leeway(screen, honest, profile, lenient)
    # Noise puts a few rows of one sample in every tail.
    is_noisy = profile.unusual.shares(lambda x: np.asarray(fenced.far(x).any(axis=1))).dominated(1)
    excused = honest + [x for x, own in dropped.items() if not (is_noisy or own.dominated())]
    aside: tuple[list[Region], list[Region]] = [], []
    for region, shares in dropped.items():
        if lenient and region in excused:
            region = _beyond(region, leeway[region.column])
        if region.low <= region.high:
            aside[shares.q > shares.p].append(region)
    of_p, of_q = map(tuple, aside)
    return replace(screen, leeway=(*leeway.values(),), numerator_aside=of_p, denominator_aside=of_q)


def _runs_on(region: Region, shares: Shares, screen: Screen, profile: Profile) -> bool:
    """Whether a region is a tail that runs on from its sample's values just short of it."""
    j, side = region.column, int(shares.q > shares.p)
    centre, table = (screen.low[j] + screen.high[j]) / 2, profile.drawn[side]
    reach = (region.low if region.low > centre else region.high) - centre
    offsets = (table.values[:, j] - centre) * np.sign(reach)
    is_near = (offsets > (1 - NEAR_FENCE) * abs(reach)) & (offsets <= abs(reach))
    return region.is_tail and bool(table.weights @ is_near > NEAR_FENCE * shares[side] / 2)


def _beyond(region: Region, inner: Region) -> Region:
    """Return the part of a far region that is beyond another. It may end before it starts."""
    if region.low >= inner.low and region.high != inner.high:
        return region._replace(low=max(region.low, math.nextafter(inner.high, math.inf)))
    return region._replace(high=min(region.high, math.nextafter(inner.low, -math.inf)))


def _leeway(
    screen: Screen, tails: list[Region], profile: Profile, lenient: bool
) -> dict[int, Region]:
    """Return each number's range up to detached values, given honest `tails` besides those kept."""
    x = np.vstack([*(x.values for x in profile.drawn), profile.unusual.x])
    weights = np.concatenate([x.weights * x.size for x in profile.drawn])
    centre, reach = (screen.low + screen.high) / 2, (screen.high - screen.low) / 2
    offsets = np.where(screen.outside(x) | np.isnan(x), 0, x - centre)
    is_small = sum(x.n_rows for x in profile.whole) < SMALL_TABLE
    # A column with a tail may go further than its fence by this multiple.
    multiples = np.sort(np.abs(offsets).max(axis=0)[reach > 0] / reach[reach > 0])
    multiple = JUMP * multiples[-MANY_COLUMNS] if np.sum(multiples > 1) >= MANY_COLUMNS else 0.0
    multiple = MOST_LEEWAY if is_small else min(multiple, MOST_LEEWAY)
    units = np.where(reach > 0, reach, LARGEST_VALUE)  # A constant has no scale.
    least = units * multiple * lenient
    has_spike = weights @ (np.abs(offsets[: len(weights)]) <= PADDING * reach) > weights.sum() / 2
    for region in (own for own in screen.regions if not own.is_tail):
        offsets[region.holds(x), region.column] = 0
    ends = []
    for sign in (-1, 1):
        extent = (sign * offsets).max(axis=0)
        has_tail = is_small | (extent > reach) | (has_spike & ((extent > 0) | (reach == 0)))
        has_tail[[x.column for x in tails if sign * (x.low - centre[x.column]) > 0]] = True
        ends.append(centre + sign * np.maximum(JUMP * extent, least * has_tail))
    low, high = np.minimum(ends[0], screen.low), np.maximum(ends[1], screen.high)
    numbers = (j for j, x in enumerate(profile.encoding.columns) if x.kind != "category")
    return {j: Region(j, float(low[j]), float(high[j]), is_tail=True) for j in numbers}


def with_levels(screen: Screen, profile: Profile, lenient: bool) -> Screen:
    """Take a new level for a missing one, in the columns that are bound to have more levels."""
    (p, q), columns = profile.whole, profile.encoding.columns
    counts = {}
    for j in profile.encoding.categories:
        cells = np.append(p.values[:, j], q.values[:, j])
        present = ~np.isnan(cells)
        people = np.append(p.counts, q.counts)[present]
        counts[j] = np.bincount(cells[present].astype(np.intp), people, columns[j].width).round(6)
    n_rare = {j: np.count_nonzero((x > 0) & (x < FEW_ROWS)) for j, x in counts.items()}
    if sum(n_rare.values()) < max(MANY_RARE, SIGNIFICANCE * (n_rows := p.n_rows + q.n_rows)):
        return screen
    opened = (j for j, n in n_rare.items() if n or n_rows < SMALL_TABLE)
    leeway = screen.leeway + tuple(Region(j, UNSEEN, UNSEEN, is_tail=False) for j in opened)
    levels = screen.levels
    if lenient:
        levels = tuple((j, x[counts[j][x.astype(np.intp)] >= FEW_ROWS]) for j, x in levels)
    return replace(screen, leeway=leeway, levels=levels)
