"""From an estimate's readings to one interval, unless the data are too few for an honest one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from ...data.weights import effective_size
from ...tables.samples import SAMPLES
from ...weighting.settings import RobustSettings
from ..arguments import InsufficientDataError, require_rows
from .contrasts import Contrast
from .intervals import interval
from .study import Study

#: The rows whose outcome is not the usual one must be worth this many, the usual rule for a share.
#: With fewer, the estimate is too skewed for any allowance.
LEAST_CASES = 10


@dataclass(frozen=True)
class Alternative:
    """One reading of the data: what it takes for granted, and its own estimate and interval."""

    assumption: str | None
    estimate: float
    std_error: float
    low: float
    high: float


class Answer(NamedTuple):
    """The first reading's estimate and standard error, and an interval that covers every one's."""

    estimate: float
    std_error: float
    low: float
    high: float
    readings: tuple[Alternative, ...]


def answer(
    study: Study, contrasts: Sequence[Contrast], level: float, settings: RobustSettings
) -> Answer:
    """Return the answer, given the main reading and then any others."""
    for side, y in study.outcomes.items():
        _require_cases(SAMPLES[side], y, contrasts[0].weights[side], study.sampling.counts[side])
    readings = tuple(_reading(study, contrast, level, settings) for contrast in contrasts)
    low, high = min(x.low for x in readings), max(x.high for x in readings)
    stated = readings if len(readings) > 1 or readings[0].assumption else ()
    return Answer(readings[0].estimate, readings[0].std_error, low, high, stated)


def _reading(
    study: Study, contrast: Contrast, level: float, settings: RobustSettings
) -> Alternative:
    error = study.sampling.error(contrast.influences, contrast.weights)
    influences = (x.fit.influence for x in contrast.adjustments.values())
    if settings.penalty != "auto" and any(x and x.shrunk for x in influences):
        _require_balance(contrast.bias, error.variance)
    remainders = (x.remainder for x in contrast.adjustments.values())
    std_error = math.hypot(math.sqrt(error.variance), contrast.bias, *remainders)
    least, most = _limits(study)
    low, high = interval(contrast.estimate, std_error, error, level)
    low, high = min(max(low, least), contrast.estimate), max(min(high, most), contrast.estimate)
    return Alternative(contrast.assumption, contrast.estimate, std_error, low, high)


def _limits(study: Study) -> tuple[float, float]:
    """Return the least and the greatest that the estimate could be, by the outcomes' range."""
    present = {side: y[study.sampling.counts[side] > 0] for side, y in study.outcomes.items()}
    least, most = min(y.min() for y in present.values()), max(y.max() for y in present.values())
    return (
        (float(least - most), float(most - least)) if 0 in present else (float(least), float(most))
    )


def _require_cases(sample: str, y: Floats, weights: Floats, counts: Floats) -> None:
    """Refuse an outcome that is the same in all rows, or in all but a few."""
    y, counts, weights = (x[weights > 0] for x in (y, counts, weights))
    values, places = np.unique(y, return_inverse=True)
    if len(values) == 1:
        raise InsufficientDataError(
            f"there is no honest interval: the outcome is {values[0]:g} in every row of the "
            f"{sample} that was kept; add rows"
        )
    if len(values) == 2:
        parts = {f"is {value:g}": y == value for value in values}
    elif (frequencies := np.bincount(places, counts)).max() > counts.sum() / 2:
        usual = values[frequencies.argmax()]
        parts = {f"is not {usual:g}": y != usual}
    else:
        return
    for words, rows in parts.items():
        # Their own effective size is too large if by chance no heavy row is among them.
        expected = weights @ rows * effective_size(weights, counts)
        size = min(effective_size(weights[rows], counts[rows]), float(expected))
        require_rows(f"part of the {sample} whose outcome {words}", size, "add rows", LEAST_CASES)


def _require_balance(bias: float, variance: float) -> None:
    if bias**2 > variance:
        raise ValueError(
            f"the penalty leaves the samples unbalanced, which shifts the estimate by about "
            f"{abs(bias):.3g}, more than its standard error of {variance**0.5:.3g}; "
            "use penalty='auto' or a weaker one"
        )
