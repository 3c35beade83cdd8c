"""The ways to read far values and missing cells, where the data cannot say which is right."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...tables.columns import Column
from ...tables.samples import Samples
from ...weighting.screened import ScreenedSamples
from ...weighting.screening.fences import Region
from ...weighting.settings import RobustSettings
from .codes import has_code_digits
from .gaps import skipped_shares

#: Missing cells are skipped questions if another column decides over half of them. Within this
#: distance of a half they may be either.
DOUBT = 0.3
#: A detached group may be codes if it has at most this many values, with this many rows for each.
MOST_CODES, ROWS_PER_CODE = 3, 3


class Interpretation(NamedTuple):
    """The samples with any codes made missing, and the columns whose missing cells hide values."""

    screened: ScreenedSamples
    hidden: tuple[int, ...]
    assumption: str | None


class FarValue(NamedTuple):
    """A few far values of a column that both samples repeat."""

    region: Region
    words: str
    looks_like_code: bool


def interpretations(samples: Samples, settings: RobustSettings) -> Iterator[Interpretation]:
    """Yield the likeliest reading, and then one that is the other way in each kind of doubt."""
    as_given = ScreenedSamples.of(samples, settings)
    far = list(_far_values(as_given))
    skipped = skipped_shares(samples.encoding, as_given.tables)
    doubtful = [j for j, share in skipped.items() if abs(share - 0.5) < DOUBT]

    def interpretation(codes: list[FarValue], hidden: set[int]) -> Interpretation:
        sentences = [_far_sentence(x, x in codes) for x in far]
        sentences += [_gap_sentence(samples.encoding.columns[j], j in hidden) for j in doubtful]
        screened = (
            ScreenedSamples.of(_made_missing(samples, codes), settings) if codes else as_given
        )
        columns = tuple(sorted(hidden | {x.region.column for x in codes}))
        return Interpretation(screened, columns, " ".join(sentences) or None)

    codes = [x for x in far if x.looks_like_code]
    hidden = {j for j, share in skipped.items() if share <= 0.5}
    yield interpretation(codes, hidden)
    if far:
        yield interpretation([x for x in far if x not in codes], hidden)
    if doubtful:
        yield interpretation(codes, hidden.symmetric_difference(doubtful))


def _far_values(screened: ScreenedSamples) -> Iterator[FarValue]:
    for subgroup in screened.design.subgroups:
        if (region := subgroup.region) is None or region.is_tail:
            continue
        cells = np.concatenate([x.values[:, region.column] for x in screened.tables])
        held = np.concatenate([region.holds(x.values) for x in screened.tables])
        rows = sum(x.size * (x.weights @ region.holds(x.values)) for x in screened.tables)
        values, others = np.unique(cells[held]), cells[~held & ~np.isnan(cells)]
        if len(values) <= min(MOST_CODES, rows / ROWS_PER_CODE) and np.ptp(others):
            yield FarValue(region, subgroup.name, bool(has_code_digits(values).all()))


def _made_missing(samples: Samples, codes: Sequence[FarValue]) -> Samples:
    values = [x.copy() for x in samples.values]
    for x in values:
        for code in codes:
            x[code.region.holds(x), code.region.column] = np.nan
    return samples._replace(values=values)


def _far_sentence(far: FarValue, is_code: bool) -> str:
    if is_code:
        return f"{far.words} is a code that hides a value: if so, make those cells missing."
    return (
        f"{far.words} is real, or marks a group of its own: if so, add a column that marks those "
        "rows, and make the cells missing."
    )


def _gap_sentence(column: Column, is_hidden: bool) -> str:
    if is_hidden:
        return f"The missing cells of {column.name} hide values."
    return (
        f"The missing cells of {column.name} are questions that were skipped: if some are, give "
        "those one value, such as 0, and leave the others missing."
    )
