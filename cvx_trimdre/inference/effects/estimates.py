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
from ...weighting.settings import RobustSettings
from ..arguments import check_level, require_rows
from ..clusters import GivenLabels
from .answers import Answer, answer
from .contrasts import Contrast, for_everyone, for_some_rows, for_the_numerator
from .inputs import StudyData, checked_study, read_tables
from .outcomes import check_no_codes
from .result import Estimate
from .study import Study

if TYPE_CHECKING:
    from ...estimators.robust import RobustDensityRatio

#: How to estimate an effect on each set of rows. A mean is for the numerator.
TARGETS = {"treated": for_the_numerator, "all": for_everyone}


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
    estimator : RobustDensityRatio, optional
        A copy of it is fitted. It sets the features, the seed and the progress bar.

    Raises
    ------
    InsufficientDataError
        If the samples barely overlap, or either is worth under 20 rows or 6 clusters after
        weighting; if a stratum has one cluster; or if the outcome is the same in all but 10 rows.
    ValueError
        If the outcome or the labels have the wrong length or index, or missing values; if the
        outcome has a far code, or is a feature or made from one; or if the estimator's penalty
        shifts the estimate by more than its standard error.
    """
    settings = _settings(estimator, weight_type)
    outcomes = {1: ("outcome", outcome)}
    data = read_tables(
        (numerator, denominator), outcomes, sample_weight, clusters, strata, by, settings
    )
    return estimate(data, settings, level=level, real_values=real_values)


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
    sample_weight, weight_type, clusters, strata, by, real_values, level, estimator
        As in `estimate_mean`, but both samples must have the column `by`.

    Raises
    ------
    InsufficientDataError, ValueError
        As `estimate_mean` does.
    """
    settings = _settings(estimator, weight_type)
    outcomes = {
        0: ("numerator_outcome", numerator_outcome),
        1: ("denominator_outcome", denominator_outcome),
    }
    data = read_tables(
        (numerator, denominator), outcomes, sample_weight, clusters, strata, by, settings
    )
    return estimate(data, settings, level=level, real_values=real_values, on=on)


def estimate(
    data: StudyData,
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
    study = checked_study(data)
    contrasts = TARGETS[on](study, settings)
    main = contrasts[0]
    kept = [
        counts * (own > 0) for counts, own in zip(study.sampling.counts, main.weights, strict=True)
    ]
    check_no_codes(data.outcomes, kept, real_values)
    found = answer(study, contrasts, level, settings)
    quiet = replace(settings, progress=False)

    def in_group(members: dict[int, Mask]) -> Answer:
        if 0 not in members:
            size = effective_size(main.weights[1] * members[1], study.sampling.counts[1].clip(1))
            require_rows("weighted denominator", size, "merge the group with another")
            parts = for_some_rows(study, quiet, members[1], main.weights[1])
            return answer(study, parts, level, quiet)
        for side, rows in members.items():
            size = effective_size(
                study.samples.weights[side] * rows, study.sampling.counts[side].clip(1)
            )
            require_rows(SAMPLES[side], size, "merge the group with another")
        part = study.within([members[0], members[1]])
        return answer(part, TARGETS[on](part, quiet), level, quiet)

    groups = None if data.groups is None else data.groups.table(in_group, settings.progress)
    return _result(study, main, found, data.outcomes[1].label, on, level, groups)


def _settings(estimator: object, weight_type: str | None) -> RobustSettings:
    settings = RobustSettings()
    if estimator is not None:
        from ...estimators.robust import RobustDensityRatio

        if not isinstance(estimator, RobustDensityRatio):
            raise TypeError(
                f"estimator must be a RobustDensityRatio, not {estimator!r}: the intervals hold "
                "only for its untrimmed fit"
            )
        settings = estimator.settings()
    return settings if weight_type is None else replace(settings, weight_type=weight_type)


def _result(
    study: Study,
    main: Contrast,
    found: Answer,
    outcome: str | None,
    on: str,
    level: float,
    groups: Any,
) -> Estimate:
    samples, record = study.samples, main.adjustments[1].record
    kept = [given * (own > 0) for given, own in zip(samples.weights, main.weights, strict=True)]
    means = {side: float(normalised(kept[side]) @ y) for side, y in study.outcomes.items()}
    target = np.concatenate(samples.weights) if on == "all" else samples.weights[0]
    is_aside = main.adjustments[1].weights[0] == 0
    return Estimate(
        kind="effect" if 0 in means else "mean",
        outcome=outcome,
        on=on if 0 in means else None,
        estimate=found.estimate,
        std_error=found.std_error,
        low=found.low,
        high=found.high,
        level=level,
        readings=found.readings,
        groups=groups,
        unweighted=means[0] - means[1] if 0 in means else means[1],
        weights=main.weights[1] * len(main.weights[1]),
        numerator_weights=None if samples.exact else main.weights[0] * len(main.weights[0]),
        numerator_rows=int(np.count_nonzero(study.sampling.counts[0])),
        denominator_rows=int(np.count_nonzero(study.sampling.counts[1])),
        n_clusters=study.sampling.count(study.sampling.clusters),
        n_strata=study.sampling.count(study.sampling.strata),
        numerator_share_set_aside=float(normalised(target) @ is_aside),
        effective_sample_size=effective_size(main.weights[1], study.sampling.counts[1].clip(1)),
        set_aside=main.set_aside,
        unadjusted=tuple(x for x in record.summary.missing if x.weighted and not x.predicted),
        record=record,
        numerator_record=main.adjustments[0].record if on == "all" else None,
    )
