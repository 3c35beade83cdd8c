"""What every feature map f(x) offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from ...data.arrays import Floats, Indices, Rows
from ...data.memory import require_memory


class Inputs(NamedTuple):
    """What a map is fitted to: both samples' one-hot rows, and what the user asked for.

    With `units`, a centre and a scale, the map works on standardised columns.
    """

    numerator: Rows
    denominator: Rows
    names: tuple[str, ...]
    option: Any
    units: tuple[Floats, Floats] | None = None
    random_state: Any = 0


@dataclass(frozen=True, eq=False)
class FeatureMap(ABC):
    """A function of one-hot rows, whose columns are the `inputs`. Its fields are all saved."""

    inputs: tuple[str, ...]
    units: tuple[Floats, Floats] | None = None

    #: The degree of a polynomial, and None for any other map. Only linear maps take sparse rows.
    degree: ClassVar[int | None] = None
    #: Whether the map may fail on values that no fitted row had.
    has_domain: ClassVar[bool] = False

    @classmethod
    def fit(cls, inputs: Inputs) -> tuple[Self, Rows, Rows]:
        """Return the map, and both samples' features."""
        fitted = cls.learn(inputs)
        return fitted, fitted(inputs.numerator), fitted(inputs.denominator)

    @classmethod
    def learn(cls, inputs: Inputs) -> Self:
        return cls(inputs.names, inputs.units)

    @classmethod
    def width(cls, n_inputs: int, n_numerator: int) -> int:
        """Return about how many numbers the features of one row will take."""
        return n_inputs

    @abstractmethod
    def __call__(self, x: Rows) -> Rows:
        """Return f(x)."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """A name for each feature."""

    def origins(self) -> Indices | None:
        """Return the two inputs behind each feature, or None if features mix them all."""
        return None

    def in_input_units(self, delta: Floats) -> Floats:
        """Return the coefficients that the user sees, given those of the features."""
        return delta

    def standardised(self, x: Floats) -> Floats:
        return x if self.units is None else (x - self.units[0]) / self.units[1]


def require_room_for_features(n: int, m: int) -> None:
    require_memory(3 * n * m, f"Computing {m:,} features of {n:,} rows", "use fewer of either")
