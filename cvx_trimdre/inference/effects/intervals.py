"""An interval from an estimate and its error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import betaincinv, ndtri, stdtrit

from ...data.rounding import SOLVED_ROUNDING
from .sampling import Error

#: The long side gains at most this many standard errors for each that the short side reaches.
#: Hall's transformation has a pole, near which a misjudged skewness would throw it far out.
MOST_ALLOWANCE = 0.6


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
