"""Weighted means and effects, with intervals that allow for the weights having been fitted."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from ...data.arrays import Floats, Rows
from ...data.weights import WeightPair
from ...tables.samples import SAMPLES, Samples, as_table
from ...weighting.influence import WeightedRows
from ...weighting.settings import RobustSettings
from ..arguments import InsufficientDataError, check_level, require_rows
from .adjustment import adjust
from .outcomes import Outcome, check_not_a_feature, without_outcomes
from .result import Estimate

if TYPE_CHECKING:
    from ...estimators.robust import RobustDensityRatio

#: Each value of a two-valued outcome needs this many effective rows, the usual rule for a share.
#: With fewer, its estimate is skewed and the interval too short.
LEAST_CASES = 10


def estimate_mean(
    numerator: Rows,
    denominator: Rows,
    outcome: Any,
    *,
    sample_weight: WeightPair | None = None,
    level: float = 0.95,
    estimator: RobustDensityRatio | None = None,
) -> Estimate:
    """Estimate the numerator's mean of an outcome that only the denominator has.

    It is the outcome's mean under `denominator_weights_`, and is right if the columns explain all
    that makes the samples differ in the outcome. Rows set aside are left out on both sides, and
    so are the denominator's rows with a missing cell in a column where the numerator has none.

    Parameters
    ----------
    numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
        As in `RobustDensityRatio.fit_samples`.
    outcome : str or array-like of shape (n_q,)
        A column's name, or numbers, booleans or yes and no. That column is left out of the
        features, as is one with a series' name and values.
    sample_weight : pair of array-likes of shapes (n_p,) and (n_q,), optional
        Design weights, unless the estimator's `weight_type` says otherwise. Either may be None.
    level : float in (0, 1)
        The interval's confidence level.
    estimator : RobustDensityRatio, optional
        A copy of it is fitted. It sets the features, the seed and the progress bar.

    Raises
    ------
    InsufficientDataError
        If the samples barely overlap, or either is worth under 20 rows after weighting; or if the
        outcome is constant, or has two values of which one is worth under 10 rows.
    ValueError
        If the outcome has the wrong length or index, has missing values, or is a feature or named
        like one; or if the estimator's penalty shifts the estimate by more than its standard error.
    """
    outcomes = {1: ("outcome", outcome)}
    return estimate_with(
        (numerator, denominator), outcomes, sample_weight, level, _settings(estimator)
    )


def estimate_effect(
    numerator: Rows,
    denominator: Rows,
    numerator_outcome: Any,
    denominator_outcome: Any,
    *,
    sample_weight: WeightPair | None = None,
    level: float = 0.95,
    estimator: RobustDensityRatio | None = None,
) -> Estimate:
    """Estimate the numerator's mean outcome less the weighted denominator's.

    With the treated as the numerator and controls as the denominator, this is the effect on the
    treated, if the columns hold all that drives both the treatment and the outcome. Rows set aside
    are left out on both sides.

    Parameters
    ----------
    numerator, denominator, sample_weight, level, estimator
        As in `estimate_mean`.
    numerator_outcome, denominator_outcome : str or array-likes of shapes (n_p,) and (n_q,)
        Each like `estimate_mean`'s outcome.

    Raises
    ------
    InsufficientDataError, ValueError
        As `estimate_mean` does.
    """
    outcomes = {
        0: ("numerator_outcome", numerator_outcome),
        1: ("denominator_outcome", denominator_outcome),
    }
    return estimate_with(
        (numerator, denominator), outcomes, sample_weight, level, _settings(estimator)
    )


def estimate_with(
    samples: tuple[Rows, Rows],
    given: dict[int, tuple[str, Any]],
    sample_weight: WeightPair | None,
    level: float,
    settings: RobustSettings,
) -> Estimate:
    """Estimate the mean or the effect. `given` has each side's outcome and its argument's name."""
    tables = [as_table(name, rows) for name, rows in zip(SAMPLES, samples, strict=True)]
    outcomes = {i: Outcome.read(*given[i], SAMPLES[i], tables[i]) for i in given}
    p, q = (without_outcomes(SAMPLES[i], tables[i], list(outcomes.values())) for i in (0, 1))
    return estimate_encoded(settings.reading.pair(p, q, sample_weight), outcomes, level, settings)


def estimate_encoded(
    encoded: Samples, outcomes: dict[int, Outcome], level: float, settings: RobustSettings
) -> Estimate:
    """Estimate the effect if both sides have an outcome, and the mean if only side 1 does."""
    level = check_level(level)
    for side, outcome in outcomes.items():
        outcome.check_complete(encoded.weights[side] > 0)
        check_not_a_feature(outcome, encoded, side)

    adjustment = adjust(encoded, outcomes[1].values, settings)[0]
    record, influence = adjustment.record, adjustment.fit.influence
    summary, kept = record.summary, adjustment.fit.kept_weights
    assert influence is not None
    y = {side: outcome.values[kept[side] > 0] for side, outcome in outcomes.items()}
    both = influence.numerator, influence.denominator
    for side, values in y.items():
        _require_cases(SAMPLES[side], values, both[side])
    unweighted = float(np.average(y[1], weights=kept[1][kept[1] > 0]))
    own = float(both[0].weights @ y[0]) if 0 in y else None
    moves = [x[w > 0] for x, w in zip(adjustment.influences, kept, strict=True)]
    if own is not None:
        moves[0] = moves[0] - both[0].influences(y[0] - own, both[0].shares).values
    variance = float(sum((x**2 / rows.counts).sum() for x, rows in zip(moves, both, strict=True)))
    if influence.shrunk and settings.penalty != "auto":
        _require_balance(adjustment.bias, variance)

    estimate = adjustment.mean if own is None else own - adjustment.mean
    std_error = math.sqrt(variance + adjustment.bias**2)
    reach = float(ndtri((1 + level) / 2)) * std_error
    return Estimate(
        kind="mean" if own is None else "effect",
        outcome=outcomes[1].label,
        estimate=estimate,
        std_error=std_error,
        low=estimate - reach,
        high=estimate + reach,
        level=level,
        unweighted=unweighted if own is None else own - unweighted,
        numerator_rows=summary.numerator_rows,
        numerator_share_set_aside=summary.numerator_share_set_aside,
        effective_sample_size=summary.effective_sample_size,
        set_aside=adjustment.set_aside,
        unadjusted=tuple(x for x in summary.missing if x.weighted > 0),
        record=record,
    )


def _settings(estimator: object) -> RobustSettings:
    if estimator is None:
        return RobustSettings()
    from ...estimators.robust import RobustDensityRatio

    if not isinstance(estimator, RobustDensityRatio):
        raise TypeError(
            f"estimator must be a RobustDensityRatio, not {estimator!r}: the intervals hold only "
            "for its untrimmed fit"
        )
    return estimator.settings()


def _require_cases(sample: str, y: Floats, rows: WeightedRows) -> None:
    """Refuse a constant outcome, or one of two values of which either is rare."""
    values = np.unique(y)
    if len(values) == 1:
        raise InsufficientDataError(
            f"there is no honest interval: the outcome is {values[0]:g} in every row of the "
            f"{sample} that was kept; add rows"
        )
    if len(values) == 2:
        squares = rows.weights * rows.shares
        for value in values:
            # Their own effective size is too large if by chance no heavy row has the value.
            share = rows.weights @ (y == value)
            size = min(share**2 / (squares @ (y == value)), share * rows.size)
            part = f"part of the {sample} whose outcome is {value:g}"
            require_rows(part, float(size), "add rows", LEAST_CASES)


def _require_balance(bias: float, variance: float) -> None:
    if bias**2 > variance:
        raise ValueError(
            f"the penalty leaves the samples unbalanced, which shifts the estimate by about "
            f"{abs(bias):.3g}, more than its standard error of {variance**0.5:.3g}; "
            "use penalty='auto' or a weaker one"
        )
