"""The answer of `estimate_mean` and `estimate_effect`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...plots.axes import axes_or_new, literal
from ...reporting.documents import Document, Grid, shortened
from ...reporting.page import Plot, Section
from ...weighting.diagnostics.summary import MissingShare, SetAside, set_aside_table
from ...weighting.model import FittedModel
from ..result import Result, format_share

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ...estimators.robust import RobustDensityRatio

#: Outside these standard errors, fixed decimals would be a long run of digits.
SMALL_ERROR, LARGE_ERROR = 1e-6, 1e12


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """A mean or an effect, with its interval. Print it, or show it in a notebook.

    Attributes
    ----------
    kind : {"mean", "effect"}
    outcome : str or None
        The outcome's name, if it has one.
    estimate, std_error, low, high, level : float
        The interval from `low` to `high` has the confidence `level`. The standard error includes
        the little bias that the ridge leaves.
    unweighted : float
        The same figure from the same rows, without the fitted weights.
    numerator_rows, numerator_share_set_aside, effective_sample_size, set_aside
        As in the model's summary. `stands_for` puts them in words. `set_aside` also counts the
        denominator's rows that were left out for gaps that the numerator lacks.
    unadjusted : tuple of records
        Each column's `name` in which both samples have gaps, and the `weighted` share of rows that
        are matched without it. In those rows the estimate is not adjusted for the column.
    model : RobustDensityRatio
        The fitted model, with the weights and the rows set aside.
    """

    kind: str
    outcome: str | None
    estimate: float
    std_error: float
    low: float
    high: float
    level: float
    unweighted: float
    numerator_rows: int
    numerator_share_set_aside: float
    effective_sample_size: float
    set_aside: tuple[SetAside, ...]
    unadjusted: tuple[MissingShare, ...]
    record: FittedModel

    @cached_property
    def model(self) -> RobustDensityRatio:
        from ...estimators.robust import RobustDensityRatio

        return RobustDensityRatio.from_record(self.record)

    @property
    def stands_for(self) -> str:
        """Whom the estimate is about, in words."""
        aside = sum(reason.numerator for reason in self.set_aside)
        if not aside:
            return f"all {self.numerator_rows:,} rows of the numerator"
        return (
            f"{self.numerator_rows - aside:,} of the numerator's {self.numerator_rows:,} rows, "
            f"and not for the {self.numerator_share_set_aside:.1%} that were set aside"
        )

    def to_dict(self) -> dict[str, Any]:
        return self._plain("record", "model") | {"stands_for": self.stands_for}

    def document(self) -> Document:
        estimate, low, high, error, unweighted = map(
            self._format, (self.estimate, self.low, self.high, self.std_error, self.unweighted)
        )
        name = self._name(self.outcome or "the outcome")
        parts: list[str | Grid] = [
            f"The {name} is {estimate} ({format_share(self.level)} interval {low} to {high}, "
            f"standard error {error}).\nWithout the weights it would be {unweighted}.",
            f"It stands for {self.stands_for}.\n"
            f"The weighted denominator is worth {self.effective_sample_size:,.0f} rows.",
        ]
        if self.set_aside:
            parts.append(set_aside_table(self.set_aside))
        if self.unadjusted:
            shares = [([x.name, f"{x.weighted:.1%}"], x.weighted) for x in self.unadjusted]
            parts += [
                shortened(["matched without", "weighted share of rows"], shares),
                "Those rows lack the column, so the estimate is not adjusted for it there.",
            ]
        return parts

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the estimate and its interval, beside the figure without weights."""
        ax = axes_or_new(ax)
        if self.kind == "effect":
            ax.axvline(0, color="0.7", linewidth=1)
        ax.plot([self.unweighted], [0], "o", color="C0", markerfacecolor="white")
        ax.plot([self.low, self.high], [1, 1], "|-", color="C1")
        ax.plot([self.estimate], [1], "o", color="C1")
        ax.set_yticks(
            [0, 1], ["unweighted", f"weighted, with its\n{format_share(self.level)} interval"]
        )
        ax.set(xlabel=self._name(literal(self.outcome or "the outcome")), ylim=(-0.7, 1.7))
        return ax

    def section(self) -> Section:
        plot = Plot("The estimate, with and without the weights.", self.plot, 3)
        return Section(f"The {self.kind}", self.document(), [plot])

    def _name(self, outcome: str) -> str:
        return f"numerator's mean of {outcome}" if self.kind == "mean" else f"effect on {outcome}"

    def _format(self, value: float) -> str:
        """Round to the standard error's third digit."""
        if not SMALL_ERROR < self.std_error < LARGE_ERROR:
            return f"{value:z.6g}"
        decimals = max(0, 2 - math.floor(math.log10(self.std_error)))
        return f"{value:z,.{decimals}f}"
