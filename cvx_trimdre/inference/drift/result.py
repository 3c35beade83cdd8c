"""The answer of `compare_samples`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Mask
from ...data.rounding import SOLVED_ROUNDING
from ...plots.axes import MAX_LABELS, axes_or_new, literal, panels
from ...plots.columns import MAX_PANELS, SAMPLE_STYLES, draw_histogram, draw_levels
from ...plots.sections import panel_rows
from ...reporting.documents import MAX_LINES, Document, Grid, listed, shortened
from ...reporting.names import SampleNames
from ...reporting.page import Plot, Section
from ...reporting.plain import plain
from ...tables.columns import Column
from ...weighting.diagnostics.summary import set_aside_table
from ...weighting.plan import SetAside
from ..result import LEAST_SHOWN, Result, format_p, format_share, is_significant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The kind of a small shift in many columns, which is put down to the one that moved most.
JOINT_SHIFT = "joint shift"
#: For each kind of change: its words, and the digits and the format of its figures.
WORDING = {
    "location": ("location (mean)", 5, "g"),
    "spread": ("spread (sd)", 5, "g"),
    "share": ("share of {}", 1, "%"),
    "missing share": ("share missing", 1, "%"),
    "correlation": ("correlation of {}", 2, "f"),
    "far values": ("share of far values", 1, "%"),
    JOINT_SHIFT: ("the largest of many small shifts", 0, "f"),
}
#: The detail of a location whose figures are dates.
DATE = "days since 1970"
#: A distribution shows these kinds of change badly or not at all, so their figures go below it.
UNSEEN = ("missing share", "correlation", "far values")
#: The axis of sizes reaches this far at least, so that tiny differences look tiny.
LEAST_AXIS = 0.1


class PairMeans(NamedTuple):
    """For each sample a row of one column's `means`, in groups at these `places` of another."""

    along: str
    label: str
    places: Floats
    means: Floats

    def draw(self, ax: Axes) -> None:
        for own, (sample, style) in zip(self.means, SAMPLE_STYLES.items(), strict=False):
            ax.plot(self.places, own, ".-", color=style["color"], label=sample)
        if self.places.tolist() == [0, 1]:
            ax.set_xticks([0, 1], ["no", "yes"])
        ax.set_ylabel(literal(self.label), fontsize="small")
        ax.set_title(f"by {literal(self.along)}", fontsize="medium")
        ax.tick_params(labelsize="small")


@dataclass(frozen=True)
class ColumnChange:
    """A column's difference, its figure in each sample, where it has one, and its size.

    `detail` names the level or range of a share, or the two terms of a correlation. For the
    location of dates, it gives their unit. The `partner` is the other column of a pair, or an
    earlier one that lacks much the same rows. A `score` gets its p-value once all are known.
    """

    name: str
    p_value: float = field(default=math.nan, kw_only=True)
    kind: str
    detail: str | None
    numerator: float | None
    denominator: float | None
    size: float
    partner: str | None = None
    score: float = field(default=0.0, repr=False, compare=False)
    picture: PairMeans | None = field(default=None, repr=False, compare=False)

    @property
    def figures(self) -> list[str]:
        pair = self.numerator, self.denominator
        if self.kind == "location" and self.detail == DATE:
            return ["" if x is None else Column(self.name, "date").format(x) for x in pair]
        return _told_apart(*pair, *WORDING[self.kind][1:])


@dataclass(frozen=True)
class NewLevel:
    """A level that only one sample has, its share of each, and how easily chance does that."""

    column: str
    level: str
    numerator: float
    denominator: float
    p_value: float


@dataclass(frozen=True, eq=False)
class ColumnShares:
    """A row of shares for each sample: of a category's levels, or of a number's bins."""

    column: Column
    edges: Floats | None
    shares: Floats

    def draw(self, ax: Axes) -> None:
        if self.edges is None:
            draw_levels(ax, self.column.levels, self.shares, np.abs(np.diff(self.shares.T)[:, 0]))
        else:
            draw_histogram(ax, self.column, self.edges, self.shares)
        ax.set_title(literal(self.column.name), fontsize="medium")


@dataclass(frozen=True, eq=False, repr=False)
class SampleComparison(Result):
    """What differs between two samples. Print it, or show it in a notebook.

    Attributes
    ----------
    p_value : float
        For the hypothesis that nothing differs but a few outliers: the least of the columns'.
        It does not depend on `min_size`.
    level, min_size : float
    sample_names : pair of str or None
    changes : tuple of records
        One for each input column. `columns` has them as a frame.
    new_levels, set_aside : tuples of records
        The levels that only one sample has, and the outliers by their reason.
    numerator_rows, denominator_rows : int
    numerator_outliers, denominator_outliers : boolean ndarrays
        The rows set aside.
    outlier_columns : tuple of str
        The columns in which those rows lie farthest out, the commonest first.
    n_clusters : int or None
    distributions : tuple of records
        What a report draws of each column that differs.
    """

    p_value: float
    level: float
    min_size: float
    sample_names: SampleNames | None
    changes: tuple[ColumnChange, ...]
    new_levels: tuple[NewLevel, ...]
    set_aside: tuple[SetAside, ...]
    numerator_rows: int
    denominator_rows: int
    numerator_outliers: Mask
    denominator_outliers: Mask
    outlier_columns: tuple[str, ...]
    n_clusters: int | None
    distributions: tuple[ColumnShares, ...]

    @property
    def columns(self) -> Any:
        """A pandas frame with a row for each input column, in their order, indexed by name.

        Its `p_value` is adjusted for the number of columns. `kind`, `detail`, `numerator`,
        `denominator` and `size` are its largest significant difference, or else its clearest.
        `partner` is the other column of a pair, or an earlier one that lacks the same rows.
        `changed` says whether the p-value is at most 1 − level, and the size over `min_size`.

        A size is the largest gap between a number's two distribution functions, or a category's
        total variation net of chance, times the share of rows with a value. For missing or far
        values it is the gap between their shares, and for a pair the most that a joint share moved.
        """
        return pd.DataFrame(self._rows()).set_index("name")

    @property
    def changed(self) -> tuple[str, ...]:
        """The names of the columns that changed, the largest change first."""
        return tuple(x.name for x in self._ordered() if self._counts(x))

    def to_dict(self) -> dict[str, Any]:
        masks = "numerator_outliers", "denominator_outliers"
        values = self._plain("changes", "distributions", *masks)
        return values | {"changed": list(self.changed), "columns": self._rows()}

    def document(self) -> Document:
        parts = [self._verdict(), *self._tables()]
        note = "These outliers were set aside before the other rows were compared."
        return [note, set_aside_table(self.set_aside), *parts] if self.set_aside else parts

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the sizes of up to 25 columns, the changed ones first."""
        ax, changes = axes_or_new(ax), self._ordered()[:MAX_LABELS]
        for label, colour, counts in (("changed", "C3", True), ("other columns", "0.7", False)):
            if rows := [i for i, x in enumerate(changes) if self._counts(x) == counts]:
                ax.barh(rows, [changes[i].size for i in rows], 0.6, color=colour, label=label)
        if self.min_size:
            ax.axvline(self.min_size, color="black", linestyle="--", label="least that counts")
        ax.set_yticks(range(len(changes)), [literal(x.name) for x in changes])
        ax.set(xlabel="size: the share of rows that moved", ylim=(len(changes) - 0.5, -0.5))
        ax.set_xlim(0, max(ax.get_xlim()[1], LEAST_AXIS))
        ax.legend(fontsize="small")
        return ax

    def section(self) -> Section:
        rows = min(len(self.changes), MAX_LABELS)
        plots = [Plot("How much each column differs.", self.plot, rows)]
        known = {x.column.name: x for x in self.distributions}
        leading = [x for x, *_ in self._findings() if self._counts(x) and x.name in known]
        if shown := [(x, x.picture or known[x.name]) for x in leading[:MAX_PANELS]]:
            caption = (
                "The changed columns, without their missing cells. A histogram's end bars include "
                "all that lies beyond them. A pair shows one column along the other."
            )
            plots.append(Plot(caption, partial(_draw_panels, shown), panel_rows(len(shown))))
        return Section("Findings", self.document(), plots)

    def _counts(self, change: ColumnChange) -> bool:
        return bool(is_significant(change.p_value, self.level)) and change.size > self.min_size

    def _rows(self) -> list[dict[str, Any]]:
        return [plain(x) | {"changed": self._counts(x)} for x in self.changes]

    def _ordered(self) -> list[ColumnChange]:
        return sorted(self.changes, key=lambda x: (not self._counts(x), -x.size))

    def _findings(self) -> list[list[ColumnChange]]:
        """Group the changes of a pair's two columns, and of columns that lack the same rows."""
        findings: dict[object, list[ColumnChange]] = {}
        for x in self._ordered():
            columns = {x.partner or x.name} if x.kind == "missing share" else {x.name, x.partner}
            findings.setdefault((x.kind, self._counts(x), frozenset(columns)), []).append(x)
        return list(findings.values())

    def _verdict(self) -> str:
        p_value = format_p(self.p_value)
        p_value = f"p {p_value}" if self.p_value < LEAST_SHOWN else f"p = {p_value}"
        significant = (x for x in self._ordered() if is_significant(x.p_value, self.level))
        small = listed(repr(x.name) for x in significant if not self._counts(x))
        if changed := listed(map(repr, self.changed)):
            is_joint = all(x.kind == JOINT_SHIFT for x in self.changes if self._counts(x))
            where = " a little in many columns, most in" if is_joint else ", in"
            verdict = f"The samples differ ({p_value}){where} {changed}"
        elif small:
            verdict = f"No change of a size over {self.min_size:g} was found"
        else:
            verdict = f"No change was found ({p_value})"
        if far := listed(repr(x) for x in self.outlier_columns if x not in self.changed):
            verdict += f", {'and' if changed else 'but'} far values in {far} were set aside"
        lines = [f"{verdict}."]
        if small:
            lines.append(f"Changes of a size up to {self.min_size:g} were found in {small}.")
        clusters = "" if self.n_clusters is None else f" in {self.n_clusters:,} clusters,"
        lines.append(
            f"{self.numerator_rows:,} rows of the numerator were compared with "
            f"{self.denominator_rows:,} rows of the denominator,{clusters} at the "
            f"{format_share(self.level)} level."
        )
        return "\n".join(lines)

    def _tables(self) -> Iterator[str | Grid]:
        header = ["column", "difference", "numerator", "denominator", "size", "p-value"]
        yield shortened(header, [(_cells(x), -i) for i, x in enumerate(self._findings())])
        for first, *others in self._findings():
            if others and first.kind == "missing share":
                names = listed((repr(x.name) for x in (first, *others)), MAX_LINES)
                yield f"Much the same rows are missing in {names}."
        yield (
            "A size is the share of rows that moved, from 0 to 1. Correlations are of ranks.\n"
            "The p-values are adjusted for the number of columns."
        )
        rows = []
        for x in self.new_levels:
            shares = _told_apart(x.numerator, x.denominator, 2, "%")
            rows.append(([f"{x.column}={x.level}", *shares], x.numerator + x.denominator))
        if rows:
            yield shortened(["level in one sample only", "numerator", "denominator"], rows)


def _told_apart(p: float | None, q: float | None, digits: int, form: str) -> list[str]:
    """Write two figures, with as many more digits as it takes to tell them apart."""
    texts = ["" if x is None else format(x, f"z.{digits}{form}") for x in (p, q)]
    is_same = math.isclose(p or 0, q or 0, abs_tol=SOLVED_ROUNDING)
    return texts if is_same or texts[0] != texts[1] else _told_apart(p, q, digits + 1, form)


def _cells(finding: Sequence[ColumnChange]) -> list[str]:
    first, name = finding[0], listed((x.name for x in finding), 2 if len(finding) == 2 else 1)
    words = WORDING[first.kind][0].format(first.detail)
    return [name, words, *first.figures, f"{first.size:.3f}", format_p(first.p_value)]


def _draw_panels(shown: Sequence[tuple[ColumnChange, ColumnShares | PairMeans]], ax: Axes) -> None:
    axes = panels(len(shown), ax)
    for (change, picture), own in zip(shown, axes, strict=True):
        picture.draw(own)
        if change.kind in UNSEEN:
            own.set_xlabel(f"{change.kind}: {' against '.join(change.figures)}", fontsize="small")
    axes[0].legend(fontsize="x-small")
