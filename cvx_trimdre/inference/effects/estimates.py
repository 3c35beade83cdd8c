"""Weighted means and effects, with intervals that allow for the weights having been fitted."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...data.arrays import Rows
from ...data.weights import WeightPair
from ...reporting.names import SampleNames
from ...tables.margins import Margins
from ...weighting.plan import Plan
from ...weighting.settings import RobustSettings
from ..clusters import GivenLabels
from .method import estimate
from .study import read_tables

if TYPE_CHECKING:
    from ...estimators.robust import RobustDensityRatio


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
    names: SampleNames | None = None,
    estimator: RobustDensityRatio | None = None,
) -> Any:
    """Estimate the numerator's mean of an outcome that only the denominator has.

    It is the outcome's mean under the result's `weights`. It assumes that the columns hold all
    that makes the samples differ in the outcome, which no data can show. The interval is a
    large-sample one. Rows set aside are left out on both sides.

    Parameters
    ----------
    numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
        As in `RobustDensityRatio.fit_samples`. The numerator may be `Margins`.
    outcome : str, array-like of shape (n_q,), or list of str
        A column's name, or its numbers, yes and no, or levels. That column is left out of the
        features, as is one with a series' name and values. A list names several. A row that lacks
        an outcome gets no weight in that outcome's estimate.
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
    names : pair of str, optional
        What the printed result calls the two samples.
    estimator : RobustDensityRatio, optional
        A copy of it is fitted. It sets the features, the seed and the progress bar.

    Returns
    -------
    Estimate or Estimates
        The second for several outcomes, or a category.

    Raises
    ------
    InsufficientDataError
        If the samples barely overlap, or either has under 20 effective rows or 3 clusters after
        weighting; or if an amount is the same in all but 10 rows.
    ValueError
        If the outcome or the labels have the wrong length or index; if a label is missing; if the
        outcome has a far code, or is a feature or made from one; or if the estimator's penalty
        shifts the estimate by more than its standard error.
    """
    settings = _settings(estimator, weight_type, plan)
    outcomes = {1: ("outcome", outcome)}
    study = read_tables(
        (numerator, denominator), outcomes, sample_weight, clusters, strata, by, settings
    )
    return estimate(study, settings, level=level, real_values=real_values, names=names)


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
    names: SampleNames | None = None,
    estimator: RobustDensityRatio | None = None,
) -> Any:
    """Estimate the numerator's mean outcome less the denominator's, in rows that are alike.

    With the treated as the numerator and controls as the denominator, this is the treatment's
    effect, if the columns hold all that drives both the treatment and the outcome. Rows set aside
    are left out on both sides.

    Parameters
    ----------
    numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
    numerator_outcome, denominator_outcome : str, array-likes or lists of str
        Each like `estimate_mean`'s outcome. The effect stands for a row that lacks it too.
    on : {"treated", "all"}
        Whose average effect it is: the numerator's, or that of both samples together. For "all"
        each sample is weighted to both, in which it has the share of its `sample_weight`. Design
        weights of one sample alone are scaled to a mean of 1.
    sample_weight, weight_type, clusters, strata, by, real_values, level, plan, names, estimator
        As in `estimate_mean`, but both samples must have the column `by`.

    Returns
    -------
    Estimate or Estimates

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
    return estimate(study, settings, level=level, real_values=real_values, names=names, on=on)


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
