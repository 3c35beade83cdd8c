"""From an estimate's readings to one interval, unless the data are too few for an honest one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from ...data.rounding import SOLVED_ROUNDING
from ...data.weights import effective_size
from ...tables.samples import SAMPLES
from ...weighting.thresholds import FEW_ROWS
from ..arguments import InsufficientDataError
from .adjustment import Contrast
from .outcomes import Outcome
from .readings import Reading
from .sampling import Error, Sampling

#: A reading that moves the estimate by under this share of its standard error is not stated.
MATERIAL = 0.25
#: The long side gains at most this many standard errors for each that the short side reaches.
#: Hall's transformation has a pole, near which a misjudged skewness would throw it far out.
MOST_ALLOWANCE = 0.6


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


class RareShare(NamedTuple):
    """A sample's weighted share of a value that few of its rows have, or lack.

    A rise of 1 in it would move the estimate by `effect`. Its rows add `variance` to the
    estimate's, and it rests on no more than `size` independent units.
    """

    share: float
    effect: float
    variance: float
    size: float

    def reaches(self, level: float, degrees_of_freedom: float) -> tuple[float, float]:
        """Return how far the estimate may be too high and too low, by Korn and Graubard (1998)."""
        p, tail, n = self.share, (1 - level) / 2, self.size
        if 0 < p < 1 and self.variance:
            n = p * (1 - p) * self.effect**2 / self.variance
            n = min(n * (ndtri(tail) / stdtrit(degrees_of_freedom, tail)) ** 2, self.size)
        low = betaincinv(n * p, n * (1 - p) + 1, tail) if p > 0 else 0.0
        high = betaincinv(n * p + 1, n * (1 - p), 1 - tail) if p < 1 else 1.0
        down, up = sorted(self.effect * (end - p) for end in (low, high))
        return -float(down), float(up)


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


def interval(
    estimate: float, std_error: float, error: Error, level: float, rare: Sequence[RareShare]
) -> tuple[float, float]:
    """Return Student's interval, made longer on the side to which the estimate is skewed.

    The other side is not shortened. Where tails are heavy on both sides the skewness is mostly
    noise, and that would cost two points of coverage. Each rare share has an exact binomial
    interval in place of its part of the error, and the reaches add in squares (Zou and Donner).
    """
    share = (1 + level) / 2
    reach = float(stdtrit(error.degrees_of_freedom, share))
    if rare:
        rest = reach * math.sqrt(max(std_error**2 - sum(x.variance for x in rare), 0))
        downs, ups = zip(*(x.reaches(level, error.degrees_of_freedom) for x in rare), strict=True)
        return estimate - math.hypot(rest, *downs), estimate + math.hypot(rest, *ups)
    longer = reach + _allowance(abs(error.skewness), float(ndtri(share)))
    below, above = (reach, longer) if error.skewness > 0 else (longer, reach)
    return estimate - below * std_error, estimate + above * std_error


def _allowance(skewness: float, z: float) -> float:
    """Return how much further than z the long side reaches, by Hall's (1992) transformation.

    With the estimate's skewness γ and its studentised error T, T + γT²/3 + γ²T³/27 + γ/6 is nearly
    normal.
    """
    if skewness < SOLVED_ROUNDING:
        return 0.0
    allowance = 3 / skewness * (1 - math.cbrt(1 - skewness * (z + skewness / 6))) - z
    return MOST_ALLOWANCE * z * math.tanh(allowance / (MOST_ALLOWANCE * z))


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
        # Some rows' own effective size is too large if no heavy row is among them.
        units, parts = effective_size(weights, counts), (y != usual, y == usual)
        size = min(min(effective_size(weights * x, counts), units * weights @ x) for x in parts)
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
        if not size:  # With no case, nothing shows how far cases go together in clusters.
            units = sampling.effective_units(side, contrast.weights[side])
        yield RareShare(share, effect, variance, units)
