"""From an estimate's readings to one interval, unless the data are too few for an honest one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...data.arrays import Floats
from ...data.weights import effective_size
from ...tables.samples import SAMPLES
from ...weighting.thresholds import FEW_ROWS
from ..arguments import InsufficientDataError
from .adjustment import Contrast
from .intervals import RareShare, interval
from .outcomes import Outcome
from .readings import Reading
from .sampling import Sampling

#: A reading that moves the estimate by under this share of its standard error is not stated.
MATERIAL = 0.25


@dataclass(frozen=True)
class Answer:
    """An estimate and its interval under an `assumption`, or else a `note` of why it has none."""

    assumption: str
    estimate: float
    std_error: float = math.nan
    low: float = math.nan
    high: float = math.nan
    note: str = field(default="", repr=False)
    readings: tuple[Answer, ...] = field(default=(), repr=False)
    is_rare: bool = field(default=False, repr=False)


def answer(
    outcome: Outcome,
    sampling: Sampling,
    readings: Sequence[Reading],
    contrasts: Sequence[Contrast],
    level: float,
) -> Answer:
    """Return the first reading's answer, with an interval that covers every one's."""
    try:
        main, *others = (
            _answer_under(reading, contrast, outcome, sampling, level)
            for reading, contrast in zip(readings, contrasts, strict=True)
        )
    except InsufficientDataError as refusal:
        return Answer("", contrasts[0].estimate, note=str(refusal))
    material = [
        (reading.instead, x)
        for reading, x in zip(readings[1:], others, strict=True)
        if abs(x.estimate - main.estimate) > MATERIAL * main.std_error
    ]
    first = replace(main, assumption="\n".join(instead for instead, _ in material))
    stated = (first, *(x for _, x in material))
    low, high = min(x.low for x in stated), max(x.high for x in stated)
    is_rare = any(x.is_rare for x in (main, *others))
    return replace(main, low=low, high=high, readings=stated * bool(material), is_rare=is_rare)


def _answer_under(
    reading: Reading, contrast: Contrast, outcome: Outcome, sampling: Sampling, level: float
) -> Answer:
    rare = list(_rare_shares(outcome, sampling, contrast))
    error = sampling.error(contrast.influences, contrast.weights)
    is_shrunk = any(
        x.influence.shrunk and x.record.settings.penalty != "auto" for x in reading.weightings
    )
    if is_shrunk and contrast.bias**2 > error.variance:
        raise ValueError(
            "the penalty leaves the samples unbalanced, which shifts the estimate by about "
            f"{abs(contrast.bias):.3g}, more than its standard error of {error.variance**0.5:.3g}; "
            "use penalty='auto' or a weaker one"
        )
    std_error = math.hypot(math.sqrt(error.variance), contrast.bias, contrast.remainder)
    least, most = outcome.limits
    if 0 in outcome.values:
        least, most = least - most, most - least
    low, high = interval(contrast.estimate, std_error, error, level, rare)
    low, high = min(max(low, least), contrast.estimate), max(min(high, most), contrast.estimate)
    return Answer(reading.assumption, contrast.estimate, std_error, low, high, is_rare=bool(rare))


def _rare_shares(outcome: Outcome, sampling: Sampling, contrast: Contrast) -> Iterator[RareShare]:
    """Yield each sample in which one of two values is rare. Refuse other nearly constant ones."""
    least, most = outcome.limits
    for side, values in outcome.values.items():
        rows = np.flatnonzero(contrast.weights[side])
        y, weights = values[rows], contrast.weights[side][rows]
        counts = sampling.counts[side][rows]
        usual = np.quantile(y, 0.5, weights=counts, method="inverted_cdf")
        if counts @ (y == usual) < counts.sum() / 2:
            continue
        size = min(_size_of(own, weights, counts) for own in (y != usual, y == usual))
        if round(size, 6) >= FEW_ROWS:  # Rounding keeps whole numbers whole.
            continue
        if not outcome.is_binary:
            raise InsufficientDataError(
                f"there is no honest interval: the outcome is {usual:g} in all but "
                f"{counts @ (y != usual):,.0f} of the {SAMPLES[side]}'s rows, which are too few to "
                f"show how far it varies; add rows, or estimate the share that is not {usual:g}"
            )
        own = [x * (i == side) for i, x in enumerate(contrast.influences)]
        variance = sampling.error(own, contrast.weights).variance
        effect = least - most if side == 1 and 0 in outcome.values else most - least
        share = float(weights @ (y == most)) if (y < most).any() else 1.0
        units = effective_size(weights, counts)
        if not size:  # With no case, nothing shows how far cases go together in clusters.
            units = sampling.effective_units(side, contrast.weights[side])
        yield RareShare(share, effect, variance, units)


def _size_of(rows: Floats, weights: Floats, counts: Floats) -> float:
    """Return some rows' effective size. Their own is too large if no heavy row is among them."""
    expected = float(weights @ rows) * effective_size(weights, counts)
    return min(effective_size(weights * rows, counts), expected)
