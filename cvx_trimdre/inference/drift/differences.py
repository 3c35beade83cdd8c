"""How one column may differ between the samples: in its blanks, or in a basis function's mean."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Indices
from ...data.rounding import TINY
from ...reporting.plain import plain
from ...tables.encoding import Encoding
from ...tables.table import Moments
from ...weighting.terms.basis import ColumnBasis
from ...weighting.terms.dictionary import DISTINCT_SHAPES
from .bins import COMMON_SHARE, WIDE_STRIDE, BinnedColumn
from .blocks import RowBlocks
from .resampling import AT_ONCE, Resampler
from .result import DATE, ColumnChange

#: The shapes that are compared, and the kind of change that each shows. The others add little.
KINDS = {"rank": "location", "squared rank": "spread", "above": "share", "hat": "share"}
#: A difference is told as one of location or spread unless a range's score is this many times as
#: high. Where one sample lies wholly above the other, a step's is π/2 times the rank's.
PLAINER = 2
#: Levels of which the smaller sample would expect fewer rows are tested together, as one.
RARE_ROWS = 2.5


class PairFactor(NamedTuple):
    """A basis function that enters pairs: its standardised height in each bin, and 0 if missing.

    A level has two bins of its own, for no and yes.
    """

    binned: BinnedColumn
    name: str
    heights: Floats
    is_curved: bool = False


class ColumnTest:
    """Scores the differences in one column."""

    def __init__(
        self,
        binned: BinnedColumn,
        encoding: Encoding,
        moments: Sequence[Moments],
        blocks: RowBlocks,
        resampler: Resampler,
    ) -> None:
        """Take both samples' moments of every column, over the rows that are compared."""
        self._binned, self._encoding, self._moments = binned, encoding, moments
        self._blocks, self._resampler = blocks, resampler
        n_codes = len(binned.values) + 1
        totals = [
            np.bincount(binned.codes[side].ravel(), blocks.weights[side].ravel(), n_codes)
            for side in blocks.sides
        ]
        self._totals = np.array(totals, float)[:, :-1]
        self._pooled = self._totals.sum(axis=0)
        self._shares = self._pooled / self._pooled.sum().clip(TINY)
        self._present = self._pooled.sum() / blocks.masses.sum()
        stride = WIDE_STRIDE if blocks.wide else 1
        values = np.where(self._pooled > 0, binned.values, np.nan)
        self._basis = ColumnBasis.of(
            encoding, binned.place, values, self._pooled, 0, stride, not blocks.wide
        )

    def differences(self) -> list[ColumnChange]:
        """Return the difference in missing cells, and the clearest among the others, if any."""
        is_missing = self._binned.codes == len(self._binned.values)
        lost = np.einsum("gk,gk->g", self._blocks.weights, is_missing)
        missing = self._missing(lost)
        if self._basis is None:
            return [missing]
        if self._binned.column.kind == "category":
            return [max(self._levels(self._blocks.masses - lost), key=lambda x: x.score), missing]
        return [self._number(self._basis), missing]

    def factors(self) -> Iterator[PairFactor]:
        """Yield a number's rank and its square, or a category's common levels."""
        if (basis := self._basis) is None:
            return
        for row, shape in enumerate(basis.shapes):
            is_curved = shape.kind == "squared rank" and not self._blocks.wide
            if not (is_curved or shape.kind in ("rank", "level") or _is_only_step(basis, row)):
                continue
            binned, heights = self._binned, np.nan_to_num(basis.values(basis.heights[row]))
            mean, name = self._shares @ heights, basis.name(row, self._encoding)
            deviation = np.sqrt(self._shares @ (heights - mean) ** 2)
            if shape.kind == "level":
                if min(mean, 1 - mean) <= COMMON_SHARE:
                    continue
                codes = np.append(heights, 2).astype(np.uint8).take(binned.codes)
                heights = np.arange(2.0)
                binned = replace(binned, values=heights, codes=codes)
            elif not is_curved:
                name = binned.column.name
            heights = np.append((heights - mean) / (deviation or np.inf), 0)
            yield PairFactor(binned, name, heights, is_curved)

    def _missing(self, lost: Floats) -> ColumnChange:
        name, masses = self._binned.column.name, self._blocks.masses
        sums = lost - masses * (lost.sum() / masses.sum())
        score = self._resampler.scores(sums[:, None])[0] if lost.any() else 0.0
        p, q = (self._blocks.by_sample(lost) / self._blocks.by_sample(masses)).tolist()
        return ColumnChange(name, "missing share", None, p, q, abs(p - q), score=score)

    def _levels(self, masses: Floats) -> Iterator[ColumnChange]:
        """Yield the clearest of each batch of levels. Even the rare ones count."""
        is_rare = self._shares * self._blocks.least_size < RARE_ROWS
        tests: list[Indices] = list(np.flatnonzero(~is_rare)[:, None])
        if len(rare := np.flatnonzero(is_rare & (self._shares > 0))):
            tests.append(rare)
        for start in range(0, len(tests), AT_ONCE):
            batch = tests[start : start + AT_ONCE]
            places = np.full(len(self._shares) + 1, len(batch))
            for i, levels in enumerate(batch):
                places[levels] = i
            totals = self._blocks.totals(places[self._binned.codes], len(batch) + 1)[:, :-1]
            shares = totals.sum(axis=0) / masses.sum()
            variances = shares * (1 - shares) * self._present
            scores = self._resampler.scores(totals - np.outer(masses, shares), 1.0, variances)
            levels = batch[_first_largest(scores)]
            detail = f"{len(levels):,} rare levels"
            if len(levels) == 1:
                detail = self._binned.column.outputs[levels[0]]
            yield self._share(scores.max(), detail, levels)

    def _number(self, basis: ColumnBasis) -> ColumnChange:
        rows = [row for row, shape in enumerate(basis.shapes) if shape.kind in KINDS]
        kinds = [KINDS[basis.shapes[row].kind] for row in rows]
        if _is_only_step(basis, rows[0]):
            kinds = ["location"]
        # All the steps together get a third of the rank's false alarms, and so do the hats.
        counts = [
            DISTINCT_SHAPES * basis.count_like(row) if kind == "share" else 1
            for row, kind in zip(rows, kinds, strict=True)
        ]
        heights = basis.all_values(rows)
        # Steps and hats miss a common value's own change, unless it lies at either end.
        is_common = self._shares * self._blocks.least_size >= RARE_ROWS
        if len(common := 1 + np.flatnonzero(is_common[1:-1] & self._binned.are_values)):
            heights = np.hstack([heights, np.arange(len(heights))[:, None] == common])
            kinds += ["share"] * len(common)
            counts += [DISTINCT_SHAPES * len(common)] * len(common)
        totals = self._blocks.totals(self._binned.codes, len(heights) + 1)[:, :-1]
        centred, is_share = heights - self._shares @ heights, np.array(kinds) == "share"
        variances = is_share * (self._shares @ centred**2) * self._present
        scores = self._resampler.scores(totals @ centred, np.array(counts, float), variances)
        plainness = np.where(is_share, 1, PLAINER)
        best, column = _first_largest(plainness * scores), self._binned.column
        if kinds[best] == "share":
            bins = np.flatnonzero(heights[:, best] > 0.5)
            low, high = map(column.format_cell, self._binned.values[[bins[0] - 1, bins[-1]]])
            is_step = best < len(rows) and basis.shapes[rows[best]].kind == "above"
            detail = f"{column.name} > {low}" if is_step else f"{low} < {column.name} ≤ {high}"
            if len(bins) == 1 and self._binned.are_values:
                detail = f"{column.name}={high}"
            return self._share(scores.max(), detail, np.arange(bins[0], bins[-1] + 1))
        kind, size = kinds[best], self._binned.size
        unit = DATE if kind == "location" and column.kind == "date" else None
        figures = [x.mean if kind == "location" else np.sqrt(x.variance) for x in self._moments]
        p, q = (plain(x[self._binned.place]) for x in figures)
        return ColumnChange(column.name, kind, unit, p, q, size, score=scores.max())

    def _share(self, score: float, detail: str, bins: Indices) -> ColumnChange:
        p, q = (float(x[bins].sum() / x.sum()) if x.any() else None for x in self._totals)
        column, size = self._binned.column, self._binned.size
        if column.kind == "category":
            size = self._binned.size_with(p or 0.0, q or 0.0)
        return ColumnChange(column.name, "share", detail, p, q, size, score=score)


def _is_only_step(basis: ColumnBasis, row: int) -> bool:
    """Whether this is the step of a number with two values, which stands for its rank."""
    return len(basis.knots) == 2 and basis.shapes[row].kind == "above"


def _first_largest(scores: Floats) -> int:
    """Return the place of the largest score. Rounding does not decide between equal ones."""
    return int(scores.round(6).argmax())
