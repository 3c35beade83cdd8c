"""Weighted means and effects, with intervals that allow for the weights having been fitted.

With β the weighted regression of the denominator's outcome y on the features, a denominator row
moves the weighted mean μ by π_j·(y_j − μ − β·f̃_j), and a numerator row by a_i·β·f̃_i.
`weighting.influence` has the notation.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from ...data.arrays import Floats, Rows
from ...data.weights import WeightPair
from ...tables.samples import SAMPLES, Samples, as_table
from ...tables.table import Table
from ...weighting.diagnostics.summary import SetAside
from ...weighting.fit import Fit
from ...weighting.influence import Influence, RowInfluences, WeightedRows
from ...weighting.model import FittedModel
from ...weighting.ratios import ScreenedRatio
from ...weighting.robust import fit_robust
from ...weighting.settings import RobustSettings
from ..arguments import InsufficientDataError, check_level, require_rows
from .outcomes import Outcome, check_not_a_feature, without_outcomes
from .result import Estimate

if TYPE_CHECKING:
    from ...estimators.robust import RobustDensityRatio

#: A leverage is under 1 but for rounding, which this keeps from dividing by 0.
MAX_LEVERAGE = 1 - 1e-6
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


class Error(NamedTuple):
    """Each kept row's influence on an estimate, and the bias from the imbalance that is left."""

    influences: tuple[RowInfluences, RowInfluences]
    bias: float

    @property
    def variance(self) -> float:
        return float(sum(rows.variances.sum() for rows in self.influences))


def estimate_with(
    samples: tuple[Rows, Rows],
    given: dict[int, tuple[str, Any]],
    sample_weight: WeightPair | None,
    level: float,
    settings: RobustSettings,
) -> Estimate:
    """Estimate the mean or the effect. `given` has each side's outcome and its argument's name."""
    level = check_level(level)
    tables = [as_table(name, rows) for name, rows in zip(SAMPLES, samples, strict=True)]
    outcomes = {i: Outcome.read(*given[i], SAMPLES[i], tables[i]) for i in given}
    p, q = (without_outcomes(SAMPLES[i], tables[i], list(outcomes.values())) for i in (0, 1))
    encoded = settings.reading.pair(p, q, sample_weight)
    for side, outcome in outcomes.items():
        outcome.check_complete(encoded.weights[side] > 0)
        check_not_a_feature(outcome, encoded, side)

    fit = fit_robust(encoded, settings)
    encoded, incomplete = _without_unshared_gaps(fit)
    if incomplete:
        fit = fit_robust(encoded, settings)
    record = FittedModel.of(settings, fit)
    summary, influence = record.summary, fit.influence
    assert influence is not None
    _require_overlap(summary.overlap, influence)

    kept = fit.kept_weights
    y = {side: outcome.values[kept[side] > 0] for side, outcome in outcomes.items()}
    for side, values in y.items():
        rows = influence.denominator if side else influence.numerator
        _require_cases(SAMPLES[side], values, rows)
    weighted = float(influence.denominator.weights @ y[1])
    unweighted = float(np.average(y[1], weights=kept[1][kept[1] > 0]))
    own = float(influence.numerator.weights @ y[0]) if 0 in y else None
    error = _error(influence, None if own is None else y[0] - own, y[1] - weighted)
    if influence.shrunk and settings.penalty != "auto":
        _require_balance(error)

    estimate = weighted if own is None else own - weighted
    std_error = math.sqrt(error.variance + error.bias**2)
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
        set_aside=summary.set_aside + incomplete,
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


def _without_unshared_gaps(fit: Fit) -> tuple[Samples, tuple[SetAside, ...]]:
    """Give weight 0 to the denominator's rows with a gap that has no subgroup, and count them.

    The weights cannot adjust such a row for that column, so its outcome would bias the estimate.
    """
    assert isinstance(fit.ratio, ScreenedRatio)
    samples, shared = fit.samples, {x.missing for x in fit.ratio.design.subgroups}
    left_out, counts = np.zeros(len(samples.values[1]), dtype=bool), []
    gaps = np.isnan(samples.values[1]) & (fit.kept_weights[1] > 0)[:, None]
    for j, column in enumerate(samples.encoding.columns):
        if j not in shared and (rows := gaps[:, j] & ~left_out).any():
            counts.append(SetAside(f"{column.name} missing", 0, int(rows.sum())))
            left_out |= rows
    weights = samples.weights[1] * ~left_out
    if counts:
        kept = fit.kept_weights[1] * ~left_out
        size = Table.of(kept, kept, samples.counted).size if kept.any() else 0.0
        most = max(counts, key=lambda x: x.denominator)
        advice = (
            f"{left_out.sum():,} rows have gaps that the numerator lacks (most often: "
            f"{most.reason}), so fill those in or leave their columns out"
        )
        require_rows("denominator", size, advice)
    return samples._replace(weights=[samples.weights[0], weights]), tuple(counts)


def _error(influence: Influence, y_p: Floats | None, y_q: Floats) -> Error:
    """Return the error, given outcomes less their means. A mean has none in the numerator."""
    p, q = influence.numerator, influence.denominator
    beta = influence.inverse @ ((q.weights * y_q) @ q.features)
    p_residuals = p.deviations(beta) if y_p is None else y_p - p.deviations(beta)
    q_residuals = y_q - q.deviations(beta)
    leverage = influence.leverage.clip(None, MAX_LEVERAGE)
    rows = p.influences(p_residuals, p.shares), q.influences(q_residuals, leverage)
    return Error(rows, float(beta @ influence.imbalance))


def _require_overlap(overlap: str | None, influence: Influence) -> None:
    if overlap:
        raise InsufficientDataError(f"there is no honest interval. {overlap}")
    advice = "add rows, or if its weights are counts of rows, say so with weight_type='counts'"
    require_rows("numerator", influence.numerator.size, advice)
    advice = "add rows that overlap with the numerator's, or match fewer columns"
    require_rows("weighted denominator", influence.denominator.size, advice)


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


def _require_balance(error: Error) -> None:
    if error.bias**2 > error.variance:
        raise ValueError(
            f"the penalty leaves the samples unbalanced, which shifts the estimate by about "
            f"{abs(error.bias):.3g}, more than its standard error of {error.variance**0.5:.3g}; "
            "use penalty='auto' or a weaker one"
        )
