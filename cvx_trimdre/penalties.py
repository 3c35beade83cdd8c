"""The penalties g(δ) = λR(δ).

Each of ours is written twice, for NumPy and in CVXPY atoms. The two share no arithmetic, so that
the solvers can check each other.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .data.arrays import Names
from .data.frames import check_labels, value_labels
from .data.validation import check_number, check_vector
from .regularizer import Regularizer


@dataclass(frozen=True)
class Penalty(ABC):
    """A convex penalty with strength `lam`.

    A subclass needs only `expression`, and `solve` then takes it. With `regularizer` too, it is
    solved sooner, and by every solver.

    Parameters
    ----------
    lam : float
        At least 0.

    Raises
    ------
    ValueError, TypeError
        If a parameter is out of its range, or of another type.
    """

    lam: float
    #: The index of per-column values that came as a series.
    _labels: Names = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "lam", check_number("lam", self.lam))

    def with_lam(self, lam: float) -> Penalty:
        """Return a copy of another strength. Override it if `__init__` derives values from lam."""
        other = copy(self)
        object.__setattr__(other, "lam", lam)
        other.__post_init__()
        return other

    def check_columns(self, names: Names) -> None:
        """Refuse values per column that came as a series with other labels than these."""
        check_labels("penalty", self._labels, names)

    def regularizer(self, n_features: int) -> Regularizer | None:
        """Return the penalty in the form that the NumPy solvers use, if it has one."""
        return None

    @abstractmethod
    def expression(self, delta: Any) -> Any:
        """Return the penalty of a CVXPY expression, with the factor `lam`."""

    def constraints(self, delta: Any) -> list[Any]:
        """Return the CVXPY constraints that go with `expression`."""
        return []


@dataclass(frozen=True)
class L1(Penalty):
    """``lam·Σ_j weights_j·|δ_j|``.

    Parameters
    ----------
    lam : float
    weights : array-like of shape (m,), optional
        Non-negative, and 1 by default. A weight of 0 leaves a column unpenalised.
    radius : float, optional
        Adds the constraint ``‖δ‖₁ ≤ radius``, the paper's Ball(ρ).

    Raises
    ------
    ValueError, TypeError
        If a parameter is out of its range, or of another type.
    """

    weights: Sequence[float] | NDArray[Any] | None = None
    radius: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            weights = check_vector("weights", self.weights)
            if weights.min() < 0:
                raise ValueError(
                    f"weights must be at least 0, but column {weights.argmin()} has "
                    f"{weights.min():g}"
                )
            object.__setattr__(self, "_labels", value_labels(self.weights))
            object.__setattr__(self, "weights", tuple(weights.tolist()))
        if self.radius is not None:
            object.__setattr__(self, "radius", check_number("radius", self.radius, positive=True))

    def regularizer(self, n_features: int) -> Regularizer:
        weights = np.ones(n_features) if self.weights is None else np.array(self.weights)
        _check_length("weights", len(weights), n_features)
        return Regularizer(self.lam * weights, radius=self.radius or math.inf)

    def expression(self, delta: Any) -> Any:
        import cvxpy as cp

        weights = 1.0 if self.weights is None else np.array(self.weights)
        return cp.norm1(cp.multiply(self.lam * weights, delta))

    def constraints(self, delta: Any) -> list[Any]:
        import cvxpy as cp

        return [] if self.radius is None else [cp.norm1(delta / self.radius) <= 1]


@dataclass(frozen=True)
class SquaredL2(Penalty):
    """``lam·‖δ‖²``, the ridge, with no factor ½.

    Parameters
    ----------
    lam : float

    Raises
    ------
    ValueError, TypeError
        If a parameter is out of its range, or of another type.
    """

    def regularizer(self, n_features: int) -> Regularizer:
        return Regularizer(np.zeros(n_features), ridge=self.lam)

    def expression(self, delta: Any) -> Any:
        import cvxpy as cp

        return cp.sum_squares(math.sqrt(self.lam) * delta)


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """``lam·(l1_ratio·‖δ‖₁ + (1 − l1_ratio)·‖δ‖²)``.

    Parameters
    ----------
    lam : float
    l1_ratio : float in [0, 1]

    Raises
    ------
    ValueError, TypeError
        If a parameter is out of its range, or of another type.
    """

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "l1_ratio", check_number("l1_ratio", self.l1_ratio, at_most=1))

    def regularizer(self, n_features: int) -> Regularizer:
        weights = np.full(n_features, self.lam * self.l1_ratio)
        return Regularizer(weights, ridge=self.lam * (1 - self.l1_ratio))

    def expression(self, delta: Any) -> Any:
        lasso, ridge = L1(self.lam * self.l1_ratio), SquaredL2(self.lam * (1 - self.l1_ratio))
        return lasso.expression(delta) + ridge.expression(delta)


@dataclass(frozen=True)
class GroupLasso(Penalty):
    """``lam·Σ_G ‖δ_G‖₂``.

    Parameters
    ----------
    lam : float
    groups : array-like of shape (m,)
        One label, a number or text, for each column.

    Raises
    ------
    ValueError, TypeError
        If a parameter is out of its range, or of another type.
    """

    groups: Sequence[Hashable] | NDArray[Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        labels = np.asarray(self.groups, dtype=object)
        if labels.ndim != 1 or not all(
            isinstance(x, str | int | float | np.generic) for x in labels
        ):
            raise TypeError("groups must be a flat sequence with one number or name per column")
        if np.any(
            missing := (labels != labels) | np.ma.getmask(np.asanyarray(self.groups, object))
        ):
            raise ValueError(f"groups has NaN or a masked value for column {missing.argmax()}")
        object.__setattr__(self, "_labels", value_labels(self.groups))
        object.__setattr__(self, "groups", tuple(labels))

    def regularizer(self, n_features: int) -> Regularizer:
        _check_length("groups", len(self.groups), n_features)
        numbers = {label: i for i, label in enumerate(dict.fromkeys(self.groups))}
        groups = np.array([numbers[label] for label in self.groups])
        return Regularizer(np.full(n_features, self.lam), groups=groups)

    def expression(self, delta: Any) -> Any:
        import cvxpy as cp

        members: dict[Hashable, list[int]] = {}
        for column, label in enumerate(self.groups):
            members.setdefault(label, []).append(column)
        return sum(cp.norm2(self.lam * delta[columns]) for columns in members.values())


def numpy_form(penalty: Penalty, n_features: int) -> Regularizer | None:
    """Return the penalty's `Regularizer`, unless its CVXPY methods may say more than that does."""
    regularizer = penalty.regularizer(n_features)
    if regularizer is None:
        return None
    if not isinstance(regularizer, Regularizer):
        raise TypeError(
            "the penalty's regularizer must return a Regularizer or None, "
            f"not {type(regularizer).__name__}"
        )
    if len(regularizer) != n_features:
        raise ValueError(
            f"the penalty's regularizer has {len(regularizer)} weights, not {n_features}"
        )
    for ancestor in type(penalty).__mro__:
        if "regularizer" in vars(ancestor):
            break
        if "expression" in vars(ancestor) or "constraints" in vars(ancestor):
            return None
    if type(penalty).constraints in (Penalty.constraints, L1.constraints):
        return regularizer
    import cvxpy as cp

    # The one constraint that a `Regularizer` can hold is its ball.
    constraints = penalty.constraints(cp.Variable(n_features))
    fits = isinstance(constraints, list | tuple) and len(constraints) <= int(regularizer.has_ball)
    return regularizer if fits else None


def _check_length(name: str, length: int, n_features: int) -> None:
    if length != n_features:
        raise ValueError(
            f"{name} has {length} entries, but the samples have {n_features} columns; "
            "give one per column"
        )
