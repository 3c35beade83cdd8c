"""The denominator's mean of an outcome, weighted to the numerator, and each row's influence on it.

With β the weighted regression of the denominator's outcome y on the features, a denominator row
moves the weighted mean μ by π_j·(y_j − μ − β·f̃_j), and a numerator row by a_i·β·f̃_i.
`weighting.influence` has the notation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Mask
from ...tables.samples import Samples
from ...tables.table import Table
from ...weighting.diagnostics.summary import SetAside
from ...weighting.fit import Fit
from ...weighting.influence import Influence
from ...weighting.model import FittedModel
from ...weighting.ratios import ScreenedRatio
from ...weighting.robust import fit_robust
from ...weighting.settings import RobustSettings
from ..arguments import InsufficientDataError, require_rows

#: A leverage is under 1 but for rounding, which this keeps from dividing by 0.
MAX_LEVERAGE = 1 - 1e-6


@dataclass(frozen=True)
class Adjustment:
    """One reading of the data. A pair has the numerator's array first, with an entry for every row.

    Attributes
    ----------
    fit, record
        The fit behind the weights, and its record.
    mean : float
        The weighted mean of the denominator's outcome.
    weights : pair of ndarrays
        The numerator's rows that the mean stands for, and the denominator's fitted weights. Each
        sums to 1, and is 0 in the rows that were not kept.
    influences : pair of ndarrays
        How far each row, with all its repeats if it is counted, moves the mean.
    bias : float
        The error that comes of the imbalance that the penalty leaves.
    set_aside : tuple of SetAside
    assumption : str or None
        Where the data allow several readings, what this one takes for granted, as a sentence.
    """

    fit: Fit
    record: FittedModel
    mean: float
    weights: Sequence[Floats]
    influences: Sequence[Floats]
    bias: float
    set_aside: tuple[SetAside, ...]
    assumption: str | None = None


def adjust(samples: Samples, y: Floats, settings: RobustSettings) -> list[Adjustment]:
    """Weight the denominator, whose outcome is y, to the numerator. The main reading is first.

    y may hold anything in the rows of weight 0.
    """
    fit = fit_robust(samples, settings)
    samples, incomplete = _without_unshared_gaps(fit)
    if incomplete:
        fit = fit_robust(samples, settings)
    record, influence = FittedModel.of(settings, fit), fit.influence
    assert influence is not None
    _require_overlap(record.summary.overlap, influence)

    kept = [weights > 0 for weights in fit.kept_weights]
    p, q = influence.numerator, influence.denominator
    mean = float(q.weights @ y[kept[1]])
    influences, bias = _linearised(influence, y[kept[1]] - mean)
    adjustment = Adjustment(
        fit,
        record,
        mean,
        weights=_in_every_row((p.weights, q.weights), kept),
        influences=_in_every_row(influences, kept),
        bias=bias,
        set_aside=record.summary.set_aside + incomplete,
    )
    return [adjustment]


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


def _linearised(influence: Influence, y: Floats) -> tuple[tuple[Floats, Floats], float]:
    """Return the kept rows' influences and the bias, given the outcome less its weighted mean."""
    p, q = influence.numerator, influence.denominator
    beta, residuals = influence.regression(y)
    leverage = influence.leverage.clip(None, MAX_LEVERAGE)
    of_numerator = p.influences(p.deviations(beta), p.shares)
    of_denominator = q.influences(residuals, leverage)
    return (of_numerator.values, of_denominator.values), -float(beta @ influence.imbalance)


def _in_every_row(values: Sequence[Floats], kept: Sequence[Mask]) -> list[Floats]:
    """Spread each sample's values over its kept rows, with 0 in the others."""
    results = [np.zeros(len(rows)) for rows in kept]
    for result, own, rows in zip(results, values, kept, strict=True):
        result[rows] = own
    return results


def _require_overlap(overlap: str | None, influence: Influence) -> None:
    if overlap:
        raise InsufficientDataError(f"there is no honest interval. {overlap}")
    advice = "add rows, or if its weights are counts of rows, say so with weight_type='counts'"
    require_rows("numerator", influence.numerator.size, advice)
    advice = "add rows that overlap with the numerator's, or match fewer columns"
    require_rows("weighted denominator", influence.denominator.size, advice)
