"""Far values of an outcome that are codes for an unknown one, such as 99999 or −999.

An outcome is never trimmed, since an honest tail is part of its mean. A code is told from a tail
by its digits and by standing alone, and is refused.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

import numpy as np

from ...data.arrays import Floats
from ...data.rounding import SINGLE_EPSILON
from ...weighting.screening.fences import REPEATS
from ...weighting.thresholds import NEGLIGIBLE_SHARE

#: The digits of the usual codes: 9, 99, 98, 997, 8888, 77 and so on, up to what a float can hold.
#: Each may also be negative, and those of nines may have decimals, as 999.9 has.
_NINES = ["9" * n for n in range(1, 16)]
CODES = np.unique(
    [float(x) for x in _NINES]
    + [float(x + last) for x in _NINES for last in ("7", "8", ".9", ".99")]
    + [float(digit * n) for digit in "78" for n in range(2, 16)]
)
#: From here on a code has three digits, which a tail's last value seldom has by chance.
LONG_CODE = 100
#: Any repeated value is a code if it is so many times as far out as all others. In real tables an
#: honest one has been found at 11 times.
CODE_GAP = 20


class FarCodeError(ValueError):
    """An outcome has codes. `problem` is the message without the way to say that they are real."""

    def __init__(self, problem: str, codes: list[str]) -> None:
        super().__init__(problem, codes)
        self.problem, self.codes = problem, codes

    def __str__(self) -> str:
        return f"{self.problem}. If it is real, pass real_values=[{', '.join(self.codes)}]"


def check_no_codes(
    label: Hashable,
    outcome: Mapping[int, Floats],
    counts: Sequence[Floats],
    real_values: Collection[float],
) -> None:
    """Refuse a far code in each sample's rows that count, unless its value is said to be real."""
    y = np.concatenate([values[counts[side] > 0] for side, values in outcome.items()])
    repeats = np.concatenate([counts[side][counts[side] > 0] for side in outcome])
    codes = {
        f"{value:.15g}": rows
        for value, rows in far_codes(y, repeats)
        if not np.isclose(value, list(real_values), rtol=SINGLE_EPSILON, atol=0).any()
    }
    if codes:
        found = " and ".join(
            f"{code} in {rows:,} row{'s' * (rows > 1)}" for code, rows in codes.items()
        )
        raise FarCodeError(
            f"the outcome {label!r} is {found}, far from its other values, as a code for an "
            "unknown value would be; make those cells missing",
            list(codes),
        )


def far_codes(outcome: Floats, counts: Floats) -> Iterator[tuple[float, int]]:
    """Yield each code with its number of rows, given how many rows each row counts as."""
    values, places = np.unique(outcome, return_inverse=True)
    counts = np.bincount(places, counts).astype(float)
    sizes = np.abs(values)
    nearest = CODES[CODES[:-1].searchsorted(sizes * (1 - SINGLE_EPSILON))]
    has_digits = np.abs(nearest - sizes) <= SINGLE_EPSILON * sizes  # In any precision.
    for i in np.flatnonzero(has_digits):
        if _stands_alone(values[i], counts[i], values[~has_digits], counts[~has_digits]):
            yield float(values[i]), int(counts[i])
    for end, others in ((0, values[1:]), (-1, values[:-1])):
        value, count = float(values[end]), int(counts[end])
        may_be_code = count >= REPEATS and value != 0 and not has_digits[end] and len(others) > 1
        if may_be_code and np.abs(others - value).min() > CODE_GAP * np.ptp(others):
            yield value, count


def _stands_alone(value: float, count: float, others: Floats, counts: Floats) -> bool:
    """Whether a value is far from the others, with few or none of them over half way to it."""
    if len(others) < 2:
        return False
    shares = [NEGLIGIBLE_SHARE, 0.5, 1 - NEGLIGIBLE_SHARE]
    low, median, high = np.quantile(others, shares, weights=counts, method="inverted_cdf")
    if value < 0 <= others[0] and count > 1:  # It may be near, but nothing else is negative.
        return True
    distance = abs(value - median)
    if distance <= high - low:
        return False
    is_long = abs(value) >= LONG_CODE
    if count == 1:
        return bool(is_long and np.abs(others - value).min() > np.ptp(others))
    company = counts @ ((others - median) / (value - median) > 0.5)
    return bool(count > REPEATS * company if is_long else count >= REPEATS and not company)
