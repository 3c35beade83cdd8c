"""The estimators' parameters, apart from scikit-learn. The estimators document them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from ..penalties import Penalty
from ..problem import Constraints
from ..tables.samples import Reading
from .features.kernels import KernelOptions
from .plan import Plan


@dataclass(frozen=True)
class RobustSettings:
    """The parameters of `RobustDensityRatio`."""

    nu: float = 0.9
    penalty: Penalty | str | None = "auto"
    features: str | KernelOptions = "auto"
    random_state: Any | None = 0  # In a model file, an `int` is a count and cannot be negative.
    weight_type: str = "design"
    numerator_label: Hashable | None = None
    progress: bool = False
    max_weight: float | None = None
    plan: Plan | None = None

    @property
    def reading(self) -> Reading:
        codes = self.plan.codes if isinstance(self.plan, Plan) else None
        return Reading.of(self.weight_type)._replace(takes_margins=True, codes=codes)


@dataclass(frozen=True)
class TrimmedSettings:
    """The parameters of `TrimmedDensityRatio`."""

    nu: float = 0.9
    penalty: Penalty | None = None
    features: str | KernelOptions = "linear"
    solver: str = "auto"
    numerator_label: Hashable | None = None
    constraints: Constraints | None = field(default=None, metadata={"saved": False})

    @property
    def reading(self) -> Reading:
        return Reading(complete=True)
