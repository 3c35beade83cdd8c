"""What all answers share."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..reporting.documents import Printable
from ..reporting.page import Section
from ..reporting.plain import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Smaller p-values are shown as under this, which is near the least that permutations resolve.
LEAST_SHOWN = 0.001


class Result(Printable):
    """The base of the frozen records. Their arrays are read-only."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return every figure, with no table shortened, as values that JSON can hold."""

    @abstractmethod
    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the answer on `ax`, or on new axes, and return them."""

    @abstractmethod
    def section(self) -> Section:
        """Return the answer's part of a report."""

    def _plain(self, *skipped: str) -> dict[str, Any]:
        return {name: plain(x) for name, x in vars(self).items() if name not in skipped}


def is_significant(p_value: Any, level: float) -> Any:
    """Whether p ≤ 1 − level. Rounding keeps 1 − 0.9 from falling short of 0.1."""
    return p_value <= round(1 - level, 15)


def format_p(p_value: float) -> str:
    return f"< {LEAST_SHOWN}" if p_value < LEAST_SHOWN else f"{p_value:.3f}"


def format_share(share: float) -> str:
    """Write a level as a percentage, with the digits that it has."""
    return f"{100 * share:.6g}%"
