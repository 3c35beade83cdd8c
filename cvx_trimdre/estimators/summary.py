"""What a fit found, and how far it can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..data.arrays import Floats
from ..data.documents import Document, Table, as_html, as_text
from .feature_maps import moments

#: Longer tables show only their largest entries.
MAX_LINES = 30
#: The usual limit on a standardised mean difference.
BALANCED = 0.1
#: Clean numerators seldom lose a larger share of their rows.
MANY_ASIDE = 0.03


@dataclass(frozen=True)
class Coefficient:
    """A feature's coefficient, and its effect on the log ratio per standard deviation."""

    name: str
    value: float
    per_deviation: float


@dataclass(frozen=True)
class SetAside:
    """How many rows of each sample were set aside for one reason."""

    reason: str
    numerator: int
    denominator: int


@dataclass(frozen=True)
class Balance:
    """A column's means over the rows kept.

    `before` and `after` are the numerator's mean less the denominator's, plain and weighted, in
    standard deviations of the two samples pooled.
    """

    name: str
    numerator: float
    denominator: float
    weighted: float
    before: float
    after: float


def balance(names: list[str], p: Floats, q: Floats, weights: Floats) -> Iterator[Balance]:
    """Compare each column's mean in p with its plain and its weighted mean in q."""
    centre, deviations = moments(p, q)
    centred = q - centre
    means = (p - centre).mean(axis=0), centred.mean(axis=0), weights @ centred / weights.sum()
    differences = [(means[0] - other) / deviations for other in means[1:]]
    figures = np.column_stack([*(mean + centre for mean in means), *differences])
    return (Balance(name, *row) for name, row in zip(names, figures.tolist(), strict=True))


@dataclass(frozen=True, repr=False)
class Summary:
    """The result of an estimator's `summary`. Print it, or show it in a notebook.

    Attributes
    ----------
    overlap : str or None
        Why the weights cannot be trusted, if the samples barely overlap.
    numerator_rows, denominator_rows : int
    effective_sample_size : float
        ``(Σw)² / Σw²`` of the denominator's weights.
    coefficients, set_aside, balance : tuples of records
    objective, gap : float
        The last solve's objective and certified gap.
    """

    overlap: str | None
    numerator_rows: int
    denominator_rows: int
    effective_sample_size: float
    coefficients: tuple[Coefficient, ...]
    set_aside: tuple[SetAside, ...]
    balance: tuple[Balance, ...]
    objective: float
    gap: float

    def to_dict(self) -> dict[str, Any]:
        """Return every figure, with no table shortened, as plain values."""
        return asdict(self)

    def __repr__(self) -> str:
        return as_text(self._document())

    def _repr_html_(self) -> str:
        return as_html(self._document())

    def _document(self) -> Document:
        worst = max(self.balance, key=lambda b: abs(b.after))
        aside = sum(s.numerator for s in self.set_aside) / self.numerator_rows
        coefficients = [
            ([c.name, f"{c.value:.4g}", f"{c.per_deviation:.3f}"], c.per_deviation)
            for c in self.coefficients
        ]
        reasons = [
            ([s.reason, f"{s.numerator:,}", f"{s.denominator:,}"], s.numerator + s.denominator)
            for s in self.set_aside
        ]
        means = [
            (
                [b.name]
                + [f"{x:.5g}" for x in (b.numerator, b.denominator, b.weighted)]
                + [f"{x:z.3f}" for x in (b.before, b.after)],
                max(abs(b.before), abs(b.after)),
            )
            for b in self.balance
        ]
        parts: list[str | Table | None] = [
            self.overlap and f"WARNING: {self.overlap}",
            f"Density ratio of {self.numerator_rows:,} numerator rows over "
            f"{self.denominator_rows:,} denominator rows.\n"
            f"The weighted denominator is worth {self.effective_sample_size:,.0f} rows "
            "(its effective sample size).",
            _table(["coefficient", "value", "per sd"], coefficients),
            _table(["rows set aside", "numerator", "denominator"], reasons)
            if reasons
            else "No rows were set aside.",
            f"{aside:.0%} of the numerator was set aside, and the weights do not stand for those "
            "rows.\nIf they are real, transform the columns concerned, or make them categories."
            if aside > MANY_ASIDE
            else None,
            _table(["balance", "numerator", "denominator", "weighted", "before", "after"], means),
            "Means are of the rows kept; before and after are differences in standard deviations.",
            f"The weights leave {worst.name!r} unbalanced, by {abs(worst.after):.2f} of them."
            if abs(worst.after) > BALANCED
            else None,
            f"The fit is certified optimal: objective {self.objective:.7g}, gap {self.gap:.1e}.",
        ]
        return [part for part in parts if part]


def _table(header: list[str], rows: list[tuple[list[str], Any]]) -> Table:
    """Keep the rows of the largest absolute size, in their order."""
    largest = sorted(range(len(rows)), key=lambda i: -abs(rows[i][1]))[:MAX_LINES]
    table = [header, *(rows[i][0] for i in sorted(largest))]
    if len(rows) > MAX_LINES:
        table.append([f"({len(rows) - MAX_LINES:,} smaller)"] + [""] * (len(header) - 1))
    return table
