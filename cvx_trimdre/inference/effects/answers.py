"""From an estimate's readings to one interval, unless the data are too few for an honest one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from ...data.weights import effective_size
from ...tables.samples import SAMPLES
from ...weighting.thresholds import FEW_ROWS
from ..arguments import InsufficientDataError, require_rows
from .adjustment import Contrast
from .intervals import interval
from .readings import Reading
from .study import Study

#: A reading that moves the estimate by under this share of its standard error is not stated.
MATERIAL = 0.25


@dataclass(frozen=True)
class Alternative:
    """One reading of the data: what it takes for granted, and its own estimate and interval."""

    assumption: str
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
    study: Study, readings: Sequence[Reading], contrasts: Sequence[Contrast], level: float
) -> Answer:
    """Return the answer, given each reading's contrast. The main one is first."""
    for i, y in enumerate(study.samples.outcomes):
        if y is not None:
            _require_cases(SAMPLES[i], y, contrasts[0].weights[i], study.sampling.counts[i])
    pairs = zip(readings, contrasts, strict=True)
    main, *others = (_alternative(study, *pair, level) for pair in pairs)
    material = [
        (reading.instead, x)
        for reading, x in zip(readings[1:], others, strict=True)
        if abs(x.estimate - main.estimate) > MATERIAL * main.std_error
    ]
    first = replace(main, assumption="\n".join(instead for instead, _ in material))
    stated = first, *(x for _, x in material)
    low, high = min(x.low for x in stated), max(x.high for x in stated)
    return Answer(main.estimate, main.std_error, low, high, stated if material else ())


def _alternative(study: Study, reading: Reading, contrast: Contrast, level: float) -> Alternative:
    error = study.sampling.error(contrast.influences, contrast.weights)
    if any(x.influence.shrunk and x.record.settings.penalty != "auto" for x in reading.weightings):
        _require_balance(contrast.bias, error.variance)
    std_error = math.hypot(math.sqrt(error.variance), contrast.bias, contrast.remainder)
    least, most = _limits(study)
    low, high = interval(contrast.estimate, std_error, error, level)
    low, high = min(max(low, least), contrast.estimate), max(min(high, most), contrast.estimate)
    return Alternative(reading.assumption, contrast.estimate, std_error, low, high)


def _limits(study: Study) -> tuple[float, float]:
    """Return the least and the greatest that the estimate could be, by the outcomes' range."""
    pairs = zip(study.samples.outcomes, study.sampling.counts, strict=True)
    y = np.concatenate([own[counts > 0] for own, counts in pairs if own is not None])
    least, most = float(y.min()), float(y.max())
    return (least - most, most - least) if 0 in study.outcomes else (least, most)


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
        require_rows(f"part of the {sample} whose outcome {words}", size, "add rows", FEW_ROWS)


def _require_balance(bias: float, variance: float) -> None:
    if bias**2 > variance:
        raise ValueError(
            f"the penalty leaves the samples unbalanced, which shifts the estimate by about "
            f"{abs(bias):.3g}, more than its standard error of {variance**0.5:.3g}; "
            "use penalty='auto' or a weaker one"
        )
