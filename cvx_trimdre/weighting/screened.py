"""Both samples once the outliers are set aside, and the matrices that are to be balanced."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..data.arrays import Indices, Mask, Rows
from ..data.validation import LARGEST_VALUE, check_nu
from ..tables.encoding import Encoding
from ..tables.samples import Samples
from ..tables.table import Table
from .completion import Completion, Completions
from .densest import densest_columns
from .design import Design, Gaps
from .features.options import feature_map_for
from .footprint import require_room_to_fit, require_room_to_search
from .screening import Screening
from .screening.screen import KEPT, Screen
from .settings import RobustSettings
from .terms.questions import DRAWN_ROWS, Draw, has_shape
from .terms.term import Term


@dataclass(frozen=True)
class ScreenedSamples:
    """Each sequence has the numerator's entry and then the denominator's.

    `reasons` and `kept` are of every row, and `tables` and `matrices` of those kept.
    The `completions` are those that have filled the matrices' gaps, once that is done.
    """

    samples: Samples
    screening: Screening
    reasons: Sequence[Indices]
    kept: Sequence[Mask]
    tables: Sequence[Table]
    design: Design
    matrices: Sequence[Rows]
    gaps: Gaps
    completions: Sequence[Completion | Completions] = ()

    @classmethod
    def of(
        cls, samples: Samples, settings: RobustSettings, lenient: bool = False
    ) -> ScreenedSamples:
        nu, encoding = check_nu(settings.nu), samples.encoding
        require_room_to_fit(samples, feature_map_for(settings.features, robust=True), robust=True)
        screening = Screening.of(encoding, *samples.tables(), nu, lenient)
        _refuse_tiny_columns(encoding, screening.screen)
        reasons = [screening.screen.reasons(x) for x in samples.values]
        kept = [(why == KEPT) & (w > 0) for why, w in zip(reasons, samples.weights, strict=True)]
        tables = samples.tables(kept)
        design, *matrices = Design.fit(encoding, screening, tables, settings, Gaps())
        return cls(samples, screening, reasons, kept, tables, design, matrices, Gaps())

    def with_gaps(self, gaps: Gaps, settings: RobustSettings) -> ScreenedSamples:
        """Return the samples under another reading of their missing cells, with no terms."""
        return self if gaps == self.gaps else self.redesigned(settings, gaps)

    def redesigned(self, settings: RobustSettings, gaps: Gaps) -> ScreenedSamples:
        encoding = self.samples.encoding
        design, *matrices = Design.fit(encoding, self.screening, self.tables, settings, gaps)
        return replace(self, design=design, matrices=matrices, gaps=gaps)

    def completed(self) -> ScreenedSamples:
        """Predict the hidden values. This comes after the terms, which are predicted too."""
        if not self.gaps.hidden:
            return self
        hidden, columns = np.array(self.gaps.hidden), densest_columns(self.matrices[1])
        (p, q), (f_p, f_q) = self.tables, self.matrices
        uses, seam = self.design.uses(hidden)[:, columns], self.kept[0][: self.samples.seam].sum()
        of_p = Completions.fit(p, f_p, hidden, columns, uses, int(seam))
        of_q = Completion.fit(q, f_q, hidden, columns, uses)
        design = replace(self.design, completion=of_q)
        matrices = of_p(p.values, f_p), of_q(q.values, f_q)
        return replace(self, design=design, matrices=matrices, completions=(of_p, of_q))

    def with_terms(self, terms: Sequence[Term]) -> ScreenedSamples:
        design, *matrices = self.design.with_terms(terms, self.tables, self.matrices)
        return replace(self, design=design, matrices=matrices)

    def draw(self, size: int = DRAWN_ROWS) -> Draw | None:
        """Return the rows in which terms are sought, unless the numerator may hold means."""
        if not has_shape(self.samples):
            return None
        require_room_to_search(self.samples, size)
        draw = Draw.of(self.samples.encoding, self.tables, self.design.comparable, size)
        if all(codes is None for codes in self.samples.clusters):
            return draw
        parts = zip(self.samples.clusters, self.kept, draw.rows, strict=True)
        codes = np.concatenate(
            [
                np.full(len(rows), -1) if own is None else own[kept][rows]
                for own, kept, rows in parts
            ]
        )
        rows = np.flatnonzero(codes >= 0)
        places = np.unique(codes[rows], return_inverse=True)[1]
        shape = places.max() + 1, len(codes)
        return replace(draw, clusters=sparse.csr_array((np.ones(len(rows)), (places, rows)), shape))


def _refuse_tiny_columns(encoding: Encoding, screen: Screen) -> None:
    """Refuse a column whose squares round to 0, which would pass for a constant."""
    sizes = np.maximum(np.abs(screen.low), np.abs(screen.high))
    for j in np.flatnonzero((sizes > 0) & (sizes < 1 / LARGEST_VALUE)):
        raise ValueError(
            f"column {encoding.columns[j].label!r} has values under {1 / LARGEST_VALUE:g}, which "
            "are too small to square; express it in larger numbers"
        )
