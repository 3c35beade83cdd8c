"""The answer of `compare_samples`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...data.arrays import Mask
from ...plots.axes import MAX_LABELS, axes_or_new, literal
from ...reporting.documents import Document, Grid, listed, shortened
from ...reporting.page import Plot, Section
from ...reporting.plain import plain
from ...tables.columns import Column
from ...weighting.diagnostics.summary import SetAside, set_aside_table
from ..result import LEAST_SHOWN, Result, format_p, format_share, is_significant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: For each kind of change: its words, and the format of its figures.
WORDING = {
    "location": ("location (mean)", "z.5g"),
    "spread": ("spread (sd)", ".5g"),
    "share": ("share of {}", ".1%"),
    "missing share": ("share missing", ".1%"),
    "correlation": ("correlation of {}", "z.2f"),
    "far values": ("share of far values", ".1%"),
}
#: The detail of a location whose figures are dates.
DATE = "days since 1970"


@dataclass(frozen=True)
class ColumnChange:
    """A column's clearest difference, and that figure in each sample, where it has one.

    `detail` names the level of a share, or the two terms of a correlation. For the location of
    dates, it gives their unit.
    """

    name: str
    p_value: float
    kind: str
    detail: str | None
    numerator: float | None
    denominator: float | None

    @property
    def description(self) -> str:
        return WORDING[self.kind][0].format(self.detail)

    def format(self, figure: float | None) -> str:
        if figure is None:
            return ""
        if self.kind == "location" and self.detail == DATE:
            return Column(self.name, "date").format(figure)
        return format(figure, WORDING[self.kind][1])


@dataclass(frozen=True)
class NewLevel:
    """A level that only one sample has, its share of each, and how easily chance does that."""

    column: str
    level: str
    numerator: float
    denominator: float
    p_value: float

    def as_change(self) -> ColumnChange:
        detail, shares = f"{self.column}={self.level}", (self.numerator, self.denominator)
        return ColumnChange(self.column, self.p_value, "share", detail, *shares)


@dataclass(frozen=True, eq=False, repr=False)
class SampleComparison(Result):
    """What differs between two samples. Print it, or show it in a notebook.

    Attributes
    ----------
    p_value : float
        For the hypothesis that nothing differs but a few outliers: the least of the columns'.
    level : float
    changes : tuple of records
        One for each input column. `columns` has them as a frame.
    new_levels, set_aside : tuples of records
        The levels that only one sample has, and the outliers by their reason.
    numerator_rows, denominator_rows : int
    numerator_outliers, denominator_outliers : boolean ndarrays
        The rows set aside.
    """

    p_value: float
    level: float
    changes: tuple[ColumnChange, ...]
    new_levels: tuple[NewLevel, ...]
    set_aside: tuple[SetAside, ...]
    numerator_rows: int
    denominator_rows: int
    numerator_outliers: Mask
    denominator_outliers: Mask

    @property
    def columns(self) -> Any:
        """A pandas frame with a row for each input column, indexed by its name.

        Its `p_value` is adjusted for the number of columns, and `changed` says whether that is at
        most 1 − level. `kind`, `detail`, `numerator` and `denominator` are its clearest change.
        """
        return pd.DataFrame(self._rows()).set_index("name")

    @property
    def changed(self) -> tuple[str, ...]:
        """The names of the columns that changed, the clearest first."""
        return tuple(x.name for x in self._ordered() if is_significant(x.p_value, self.level))

    def to_dict(self) -> dict[str, Any]:
        values = self._plain("changes", "numerator_outliers", "denominator_outliers")
        return values | {"changed": list(self.changed), "columns": self._rows()}

    def document(self) -> Document:
        return [*self._outliers(), self._verdict(), *self._tables()]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the p-values of the 25 columns that differ most clearly, and the limit."""
        ax, changes = axes_or_new(ax), self._ordered()[:MAX_LABELS][::-1]
        rows, p_values = range(len(changes)), [max(x.p_value, LEAST_SHOWN) for x in changes]
        colours = ["C3" if is_significant(x.p_value, self.level) else "0.6" for x in changes]
        ax.hlines(rows, 1, p_values, colors=colours, linewidth=1)
        ax.scatter(p_values, rows, color=colours)
        ax.axvline(1 - self.level, color="black", linestyle="--")
        ax.set_yticks(rows, [literal(x.name) for x in changes])
        ax.set(xscale="log", xlabel="adjusted p-value (changed: right of the dashed line)")
        ax.set_xticks([1, 0.1, 0.01, LEAST_SHOWN], ["1", "0.1", "0.01", f"≤ {LEAST_SHOWN}"])
        ax.invert_xaxis()
        return ax

    def section(self) -> Section:
        plot = Plot(
            "How clearly each column differs.", self.plot, min(len(self.changes), MAX_LABELS)
        )
        return Section("Findings", self.document(), [plot])

    def _rows(self) -> list[dict[str, Any]]:
        return [plain(x) | {"changed": is_significant(x.p_value, self.level)} for x in self.changes]

    def _ordered(self) -> list[ColumnChange]:
        return sorted(self.changes, key=lambda change: change.p_value)

    def _outliers(self) -> Iterator[str | Grid]:
        if self.set_aside:
            yield "These outliers were set aside before the other rows were compared."
            yield set_aside_table(self.set_aside)

    def _verdict(self) -> str:
        p_value = format_p(self.p_value)
        p_value = f"p {p_value}" if self.p_value < LEAST_SHOWN else f"p = {p_value}"
        sizes = (
            f"{self.numerator_rows:,} numerator rows were compared with "
            f"{self.denominator_rows:,} denominator rows, at the {format_share(self.level)} level."
        )
        if not (changed := self.changed):
            return f"No change was found ({p_value}).\n{sizes}"
        return f"The samples differ ({p_value}), in {listed(map(repr, changed))}.\n{sizes}"

    def _tables(self) -> Iterator[str | Grid]:
        header = ["column", "clearest difference", "numerator", "denominator", "p-value"]
        yield shortened(header, [(_cells(x), -x.p_value) for x in self._ordered()])
        yield "The p-values are adjusted for the number of columns. Correlations are of ranks."
        if self.new_levels:
            rows = [
                (
                    [f"{x.column}={x.level}", f"{x.numerator:.2%}", f"{x.denominator:.2%}"],
                    x.numerator + x.denominator,
                )
                for x in self.new_levels
            ]
            yield shortened(["level in one sample only", "numerator", "denominator"], rows)


def _cells(change: ColumnChange) -> list[str]:
    figures = map(change.format, (change.numerator, change.denominator))
    return [change.name, change.description, *figures, format_p(change.p_value)]
