"""What a fit found, and how far it can be trusted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ...reporting.documents import Document, Grid, Printable, listed, shortened
from ..plan import HEADER, STRUCTURAL, Decision, SetAside

#: The usual limit on a standardised mean difference.
BALANCED = 0.1
#: Clean numerators seldom lose a larger share of their rows.
MANY_ASIDE = 0.03
#: The text shows this many of a category's coefficients.
LEVELS_SHOWN = 4


@dataclass(frozen=True)
class Coefficient:
    """A feature's coefficient, its effect on the log ratio per deviation, and its input column.

    `low` and `high` are the ends of its 95% interval. They and `std_error` are None if it has none.
    """

    name: str
    value: float
    per_deviation: float
    column: str
    std_error: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class TermEffect:
    """A term in the user's words, its columns, and its effect on the log ratio per deviation."""

    name: str
    columns: tuple[str, ...]
    per_deviation: float


@dataclass(frozen=True)
class SubgroupTerms:
    """A subgroup's rows in each sample, and what it adds to their log ratio.

    That is `offset`, plus each slope times its column's distance from the subgroup's mean.
    """

    name: str
    numerator: int
    denominator: int
    offset: float
    slopes: dict[str, float]


@dataclass(frozen=True)
class MissingShare:
    """The share of each sample that lacks a value in a column, and that of the weighted one.

    If the values were `predicted` from the other columns, the shares need not match.
    """

    name: str
    numerator: float
    denominator: float
    weighted: float
    predicted: bool = False

    @property
    def after(self) -> float:
        """The standardised difference that the weights leave in that share."""
        variance = sum(x * (1 - x) for x in (self.numerator, self.denominator)) / 2
        return (self.numerator - self.weighted) / variance**0.5 if variance > 0 else 0.0


@dataclass(frozen=True)
class Spelling:
    """A spelling in a text column, and the level that it was taken for."""

    column: str
    found: str
    level: str


@dataclass(frozen=True)
class Balance:
    """A column's means over the rows kept and the values present, and their differences.

    A difference is the numerator's mean less the denominator's, over the root of their mean
    variance. `before` has the plain denominator and `after` the weighted one. `whole` compares
    that with the whole numerator, outliers and all. A category has no means: it has a balance for
    each of its `levels`, and the largest of their differences.

    `distance` is, after weighting, the largest gap between the two distribution functions, or for
    a category the total variation. Unlike a mean, no linear fit forces it to be 0.
    """

    name: str
    numerator: float | None
    denominator: float | None
    weighted: float | None
    before: float
    after: float
    whole: float
    levels: tuple[Balance, ...] = ()
    distance: float | None = None

    @classmethod
    def of_levels(cls, name: str, levels: tuple[Balance, ...]) -> Balance:
        differences = zip(*((x.before, x.after, x.whole) for x in levels), strict=True)
        # Two levels differ equally but for rounding, which must not decide the sign.
        before, after, whole = (max(own, key=lambda x: round(abs(x), 9)) for own in differences)
        return cls(name, None, None, None, before, after, whole, levels)


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """The result of an estimator's `summary`. Print it, or show it in a notebook.

    Attributes
    ----------
    overlap : str or None
        Why the weights cannot be trusted, if the samples barely overlap.
    numerator_rows, denominator_rows : int
        Those whose weight is not 0. `Margins` have none.
    effective_sample_size : float
        ``(Σw)² / Σw²`` of the denominator's weights.
    costly_columns : tuple of str
        The columns behind that size, if it is under a quarter of the unweighted one.
    misfit : str or None
        The term in which the weighted samples still differ beyond chance, as a sentence.
    weight_range : pair of floats
        The least and the largest weight of the denominator's rows that are kept.
    auc : float or None
        The chance that a held-out numerator row outscores a held-out denominator row: 0.5 if the
        samples cannot be told apart. `Margins` and `TrimmedDensityRatio` have None.
    relaxed : bool
        Whether the weights stop short of exact balance. `balance` has what is left.
    coefficients, terms, subgroups, missing, spellings, set_aside, balance, decisions : records
    numerator_share_set_aside : float
    objective, gap : float
        The last solve's objective and certified gap.
    """

    overlap: str | None
    numerator_rows: int
    denominator_rows: int
    effective_sample_size: float
    costly_columns: tuple[str, ...]
    coefficients: tuple[Coefficient, ...]
    subgroups: tuple[SubgroupTerms, ...]
    missing: tuple[MissingShare, ...]
    spellings: tuple[Spelling, ...]
    set_aside: tuple[SetAside, ...]
    numerator_share_set_aside: float
    balance: tuple[Balance, ...]
    objective: float
    gap: float
    terms: tuple[TermEffect, ...] = ()
    misfit: str | None = None
    weight_range: tuple[float, float] | None = None
    auc: float | None = None
    relaxed: bool = False
    decisions: tuple[Decision, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return every figure, with no table shortened.

        Returns
        -------
        dict
            A key for each attribute, with plain values.
        """
        return asdict(self)

    def document(self) -> Document:
        return [
            *self._overview(),
            *self._decisions(),
            *self._set_aside(),
            *self._balance(),
            *self._coefficients(),
            *self._terms(),
            *self._subgroups(),
            *self._missing(),
            f"The fit is certified optimal: objective {self.objective:.7g}, gap {self.gap:.1e}.",
        ]

    def _overview(self) -> Iterator[str]:
        if self.overlap:
            yield f"WARNING: {self.overlap}"
        if self.misfit:
            yield self.misfit
        top = (
            f"{self.numerator_rows:,} rows of the numerator"
            if self.numerator_rows
            else "the margins"
        )
        lines = [
            f"Density ratio of {top} over {self.denominator_rows:,} rows of the denominator.",
            "The weighted denominator has an effective sample size of "
            f"{self.effective_sample_size:,.0f}.",
        ]
        if self.costly_columns:
            lines.append(f"That is few, mostly to match {listed(map(repr, self.costly_columns))}.")
        if self.weight_range:
            lines.append("The weights run from {:.3g} to {:.3g}.".format(*self.weight_range))
        if self.auc is not None:
            lines.append(
                f"Held-out rows are told apart with an AUC of {self.auc:.2f}; chance gives 0.50."
            )
        yield "\n".join(lines)
        if self.spellings:
            merged = [f"{x.found!r} as {x.level!r} in {x.column}" for x in self.spellings]
            yield f"Spellings were merged: {listed(merged)}."

    def _coefficients(self) -> Iterator[str | Grid]:
        header = ["coefficient", "value", "per sd"]
        if has_intervals := any(c.std_error is not None for c in self.coefficients):
            header += ["std error", "95% low", "95% high"]
        by_column: dict[str, list[Coefficient]] = {}
        for c in self.coefficients:
            by_column.setdefault(c.column or c.name, []).append(c)
        rows = []
        for column, own in by_column.items():
            largest = sorted(own, key=lambda c: -abs(c.per_deviation))[:LEVELS_SHOWN]
            size = abs(largest[0].per_deviation)
            for c in filter(largest.__contains__, own):
                interval = _cells((c.std_error, c.low, c.high), ".4g") if has_intervals else []
                cells = [c.name, f"{c.value:.4g}", f"{c.per_deviation:z.3f}"]
                rows.append((cells + interval, size))
            if len(own) > len(largest):
                note = f"({len(own) - len(largest):,} smaller in {column})"
                rows.append(([note] + [""] * (len(header) - 1), size))
        yield shortened(header, rows)
        if has_intervals and any(c.std_error is None for c in self.coefficients):
            yield "A coefficient has no interval where the data leave its value to the penalty."

    def _terms(self) -> Iterator[str | Grid]:
        if self.terms:
            rows = [([x.name, f"{x.per_deviation:z.3f}"], abs(x.per_deviation)) for x in self.terms]
            yield shortened(["term", "per sd"], rows)
            yield "The log ratio has these terms. The coefficients are its best straight line."

    def _subgroups(self) -> Iterator[str | Grid]:
        if self.subgroups:
            rows = []
            for s in self.subgroups:
                cells = [s.name, f"{s.numerator:,}", f"{s.denominator:,}", f"{s.offset:z.3f}"]
                rows.append((cells, s.numerator))
            yield shortened(["subgroup", "numerator", "denominator", "offset"], rows)

    def _missing(self) -> Iterator[str | Grid]:
        rows = []
        for m in self.missing:
            shares = (f"{x:.1%}" for x in (m.numerator, m.denominator, m.weighted))
            rows.append(([m.name, *shares], m.numerator + m.denominator))
        if rows:
            yield shortened(["missing cells", "numerator", "denominator", "weighted"], rows)
        if predicted := [repr(m.name) for m in self.missing if m.predicted]:
            yield (
                f"The missing values of {listed(predicted)} were imputed from the other columns, "
                "and the balance counts those imputations."
            )
        matched = (m for m in self.missing if not m.predicted)
        if unmatched := [repr(m.name) for m in matched if abs(m.after) > BALANCED]:
            yield (
                f"The weights do not match the share of missing cells in {listed(unmatched)}: "
                "one sample has too few."
            )

    def _decisions(self) -> Iterator[Grid]:
        if shown := [x for x in self.decisions if x.choice != STRUCTURAL or not x.is_guess]:
            yield shortened([*HEADER], [(x.line, 0) for x in shown])

    def _set_aside(self) -> Iterator[str | Grid]:
        if not self.set_aside:
            yield "No rows were set aside."
            return
        yield set_aside_table(self.set_aside)
        if self.numerator_share_set_aside > MANY_ASIDE:
            yield (
                f"{self.numerator_share_set_aside:.0%} of the numerator was set aside, and the "
                "weights do not stand for those rows."
            )

    def _balance(self) -> Iterator[str | Grid]:
        header = ["balance", "numerator", "denominator", "weighted", "before", "after", "distance"]
        key = [
            "Means are of the rows kept; before and after are differences in standard deviations.",
            "distance: the largest gap left between the two distributions, from 0 to 1.",
        ]
        if any(b.levels for b in self.balance):
            key.append("A category shows the largest difference among its levels.")
        if self.numerator_share_set_aside:
            header.append("whole")
            key.append(
                "whole: the difference after weighting, against the numerator with its outliers."
            )
        rows = []
        for b in self.balance:
            name = f"{b.name} ({len(b.levels):,} levels)" if b.levels else b.name
            figures = b.before, b.after, b.distance, b.whole
            means = _cells((b.numerator, b.denominator, b.weighted), ".5g")
            cells = [name, *means, *_cells(figures, "z.3f")]
            rows.append((cells[: len(header)], max(abs(x or 0) for x in figures)))
        yield shortened(header, rows)
        yield "\n".join(key)
        parts = [part for b in self.balance for part in b.levels or [b]]
        worst, missed = (max(parts, key=lambda b: abs(getattr(b, x))) for x in ("after", "whole"))
        if self.relaxed:
            yield (
                "The weights stop short of exact balance, which would cost too many rows.\n"
                f"The most that is left in a mean is {abs(worst.after):.2f}, in {worst.name!r}."
            )
        elif abs(worst.after) > BALANCED:
            yield f"The weights leave {worst.name!r} unbalanced, by {abs(worst.after):.2f}."
        if abs(missed.whole) > BALANCED >= abs(worst.after):
            amount = abs(missed.whole)
            yield f"The weights miss the whole numerator's {missed.name!r}, by {amount:.2f}."


def set_aside_table(set_aside: tuple[SetAside, ...]) -> Grid:
    rows = [
        ([s.reason, f"{s.numerator:,}", f"{s.denominator:,}"], s.numerator + s.denominator)
        for s in set_aside
    ]
    return shortened(["rows set aside", "numerator", "denominator"], rows)


def _cells(figures: Iterable[float | None], form: str) -> list[str]:
    return ["" if x is None else format(x, form) for x in figures]
