"""The denominator's mean of an outcome, weighted to the numerator, and each row's influence on it.

With β the weighted regression of the denominator's outcome y on the features, a denominator row
moves the weighted mean μ by π_j·(y_j − μ − β·f̃_j), and a numerator row by a_i·β·f̃_i.
`weighting.influence` has the notation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.weights import with_absent_rows
from ...tables.samples import Samples
from ...tables.table import Table
from ...weighting.balancing import SLACK
from ...weighting.completion import Completion, Completions
from ...weighting.design import Gaps
from ...weighting.diagnostics.summary import SetAside
from ...weighting.fit import Fit
from ...weighting.influence import Influence, WeightedRows
from ...weighting.model import FittedModel
from ...weighting.robust import ESTIMATE_ROWS, Searched, check_settings, fit_for_outcome
from ...weighting.settings import RobustSettings
from ..arguments import InsufficientDataError, require_rows
from .gaps import require_answers, telling_columns
from .readings import Interpretation, interpretations
from .tails import Tail

#: A leverage is under 1 but for rounding, which this keeps from dividing by 0.
MAX_LEVERAGE = 1 - 1e-6
#: A reading that moves the mean by under this share of its standard error is not worth stating.
MATERIAL = 0.25
#: A term that was searched for is as uncertain as this many given ones, since its shape and place
#: are estimated too. With none, intervals on real tables with curved confounders covered 91%.
FREEDOM_PER_TERM = 4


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
        The error that comes of what is left unbalanced.
    remainder : float
        About the size of the error that comes of the terms being only near the true shapes.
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
    remainder: float
    set_aside: tuple[SetAside, ...]
    assumption: str | None = None


def adjust(samples: Samples, y: Floats, settings: RobustSettings) -> list[Adjustment]:
    """Weight the denominator, whose outcome is y, to the numerator. The main reading is first.

    y may hold anything in the rows of weight 0.
    """
    check_settings(settings, samples)
    first, *others = interpretations(samples, settings)
    main, further = _adjusted(first, y, settings), []
    for other in others:
        try:
            further.append(_adjusted(other, y, settings))
        except InsufficientDataError as refusal:
            raise InsufficientDataError(
                f"{refusal} (under this reading: {other.assumption})"
            ) from None
    error = math.sqrt(sum(x @ x for x in main.influences))
    further = [x for x in further if abs(x.mean - main.mean) > MATERIAL * error]
    if not further:
        main = replace(main, assumption=None)

    assert main.fit.influence is not None
    tail = Tail.of(
        first.screened, main.fit.influence.denominator.weights, y[first.screened.kept[1]]
    )
    if tail is None or abs(tail.shift) <= MATERIAL * error:
        return [main, *further]
    rows = f"The numerator's {tail.n_rows:,} rows that lie beyond the denominator's are"
    honest = replace(
        main,
        mean=main.mean + tail.shift,
        weights=(tail.weights, main.weights[1]),
        influences=[x + more for x, more in zip(main.influences, tail.influences, strict=True)],
        assumption=f"{rows} honest, and a straight line predicts their outcomes: if so, only "
        "denominator rows like them can show it.",
    )
    corrupt = f"{rows} corrupt, or of no interest: if so, drop them."
    return [
        replace(main, assumption=f"{main.assumption or ''} {corrupt}".strip()),
        *further,
        honest,
    ]


def _adjusted(reading: Interpretation, y: Floats, settings: RobustSettings) -> Adjustment:
    kept, gaps = reading.screened.kept, Gaps(reading.hidden)
    require_answers(reading.screened.samples.encoding, reading.screened.tables, gaps.hidden)
    y, screened = y[kept[1]], reading.screened.with_gaps(gaps, settings)
    searched = fit_for_outcome(screened, settings, y)
    if gaps.hidden:
        assert searched.fit.influence is not None
        residuals = searched.fit.influence.regression(y)[1]
        if telling := telling_columns(screened.tables[1], gaps.hidden, residuals):
            screened = screened.with_gaps(gaps._replace(telling=telling), settings)
            searched = fit_for_outcome(screened, settings, y)
    fit = searched.fit
    record, influence, completions = FittedModel.of(settings, fit), fit.influence, fit.completions
    assert influence is not None
    _require_overlap(record.summary.overlap, influence)

    p, q = influence.numerator, influence.denominator
    beta, residuals = influence.regression(y)
    influences = _influences(influence, completions, screened.tables, beta, residuals)
    variance = float(q.weights @ residuals**2)
    return Adjustment(
        fit,
        record,
        mean=float(q.weights @ y),
        weights=_in_every_row((p.weights, q.weights), kept),
        influences=_in_every_row(influences, kept),
        bias=_bias(influence, screened.tables[1], y, beta),
        remainder=_remainder(screened.tables, variance, searched),
        set_aside=record.summary.set_aside,
        assumption=reading.assumption,
    )


def _influences(
    influence: Influence,
    completions: Sequence[Completion | Completions],
    tables: Sequence[Table],
    beta: Floats,
    residuals: Floats,
) -> list[Floats]:
    """Return the kept rows' influences, given the outcome's regression."""
    p, q = influence.numerator, influence.denominator
    of_numerator = p.influences(p.deviations(beta), p.shares).values
    of_denominator = q.influences(residuals, influence.leverage.clip(None, MAX_LEVERAGE)).values
    if completions:
        of_numerator += completions[0].influences(tables[0], p.features, beta, p.weights)
        of_denominator -= completions[1].influences(tables[1], q.features, beta, q.weights)
    return [of_numerator, of_denominator]


def _bias(influence: Influence, q: Table, y: Floats, beta: Floats) -> float:
    """Return what the imbalance adds to the mean, if the outcome has the slopes β."""
    bias = -float(beta @ influence.imbalance)
    if np.abs(influence.imbalance).max() > SLACK:
        # Weights that strain for a balance fall on too few rows to show the outcome's slopes.
        rows = WeightedRows.of(influence.denominator.features, q.weights, q)
        even = replace(influence, denominator=rows, free=rows.weights)
        bias = max(bias, -float(even.regression(y)[0] @ influence.imbalance), key=abs)
    return bias


def _remainder(tables: Sequence[Table], variance: float, searched: Searched) -> float:
    """Return the product of the errors in the outcome's shape and in the log ratio's.

    An estimate is biased by what both miss, which is at most that. A regression with k free
    coefficients misses its target by √(k/n) deviations. `variance` is that of the
    outcome's residuals.
    """
    n_p, n_q = (min(table.size, ESTIMATE_ROWS) for table in tables)
    k_ratio = FREEDOM_PER_TERM * searched.of_ratio.freedom
    k_outcome = FREEDOM_PER_TERM * (len(searched.of_ratio.terms) + searched.of_outcome.freedom)
    return math.sqrt(variance * k_outcome / n_q * k_ratio * (1 / n_p + 1 / n_q))


def _in_every_row(values: Sequence[Floats], kept: Sequence[Mask]) -> list[Floats]:
    """Spread each sample's values over its kept rows, with 0 in the others."""
    return [with_absent_rows(*pair) for pair in zip(values, kept, strict=True)]


def _require_overlap(overlap: str | None, influence: Influence) -> None:
    if overlap:
        raise InsufficientDataError(f"there is no honest interval. {overlap}")
    advice = "add rows, or if its weights are counts of rows, say so with weight_type='counts'"
    require_rows("numerator", influence.numerator.size, advice)
    advice = "add rows that overlap with the numerator's, or match fewer columns"
    require_rows("weighted denominator", influence.denominator.size, advice)
