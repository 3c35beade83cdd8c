"""Fitting a screen: fence the columns, and apply each rule in turn."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.validation import LARGEST_VALUE
from ...tables.encoding import Encoding
from ...tables.table import Table
from . import leeway, rules
from .evidence import UnusualRows
from .fences import Region, distributions, ordinary_span
from .pilot import Pilot
from .screen import Screen
from .subgroups import Subgroup, find_subgroups

#: Quantiles and the pilot need no more rows than this. Far values are sought in all of them.
DRAWN_ROWS = 10_000
#: A numerator of fewer rows than this may be a table of means or shares, one row per cell.
FEW_CELLS = 30


class Screening(NamedTuple):
    """A screen, the subgroups that it keeps, and all detached regions, whether kept or not."""

    screen: Screen
    subgroups: tuple[Subgroup, ...]
    detached: tuple[Region, ...]

    @classmethod
    def of(cls, encoding: Encoding, p: Table, q: Table, nu: float, lenient: bool) -> Screening:
        drawn = p.draw(DRAWN_ROWS), q.draw(DRAWN_ROWS)
        _refuse_empty_columns(encoding, (p, q), drawn)
        fenced, unusual = _fenced(encoding, (p, q), drawn)
        evidence = rules.ScreenedRows(encoding, (p, q), drawn, unusual)
        screen = _after_rules(fenced, evidence, nu)
        subgroups = find_subgroups(encoding, screen, unusual.kept(screen))
        screen = leeway.with_tails(screen, fenced, evidence, lenient)
        screen = leeway.with_levels(screen, evidence, lenient)
        return cls(screen, subgroups, tuple(x for x in fenced.regions if not x.is_tail))


def _after_rules(screen: Screen, evidence: rules.ScreenedRows, nu: float) -> Screen:
    """Apply the rules that need only counts, and then those that need a pilot fit."""
    screen = rules.lacking_levels(screen, evidence)
    screen = rules.constant_denominator(screen, evidence)
    screen = rules.lacking_groups(screen, evidence)
    screen = rules.scattered_noise(screen, evidence)
    categories = evidence.encoding.categories
    if len(categories) == len(evidence.encoding.columns) or is_few_cells(*evidence.whole):
        return screen
    screen = rules.overlong_tails(screen, evidence)
    pilot = Pilot.fit(screen, evidence.drawn, categories, nu)
    screen = rules.foreign_tails(screen, evidence, pilot)
    screen = rules.foreign_clusters(screen, evidence, pilot)
    return rules.lone_rows(screen, evidence, pilot)


def is_few_cells(p: Table, q: Table) -> bool:
    """Whether the numerator may hold means, and so says nothing of a column's range or tails."""
    return p.exact or len(p) < FEW_CELLS <= len(q)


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


def _fenced(
    encoding: Encoding, whole: tuple[Table, Table], drawn: tuple[Table, Table]
) -> tuple[Screen, UnusualRows]:
    """Return a screen whose regions keep every fitted row, and the rows in those regions."""
    low, high = np.full((2, len(encoding.columns)), [[-LARGEST_VALUE], [LARGEST_VALUE]])
    spans = {}
    for j, column in enumerate(encoding.columns):
        if column.kind == "category":
            low[j], high[j] = -0.5, len(column.levels) - 0.5
            continue
        # Only all the rows show the spread of a column that is nearly empty or nearly constant.
        for tables in (drawn, whole):
            if all(samples := distributions(tables, j)):
                span = ordinary_span(samples[1:] if is_few_cells(*whole) else samples)
                spans[j] = span, np.concatenate([sample.values for sample in samples])
                low[j], high[j] = span.fence
                if span.width:
                    break
    screen = Screen(low, high)
    unusual = UnusualRows.of(screen, *whole)
    x = np.vstack([unusual.x_p, unusual.x_q])
    regions = [
        region
        for j, (span, values) in spans.items()
        for region in span.regions(j, np.concatenate([values, x[:, j]]))
    ]
    return replace(screen, regions=tuple(regions)), unusual
