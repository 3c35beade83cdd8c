"""An interval from an estimate and its error."""

from __future__ import annotations

import math

from scipy.special import ndtri, stdtrit

from .sampling import Error

#: A smaller skewness moves no end by a millionth of a standard error, and would divide by 0.
LEAST_SKEWNESS = 1e-7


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
    if skewness < LEAST_SKEWNESS:
        return 0.0
    return 3 / skewness * (1 - math.cbrt(1 - skewness * (z + skewness / 6))) - z
