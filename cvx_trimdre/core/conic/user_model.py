"""A penalty and constraints that only CVXPY can express: checked, compiled and evaluated."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...data.arrays import Floats
from ...data.rounding import EPSILON, SOLVED_ROUNDING, magnitude
from ...regularizer import Bounded, Regularizer
from .program import ConeProgram
from .scaling import rescaled

#: A function of δ, as a CVXPY expression.
Writer = Callable[[Any], Any]
#: A direction of length 1 that the constraints shorten to less than this is a solve's residue of 0.
LEAST_RAY = 1e-6


class UserModel:
    """g(δ), which is infinite where δ breaks a constraint.

    What the user's functions return is copied, so that what they refer to may change afterwards.
    Distances in δ are measured in each column's `spread`. `parameters` has the values of CVXPY
    parameters by their ids, and gains those that it lacks. `earlier` is the same problem's model
    under another penalty, whose copy of the constraints is taken over.
    """

    def __init__(
        self,
        penalty: Any,
        constraints: Writer | None,
        spread: Floats,
        parameters: dict[int, Any],
        earlier: UserModel | None,
    ) -> None:
        delta = cp.Variable(len(spread), name="delta") if earlier is None else earlier._delta
        self._delta: Any = delta
        expression = 0.0 if penalty is None else penalty.expression(delta)
        self._penalty = _checked_penalty(expression, parameters)
        own = [] if penalty is None else penalty.constraints(delta)
        own = _checked_constraints("the penalty's constraints", own, parameters)
        self._shared: list[Any] = [] if earlier is None else earlier._shared
        if earlier is None and constraints is not None:
            self._shared = _checked_constraints("constraints", constraints(delta), parameters)
        self._constraints = [*own, *self._shared]
        # The last term keeps δ among the variables even if g does not mention it.
        objective = cp.Minimize(self._penalty + 0 * cp.sum(self._delta))
        compiled = _compiled(cp.Problem(objective, self._constraints), self._delta)
        self.program = rescaled(compiled, spread)
        self._last = b"", math.nan

    def value(self, delta: Floats) -> float:
        """Return the penalty of a δ that is feasible, or nearly so."""
        key, value = self._last  # It may cost a solve, and is often asked for again.
        if key != delta.tobytes():
            self._last = _, value = delta.tobytes(), self._value(delta)
        return value

    def _value(self, delta: Floats) -> float:
        value = self._at(delta, self._penalty)
        if np.isfinite(value):
            return float(value)
        # It has variables of its own to minimise over, or δ is just outside its domain.
        nearest = self.nearest(delta)
        return math.inf if nearest is None else self.program.value(nearest)

    def nearest(self, delta: Floats) -> Floats | None:
        """Return δ if it is plainly feasible, and else the nearest that is, if one is found."""
        if self.is_plainly_feasible(delta):
            return delta
        if (nearest := self.program.nearest(delta)) is None:
            return None
        # What is rounding in a curved constraint's cones may be far more than that in δ.
        curved = (x for x in self._constraints if not all(y.is_affine() for y in x.args))
        return None if any(self._misses(x, nearest, SOLVED_ROUNDING) for x in curved) else nearest

    def violation(self, delta: Floats, tol: float) -> str | None:
        """Say how δ breaks the constraints, if by more than `tol` in scaled columns."""
        nearest, scale = self.nearest(delta), self.program.scale
        if nearest is None:
            return "is not shown to meet the constraints, nor is any delta near it"
        distances = np.abs(nearest - delta)
        if np.max(scale * distances) <= self._leeway(delta, tol):
            return None
        return f"breaks the constraints: to meet them, it must move by {distances.max():.2g}"

    def ray(self, direction: Floats) -> Floats:
        """Return the nearest direction in which some feasible δ stays so forever, or 0."""
        zero, length = np.zeros(len(direction)), np.abs(self.program.scale * direction).max()
        ray = self.program.recession.nearest(direction / length) if length else None
        if ray is None or not np.abs(self.program.scale * ray).max() > LEAST_RAY:
            return zero
        return zero if self.nearest(zero) is None else ray

    def bounded(self, penalty: Regularizer | None) -> Bounded | None:
        """Return all of g in NumPy, given the penalty, if the constraints are only bounds."""
        if penalty is None or penalty.has_ball or penalty.has_groups:
            return None
        lower, upper, count = self.program.bounds
        is_linear = all(y.is_affine() for x in self._constraints for y in x.args)
        if not is_linear or count != sum(x.size for x in self._constraints):
            return None
        return Bounded(penalty.weights, penalty.ridge, lower=lower, upper=upper)

    def breaks(self, delta: Floats, tol: float) -> bool:
        """Whether it is proved that moving δ by `tol` in scaled columns leaves it infeasible."""
        if any(self._misses(x, delta, tol) for x in self._constraints):
            return True
        return self.program.rules_out(delta, self._leeway(delta, tol))

    def _leeway(self, delta: Floats, tol: float) -> float:
        return tol * magnitude(np.abs(self.program.scale * delta).max())

    def _misses(self, constraint: Any, delta: Floats, tol: float) -> bool:
        """Whether it is a constraint on δ alone, and misses by more than such a move changes it."""
        if not isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
            return False
        value, scale = self._at(delta, constraint.expr), self.program.scale
        miss = np.abs(value) if isinstance(constraint, cp.constraints.Equality) else value
        miss = np.where(np.isfinite(miss), miss, 0)  # The cones judge the edge of a domain.
        for j, step in enumerate(self._leeway(delta, tol) / scale):
            if np.all(miss <= 0):
                break
            move = step * (np.arange(len(delta)) == j)
            up, down = (self._at(delta + k * move, constraint.expr) for k in (1, -1))
            miss = miss - np.fmax(np.abs(up - value), np.abs(down - value))
        return bool(np.any(miss > 0))

    def _at(self, delta: Floats, expression: Any) -> Any:
        """Return an expression's value at δ, which is NaN if it has other variables."""
        fixed = expression.tree_copy({id(self._delta): cp.Constant(delta)})
        with np.errstate(all="ignore"):
            return math.nan if fixed.variables() else fixed.value

    def is_plainly_feasible(self, delta: Floats) -> bool:
        """Whether it shows without a solve: all conditions are inequalities in δ, and they hold."""
        try:
            conditions = [*self._constraints, *self._penalty.domain]
        except TypeError:  # The domain of CVXPY's `indicator` is a method, which its atoms trip on.
            return False
        if not all(isinstance(x, cp.constraints.Inequality) for x in conditions):
            return False
        has_value = bool(np.isfinite(self._at(delta, self._penalty)))
        return has_value and all(np.all(self._at(delta, x.expr) <= 0) for x in conditions)


def _checked_penalty(penalty: Any, parameters: dict[int, Any]) -> Any:
    name = "the penalty's expression"
    if isinstance(penalty, Real) and not isinstance(penalty, bool):
        penalty = cp.Constant(penalty)
    if not isinstance(penalty, cp.Expression):
        raise TypeError(f"{name} must return a CVXPY expression, not {type(penalty).__name__}")
    if penalty.size != 1 or penalty.is_complex():
        raise ValueError(
            f"{name} must be one real number, but {penalty} has the shape {penalty.shape}; "
            "use cp.sum or a norm"
        )
    penalty = _checked_leaves(name, penalty, parameters)
    if not penalty.is_convex():
        raise ValueError(f"{name} is not convex by CVXPY's rules (DCP): {penalty}")
    return cp.sum(penalty)


def _checked_constraints(name: str, constraints: Any, parameters: dict[int, Any]) -> list[Any]:
    wanted = f"{name} must return a list of CVXPY constraints, such as [delta >= 0]"
    if not isinstance(constraints, list | tuple):
        raise TypeError(f"{wanted}, not {type(constraints).__name__}")
    checked = []
    for number, constraint in enumerate(constraints):
        if not isinstance(constraint, cp.constraints.constraint.Constraint):
            raise TypeError(f"{wanted}, but item {number} is {type(constraint).__name__}")
        item = f"item {number} of {name}"
        if isinstance(constraint, cp.FiniteSet):
            raise ValueError(f"{item} needs integer variables, so the model is not convex")
        checked.append(_checked_leaves(item, constraint, parameters))
        if not checked[-1].is_dcp():
            raise ValueError(f"{item} is not convex by CVXPY's rules (DCP): {constraint}")
    return checked


def _checked_leaves(name: str, tree: Any, parameters: dict[int, Any]) -> Any:
    """Return an expression or a constraint with its parameters and constants fixed."""
    for variable in tree.variables():
        if variable.attributes["integer"] or variable.attributes["boolean"]:
            raise ValueError(
                f"{name} has the integer or boolean variable {variable.name()}, so the model is "
                "not convex"
            )

    def frozen(node: Any) -> Any:
        if isinstance(node, list):
            return [frozen(x) for x in node]
        if isinstance(node, cp.Parameter):
            if (value := parameters.setdefault(node.id, copy(node.value))) is None:
                raise ValueError(f"{name} has the parameter {node.name()}, which has no value")
            return cp.Constant(value)
        if isinstance(node, cp.Constant):
            return cp.Constant(copy(node.value))
        if not getattr(node, "args", None):
            return node
        # Some atoms hold a parameter beside their arguments, as `huber` does its width.
        data = node.get_data() or []
        if any(isinstance(x, cp.Expression) and x.parameters() for x in data):
            return _unrounded(type(node)(*frozen([*node.args, *data])))
        return _unrounded(node.copy(frozen(list(node.args))))

    return frozen(tree)


def _unrounded(node: Any) -> Any:
    """Write in power cones an atom whose exponent CVXPY would round to a fraction.

    The cone program would otherwise bound another penalty than the one that was written.
    """
    if getattr(node, "approx_error", 0) <= EPSILON:
        return node
    if isinstance(node, cp.Power):
        return cp.Power(node.args[0], node.p)
    if isinstance(node, cp.Pnorm):
        return cp.Pnorm(node.args[0], node.original_p, node.axis, node.keepdims)
    return node


def _compiled(problem: Any, delta: Any) -> ConeProgram:
    """Return the cone program of a CVXPY problem, with δ as its first variables."""
    data, _, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={})
    n, start = len(data["c"]), data["param_prob"].var_id_to_col[delta.id]
    own = np.arange(start, start + delta.size)
    order = np.append(own, np.delete(np.arange(n), own))
    quadratic = sparse.csc_array(data.get("P", (n, n)))
    program = ConeProgram(
        P=quadratic[order][:, order],
        c=data["c"][order],
        offset=float(inverse[-1]["offset"]),
        A=sparse.csc_array(data["A"])[:, order],
        b=data["b"],
        dims=data["dims"],
        scale=np.ones(delta.size),
    )
    # An infinite bound is no constraint, so its row becomes 0 ≤ 1.
    inequalities = np.arange(program.dims.nonneg) + program.dims.zero
    absent = np.isin(np.arange(len(program.b)), inequalities) & (program.b == math.inf)
    present = sparse.diags_array(np.where(absent, 0.0, 1.0))
    program = replace(program, A=present @ program.A, b=np.where(absent, 1.0, program.b))
    numbers = [program.P.data, program.c, [program.offset], program.A.data, program.b]
    if not np.isfinite(np.concatenate(numbers)).all():
        raise ValueError("the penalty or the constraints have NaN or Inf; use finite numbers")
    return program
