"""The checks that all answers share."""

from __future__ import annotations

from ..data.validation import check_number
from ..weighting.thresholds import LEAST_ROWS


class InsufficientDataError(ValueError):
    """The samples overlap too little, or have too few effective rows, for an honest interval."""


def check_level(level: object) -> float:
    """Return a confidence level strictly between 0 and 1."""
    number = check_number("level", level)
    if not 0 < number < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return number


def require_rows(sample: str, size: float, advice: str, least: float = LEAST_ROWS) -> None:
    """Refuse a sample with too few effective rows."""
    if round(size, 6) < least:  # Rounding keeps whole numbers whole.
        raise InsufficientDataError(
            f"too few effective rows: the {sample} has {size:.1f}, and an honest interval "
            f"needs {least:,.0f}; {advice}"
        )
