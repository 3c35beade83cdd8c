"""The rounding budget: every allowance that the proof makes for floating point, with its reason."""

import numpy as np

EPSILON = float(np.finfo(float).eps)
SINGLE_EPSILON = float(np.finfo(np.float32).eps)
TINY = float(np.finfo(float).tiny)
#: Single precision holds the squares of numbers within this factor of 1, and sums of many of them.
SINGLE_RANGE = 1e15

#: The relative error allowed in a sum. That of n terms is about √n·EPSILON, which is 1e-12 at
#: twenty million terms; pairwise summation, which NumPy uses, does far better.
SUM_ROUNDING = 1e-12
#: How far v may lie outside a norm's dual ball, relative to the terms that it sums. It is a
#: difference of sums, of weights that are themselves right only to SUM_ROUNDING.
RESIDUAL_ROUNDING = 10 * SUM_ROUNDING
#: The relative error allowed in a value that comes out of a linear system, such as δ's norm or a
#: log ratio: SUM_ROUNDING, at a condition number of a thousand.
SOLVED_ROUNDING = 1000 * SUM_ROUNDING
#: By how much two ways of computing v differ in practice, relative to the terms that it sums.
PRODUCT_ROUNDING = 4 * EPSILON
#: How much of v, in scaled columns, may be rounding. An error in v costs P about its square,
#: which is then a tenth of the default tolerance.
IMBALANCE_ROUNDING = 1e-4
#: A running sum of weights that is this near a share, relatively, has reached it. Each weight is
#: rounded once when scaled, and their total some ten times.
SHARE_ROUNDING = 1e-14
#: The error in P near δ = 0, where its terms are logarithms of sums that are about 1.
VALUE_ROUNDING = 50 * EPSILON
#: A row with less than this share of its weight keeps none. Interior points never reach 0 itself.
WEIGHTLESS = 1e-6
#: The default tolerance leaves log ratios this uncertain, or this share of a smaller |P|.
TIE_WIDTH, TIE_SHARE = 1e-4, 0.01
#: A row this far above the threshold, relative to P's magnitude, is no tie: it is ten times the
#: error in a log ratio that costs the default tolerance.
CLEAR_HEIGHT = 5e-3


def magnitude(value: float) -> float:
    """Return what a tolerance on the value is relative to: its size, but at least 1."""
    return max(1.0, abs(value))


def tie_width(threshold: float, value: float) -> float:
    """Return how far above the threshold a log ratio still ties with it, where P is `value`."""
    return max(SOLVED_ROUNDING * magnitude(threshold), min(TIE_WIDTH, TIE_SHARE * abs(value)))


def clear_height(threshold: float, value: float) -> float:
    """Return how far above the threshold a row is trimmed whatever its w, where P is `value`."""
    return max(tie_width(threshold, value), CLEAR_HEIGHT * magnitude(value))
