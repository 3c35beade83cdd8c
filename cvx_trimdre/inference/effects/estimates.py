"""Weighted means and effects, with intervals that allow for the weights having been fitted."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data.arrays import Mask, Rows
from ...data.weights import WeightPair, effective_size, normalised
from ...tables.margins import Margins
from ...tables.samples import SAMPLES
from ...weighting.plan import Plan
from ...weighting.settings import RobustSettings
from ..arguments import check_level, require_rows
from ..clusters import GivenLabels
from .adjustment import Contrast
from .answers import Answer, answer
from .outcomes import check_no_codes
from .readings import Reading, readings
from .result import Estimate
from .study import Study, read_tables

if TYPE_CHECKING:
    from ...estimators.robust import RobustDensityRatio

#: Whose average effect it may be: the ATT and the ATE. A mean is for the numerator.
TARGETS = ("treated", "all")


def estimate_mean(
    numerator: Rows | Margins,
    denominator: Rows,
    outcome: Any,
    *,
    sample_weight: WeightPair | None = None,
    weight_type: str | None = None,
    clusters: GivenLabels | None = None,
    strata: GivenLabels | None = None,
    by: Hashable | None = None,
    real_values: Collection[float] = (),
    level: float = 0.95,
    plan: Plan | None = None,
    estimator: RobustDensityRatio | None = None,
) -> Estimate:
    """Estimate the numerator's mean of an outcome that only the denominator has.

    It is the outcome's mean under the result's `weights`. It assumes that the columns hold all
    that makes the samples differ in the outcome, which no data can show. The interval is a
    large-sample one. Rows set aside are left out on both sides.

    Parameters
    ----------
    numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
        As in `RobustDensityRatio.fit_samples`. The numerator may be `Margins`.
    outcome : str or array-like of shape (n_q,)
        A column's name, or numbers, booleans or yes and no. That column is left out of the
        features, as is one with a series' name and values.
    sample_weight : pair of array-likes of shapes (n_p,) and (n_q,), optional
        Either may be None.
    weight_type : {"design", "counts"}, optional
        What those weights mean. The default is the estimator's, or else "design".
    clusters, strata : str or pair of array-likes of shapes (n_p,) and (n_q,), optional
        Each row's cluster, and its stratum. A column's name is taken from whichever tables have
        it, and is no feature unless `Margins` name it. Either of a pair may be None. A label that
        both samples have is one cluster.
    by : str, optional
        A column, for each of whose levels the result's `groups` has an estimate. If only the
        denominator has it, each group takes the weights of the whole sample.
    real_values : collection of floats
        Values of the outcome that are real, though they look like codes such as 99999.
    level : float in (0, 1)
        The interval's confidence level.
    plan : Plan, optional
        Decisions about codes, blanks and terms. The default is the estimator's, or else none.
    estimator : RobustDensityRatio, optional
        A copy of it is fitted. It sets the features, the seed and the progress bar.

    Raises
    ------
    InsufficientDataError
        If the samples barely overlap, or either has under 20 effective rows or 6 clusters after
        weighting; if a stratum has one cluster; or if the outcome is the same in all but 10 rows.
    ValueError
        If the outcome or the labels have the wrong length or index, or missing values; if the
        outcome has a far code, or is a feature or made from one; or if the estimator's penalty
        shifts the estimate by more than its standard error.
    """
    settings = _settings(estimator, weight_type, plan)
    outcomes = {1: ("outcome", outcome)}
    study = read_tables(
        (numerator, denominator), outcomes, sample_weight, clusters, strata, by, settings
    )
    return estimate(study, settings, level=level, real_values=real_values)


def estimate_effect(
    numerator: Rows,
    denominator: Rows,
    numerator_outcome: Any,
    denominator_outcome: Any,
    *,
    on: str = "treated",
    sample_weight: WeightPair | None = None,
    weight_type: str | None = None,
    clusters: GivenLabels | None = None,
    strata: GivenLabels | None = None,
    by: Hashable | None = None,
    real_values: Collection[float] = (),
    level: float = 0.95,
    plan: Plan | None = None,
    estimator: RobustDensityRatio | None = None,
) -> Estimate:
    """Estimate the numerator's mean outcome less the denominator's, in rows that are alike.

    With the treated as the numerator and controls as the denominator, this is the treatment's
    effect, if the columns hold all that drives both the treatment and the outcome. Rows set aside
    are left out on both sides.

    Parameters
    ----------
    numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
    numerator_outcome, denominator_outcome : str or array-likes of shapes (n_p,) and (n_q,)
        Each like `estimate_mean`'s outcome.
    on : {"treated", "all"}
        Whose average effect it is: the numerator's, or that of both samples together. For "all"
        each sample is weighted to both, in which it has the share of its `sample_weight`. Design
        weights of one sample alone are scaled to a mean of 1.
    sample_weight, weight_type, clusters, strata, by, real_values, level, plan, estimator
        As in `estimate_mean`, but both samples must have the column `by`.

    Raises
    ------
    InsufficientDataError, ValueError
        As `estimate_mean` does.
    """
    settings = _settings(estimator, weight_type, plan)
    outcomes = {
        0: ("numerator_outcome", numerator_outcome),
        1: ("denominator_outcome", denominator_outcome),
    }
    study = read_tables(
        (numerator, denominator), outcomes, sample_weight, clusters, strata, by, settings
    )
    return estimate(study, settings, level=level, real_values=real_values, on=on)


def estimate(
    study: Study,
    settings: RobustSettings,
    *,
    level: float,
    real_values: Collection[float],
    on: str = "treated",
) -> Estimate:
    """Estimate the effect if both sides have an outcome, and the mean if only side 1 does."""
    level = check_level(level)
    if not isinstance(on, str) or on not in TARGETS:
        raise ValueError(f"on must be 'treated' or 'all', not {on!r}")
    if not isinstance(real_values, Collection) or not all(isinstance(x, Real) for x in real_values):
        raise TypeError(f"real_values must be a list of numbers, not {real_values!r}")
    counts, outcomes = study.sampling.counts, study.samples.outcomes
    plan, ways = readings(study.samples, settings, on)
    contrasts = [way.contrast(outcomes, counts) for way in ways]
    kept = [own * (weights > 0) for own, weights in zip(counts, contrasts[0].weights, strict=True)]
    check_no_codes(study.outcomes, kept, real_values)
    found = answer(study, ways, contrasts, level)

    def in_group(members: dict[int, Mask]) -> Answer:
        if 0 not in members:
            return answer(study, ways, [_in_domain(study, x, members[1]) for x in ways], level)
        for side, rows in members.items():
            size = effective_size(study.samples.weights[side] * rows, counts[side].clip(1))
            require_rows(SAMPLES[side], size, "merge the group with another")
        part = study.within([members[0], members[1]])
        own = readings(part.samples, replace(settings, progress=False), on)[1]
        parts = [way.contrast(part.samples.outcomes, part.sampling.counts) for way in own]
        return answer(part, own, parts, level)

    groups = None if study.groups is None else study.groups.table(in_group, settings.progress)
    return _result(study, plan, ways[0], contrasts[0], found, on, level, groups)


def _in_domain(study: Study, reading: Reading, members: Mask) -> Contrast:
    """Return the mean in a group that only the denominator marks, under the weights of all rows.

    It is a ratio of two weighted means, whose error is that of the mean of its linear part.
    """
    y, counts = study.outcomes[1].values, study.sampling.counts[1].clip(1)
    rows = reading.weightings[0].record.rows
    assert rows is not None
    weights, y = normalised(rows.denominator_weights), np.where(rows.denominator_weights > 0, y, 0)
    size = effective_size(weights * members, counts)
    require_rows("weighted denominator", size, "merge the group with another")
    own = normalised(weights * members)
    part = reading.contrast((None, members * (y - own @ y) / (weights @ members)), [counts] * 2)
    # A row has more leverage on its group's mean than on that of all rows.
    enlarged = part.influences[1] * (1 - weights / counts) / (1 - own / counts)
    return part._replace(
        estimate=float(own @ y) + part.estimate,
        weights=(part.weights[0], own),
        influences=(part.influences[0], enlarged),
    )


def _settings(estimator: object, weight_type: str | None, plan: Plan | None) -> RobustSettings:
    settings = RobustSettings()
    if estimator is not None:
        from ...estimators.robust import RobustDensityRatio

        if not isinstance(estimator, RobustDensityRatio):
            raise TypeError(
                f"estimator must be a RobustDensityRatio, not {estimator!r}: the intervals hold "
                "only for its untrimmed fit"
            )
        settings = estimator.settings()
    given: dict[str, Any] = {"weight_type": weight_type, "plan": plan}
    return replace(settings, **{name: x for name, x in given.items() if x is not None})


def _result(
    study: Study,
    plan: Plan,
    reading: Reading,
    main: Contrast,
    found: Answer,
    on: str,
    level: float,
    groups: Any,
) -> Estimate:
    samples, record = study.samples, reading.weightings[-1].record
    kept = [given * (own > 0) for given, own in zip(samples.weights, main.weights, strict=True)]
    pairs = zip(kept, samples.outcomes, strict=True)
    means = {side: float(normalised(w) @ y) for side, (w, y) in enumerate(pairs) if y is not None}
    return Estimate(
        kind="effect" if 0 in means else "mean",
        outcome=study.outcomes[1].label,
        on=on if 0 in means else None,
        estimate=found.estimate,
        std_error=found.std_error,
        low=found.low,
        high=found.high,
        level=level,
        readings=found.readings,
        groups=groups,
        plan=plan,
        unweighted=means[0] - means[1] if 0 in means else means[1],
        weights=main.weights[1] * len(main.weights[1]),
        numerator_weights=main.weights[0] * len(kept[0]) if len(kept[0]) else None,
        numerator_rows=int(np.count_nonzero(study.sampling.counts[0])),
        denominator_rows=int(np.count_nonzero(study.sampling.counts[1])),
        n_clusters=study.sampling.count(study.sampling.clusters),
        n_strata=study.sampling.count(study.sampling.strata),
        numerator_share_set_aside=record.summary.numerator_share_set_aside,
        effective_sample_size=effective_size(main.weights[1], study.sampling.counts[1].clip(1)),
        set_aside=plan.set_aside,
        unadjusted=tuple(x for x in record.summary.missing if x.weighted and not x.predicted),
        record=record,
        numerator_record=reading.weightings[0].record if on == "all" else None,
    )
