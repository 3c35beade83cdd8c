"""The answer of `estimate_mean` and `estimate_effect`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...data.arrays import Floats
from ...plots.axes import MAX_LABELS, axes_or_new, literal
from ...reporting.documents import Document, Grid, listed
from ...reporting.page import Plot, Section
from ...reporting.plain import plain
from ...weighting.diagnostics.summary import MissingShare
from ...weighting.model import FittedModel
from ...weighting.plan import HEADER, Plan, SetAside
from ..result import Result, format_share
from .answers import Alternative

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ...estimators.robust import RobustDensityRatio

#: What was done, for a mean and for the effect on each set of rows.
METHODS = {
    None: "The denominator was weighted to match the numerator",
    "treated": "It is the numerator's mean less the denominator's, weighted to match it",
    "all": "It is the numerator's mean less the denominator's, each weighted to match both",
}


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """A mean or an effect, with its interval. Print it, or show it in a notebook.

    Attributes
    ----------
    kind : {"mean", "effect"}
    outcome : str or None
        The outcome's name, if it has one.
    on : {"treated", "all"} or None
        Whose average effect it is. A mean has None.
    estimate, std_error, low, high, level : float
        The interval from `low` to `high` has the confidence `level`, and is longer on the side to
        which the estimate is skewed. The standard error includes the little bias that the ridge
        leaves.
    readings : tuple of records
        Where the data can be read in several ways, each one's `assumption`, `estimate`,
        `std_error`, `low` and `high`. The estimate is the first's, and the interval covers all.
    groups : data frame or None
        With `by`, each level's `estimate`, `std_error`, `low` and `high`. Where those are NaN,
        its `note` says why.
    plan : Plan
        The decisions about the data, with their evidence. Pass it back to repeat the analysis.
    weights, numerator_weights : ndarrays of shapes (n_q,) and (n_p,)
        The denominator's weights behind the estimate, and the numerator's, each with mean 1. An
        effect is the difference of the two weighted means. `Margins` have None.
    unweighted : float
        The same figure from the same rows, without the fitted weights.
    numerator_rows, denominator_rows, numerator_share_set_aside, effective_sample_size, set_aside
        As in the model's summary, but with ``on="all"`` the share is that of both samples.
        `stands_for` puts them in words.
    n_clusters, n_strata : int
        0 if none were given.
    unadjusted : tuple of records
        Each column's `name` whose blanks are structural, and the `weighted` share of
        those rows, which are matched with each other.
    model : RobustDensityRatio
        The fit that weights the denominator. With ``on="all"`` its numerator is both samples.
    """

    kind: str
    outcome: str | None
    on: str | None
    estimate: float
    std_error: float
    low: float
    high: float
    level: float
    readings: tuple[Alternative, ...]
    groups: Any
    plan: Plan
    unweighted: float
    weights: Floats
    numerator_weights: Floats | None
    numerator_rows: int
    denominator_rows: int
    n_clusters: int
    n_strata: int
    numerator_share_set_aside: float
    effective_sample_size: float
    set_aside: tuple[SetAside, ...]
    unadjusted: tuple[MissingShare, ...]
    record: FittedModel
    #: With ``on="all"``, the fit that weights the numerator to both samples.
    numerator_record: FittedModel | None

    @cached_property
    def model(self) -> RobustDensityRatio:
        from ...estimators.robust import RobustDensityRatio

        return RobustDensityRatio.from_record(self.record)

    @property
    def stands_for(self) -> str:
        """Whom the estimate is about, in words."""
        if not self.numerator_rows:
            return "the population that the margins describe"
        rows, aside = self.numerator_rows, sum(reason.numerator for reason in self.set_aside)
        whom, whose = "the numerator", "the numerator's"
        if self.on == "all":
            rows += self.denominator_rows
            aside += sum(reason.denominator for reason in self.set_aside)
            whom, whose = "the numerator and the denominator together", "the two samples'"
        if not aside:
            return f"all {rows:,} rows of {whom}"
        share = self.numerator_share_set_aside
        amount = f"{share:.1%}" if share >= 0.001 else f"{aside:,}"
        kept = f"{rows - aside:,} of {whose} {rows:,} rows"
        return f"{kept}, and not for the {amount} that were set aside"

    @property
    def assumes(self) -> str:
        """What was done, and what must be true for the interval to hold, in words."""
        columns = listed(column.name for column in self.record.encoding.columns)
        outcome = self.outcome or "the outcome"
        if self.kind == "mean":
            cause = f"nothing else that bears on {outcome} differs between the two"
        else:
            cause = f"nothing else drives both the treatment and {outcome}"
        units = f"the {self.n_clusters:,} clusters" if self.n_clusters else "the rows"
        within = f" within {self.n_strata:,} strata" if self.n_strata > 1 else ""
        text = (
            f"{METHODS[self.on]}\non {columns}.\n"
            f"It assumes that {cause},\nand that {units} were drawn independently{within}."
        )
        if predicted := listed(x.name for x in self.record.summary.missing if x.predicted):
            text += (
                f"\nThe missing cells of {predicted} were imputed, as missing at random:\n"
                "given the rest of its row, a value does not decide whether it is missing."
            )
        return text

    def to_dict(self) -> dict[str, Any]:
        skipped = "record", "numerator_record", "model", "weights", "numerator_weights", "groups"
        groups, plan = None, [dict(zip(HEADER, line, strict=True)) for line in self.plan.lines]
        if self.groups is not None:
            lines = self.groups.to_dict("records")
            pairs = zip(self.groups.index, lines, strict=True)
            groups = [{"group": str(level), **plain(line)} for level, line in pairs]
        words = {"stands_for": self.stands_for, "assumes": self.assumes}
        return self._plain(*skipped, "plan") | {"groups": groups, "plan": plan} | words

    def document(self) -> Document:
        estimate, low, high, error, unweighted = map(
            self._format, (self.estimate, self.low, self.high, self.std_error, self.unweighted)
        )
        name = self._name(self.outcome or "the outcome")
        parts: list[str | Grid] = [
            f"The {name} is {estimate} ({format_share(self.level)} interval {low} to {high}, "
            f"standard error {error}).\nWithout the weights it would be {unweighted}.",
            f"It stands for {self.stands_for}.\n"
            f"The weighted denominator has an effective size of {self.effective_sample_size:,.0f}.",
            self.assumes,
            *self._misfits(),
            *self._readings(),
            *self._groups(),
        ]
        if self.plan.lines:
            parts += self.plan.document()
        if self.unadjusted:
            shares = listed(f"{x.name} ({x.weighted:.1%})" for x in self.unadjusted)
            parts.append(
                f"The rows with a blank in {shares} are matched with each other.\n"
                "If those blanks hide values that bear on the outcome, the estimate is off."
            )
        return parts

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the estimate and its interval, beside the figure without weights and 25 groups'."""
        ax = axes_or_new(ax)
        if self.kind == "effect":
            ax.axvline(0, color="0.7", linewidth=1)
        ax.plot([self.unweighted], [0], "o", color="C0", markerfacecolor="white")
        lines = [(f"weighted, with its\n{format_share(self.level)} interval", self)]
        lines += [(literal(f"{self.groups.index.name}: {x.Index}"), x) for x in self._drawn_groups]
        for row, (_, line) in enumerate(lines, 1):
            color = "C1" if line is self else "0.35"
            ax.plot([line.low, line.high], [row, row], "|-", color=color)
            ax.plot([line.estimate], [row], "o", color=color)
        ax.set_yticks(range(len(lines) + 1), ["unweighted", *(label for label, _ in lines)])
        label = self._name(literal(self.outcome or "the outcome"))
        ax.set(xlabel=label, ylim=(len(lines) + 0.7, -0.7))
        return ax

    def section(self) -> Section:
        rows = 3 + 3 * len(self._drawn_groups) // 2
        plot = Plot("The estimate, with and without the weights.", self.plot, rows)
        return Section(f"The {self.kind}", self.document(), [plot])

    @property
    def _drawn_groups(self) -> list[Any]:
        return [] if self.groups is None else list(self.groups.dropna()[:MAX_LABELS].itertuples())

    def _misfits(self) -> Iterator[str]:
        for record in filter(None, (self.record, self.numerator_record)):
            if misfit := record.summary.misfit:
                yield f"{misfit}\nIf the outcome depends on that, the estimate is off."

    def _readings(self) -> Iterator[str]:
        if len(self.readings) > 1:
            yield (
                f"The data can be read in {len(self.readings)} ways. The estimate takes the first, "
                "and the interval covers all.\nA plan settles a doubt about codes or blanks."
            )
        for number, x in enumerate(self.readings, 1):
            estimate, low, high = map(self._format, (x.estimate, x.low, x.high))
            yield f"{number}. {x.assumption}\nThen it is {estimate} ({low} to {high})."

    def _groups(self) -> Iterator[str | Grid]:
        if self.groups is None:
            return
        share, name = format_share(self.level), str(self.groups.index.name)
        table, notes = [[name, self.kind, "std error", f"{share} low", f"{share} high"]], []
        for level, *figures, note in self.groups.itertuples():
            table.append([str(level), *("" if note else self._format(x) for x in figures)])
            if note:
                notes.append(f"No interval for {name} {level}: {note.rstrip('.')}.")
        yield table
        if notes:
            yield "\n".join(notes)

    def _name(self, outcome: str) -> str:
        return f"numerator's mean of {outcome}" if self.kind == "mean" else f"effect on {outcome}"

    def _format(self, value: float) -> str:
        """Round to the standard error's third digit."""
        if "e" in repr(self.std_error) or not self.std_error:  # Decimals would be a long run.
            return f"{value:z.6g}"
        decimals = max(0, 2 - math.floor(math.log10(self.std_error)))
        return f"{value:z,.{decimals}f}"
