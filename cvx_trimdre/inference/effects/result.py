"""The answers of `estimate_mean` and `estimate_effect`."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...plots.axes import MAX_LABELS, axes_or_new, literal
from ...reporting.documents import Document, Grid, listed
from ...reporting.names import named
from ...reporting.page import Plot, Section
from ...reporting.plain import plain
from ..result import Result, format_share
from .analysis import Analysis
from .answers import Answer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The fields that are no figures, or have one for each row.
NOT_PLAIN = ("record", "numerator_record", "model", "weights", "numerator_weights", "plan")
RARE = "the outcome is taken as a yes or no of which one is rare, and the interval is binomial"


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Analysis, Result):
    """A mean or an effect, with its interval. It has all that an `Analysis` has too.

    Attributes
    ----------
    outcome : str or None
        The outcome's name, if it has one.
    estimate, std_error, low, high : float
        The interval from `low` to `high` has the confidence `level`, and is longer on the side to
        which the estimate is skewed. The standard error includes the bias that may be left.
    means : pair of floats or None
        An effect's two weighted means, the numerator's first. The estimate is their difference.
    unweighted : float
        The same figure from the same rows, without the fitted weights.
    readings : tuple of records
        Where the data can be read in several ways, each one's `assumption`, `estimate`,
        `std_error`, `low` and `high`. The estimate is the first's, and the interval covers all.
    is_rare : bool
        Whether the interval is Korn and Graubard's, for a yes or no that few rows have.
    note : str
        Why one of several outcomes has no interval, and else empty.
    groups : data frame or None
        With `by`, each level's `estimate`, `std_error`, `low`, `high` and `note`.
    """

    outcome: str | None
    estimate: float
    std_error: float
    low: float
    high: float
    means: tuple[float, ...] | None
    unweighted: float
    readings: tuple[Answer, ...]
    is_rare: bool
    note: str
    groups: Any

    def to_dict(self) -> dict[str, Any]:
        groups = None
        if self.groups is not None:
            pairs = zip(self.groups.index, self.groups.to_dict("records"), strict=True)
            groups = [{"group": str(level), **plain(line)} for level, line in pairs]
        return self._plain(*NOT_PLAIN, "groups") | {"groups": groups} | self._shared_values()

    def document(self) -> Document:
        return [self._headline(), *self._method(), *self._details(), *self._decisions()]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the estimate and its interval, beside the figure without weights and 25 groups'."""
        lines = [(f"weighted, with its\n{format_share(self.level)} interval", self)]
        lines += [(f"{self.groups.index.name}: {x.Index}", x) for x in self._drawn_groups]
        ax = _draw_intervals(axes_or_new(ax), lines, self.kind, first="unweighted")
        ax.plot([self.unweighted], [0], "o", color="C0", markerfacecolor="white")
        ax.set_xlabel(literal(named(self._name, self.sample_names)))
        return ax

    def section(self) -> Section:
        rows = 3 + 3 * len(self._drawn_groups) // 2
        plot = Plot("The estimate, with and without the weights.", self.plot, rows)
        return Section(f"The {self.kind}", self.document(), [plot])

    @property
    def _drawn_groups(self) -> list[Any]:
        return [] if self.groups is None else list(self.groups.dropna()[:MAX_LABELS].itertuples())

    @property
    def _name(self) -> str:
        outcome = self.outcome or "the outcome"
        return (
            f"mean of {outcome} in the numerator" if self.kind == "mean" else f"effect on {outcome}"
        )

    def _headline(self) -> str:
        figures = self.estimate, self.low, self.high, self.std_error, self.unweighted
        estimate, low, high, error, unweighted = map(self._format, figures)
        interval = f"{format_share(self.level)} interval {low} to {high}, standard error {error}"
        lines = [f"The {self._name} is {estimate} ({self.note or interval})."]
        if self.means:
            p, q = map(self._format, self.means)
            lines.append(f"The weighted means are {p} in the numerator and {q} in the denominator.")
        return "\n".join([*lines, f"Without the weights it would be {unweighted}."])

    def _details(self) -> Iterator[str | Grid]:
        if self.is_rare:
            yield f"For {self.outcome or 'this estimate'}, {RARE}."
        if self.readings:
            yield (
                f"The data can be read in {len(self.readings)} ways. The {self._name} takes the "
                "first, and its interval covers all.\nA plan settles a doubt about codes or blanks."
            )
        for number, x in enumerate(self.readings, 1):
            estimate, low, high = map(self._format, (x.estimate, x.low, x.high))
            yield f"{number}. {x.assumption}\nThen it is {estimate} ({low} to {high})."
        if self.groups is not None:
            lines = [(str(x.Index), x, self) for x in self.groups.itertuples()]
            yield from _table(str(self.groups.index.name), self.outcome or self.kind, lines)

    def _format(self, value: float) -> str:
        """Round to the standard error's third digit."""
        if math.isnan(value):
            return ""
        if "e" in repr(self.std_error) or not self.std_error > 0:  # Decimals would be a long run.
            return f"{value:z.6g}"
        decimals = max(0, 2 - math.floor(math.log10(self.std_error)))
        return f"{value:z,.{decimals}f}"


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Analysis, Result):
    """Several outcomes' means or effects, with the `Analysis` of the first.

    ``results["wage"]`` is a number's `Estimate`, and ``results["region=south"]`` a level's. The
    intervals hold one by one, not all at once. All share one set of weights, unless they are
    missing in different rows. Each `Estimate` has the weights behind it.

    Attributes
    ----------
    estimates : tuple of Estimate
    """

    estimates: tuple[Estimate, ...]

    @property
    def table(self) -> Any:
        """A data frame with each outcome's `estimate`, `std_error`, `low`, `high` and `note`."""
        return as_frame(self.estimates, [x.outcome for x in self.estimates], "outcome")

    def __getitem__(self, name: str) -> Estimate:
        known = {x.outcome: x for x in self.estimates}
        if name not in known:
            raise KeyError(f"there is no outcome {name!r}; there are {list(known)}")
        return known[name]

    def __iter__(self) -> Iterator[Estimate]:
        return iter(self.estimates)

    def to_dict(self) -> dict[str, Any]:
        shared = self._plain(*NOT_PLAIN, "estimates") | self._shared_values()
        estimates = [
            {name: x for name, x in own.items() if name not in shared or x != shared[name]}
            for own in map(Estimate.to_dict, self)
        ]
        return shared | {"estimates": estimates}

    def document(self) -> Document:
        parts = list(_table("outcome", self.kind, [(str(x.outcome), x, x) for x in self]))
        analyses = {x.weights_for: x for x in self}
        if len(analyses) > 1:
            parts.append(
                f"The outcomes are missing in different rows, so there are {len(analyses)} sets of "
                "weights.\nAny that are written out, saved or drawn are the first set."
            )
        for outcomes, analysis in analyses.items():
            if len(analyses) > 1:
                parts.append(f"For {listed(outcomes)}:")
            details = (part for name in outcomes for part in self[name]._details())
            parts += [*analysis._method(), *details, *analysis._decisions()]
        return parts

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw up to 25 estimates with their intervals, on one scale."""
        lines = [(str(x.outcome), x) for x in self.estimates[:MAX_LABELS]]
        ax = _draw_intervals(axes_or_new(ax), lines, self.kind)
        ax.set_xlabel(f"{self.kind}, with its {format_share(self.level)} interval")
        return ax

    def section(self) -> Section:
        plots = [plot for x in self.estimates[:MAX_LABELS] for plot in x.section().plots]
        return Section(f"The {self.kind}s", self.document(), plots)


def as_frame(answers: Sequence[Answer | Estimate], index: list[Any], name: Hashable) -> Any:
    figures = ["estimate", "std_error", "low", "high", "note"]
    lines = [[getattr(x, figure) for figure in figures] for x in answers]
    return pd.DataFrame(lines, pd.Index(index, name=name), figures)


def _table(
    heading: str, figure: str, lines: Sequence[tuple[str, Any, Estimate]]
) -> Iterator[str | Grid]:
    """Yield a table of named answers, each with the estimate whose digits it takes, and notes."""
    share = format_share(lines[0][2].level)
    table = [[heading, figure, "std error", f"{share} low", f"{share} high"]]
    for name, x, digits in lines:
        table.append([name, *map(digits._format, (x.estimate, x.std_error, x.low, x.high))])
    yield table
    if notes := [
        f"No interval for {heading} {name}: {x.note.rstrip('.')}." for name, x, _ in lines if x.note
    ]:
        yield "\n".join(notes)


def _draw_intervals(ax: Axes, lines: Sequence[tuple[str, Any]], kind: str, first: str = "") -> Axes:
    """Draw named intervals, below a row that is left for the `first` label if there is one."""
    if kind == "effect":
        ax.axvline(0, color="0.7", linewidth=1)
    labels = [first] * bool(first) + [literal(label) for label, _ in lines]
    for row, (_, line) in enumerate(lines, bool(first)):
        color = "C1" if isinstance(line, Estimate) else "0.35"
        ax.plot([line.low, line.high], [row, row], "|-", color=color)
        ax.plot([line.estimate], [row], "o", color=color)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.3, -0.7)
    return ax
