"""An instance of the paper's problem (8)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from .core.objective import Objective
from .data.arrays import Floats, Rows
from .data.conditioning import condition
from .data.matrices import Dense, Matrix, Sparse
from .data.rows import QuadraticFeatures, as_matrix, input_names
from .data.validation import Names, check_nu, check_order, check_vector, index_labels
from .penalties import Penalty
from .regularizer import Regularizer


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Trimmed density ratio estimation for the model ``log r(x) = δ·f(x) − A(δ)``.

    With ``A(δ) = log mean_j exp(δ·f(x_j))`` over the denominator's rows, the problem is::

        minimise    mean(ε) − ν·t + g(δ)    over δ, ε ≥ 0, t ≥ 0
        subject to  log r(x_i) ≥ t − ε_i    for every numerator row

    Parameters
    ----------
    numerator, denominator : of shapes (n_p, m) and (n_q, m)
        Feature rows f(x): lists, arrays, memory maps, data frames, SciPy sparse matrices or
        `QuadraticFeatures`. A one-dimensional array is n rows of one feature. Two frames are
        matched by column name, in the numerator's order. Sparse matrices, and arrays of over
        2²¹ entries, are viewed and not copied: do not change them while the problem is in use.
    nu : float in (0, 1]
        The share of numerator rows that is **kept**. 1 gives log-linear KLIEP, equation (6).
    penalty : L1, SquaredL2, ElasticNet, GroupLasso or None

    Attributes
    ----------
    feature_names : tuple or None
        A name for each column, where the input had names.

    Raises
    ------
    ValueError, TypeError
        For bad input, naming the argument, and the row and column where there are any.
    """

    numerator: Rows
    denominator: Rows
    nu: float = 0.9
    penalty: Penalty | None = None
    feature_names: Names = field(init=False)
    #: An argument only so that `dataclasses.replace` keeps the names.
    _input_names: Names = field(default=None, kw_only=True)
    _centre: Floats = field(init=False)
    _objective: Objective = field(init=False)

    def __post_init__(self) -> None:
        nu = check_nu(self.nu)
        names = input_names("numerator", self.numerator)
        p = as_matrix("numerator", self.numerator)
        q = as_matrix("denominator", self.denominator, names, "numerator")
        names = names or input_names("denominator", self.denominator)
        m, m_q = p.shape[1], q.shape[1]
        if m != m_q:
            raise ValueError(
                f"numerator has {m} columns and denominator has {m_q}; "
                "both need the same features, with one row per observation"
            )
        products = isinstance(p, QuadraticFeatures)
        width = p.x.shape[1] if isinstance(p, QuadraticFeatures) else m
        if names is None and len(self._input_names or ()) == width:
            names = self._input_names
        features = names if len(names or ()) == m and not products else _product_names(names, m)
        regularizer = regularizer_for(self.penalty, m, features)
        centred_p, centred_q, centre, spread = condition(p, q)
        # The dataclass is frozen for everyone else.
        vars(self).update(
            numerator=_unwrapped(p),
            denominator=_unwrapped(q),
            nu=nu,
            feature_names=features,
            _input_names=names,
            _centre=centre,
            _objective=Objective(centred_p, centred_q, nu, regularizer, spread),
        )

    @property
    def n_features(self) -> int:
        """The number of columns, m."""
        return len(self._centre)

    def with_penalty(self, penalty: Penalty | None) -> Problem:
        """Return the same problem under another penalty. The data is shared, not checked again."""
        other = copy(self)
        regularizer = regularizer_for(penalty, self.n_features, self.feature_names)
        objective = replace(self._objective, regularizer=regularizer)
        vars(other).update(penalty=penalty, _objective=objective)
        return other

    def objective(self, delta: ArrayLike) -> float:
        """Return P(δ): the value of (8) with t and ε at their best, and inf outside the ball.

        Where δ is worse than 0, the best t may be negative, as in the equivalent problem (9).
        """
        coefficients = check_coefficients(self, "delta", delta)
        if not self._objective.regularizer.contains(coefficients):
            return math.inf
        return self._objective.evaluate(coefficients).value

    def __repr__(self) -> str:
        return (
            f"Problem({self.numerator.shape[0]} numerator rows, {self.denominator.shape[0]} "
            f"denominator rows, {self.n_features} columns, nu={self.nu}, penalty={self.penalty})"
        )


def check_problem(problem: object) -> None:
    """Refuse anything but a `Problem`."""
    if not isinstance(problem, Problem):
        raise TypeError(
            f"problem must be a Problem(numerator, denominator), not {type(problem).__name__}"
        )


def regularizer_for(penalty: Penalty | None, n_features: int, names: Names) -> Regularizer:
    """Return the arithmetic of a penalty, or of none."""
    if penalty is None:
        return Regularizer(np.zeros(n_features))
    if not isinstance(penalty, Penalty):
        raise TypeError(
            "penalty must be None, L1(lam), SquaredL2(lam), ElasticNet(lam) or "
            f"GroupLasso(lam, groups), not {penalty!r}"
        )
    check_order("penalty", penalty._labels, names)
    return penalty.regularizer(n_features)


def named(problem: Problem, feature_names: Sequence[str]) -> Problem:
    """Return the problem with names for its features, which its messages then use."""
    other = copy(problem)
    vars(other).update(feature_names=tuple(feature_names))
    return other.with_penalty(problem.penalty)


def check_coefficients(problem: Problem, name: str, values: ArrayLike) -> Floats:
    """Return one finite number for each of the problem's columns."""
    check_order(name, index_labels(values), problem.feature_names)
    return check_vector(name, values, problem.n_features)


def describe_columns(problem: Problem, effects: Floats) -> str:
    """Name the few columns that have the largest effects, for a message."""
    order = np.argsort(-effects, kind="stable")
    order = order[effects[order] >= 0.1 * effects.max()]
    names = problem.feature_names or range(problem.n_features)
    listed = ", ".join(repr(names[j]) for j in order[:5])
    more = f" and {len(order) - 5} more" if len(order) > 5 else ""
    return f"column{'s' * (len(order) > 1)} {listed}{more}"


def _unwrapped(matrix: Matrix) -> Rows:
    return matrix.array if isinstance(matrix, Dense | Sparse) else matrix


def _product_names(names: Names, m: int) -> Names:
    if names is None or len(names) * (len(names) + 1) != 2 * m:
        return None
    return tuple(f"{a}*{b}" for a, b in combinations_with_replacement(names, 2))
