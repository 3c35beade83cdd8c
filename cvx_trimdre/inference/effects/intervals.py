"""An interval from an estimate and its error."""

from __future__ import annotations

import math

from scipy.special import ndtri, stdtrit

from ...data.rounding import SOLVED_ROUNDING
from .sampling import Error

#: The long side gains at most this many standard errors for each that the short side reaches.
#: Hall's transformation has a pole, near which a misjudged skewness would throw it far out.
MOST_ALLOWANCE = 0.6


def interval(estimate: float, std_error: float, error: Error, level: float) -> tuple[float, float]:
    """Return Student's interval, made longer on the side to which the estimate is skewed.

    The other side is not shortened. Where tails are heavy on both sides the skewness is mostly
    noise, and that would cost two points of coverage.
    """
    share = (1 + level) / 2
    reach = float(stdtrit(error.degrees_of_freedom, share))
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
