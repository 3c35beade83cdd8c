"""The weights of an estimate under its plan, and under each other plan that the data allow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ...data.arrays import Floats
from ...reporting.names import named
from ...tables.encoding import Encoding
from ...tables.samples import SAMPLES, Samples
from ...tables.table import Table
from ...weighting.diagnostics.summarise import count_set_aside
from ...weighting.influence import Influence
from ...weighting.model import FittedModel
from ...weighting.plan import INFORMATIVE, Plan
from ...weighting.prepared import Prepared
from ...weighting.robust import fit_robust
from ...weighting.settings import RobustSettings
from ...weighting.thresholds import LEAST_ROWS, NEGLIGIBLE_SHARE, ROUGH_ROWS, SIGNIFICANCE
from ..arguments import InsufficientDataError, require_rows
from .adjustment import Contrast, difference, on_treated, weighted_mean, with_tail

#: Values that nothing predicts may be this share of a sample, which moves a mean but little.
UNPREDICTED = 0.05
TAIL = "The numerator's rows that lie beyond the denominator's are"


class Weighting(NamedTuple):
    """A fit that weights one `side` of a study."""

    side: int
    rows: Prepared
    influence: Influence
    record: FittedModel


class Reading(NamedTuple):
    """The weightings under one plan, what that assumes, and what the first assumes instead."""

    weightings: Sequence[Weighting]
    assumption: str = ""
    instead: str = ""
    counts_tail: bool = False

    def contrast(self, outcomes: Mapping[int, Floats], counts: Sequence[Floats]) -> Contrast:
        """Return the mean, or the effect if the numerator has an outcome too."""
        means = []
        for side, rows, influence, _ in self.weightings:
            mean = weighted_mean(rows, influence, outcomes[side])
            means.append(with_tail(rows, mean, outcomes[side]) if self.counts_tail else mean)
        if len(means) == 2:
            return difference(*means)
        return on_treated(outcomes[0], counts[0], means[0]) if 0 in outcomes else means[0]


def readings(samples: Samples, settings: RobustSettings, on: str) -> tuple[Plan, list[Reading]]:
    """Return the complete plan, and the reading under it followed by the others."""
    main = _weightings(samples, settings, on)
    plan, found = _with_doubts(main, samples.weights), [Reading(main)]
    for doubts, other in plan.alternatives():
        assumption = "\n".join(x.reversed().assumption for x in doubts)
        try:
            own = _weightings(samples, replace(settings, plan=other), on)
        except InsufficientDataError as refusal:
            raise InsufficientDataError(f"{refusal} (under this reading: {assumption})") from None
        found.append(Reading(own, assumption, "\n".join(x.assumption for x in doubts)))
    if main[-1].record.summary.numerator_share_set_aside:
        honest = (
            f"{TAIL} honest, and a straight line predicts their outcomes: if so, only denominator "
            "rows like them can show it."
        )
        corrupt = f"{TAIL} corrupt, or of no interest: if so, drop them."
        found.append(Reading(main, honest, corrupt, counts_tail=True))
    return plan, found


def _weightings(samples: Samples, settings: RobustSettings, on: str) -> list[Weighting]:
    """Weight the rows that have the outcomes to the numerator, or on "all" to both samples."""
    fits, found = fit_robust(samples, settings, to_both=on == "all"), []
    for side, fit in enumerate(fits, 2 - len(fits)):
        assert fit.prepared is not None
        assert fit.influence is not None
        found.append(Weighting(side, fit.prepared, fit.influence, FittedModel.of(settings, fit)))
    tables = [found[0].rows.tables[len(found) - 1], found[-1].rows.tables[1]]
    _require_answers(samples.encoding, tables, fits[-1].imputed)
    for weighting in reversed(found):  # What the denominator lacks is set aside in both.
        _require_overlap(weighting, samples.weights[weighting.side], on)
    return found


def _require_overlap(weighting: Weighting, given: Floats, on: str) -> None:
    """Refuse a weighting, given the design weights of all its side's rows."""
    influence, sample = weighting.influence, SAMPLES[weighting.side]
    if np.any(weighting.rows.samples.weights[1] != given):
        sample = f"part of the {sample} that has the outcome"
    if overlap := weighting.record.summary.overlap:
        names = "the study" if on == "all" else "the numerator", f"the {sample}"
        whom = " for on='all'" if on == "all" else ""
        raise InsufficientDataError(f"there is no honest interval{whom}. {named(overlap, names)}")
    advice = "add rows, or if its weights are counts of rows, say so with weight_type='counts'"
    require_rows("numerator", influence.numerator.size, advice)
    advice = "add rows that overlap with the other sample's, or match fewer columns"
    require_rows(f"weighted {sample}", influence.denominator.size, advice)


def _require_answers(encoding: Encoding, tables: Sequence[Table], imputed: Sequence[int]) -> None:
    """Refuse values that only one sample lacks throughout a level. Nothing predicts them."""
    if not imputed or len(tables[0]) == 1:  # As for margins.
        return
    drawn = [table.draw(ROUGH_ROWS) for table in tables]
    blanks = [np.isnan(x.values[:, list(imputed)]) for x in drawn]
    least = np.array([[max(UNPREDICTED, LEAST_ROWS / x.size)] for x in drawn])
    for k, column in enumerate(encoding.columns):
        levels = np.unique(np.concatenate([x.values[:, k] for x in drawn]))
        levels = levels[~np.isnan(levels)]
        if len(levels) > (LEAST_ROWS if column.levels else 2):  # A line reaches a number's others.
            continue
        for level in levels.tolist():
            members = [x.weights * (x.values[:, k] == level) for x in drawn]
            shares = np.array([[rows.sum()] for rows in members])
            lacking = np.array([rows @ own for rows, own in zip(members, blanks, strict=True)])
            is_empty = (lacking >= (1 - NEGLIGIBLE_SHARE) * shares) & (lacking > least)
            for side, j in np.argwhere(is_empty & (lacking < shares / 2)[::-1]).tolist():
                name = column.levels[int(level)] if column.levels else column.format(level)
                raise InsufficientDataError(
                    f"there is no honest interval: column {encoding.columns[imputed[j]].label!r} "
                    f"is empty in the {SAMPLES[side]} where {column.name}={name}, so those rows "
                    "cannot be matched in it; leave out that column, or that level in both samples"
                )


def _informative_columns(rows: Prepared, influence: Influence) -> Iterator[int]:
    """Yield the imputed columns whose rows with a blank have other outcomes than predicted.

    The weights can match only blanks that both samples have.
    """
    table, outcome = rows.tables[1], rows.samples.outcomes[1]
    if not (columns := set(rows.imputed_columns) - set(rows.one_sided)) or outcome is None:
        return
    errors = np.column_stack([influence.regression(y)[1] for y in outcome[rows.kept[1]].T])
    errors -= table.weights @ errors
    for j in columns:
        is_blank = np.isnan(table.values[:, j])
        contrast = table.weights * (is_blank - table.weights @ is_blank)
        # A few rows may happen to agree with each other, so their variance is at least the rest's.
        squares = contrast**2 / table.counts
        variance = np.maximum(squares @ errors**2, squares.sum() * (table.weights @ errors**2))
        if np.any((contrast @ errors) ** 2 > chdtri(1, SIGNIFICANCE / len(variance)) * variance):
            yield j


def _with_doubts(weightings: Sequence[Weighting], weights: Sequence[Floats]) -> Plan:
    """Return the fit's plan, with the doubts about its guesses that only the outcome can raise."""
    rows, decisions = weightings[-1].rows, []
    columns = {j for x in weightings for j in _informative_columns(x.rows, x.influence)}
    for x in rows.decisions:
        is_open = x.subject == "missing" and x.is_guess and x.alternative is None
        if is_open and rows.samples.encoding.place(x.column) in columns:
            x = x._replace(evidence=f"{x.evidence}; their outcomes differ", alternative=INFORMATIVE)
        decisions.append(x)
    reasons = weightings[0].rows.reasons[len(weightings) - 1], rows.reasons[1]
    set_aside = count_set_aside(reasons, weightings[0].record.ratio.reason_texts, weights)
    return Plan.of(decisions, rows.design.terms, set_aside)
