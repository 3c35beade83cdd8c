"""An instance of the paper's problem (8)."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .core.objective import Objective
from .core.sample import Sample
from .core.streaming.planning import snapshot_at
from .core.streaming.stream import Stream
from .core.streaming.survey import surveyed
from .data.arrays import Floats, Names, Rows
from .data.foreign import is_lazy, on_host, refuse_lazy
from .data.frames import check_index, check_labels, value_labels
from .data.matrices.conditioning import condition
from .data.matrices.quadratic import QuadraticFeatures
from .data.matrices.reading import as_given, check_same_device, read_rows
from .data.validation import check_nu, check_vector
from .data.vectors import for_reading
from .data.weights import WeightPair, split_pair, without_absent_rows
from .penalties import Penalty, numpy_form
from .regularizer import Regularizer
from .reporting.documents import listed

if TYPE_CHECKING:
    from .core.conic.program import ConeProgram

#: From δ, as a CVXPY expression, to a list of CVXPY constraints.
Constraints: TypeAlias = Callable[[Any], Sequence[Any]]
GivenNames: TypeAlias = Iterable[Hashable] | None

#: A message names at most this many columns, and only those with this share of the top effect.
NAMED_COLUMNS, NAMED_EFFECT = 5, 0.1


class Problem:
    """Trimmed density ratio estimation for the model ``log r(x) = δ·f(x) − A(δ)``.

    The rows have weights a and b that each sum to 1, and are equal by default. With
    ``A(δ) = log Σ_j b_j·exp(δ·f(x_j))`` over the denominator's rows, the problem is::

        minimise    a·ε − ν·t + g(δ)        over δ, ε ≥ 0, t ≥ 0
        subject to  log r(x_i) ≥ t − ε_i    for every numerator row

    With `constraints`, or a penalty that only CVXPY can express, t may be negative too, as in the
    paper's (9). A problem is read-only.

    Parameters
    ----------
    numerator, denominator : of shapes (n_p, m) and (n_q, m)
        Feature rows f(x): lists, arrays, memory maps, data frames (pandas, Polars or Arrow),
        SciPy sparse matrices, `QuadraticFeatures`, Dask arrays and frames, or arrays of the array
        API standard, which stay on their device. A one-dimensional array is n rows of one
        feature. Two frames are matched by column name, in the numerator's order. Sparse matrices,
        and arrays of over 2²¹ entries, are viewed and not copied: do not change them while the
        problem is in use.
    nu : float in (0, 1]
        The share of the numerator's weight that is **kept**. 1 gives log-linear KLIEP,
        equation (6).
    penalty : L1, SquaredL2, ElasticNet, GroupLasso, another Penalty or None
    sample_weight : pair of array-likes of shapes (n_p,) and (n_q,), optional
        Either may be None. Whole numbers equal repeated rows, 0 equals an absent row, and the
        scale does not matter. A pandas series must have its frame's index.
    constraints : callable, optional
        Maps δ, a CVXPY expression in the units of the input, to a list of convex CVXPY
        constraints, as ``lambda delta: [delta >= 0]`` does.
    feature_names : sequence of m names, optional
        For messages and plots. The default is the frames' column names.

    Raises
    ------
    ValueError, TypeError
        For bad input, naming the argument, and the row and column where there are any.
    """

    def __init__(
        self,
        numerator: Rows,
        denominator: Rows,
        nu: float = 0.9,
        penalty: Penalty | None = None,
        *,
        sample_weight: WeightPair | None = None,
        constraints: Constraints | None = None,
        feature_names: GivenNames = None,
    ) -> None:
        nu = check_nu(nu)
        if constraints is not None and not callable(constraints):
            raise TypeError(
                "constraints must be a function of delta, such as lambda delta: [delta >= 0], "
                f"not {type(constraints).__name__}"
            )
        self._penalty, self._constraints = penalty, constraints
        self._parameters: dict[int, Any] = {}
        self._stream: Stream | None = None
        weights = split_pair(sample_weight)
        if is_lazy(numerator) or is_lazy(denominator):
            objective = self._read_lazily(numerator, denominator, nu, weights, feature_names)
        else:
            objective = self._read(numerator, denominator, nu, weights, feature_names)
        self._centre.flags.writeable = objective.spread.flags.writeable = False
        self._penalise(objective)

    def _read(
        self, numerator: Rows, denominator: Rows, nu: float, weights: WeightPair, names: GivenNames
    ) -> Objective:
        """Check and centre rows that are in memory or on a device. Return P with no penalty."""
        p = read_rows("numerator", numerator)
        q = read_rows("denominator", denominator, p.names, "numerator")
        m = _common_width(p.matrix.shape, q.matrix.shape)
        check_same_device(p.matrix, q.matrix)
        a, b = p.shares("the numerator", weights[0]), q.shares("the denominator", weights[1])
        self._rows = as_given(p.matrix), as_given(q.matrix)
        self._weights, self._row_labels = (a, b), (p.row_labels, q.row_labels)
        named = p if p.names else q
        is_products = isinstance(named.matrix, QuadraticFeatures)
        self._input_names, self._feature_names = _names(named.names, names, m, is_products)
        centred_p, centred_q, self._centre, spread = condition(p.matrix, q.matrix, a, b)
        samples = Sample.of(centred_p, a), Sample.of(centred_q, b)
        return Objective(*samples, nu, Regularizer(np.zeros(m)), spread)

    def _read_lazily(
        self, numerator: Rows, denominator: Rows, nu: float, weights: WeightPair, names: GivenNames
    ) -> Objective:
        """Check Dask's rows in one pass. Return P with no penalty, on the rows that were drawn."""
        from .data.matrices.lazy import lazy_weights, read_lazily
        from .data.matrices.partitions import LazyBlocks

        p = read_lazily("numerator", numerator, beside=weights[:1])
        q = read_lazily("denominator", denominator, p.names, "numerator", weights[1:])
        m = _common_width(p.array.shape, q.array.shape)
        self._rows = p.array, q.array
        self._input_names, self._feature_names = _names(p.names or q.names, names, m, False)
        blocks = [
            LazyBlocks("the numerator", p.array, lazy_weights("the numerator", weights[0], p)),
            LazyBlocks("the denominator", q.array, lazy_weights("the denominator", weights[1], q)),
        ]
        self._stream, self._centre, self._weights = surveyed(blocks, self._feature_names, nu)
        return self._stream.drawn

    @property
    def numerator(self) -> Rows:
        """F_p: a read-only array, a sparse array or `QuadraticFeatures`."""
        return self._rows[0]

    @property
    def denominator(self) -> Rows:
        """F_q, likewise."""
        return self._rows[1]

    @cached_property
    def sample_weight(self) -> tuple[Floats, Floats]:
        """a and b: each row's share of its sample's weight."""
        return for_reading(self._weights[0]), for_reading(self._weights[1])

    @property
    def shares(self) -> tuple[Floats, Floats]:
        """The same, on the rows' device."""
        return self._weights

    @property
    def nu(self) -> float:
        return self._centred.nu

    @property
    def penalty(self) -> Penalty | None:
        return self._penalty

    @property
    def constraints(self) -> Constraints | None:
        return self._constraints

    @property
    def cone_program(self) -> ConeProgram | None:
        """The penalty and the constraints as CVXPY compiles them, or None if NumPy has them."""
        model = self._centred.user_model
        return None if model is None else model.program

    @property
    def n_features(self) -> int:
        """The number of columns, m."""
        return len(self._centre)

    @property
    def feature_names(self) -> Names:
        """A name for each column, where there are any."""
        return self._feature_names

    @property
    def input_names(self) -> Names:
        """The columns of the frames that the rows came from, by which new rows are matched."""
        return self._input_names

    @property
    def centre(self) -> Floats:
        """The row that `centred` subtracts from both samples. That changes no value of P."""
        return self._centre

    @property
    def centred(self) -> Objective:
        """P as solvers and the proof work on it: on centred columns, less the rows of weight 0."""
        check_problem(self, "this")
        return self._centred

    @property
    def stream(self) -> Stream | None:
        """What takes the place of `centred` for rows in Dask, and otherwise None."""
        return self._stream

    @property
    def spread(self) -> Floats:
        """A robust measure of each column's spread, which is positive."""
        return self._centred.spread

    def per_row(self, name: str, values: ArrayLike, sample: int) -> Floats:
        """Check a value per row of the numerator (0) or denominator (1), less its absent rows."""
        refuse_lazy(name, values)
        values, weights = on_host(name, values), self.sample_weight[sample]
        if np.shape(values) == weights.shape:
            check_index(name, values, "its sample", self._row_labels[sample])
            values = without_absent_rows(np.asanyarray(values), weights)
        elif not weights.all():
            raise ValueError(f"{name} must be of shape {weights.shape}, not {np.shape(values)}")
        checked = check_vector(name, values, int(np.count_nonzero(weights)))
        return checked + np.zeros(len(checked), like=self._weights[sample])

    def with_penalty(self, penalty: Penalty | None) -> Problem:
        """Return the same problem under another penalty. The data and constraints are shared."""
        other = copy(self)
        other._penalty, other._parameters = penalty, {}
        other._penalise(self._centred)
        return other

    def with_lam(self, lam: float) -> Problem:
        """Return the same problem at another λ. The penalty's parameters keep their values."""
        if self._penalty is None:
            raise ValueError("problem has no penalty to vary; give it one, such as L1(1.0)")
        other = copy(self)
        other._penalty, other._parameters = self._penalty.with_lam(lam), dict(self._parameters)
        other._penalise(self._centred)
        return other

    def objective(self, delta: ArrayLike) -> float:
        """Return P(δ): the value of (8) with t and ε at their best, and inf if δ is infeasible.

        Where δ is worse than 0, the best t may be negative, as in the equivalent problem (9).
        """
        coefficients = check_coefficients(self, "delta", delta)
        if self._centred.violation(coefficients):
            return math.inf
        if self._stream is not None:
            return snapshot_at(self._stream, coefficients).value
        return self._centred.evaluate(coefficients).value

    def __repr__(self) -> str:
        p_rows, q_rows = (
            f"{len(weights)} weighted"
            if self._stream is None and weights.min() < weights.max()
            else len(weights)
            for weights in self._weights
        )
        constrained = "" if self.constraints is None else ", with constraints"
        return (
            f"Problem({p_rows} numerator rows, {q_rows} denominator rows, "
            f"{self.n_features} columns, nu={self.nu}, penalty={self.penalty}{constrained})"
        )

    def _penalise(self, objective: Objective) -> None:
        """Give the objective this problem's g, in NumPy where that can express it."""
        penalty, zero = self._penalty, Regularizer(np.zeros(self.n_features))
        regularizer: Regularizer | None = zero
        if penalty is not None:
            if not isinstance(penalty, Penalty):
                raise TypeError(
                    "penalty must be None, L1(lam), SquaredL2(lam), ElasticNet(lam), "
                    f"GroupLasso(lam, groups) or another Penalty, not {penalty!r}"
                )
            penalty.check_columns(self._feature_names)
            regularizer = numpy_form(penalty, self.n_features)
        model = None
        if regularizer is None or self._constraints is not None:
            from .core.conic.user_model import UserModel

            scale = objective.spread if regularizer is None else regularizer.scale(objective.spread)
            earlier = objective.user_model
            model = UserModel(penalty, self._constraints, scale, self._parameters, earlier)
            regularizer = model.bounded(regularizer)
        self._centred = replace(objective, regularizer=regularizer or zero, user_model=model)
        if self._stream is not None:
            self._stream = replace(self._stream, drawn=self._centred)


def check_problem(problem: object, in_memory_for: str | None = None) -> None:
    """Refuse anything but a `Problem`, and rows in Dask for work that needs them in memory."""
    if not isinstance(problem, Problem):
        raise TypeError(
            f"problem must be a Problem(numerator, denominator), not {type(problem).__name__}"
        )
    if in_memory_for is not None and problem.stream is not None:
        raise TypeError(
            f"{in_memory_for} needs the rows in memory, and this problem's are in Dask; use solve "
            "or solve_path, or call .compute() on the rows if they fit"
        )


def refuse_user_model(problem: Problem, solver: str, takes_bounds: bool = False) -> None:
    """Refuse, for a first-order solver, a penalty or constraints that only CVXPY can express."""
    check_problem(problem, solver)
    if problem.centred.cones if takes_bounds else problem.centred.user_model:
        cause = "constraints"
        if problem.constraints is None:
            name = type(problem.penalty).__name__
            cause = f"the penalty {name}, whose expression or constraints only CVXPY can read"
        elif takes_bounds:
            cause = "constraints, but for bounds, under a penalty with no groups or radius"
        raise ValueError(f"{solver} cannot handle {cause}; use solve")


def check_coefficients(problem: Problem, name: str, values: ArrayLike) -> Floats:
    """Return one finite number for each of the problem's columns."""
    check_labels(name, value_labels(values), problem.feature_names)
    return check_vector(name, values, problem.n_features)


def describe_columns(problem: Problem, effects: Floats) -> str:
    """Name the few columns that have the largest effects, for a message."""
    order = np.argsort(-effects, kind="stable")
    order = order[effects[order] >= NAMED_EFFECT * effects.max()]
    names = problem.feature_names or range(problem.n_features)
    text = listed((repr(names[j]) for j in order), NAMED_COLUMNS)
    return f"columns {text}" if len(order) > 1 else f"column {text}"


def _common_width(p_shape: tuple[int, int], q_shape: tuple[int, int]) -> int:
    if p_shape[1] != q_shape[1]:
        raise ValueError(
            f"numerator has {p_shape[1]} columns and denominator has {q_shape[1]}; "
            "both need the same features, with one row per observation"
        )
    return p_shape[1]


def _names(columns: Names, given: GivenNames, m: int, is_products: bool) -> tuple[Names, Names]:
    """Return the names of the input's columns, and those of the features."""
    if given is not None:
        is_sequence = isinstance(given, Iterable) and not isinstance(given, str | Set)
        names = tuple(given) if is_sequence else ()
        if len(names) != m or len(set(names)) != m:
            raise ValueError(f"feature_names must be {m} different names, one per column")
        return (columns if is_products else columns or names), names
    if is_products and columns:
        return columns, tuple(f"{a}*{b}" for a, b in combinations_with_replacement(columns, 2))
    return columns, columns
