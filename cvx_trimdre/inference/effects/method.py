"""From a study to its result: plan, weight, add up the influences, and give an interval."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from numbers import Real

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.threads import blas_threads_released
from ...data.weights import effective_size, normalised
from ...reporting.documents import listed
from ...reporting.names import SampleNames, check_names
from ...tables.samples import SAMPLES
from ...weighting.plan import Plan
from ...weighting.settings import RobustSettings
from ..arguments import InsufficientDataError, check_level, require_rows
from .adjustment import Contrast
from .analysis import Analysis
from .answers import Answer, answer
from .codes import check_no_codes
from .outcomes import UNNAMED, Outcome
from .readings import Reading, readings
from .result import Estimate, Estimates, as_frame
from .study import Study

#: Whose average effect it may be: the ATT and the ATE. A mean is for the numerator.
TARGETS = ("treated", "all")


def estimate(
    study: Study,
    settings: RobustSettings,
    *,
    level: float,
    real_values: Collection[float],
    names: SampleNames | None,
    on: str = "treated",
) -> Estimate | Estimates:
    """Estimate effects if both sides have the outcomes, and means if only side 1 does."""
    level, names = check_level(level), check_names(names)
    if not isinstance(on, str) or on not in TARGETS:
        raise ValueError(f"on must be 'treated' or 'all', not {on!r}")
    if not isinstance(real_values, Collection) or not all(isinstance(x, Real) for x in real_values):
        raise TypeError(f"real_values must be a list of numbers, not {real_values!r}")

    if isinstance(settings.plan, Plan):
        settings = replace(settings, plan=settings.plan.for_estimate())

    found: dict[Outcome, Estimate] = {}
    for part in study.parts():
        try:
            found |= _estimates(part, settings, level, real_values, names, on)
        except InsufficientDataError as refusal:
            if len(part.outcomes) == len(study.outcomes):
                raise
            labels = listed(repr(x.label) for x in part.outcomes)
            raise InsufficientDataError(f"for the outcome {labels}, {refusal}") from None
    results = tuple(found[outcome] for outcome in study.outcomes)
    if all(x.note for x in results):
        raise InsufficientDataError(results[0].note)
    shared = {x.name: getattr(results[0], x.name) for x in fields(Analysis)}
    return Estimates(**shared, estimates=results) if study.is_list else results[0]


def _estimates(
    study: Study,
    settings: RobustSettings,
    level: float,
    real_values: Collection[float],
    names: SampleNames | None,
    on: str,
) -> Iterator[tuple[Outcome, Estimate]]:
    """Yield the estimates of outcomes that share their weights."""
    plan, ways = readings(study.samples, settings, on)
    answers, weights = _answers(study, ways, level)
    counts = [own * (w > 0) for own, w in zip(study.sampling.counts, weights, strict=True)]
    for outcome in study.outcomes:
        check_no_codes(outcome.label, outcome.values, counts, real_values)

    def in_group(members: dict[int, Mask]) -> list[Answer]:
        try:
            for side, rows in members.items():
                given = study.samples.weights[side] if 0 in members else weights[side]
                size = effective_size(given * rows, study.sampling.counts[side].clip(1))
                require_rows(SAMPLES[side], size, "merge the group with another")
            if 0 not in members:
                with blas_threads_released():  # Waking threads costs more than these short sums.
                    return _answers(study, ways, level, members[1])[0]
            part = study.within([members[0], members[1]])
            own = readings(part.samples, replace(settings, progress=False), on)[1]
            return _answers(part, own, level)[0]
        except ValueError as refusal:
            shares = {side: weights[side] * rows for side, rows in members.items()}
            return [Answer("", _difference(x, shares), note=str(refusal)) for x in study.outcomes]

    tables = [None] * len(answers)
    if groups := study.groups:
        by_outcome = zip(*map(in_group, groups.members(settings.progress)), strict=True)
        tables = [as_frame(x, list(groups.levels.values()), groups.label) for x in by_outcome]
    shared = vars(_analysis(study, plan, ways[0], weights, on, level, names))
    kept = {i: study.samples.weights[i] * (weights[i] > 0) for i in study.outcomes[0].values}
    for j, outcome in enumerate(study.outcomes):
        result = Estimate(
            **shared,
            **{name: x for name, x in vars(answers[j]).items() if name != "assumption"},
            outcome=None if outcome.label == UNNAMED else str(outcome.label),
            means=tuple(_means(outcome, dict(enumerate(weights)))) if 0 in kept else None,
            unweighted=_difference(outcome, kept),
            groups=tables[j],
        )
        yield outcome, result


def _answers(
    study: Study, ways: Sequence[Reading], level: float, members: Mask | None = None
) -> tuple[list[Answer], Sequence[Floats]]:
    """Return each outcome's answer, in the whole or in a domain, and both samples' weights."""
    found, counts = [], study.sampling.counts
    for outcome in study.outcomes:
        if members is None:
            contrasts = [way.contrast(outcome.values, counts) for way in ways]
        else:
            contrasts = [_in_domain(way, outcome.values[1], members, counts) for way in ways]
        found.append(answer(outcome, study.sampling, ways, contrasts, level))
    return found, contrasts[0].weights


def _in_domain(reading: Reading, y: Floats, members: Mask, counts: Sequence[Floats]) -> Contrast:
    """Return the mean in a group that only the denominator marks, under the weights of all rows.

    It is a ratio of two weighted means, whose error is that of the mean of its linear part.
    """
    rows, repeats = reading.weightings[0].record.rows, counts[1].clip(1)
    assert rows is not None
    weights, y = normalised(rows.denominator_weights), np.where(rows.denominator_weights > 0, y, 0)
    own = normalised(weights * members)
    part = reading.contrast({1: members * (y - own @ y) / (weights @ members)}, counts)
    # A row has more leverage on its group's mean than on that of all rows.
    enlarged = part.influences[1] * (1 - weights / repeats) / (1 - own / repeats)
    return part._replace(
        estimate=float(own @ y) + part.estimate,
        weights=(part.weights[0], own),
        influences=(part.influences[0], enlarged),
    )


def _means(outcome: Outcome, weights: Mapping[int, Floats]) -> list[float]:
    """Return the weighted mean in each sample that has the outcome, or NaN if it has no weight."""
    return [
        float(normalised(weights[side]) @ np.nan_to_num(y)) if weights[side].any() else math.nan
        for side, y in outcome.values.items()
    ]


def _difference(outcome: Outcome, weights: Mapping[int, Floats]) -> float:
    first, *others = _means(outcome, weights)
    return first - sum(others)


def _analysis(
    study: Study,
    plan: Plan,
    reading: Reading,
    weights: Sequence[Floats],
    on: str,
    level: float,
    names: SampleNames | None,
) -> Analysis:
    samples, sampling, record = study.samples, study.sampling, reading.weightings[-1].record
    is_effect, present = samples.outcomes[0] is not None, [own > 0 for own in samples.weights]
    sizes = [effective_size(weights[side], sampling.counts[side].clip(1)) for side in (0, 1)]
    return Analysis(
        kind="effect" if is_effect else "mean",
        on=on if is_effect else None,
        level=level,
        sample_names=names,
        plan=plan,
        weights_for=tuple(str(x.label) for x in study.outcomes if x.label != UNNAMED),
        weights=weights[1] * len(weights[1]),
        numerator_weights=weights[0] * len(present[0]) if len(present[0]) else None,
        numerator_rows=int(present[0].sum()),
        denominator_rows=int(present[1].sum()),
        missing_outcomes=tuple(int(np.sum(present[i] & ~samples.answered(i))) for i in (0, 1)),
        n_clusters=sampling.clusters.count(samples.weights),
        n_strata=sampling.strata.count(samples.weights),
        n_lone_strata=sampling.n_lone_strata,
        numerator_share_set_aside=record.summary.numerator_share_set_aside,
        numerator_effective_size=sizes[0] if len(present[0]) else None,
        effective_sample_size=sizes[1],
        set_aside=plan.set_aside,
        unadjusted=tuple(x for x in record.summary.missing if x.weighted and not x.predicted),
        record=record,
        numerator_record=reading.weightings[0].record if len(reading.weightings) > 1 else None,
    )
