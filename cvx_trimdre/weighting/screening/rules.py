"""The rules of the screen. Each takes a screen, and returns it as it is or stricter."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from ...tables.encoding import Encoding
from ...tables.table import Table
from .evidence import Shares, UnusualRows
from .fences import JUMP, Region, Span
from .pilot import Pilot
from .scores import VERY_FAR, Score
from .screen import Limit, Screen

#: What is most of a sample is no outlier. It stays, and is reported as a lack of overlap.
MOST = 0.5
#: Noise puts about half of its far cells on each side of a column, and skew next to none on one.
#: Far rows are noise from this share on the lesser side.
TWO_SIDED = 0.25
#: A valley is sought in windows of this many cuts, and is this many times thinner than a peak.
WINDOW, VALLEY = 3, 2.0
#: A log-linear ratio is seldom off by this factor in an honest tail.
MISFIT = 5.0


class ScreenedRows(NamedTuple):
    """Both samples: whole, a draw of each, and their rows that have a far or a missing cell."""

    encoding: Encoding
    whole: tuple[Table, Table]
    drawn: tuple[Table, Table]
    unusual: UnusualRows

    def stricter(self, screen: Screen, proposal: Screen) -> Screen:
        """Return the proposal, unless it would set aside most of a sample."""
        shares = (x.weights @ proposal.is_outlier(x.values) for x in self.drawn)
        return screen if max(shares) > MOST else proposal

    def without(self, screen: Screen, regions: list[Region]) -> Screen:
        kept = tuple(region for region in screen.regions if region not in regions)
        return self.stricter(screen, replace(screen, regions=kept)) if regions else screen

    def limited(self, screen: Screen, limit: Limit) -> Screen:
        kept = zip(_kept_weights(screen, self), self.drawn, strict=True)
        p, q = (w @ (limit.scores(screen.values(x.values)) > limit.limit) for w, x in kept)
        limit = limit._replace(of_denominator=bool(q > p))
        return self.stricter(screen, replace(screen, limits=(*screen.limits, limit)))


def lacking_levels(screen: Screen, evidence: ScreenedRows) -> Screen:
    """Set aside the levels that the denominator lacks, whose ratio is infinite."""
    for j in evidence.encoding.categories:
        levels = np.arange(len(evidence.encoding.columns[j].levels), dtype=float)
        if len(lacking := np.setdiff1d(levels, evidence.whole[1].values[:, j])):
            screen = evidence.stricter(
                screen, replace(screen, levels=(*screen.levels, (j, lacking)))
            )
    return screen


def constant_denominator(screen: Screen, evidence: ScreenedRows) -> Screen:
    """Where the denominator has one ordinary value, set aside the others, for the same reason."""

    def ordinary(table: Table, j: int) -> Floats:
        values = table.values[:, j]
        return np.extract((values >= screen.low[j]) & (values <= screen.high[j]), values)

    for j, column in enumerate(evidence.encoding.columns):
        if column.kind == "category" or np.any(np.diff(ordinary(evidence.drawn[1], j))):
            continue
        if len(values := np.unique(ordinary(evidence.whole[1], j))) == 1:
            low, high = screen.low.copy(), screen.high.copy()
            low[j], high[j] = Span(values[0], values[0], width=0).fence
            screen = evidence.stricter(screen, replace(screen, low=low, high=high))
    return screen


def lacking_groups(screen: Screen, evidence: ScreenedRows) -> Screen:
    """Set aside each group of detached values that one sample lacks."""
    groups = (region for region in screen.regions if not region.is_tail)
    return evidence.without(screen, [x for x in groups if evidence.unusual.shares(x.holds).lacked])


def scattered_noise(screen: Screen, evidence: ScreenedRows) -> Screen:
    """Keep rows that are far in several columns out of the features, if they scatter both ways."""
    rows = evidence.unusual.kept(screen)
    x, weights = np.vstack([rows.x_p, rows.x_q]), np.concatenate([rows.a, rows.b])
    weights *= screen.far_in_several(x)
    below, above = weights @ (x < screen.low), weights @ (x > screen.high)
    if np.minimum(below, above).sum() > TWO_SIDED * (below + above).sum():
        return replace(screen, scattered=tuple(np.flatnonzero(below + above).tolist()))
    return screen


def overlong_tails(screen: Screen, evidence: ScreenedRows) -> Screen:
    """End a tail where one sample's values end, if the other's are many and go far further."""
    rows = evidence.unusual.kept(screen)
    for tail in (region for region in screen.regions if region.is_tail):
        values = [x[tail.holds(x), tail.column] for x in (rows.x_p, rows.x_q)]
        if not all(map(len, values)):
            continue
        centre = (screen.low[tail.column] + screen.high[tail.column]) / 2
        end, farthest = sorted(
            (x[np.abs(x - centre).argmax()] for x in values), key=lambda x: abs(x - centre)
        )
        shared = tail._replace(high=end) if end > centre else tail._replace(low=end)
        beyond = rows.shares(tail.holds).less(rows.shares(shared.holds))
        if beyond.dominated() and abs(farthest - centre) > JUMP * abs(end - centre):
            regions = tuple(shared if x == tail else x for x in screen.regions)
            screen = evidence.stricter(screen, replace(screen, regions=regions))
    return screen


def foreign_tails(screen: Screen, evidence: ScreenedRows, pilot: Pilot) -> Screen:
    """Set aside a column's tail that is unexpectedly dominated, is lone, or has no rows left."""
    rows, foreign = evidence.unusual.kept(screen), []
    predicted = rows.b * pilot.ratios(screen.values(rows.x_q))

    @cache
    def expected() -> Floats:
        """Weigh the rows by a fit without trimming, which hides much of a skewed shift."""
        untrimmed = Pilot.fit(screen, evidence.drawn, evidence.encoding.categories, nu=1.0)
        return rows.b * untrimmed.ratios(screen.values(rows.x_q))

    for tail in (region for region in screen.regions if region.is_tail):
        shares, i, j = rows.shares(tail.holds), tail.holds(rows.x_p), tail.holds(rows.x_q)
        shift = pilot.shift(rows.x_p[i], rows.a[i], rows.x_q[j], predicted[j])
        is_foreign = shares.dominated() and _is_misfit(shares, expected()[j].sum())
        if is_foreign or shares.lone(shift) or shares.p == shares.q == 0:
            foreign.append(tail)
    return evidence.without(screen, foreign)


def foreign_clusters(screen: Screen, evidence: ScreenedRows, pilot: Pilot) -> Screen:
    """Cut a score in the valley before a cluster of one sample. An honest tail has no valley.

    A dominated tail that was kept would pass for one, since its values pile up at the fence.
    """
    rows = evidence.unusual.kept(screen)
    others = tuple(
        x for x in screen.regions if not (x.is_tail and rows.shares(x.holds).dominated())
    )
    for score in pilot.scores:
        a, b = _kept_weights(replace(screen, regions=others), evidence)
        if (cut := _valley(score, pilot, a, b)) is not None:
            screen = evidence.limited(screen, score.limit_at(cut))
    return screen


def lone_rows(screen: Screen, evidence: ScreenedRows, pilot: Pilot) -> Screen:
    """Cut a score where it is very far and one sample has ended, if the rows beyond matter."""
    p, q = pilot.tables
    for score in pilot.scores:
        a, b = _kept_weights(screen, evidence)
        ended = np.minimum(score.weight_beyond(0, a), score.weight_beyond(1, b)) == 0
        cut = VERY_FAR + int(ended[VERY_FAR:].argmax())
        i, j = score.beyond(cut)
        shift = pilot.shift(p.values[i], a[i], q.values[j], b[j] * pilot.ratios(q.values[j]))
        if Shares(a[i].sum(), b[j].sum(), p.size, q.size).lone(shift):
            screen = evidence.limited(screen, score.limit_at(cut))
    return screen


def _is_misfit(shares: Shares, expected: float) -> bool:
    """Compare the numerator's share with that expected. A row more in each allows for chance."""
    multiple = (shares.p + 1 / shares.n_p) / (expected + 1 / shares.n_p)
    return not 1 / MISFIT < multiple < MISFIT


def _kept_weights(screen: Screen, evidence: ScreenedRows) -> list[Floats]:
    return [np.where(screen.is_outlier(x.values), 0.0, x.weights) for x in evidence.drawn]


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
