"""The weights of an estimate under its plan, and under each other plan that the data allow."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from ...reporting.names import named
from ...tables.samples import SAMPLES, Samples
from ...weighting.diagnostics.summarise import count_set_aside
from ...weighting.influence import Influence
from ...weighting.model import FittedModel
from ...weighting.plan import INFORMATIVE, Plan
from ...weighting.prepared import Prepared
from ...weighting.robust import fit_robust
from ...weighting.settings import RobustSettings
from ..arguments import InsufficientDataError, require_rows
from .adjustment import Contrast, weighted_mean, with_tail
from .missing import informative_columns, require_answers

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
            return _difference(*means)
        return _on_treated(outcomes[0], counts[0], means[0]) if 0 in outcomes else means[0]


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
    require_answers(samples.encoding, tables, fits[-1].imputed)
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


def _with_doubts(weightings: Sequence[Weighting], weights: Sequence[Floats]) -> Plan:
    """Return the fit's plan, with the doubts about its guesses that only the outcome can raise."""
    rows, decisions = weightings[-1].rows, []
    columns = {j for x in weightings for j in informative_columns(x.rows, x.influence)}
    for x in rows.decisions:
        is_open = x.subject == "missing" and x.is_guess and x.alternative is None
        if is_open and rows.samples.encoding.place(x.column) in columns:
            x = x._replace(evidence=f"{x.evidence}; their outcomes differ", alternative=INFORMATIVE)
        decisions.append(x)
    reasons = weightings[0].rows.reasons[len(weightings) - 1], rows.reasons[1]
    set_aside = count_set_aside(reasons, weightings[0].record.ratio.reason_texts, weights)
    return Plan.of(decisions, rows.design.terms, set_aside)


def _on_treated(y: Floats, counts: Floats, mean: Contrast) -> Contrast:
    """Take the denominator's weighted mean from the numerator's own."""
    weights, y = mean.weights[0], np.nan_to_num(y)
    own = float(weights @ y)
    moves = weights * (y - own) / (1 - weights / counts.clip(1))
    influences = moves - mean.influences[0], -mean.influences[1]
    return mean._replace(estimate=own - mean.estimate, influences=influences, bias=-mean.bias)


def _difference(treated: Contrast, controls: Contrast) -> Contrast:
    """A row moves the target of both means, and its own sample's mean as a weighted row too."""
    n_p, n_q = len(treated.weights[1]), len(controls.weights[1])
    of_target = treated.influences[0] - controls.influences[0]
    p, q = np.split(np.pad(of_target, (0, n_p + n_q - len(of_target))), [n_p])
    return Contrast(
        treated.estimate - controls.estimate,
        (treated.weights[1], controls.weights[1]),
        (p + treated.influences[1], q - controls.influences[1]),
        treated.bias - controls.bias,
        math.hypot(treated.remainder, controls.remainder) / 2,  # Each counts both searches' terms.
    )
