"""Fitting a screen: fence the columns, and apply each rule in turn."""

from __future__ import annotations

import numpy as np

from ...data.validation import LARGEST_VALUE
from ...data.weights import normalised
from ...tables.encoding import Encoding
from ...tables.samples import Samples
from ...tables.table import Table, moments
from ..thresholds import ROUGH_ROWS, SHAPE_ROWS
from . import leeway, rules
from .evidence import Profile, UnusualRows
from .fences import distributions, ordinary_span
from .pilot import Pilot
from .screen import Screen


def profile_of(samples: Samples) -> Profile:
    """Fence each column by a draw of the rows, and find the far regions in all of them."""
    samples, encoding = samples.in_order(), samples.encoding
    whole = p, q = samples.tables()
    drawn, means = (p.draw(ROUGH_ROWS), q.draw(ROUGH_ROWS)), None
    if samples.margins is not None:
        means = samples.margins[encoding.sources.searchsorted(range(len(encoding.columns)))]
    else:
        _refuse_empty_columns(encoding, whole, drawn)
        if holds_means(*drawn):
            means = moments(p.values, p.weights).mean
    low, high = np.full((2, len(encoding.columns)), [[-LARGEST_VALUE], [LARGEST_VALUE]])
    spans = {}
    for j, column in enumerate(encoding.columns):
        if column.kind == "category":
            low[j], high[j] = -0.5, len(column.levels) - 0.5
            continue
        # Only all the rows show the spread of a column that is nearly empty or nearly constant.
        for tables in (drawn, whole):
            if all(own := distributions(tables if means is None else tables[1:], j)):
                span = ordinary_span(own)
                spans[j] = span, np.concatenate([x.values[:, j] for x in tables])
                low[j], high[j] = span.fence
                if span.width:
                    break
        if 0 < max(abs(low[j]), abs(high[j])) < 1 / LARGEST_VALUE:  # It would pass for a constant.
            raise ValueError(
                f"column {column.label!r} has values under {1 / LARGEST_VALUE:g}, which are too "
                "small to square; express it in larger numbers"
            )
    places = [Screen(low, high).unusual(x) for x in samples.values]
    in_p, in_q = (rows[w[rows] > 0] for rows, w in zip(places, samples.weights, strict=True))
    (x_p, x_q), (a, b) = samples.values, map(normalised, samples.weights)
    unusual = UnusualRows(x_p[in_p], x_q[in_q], a[in_p], b[in_q], (p.size, q.size))
    x = unusual.x
    regions = tuple(
        region
        for j, (span, values) in spans.items()
        for region in span.regions(j, np.concatenate([values, x[:, j]]))
    )
    return Profile(samples, whole, drawn, unusual, places, Screen(low, high, regions), means)


def fit_screen(profile: Profile, nu: float, lenient: bool, both_ways: bool = False) -> Screen:
    """Apply the rules that need only counts, then those that need a pilot fit, and give leeway."""
    screen, encoding, margins = profile.fenced, profile.encoding, profile.samples.margins
    for side in (1, 0) if both_ways else (1,):
        screen = rules.lacking_levels(screen, profile, side)
        screen = rules.constant_sample(screen, profile, side)
    if profile.means is not None:
        screen = rules.groups_in_means(screen, profile, profile.means)
    screen = rules.lacking_groups(screen, profile)
    if profile.means is None and len(encoding.categories) < len(encoding.columns):
        screen = rules.scattered_noise(screen, profile)
        screen = rules.overlong_tails(screen, profile)
        pilot = Pilot.of(screen, profile.drawn, encoding.categories, nu)
        screen = rules.unshared_tails(screen, profile, pilot)
        screen = rules.unshared_clusters(screen, profile, pilot)
        screen = rules.unshared_rows(screen, profile, pilot)
    screen = leeway.with_tails(screen, profile, lenient)
    screen = leeway.with_levels(screen, profile, lenient)
    return screen if margins is None else rules.levels_without_share(screen, profile, margins)


def holds_means(p: Table, q: Table) -> bool:
    """Whether the numerator may be a table of means, and so shows no column's range or shape.

    It may if it has few people, or else few distinct rows, with values that the denominator lacks.
    """
    if p.n_rows < SHAPE_ROWS:
        return q.n_rows >= SHAPE_ROWS
    if any(len(np.unique(x)) >= SHAPE_ROWS for x in p.values.T):
        return False
    if len(np.unique(np.nan_to_num(p.values, nan=LARGEST_VALUE), axis=0)) >= SHAPE_ROWS:
        return False
    for x, other in zip(p.values.T, q.values.T, strict=True):
        values = np.unique(other[~np.isnan(other)])
        # Among a few values that are not whole numbers, another is just one that they lack.
        is_between = len(values) >= SHAPE_ROWS or (x % 1 > 0) & ~(values % 1).any()
        if p.weights @ (is_between & ~np.isin(x, values) & ~np.isnan(x)) > 0.5:
            return True
    return False


def _refuse_empty_columns(
    encoding: Encoding, whole: tuple[Table, Table], drawn: tuple[Table, Table]
) -> None:
    """Refuse a column that has values in one sample only, which would pass for balanced."""
    for j in np.flatnonzero(np.any([np.isnan(x.values).all(axis=0) for x in drawn], axis=0)):
        p_empty, q_empty = (np.isnan(x.values[:, j]).all() for x in whole)
        if p_empty != q_empty:
            raise ValueError(
                f"column {encoding.columns[j].label!r} is empty in the "
                f"{'numerator' if p_empty else 'denominator'}, so nothing can be matched in it; "
                "leave it out"
            )
