"""From an estimate's readings to one interval, unless the data are too few for an honest one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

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
class Alternative:
    """One reading of the data: what it takes for granted, and its own estimate and interval."""

    assumption: str
    estimate: float
    std_error: float
    low: float
    high: float


class Answer(NamedTuple):
    """The first reading's estimate and standard error, and an interval that covers every one's.

    Where there is no interval, the `note` says why.
    """

    estimate: float
    std_error: float = math.nan
    low: float = math.nan
    high: float = math.nan
    note: str = ""
    readings: tuple[Alternative, ...] = ()
    is_rare: bool = False


def answer(
    outcome: Outcome,
    sampling: Sampling,
    readings: Sequence[Reading],
    contrasts: Sequence[Contrast],
    level: float,
) -> Answer:
    """Return the answer, given each reading's contrast. The main one is first."""
    try:
        rare = [list(_rare_shares(outcome, sampling, x)) for x in contrasts]
        main, *others = (
            _alternative(outcome, sampling, *parts, level)
            for parts in zip(readings, contrasts, rare, strict=True)
        )
    except InsufficientDataError as refusal:
        return Answer(contrasts[0].estimate, note=str(refusal))
    material = [
        (reading.instead, x)
        for reading, x in zip(readings[1:], others, strict=True)
        if abs(x.estimate - main.estimate) > MATERIAL * main.std_error
    ]
    first = replace(main, assumption="\n".join(instead for instead, _ in material))
    stated = (first, *(x for _, x in material))
    low, high = min(x.low for x in stated), max(x.high for x in stated)
    return Answer(main.estimate, main.std_error, low, high, "", stated * bool(material), any(rare))


def _alternative(
    outcome: Outcome,
    sampling: Sampling,
    reading: Reading,
    contrast: Contrast,
    rare: Sequence[RareShare],
    level: float,
) -> Alternative:
    error = sampling.error(contrast.influences, contrast.weights)
    if any(x.influence.shrunk and x.record.settings.penalty != "auto" for x in reading.weightings):
        _require_balance(contrast.bias, error.variance)
    std_error = math.hypot(math.sqrt(error.variance), contrast.bias, contrast.remainder)
    least, most = _range(outcome)
    if 0 in outcome.values:
        least, most = least - most, most - least
    low, high = interval(contrast.estimate, std_error, error, level, rare)
    low, high = min(max(low, least), contrast.estimate), max(min(high, most), contrast.estimate)
    return Alternative(reading.assumption, contrast.estimate, std_error, low, high)


def _range(outcome: Outcome) -> tuple[float, float]:
    """Return the outcome's least and greatest value. One that is always 0 or 1 is a yes or no."""
    y = np.concatenate(list(outcome.values.values()))
    least, most = float(np.nanmin(y)), float(np.nanmax(y))
    return (0.0, 1.0) if least == most and least in (0, 1) else (least, most)


def _rare_shares(outcome: Outcome, sampling: Sampling, contrast: Contrast) -> Iterator[RareShare]:
    """Yield each sample in which one of two values is rare. Refuse other nearly constant ones."""
    least, most = _range(outcome)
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
        if least == most or any(((x > least) & (x < most)).any() for x in outcome.values.values()):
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


def _require_balance(bias: float, variance: float) -> None:
    if bias**2 > variance:
        raise ValueError(
            f"the penalty leaves the samples unbalanced, which shifts the estimate by about "
            f"{abs(bias):.3g}, more than its standard error of {variance**0.5:.3g}; "
            "use penalty='auto' or a weaker one"
        )
