"""What all the estimates from one set of weights share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from textwrap import fill
from typing import TYPE_CHECKING, Any

from ...data.arrays import Floats
from ...reporting.documents import MAX_LINES, Grid, listed
from ...reporting.names import SampleNames, named
from ...tables.samples import SAMPLES
from ...weighting.diagnostics.summary import MissingShare
from ...weighting.model import FittedModel
from ...weighting.plan import HEADER, Plan, SetAside

if TYPE_CHECKING:
    from ...estimators.robust import RobustDensityRatio

#: What was done, for a mean and for the effect on each set of rows.
METHODS = {
    None: "The denominator was weighted to match the numerator",
    "treated": "It is the effect on the treated (ATT): the numerator's mean less the "
    "denominator's, weighted to match it",
    "all": "It is the average effect (ATE): the numerator's mean less the denominator's, each "
    "weighted to match both",
}
#: The characters in a line of text.
LINE = 92


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """The weights behind a mean or an effect, and what they rest on.

    Attributes
    ----------
    kind : {"mean", "effect"}
    on : {"treated", "all"} or None
        Whose average effect it is. A mean has None.
    level : float
    sample_names : pair of str or None
    plan : Plan
        The decisions about the data, with their evidence. Pass it back to repeat the analysis.
    weights_for : tuple of str
        The outcomes that share these weights, since they are missing in the same rows.
    weights, numerator_weights : ndarrays of shapes (n_q,) and (n_p,)
        The denominator's weights, and the numerator's, each with mean 1. `Margins` have None.
    effective_sample_size, numerator_effective_size : float
        Kish's size of those weights.
    numerator_rows, denominator_rows, numerator_share_set_aside, set_aside
        As in the model's summary, but with ``on="all"`` the share is that of both samples.
    missing_outcomes : pair of int
        The rows of each sample that have no weight, since they lack an outcome.
    n_clusters, n_strata, n_lone_strata : int
        0 if none were given. A lone stratum has one cluster.
    unadjusted : tuple of records
        The `name` of each column whose blanks are structural, and their `weighted` share.
    """

    kind: str
    on: str | None
    level: float
    sample_names: SampleNames | None
    plan: Plan
    weights_for: tuple[str, ...]
    weights: Floats
    numerator_weights: Floats | None
    effective_sample_size: float
    numerator_effective_size: float | None
    numerator_rows: int
    denominator_rows: int
    numerator_share_set_aside: float
    set_aside: tuple[SetAside, ...]
    missing_outcomes: tuple[int, ...]
    n_clusters: int
    n_strata: int
    n_lone_strata: int
    unadjusted: tuple[MissingShare, ...]
    record: FittedModel
    #: The fit that weights the numerator too, for ``on="all"`` or for its missing outcomes.
    numerator_record: FittedModel | None

    @cached_property
    def model(self) -> RobustDensityRatio:
        """The fit that weights the denominator. With ``on="all"`` its numerator is both samples."""
        from ...estimators.robust import RobustDensityRatio

        return RobustDensityRatio.from_record(self.record)

    @property
    def covariates(self) -> list[str]:
        """The columns that were matched."""
        return [column.name for column in self.record.encoding.columns]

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
            return named(f"all {rows:,} rows of {whom}", self.sample_names)
        share = self.numerator_share_set_aside
        amount = f"{share:.1%}" if share >= 0.001 else f"{aside:,}"
        kept = named(f"{rows - aside:,} of {whose} {rows:,} rows", self.sample_names)
        return f"{kept}, and not for the {amount} that were set aside"

    @property
    def assumes(self) -> str:
        """What was done, and what must be true for the interval to hold, in words."""
        columns = listed(self.covariates, MAX_LINES)
        if len(self.covariates) > MAX_LINES:
            columns += ", which `covariates` lists in Python and in the JSON"
        sentences = [
            f"{named(METHODS[self.on], self.sample_names)}, on {columns}.",
            *self._assumptions(),
        ]
        return "\n".join(fill(text, LINE, break_on_hyphens=False) for text in sentences)

    def _assumptions(self) -> Iterator[str]:
        outcome = self.weights_for[0] if len(self.weights_for) == 1 else "the outcome"
        if self.kind == "mean":
            cause = f"nothing else that bears on {outcome} differs between the two"
        else:
            cause = f"nothing else drives both the treatment and {outcome}"
        units = f"the {self.n_clusters:,} clusters" if self.n_clusters else "the rows"
        within = f" within {self.n_strata:,} strata" if self.n_strata > 1 else ""
        yield f"It assumes that {cause}, and that {units} were drawn independently{within}."
        if self.n_lone_strata:
            yield (
                f"In {self.n_lone_strata:,} of the strata only one was drawn. Its distance from "
                "the whole sample's mean is taken for its error, which overstates that."
            )
        if predicted := listed(x.name for x in self.record.summary.missing if x.predicted):
            yield (
                f"The missing cells of {predicted} were imputed, as missing at random: given the "
                "rest of its row, a value does not decide whether it is missing."
            )
        counts = zip(self.missing_outcomes, SAMPLES, strict=True)
        if rows := " and ".join(f"{n:,} rows of the {sample}" for n, sample in counts if n):
            yield (
                f"{named(rows, self.sample_names)} lack an outcome, and rows like them stand in. "
                "That takes it as missing at random, given the covariates."
            )

    def _shared_values(self) -> dict[str, Any]:
        plan = [dict(zip(HEADER, line, strict=True)) for line in self.plan.lines]
        words = {"stands_for": self.stands_for, "assumes": self.assumes}
        return {"plan": plan, "covariates": self.covariates} | words

    def _method(self) -> Iterator[str]:
        sizes = f"{self.effective_sample_size:,.0f} rows in the denominator"
        if self.numerator_effective_size is not None:
            sizes = f"{self.numerator_effective_size:,.0f} rows in the numerator and {sizes}"
        yield f"It stands for {self.stands_for}.\nThe effective sample size is {sizes}."
        yield self.assumes
        for record, names in self.fits:
            if misfit := record.summary.misfit:
                misfit = named(misfit, names)
                yield f"{misfit}\nIf the outcome depends on that, the estimate is off."

    def _decisions(self) -> Iterator[str | Grid]:
        if self.plan.lines:
            yield from self.plan.document()
        if self.unadjusted:
            shares = listed(f"{x.name} ({x.weighted:.1%})" for x in self.unadjusted)
            yield (
                f"The rows with a blank in {shares} are matched with each other.\n"
                "If those blanks hide values that bear on the outcome, the estimate is off."
            )

    @property
    def fits(self) -> list[tuple[FittedModel, SampleNames]]:
        """Each fit, with the names of its own target and of the rows that it weights."""
        p, q = self.sample_names or ("the numerator", "the denominator")
        target = "the study" if self.on == "all" else p
        if self.numerator_record is None:
            return [(self.record, (target, q))]
        weighted = p if self.on == "all" else "the respondents"
        return [(self.numerator_record, (target, weighted)), (self.record, (target, q))]
