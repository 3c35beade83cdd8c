"""The rules of the screen. Each takes a screen, and returns it as it is or stricter."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...data.arrays import Floats
from ...tables.table import Table
from .evidence import Profile, Shares
from .fences import JUMP, Region, Span
from .pilot import VERY_FAR, Pilot, Score
from .screen import Screen

#: Noise puts about half of its far cells on each side of a column, and skew next to none on one.
#: Far rows are noise from this share on the lesser side.
TWO_SIDED = 0.25
#: A valley is sought in windows of this many cuts, and is this many times thinner than a peak.
WINDOW, VALLEY = 3, 2.0
#: A log-linear ratio is seldom off by this factor in an honest tail.
MISFIT = 5.0
#: A detached group with a larger share of its sample is a mode of its own, unless it is a code.
MOST_FAULTS = 0.1


def _stricter(screen: Screen, proposal: Screen, profile: Profile) -> Screen:
    """Return the proposal, unless it would set aside most of a sample, which is no outlier."""
    shares = (x.weights @ proposal.is_outlier(x.values) for x in profile.drawn)
    return screen if np.round(max(shares), 9) > 0.5 else proposal


def _without(screen: Screen, regions: list[Region], profile: Profile) -> Screen:
    kept = tuple(region for region in screen.regions if region not in regions)
    return _stricter(screen, replace(screen, regions=kept), profile) if regions else screen


def _limited(screen: Screen, score: Score, cut: int, profile: Profile) -> Screen:
    kept, level = zip(_kept_weights(screen, profile), score.values, strict=True), score.cuts[cut]
    p, q = (weights @ (values > level) for weights, values in kept)
    limit = score.limit._replace(limit=float(level), of_denominator=bool(q > p))
    return _stricter(screen, replace(screen, limits=(*screen.limits, limit)), profile)


def lacking_levels(screen: Screen, profile: Profile, side: int) -> Screen:
    """Set aside the levels that a sample lacks, since no weights on it can match them."""
    for j in profile.encoding.categories:
        levels = np.arange(len(profile.encoding.columns[j].levels), dtype=float)
        if len(lacking := np.setdiff1d(levels, profile.whole[side].values[:, j])):
            proposal = replace(screen, levels=(*screen.levels, (j, lacking)))
            screen = _stricter(screen, proposal, profile)
    return screen


def levels_without_share(screen: Screen, profile: Profile, margins: Floats) -> Screen:
    """Set aside the levels to which margins give a share of 0, however many rows they have."""
    shares = ((j, margins[profile.encoding.sources == j]) for j in profile.encoding.categories)
    levels = tuple((j, np.flatnonzero(x == 0).astype(float)) for j, x in shares if not x.all())
    return replace(screen, levels=levels)


def constant_sample(screen: Screen, profile: Profile, side: int) -> Screen:
    """Where a sample has one ordinary value, set aside the others, which it cannot match."""

    def ordinary(table: Table, j: int) -> Floats:
        values = table.values[:, j]
        return np.extract((values >= screen.low[j]) & (values <= screen.high[j]), values)

    for j, column in enumerate(profile.encoding.columns):
        if column.kind == "category" or np.any(np.diff(ordinary(profile.drawn[side], j))):
            continue
        if len(values := np.unique(ordinary(profile.whole[side], j))) == 1:
            low, high = screen.low.copy(), screen.high.copy()
            low[j], high[j] = Span(values[0], values[0], width=0).fence
            screen = _stricter(screen, replace(screen, low=low, high=high), profile)
    return screen


def lacking_groups(screen: Screen, profile: Profile) -> Screen:
    """Set aside each group of detached values that one sample lacks."""
    groups = (region for region in screen.regions if not region.is_tail)
    lacked = [x for x in groups if profile.unusual.shares(x.holds).lacked]
    return _without(screen, lacked, profile)


def groups_in_means(screen: Screen, profile: Profile, means: Floats) -> Screen:
    """Make a tail of each detached group of the denominator's that a target mean counts.

    It does unless it lies nearer the mean without the group, and the group may be a fault.
    """
    q, regions = profile.whole[1], list(screen.regions)
    for i, region in enumerate(regions):
        shares, j = profile.unusual.shares(region.holds), region.column
        if region.is_tail or shares.p:
            continue
        centre, held = (screen.low[j] + screen.high[j]) / 2, region.holds(q.values)
        cells = q.values[:, j] - centre
        nearer = ~held & (np.abs(cells) < np.abs(cells[held]).min())
        both, rest = (np.average(cells[x], weights=q.weights[x]) for x in (held | nearer, nearer))
        may_be_fault = shares.q < MOST_FAULTS or len(np.unique(cells[held])) == 1
        if not may_be_fault or abs(means[j] - centre - both) < abs(means[j] - centre - rest):
            regions[i] = region._replace(is_tail=True)
    return replace(screen, regions=tuple(regions))


def scattered_noise(screen: Screen, profile: Profile) -> Screen:
    """Keep rows that are far in several columns out of the features, if they scatter both ways."""
    rows = profile.unusual.kept(screen)
    x, weights = rows.x, np.concatenate([rows.a, rows.b])
    weights *= screen.far_in_several(x)
    below, above = weights @ (x < screen.low), weights @ (x > screen.high)
    if np.minimum(below, above).sum() > TWO_SIDED * (below + above).sum():
        return replace(screen, scattered=tuple(np.flatnonzero(below + above).tolist()))
    return screen


def overlong_tails(screen: Screen, profile: Profile) -> Screen:
    """End a tail where one sample's values end, if the other's are many and go far further."""
    rows = profile.unusual.kept(screen)
    for tail in (region for region in screen.regions if region.is_tail):
        values = [x[tail.holds(x), tail.column] for x in (rows.x_p, rows.x_q)]
        if not all(map(len, values)):
            continue
        centre = (screen.low[tail.column] + screen.high[tail.column]) / 2
        ends = (x[np.abs(x - centre).argmax()] for x in values)
        end, farthest = sorted(ends, key=lambda x: abs(x - centre))
        shared = tail._replace(high=end) if end > centre else tail._replace(low=end)
        whole, part = rows.shares(tail.holds), rows.shares(shared.holds)
        beyond = Shares(whole.p - part.p, whole.q - part.q, *rows.sizes)
        if beyond.dominated() and abs(farthest - centre) > JUMP * abs(end - centre):
            regions = tuple(shared if x == tail else x for x in screen.regions)
            screen = _stricter(screen, replace(screen, regions=regions), profile)
    return screen


def unshared_tails(screen: Screen, profile: Profile, pilot: Pilot) -> Screen:
    """Set aside a tail that is unexpectedly dominated, is outside the overlap, or is now empty."""
    rows, unshared = profile.unusual.kept(screen), []
    predicted = rows.b * pilot.ratios(screen.values(rows.x_q))
    untrimmed = replace(pilot, nu=1)  # Trimming hides much of a skewed shift.
    for tail in (region for region in screen.regions if region.is_tail):
        shares, i, j = rows.shares(tail.holds), tail.holds(rows.x_p), tail.holds(rows.x_q)
        shift = pilot.shift(rows.x_p[i], rows.a[i], rows.x_q[j], predicted[j])
        is_unexpected = False
        if shares.dominated():  # A row more in each share allows for chance.
            expected = rows.b[j] @ untrimmed.ratios(screen.values(rows.x_q[j]))
            multiple = (shares.p + 1 / shares.n_p) / (expected + 1 / shares.n_p)
            is_unexpected = not 1 / MISFIT < multiple < MISFIT
        if is_unexpected or shares.outside_overlap(shift) or shares.p == shares.q == 0:
            unshared.append(tail)
    return _without(screen, unshared, profile)


def unshared_clusters(screen: Screen, profile: Profile, pilot: Pilot) -> Screen:
    """Cut a score in the valley before a cluster of one sample. An honest tail has no valley.

    A dominated tail that was kept would pass for one, since its values pile up at the fence.
    """
    rows = profile.unusual.kept(screen)
    dominated = [x for x in screen.regions if x.is_tail and rows.shares(x.holds).dominated()]
    others = tuple(x for x in screen.regions if x not in dominated)
    for score in pilot.scores:
        a, b = _kept_weights(replace(screen, regions=others), profile)
        if (cut := _valley(score, pilot, a, b)) is not None:
            screen = _limited(screen, score, cut, profile)
    return screen


def unshared_rows(screen: Screen, profile: Profile, pilot: Pilot) -> Screen:
    """Cut a score where it is very far and one sample has ended, if the rows beyond matter."""
    p, q = pilot.tables
    for score in pilot.scores:
        a, b = _kept_weights(screen, profile)
        ended = np.minimum(score.weight_beyond(0, a), score.weight_beyond(1, b)) == 0
        cut = VERY_FAR + int(ended[VERY_FAR:].argmax())
        i, j = (values > score.cuts[cut] for values in score.values)
        shift = pilot.shift(p.values[i], a[i], q.values[j], b[j] * pilot.ratios(q.values[j]))
        if Shares(a[i].sum(), b[j].sum(), p.size, q.size).outside_overlap(shift):
            screen = _limited(screen, score, cut, profile)
    return screen


def _kept_weights(screen: Screen, profile: Profile) -> list[Floats]:
    return [np.where(screen.is_outlier(x.values), 0.0, x.weights) for x in profile.drawn]


def _valley(score: Score, pilot: Pilot, a: Floats, b: Floats) -> int | None:
    """Return the cut at which a sample is thinnest before a peak that it dominates, if any."""
    sizes = pilot.tables[0].size, pilot.tables[1].size
    beyond = score.weight_beyond(0, a), score.weight_beyond(1, b)
    for own, other, n in zip(beyond, beyond[::-1], sizes, strict=True):
        windows = np.round(n * (own[:-WINDOW] - own[WINDOW:]), 6) / n
        peaks = np.where(np.tri(len(windows), dtype=bool), windows[:, None], -np.inf).argmax(axis=0)
        may_rise = (windows[peaks] > windows) & (own[peaks] > other[peaks])
        order = np.argsort(windows, kind="stable")
        for valley in order[may_rise[order]].tolist():
            peak = peaks[valley]
            rises = Shares(windows[peak], windows[valley], n, n).dominated(VALLEY)
            shares = Shares(beyond[0][peak], beyond[1][peak], *sizes)
            if rises and shares.dominated():
                return int(valley + WINDOW // 2)
    return None
