"""The trimmed loss, and a cone program, as CVXPY expressions.

A program's rows and variables are scaled, which those of the user's own expressions are not. Back
ends lose as many digits as the columns' units are far from 1 if they are given those.
"""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...data.arrays import Floats
from ...data.validation import check_table
from ...data.weights import WeightPair, check_weights, normalised
from ..trimming import KeepSet
from .cones import Cone, triangle_to_square
from .program import ConeProgram


def write_loss(p_scores: Any, q_scores: Any, nu: float, weights: WeightPair) -> Any:
    """Return ``−T(p_scores) + ν·A``, where T is the trimmed sum and A the log normaliser."""
    p, a = _present("numerator", p_scores, weights[0])
    q, b = _present("denominator", q_scores, weights[1])
    normalizer = nu * cp.log_sum_exp(q + np.log(b))
    if nu == 1:
        return normalizer - a @ p
    if a.min() == a.max():
        return normalizer + nu * cp.cvar(-p, 1 - nu)
    t = _Threshold(p, KeepSet(a, nu))
    return normalizer + a @ cp.pos(t - p) - nu * t


class _Threshold(cp.Variable):  # type: ignore[misc]
    """The t of (8). A solver minimises over it, and its value is the best for the scores' own.

    CVXPY's `partial_optimize` would do that, but fails beside a quadratic.
    """

    def __init__(self, scores: Any, keep_set: KeepSet) -> None:
        super().__init__(name="threshold")
        self._scores, self._keep_set = scores, keep_set

    def _best(self) -> float | None:
        scores = self._scores.value
        return None if scores is None else self._keep_set.threshold(scores)

    value = cp.Variable.value.getter(_best)


def _present(sample: str, scores: Any, weights: Any) -> tuple[Any, Floats]:
    """Return a sample's scores and shares, without the rows of weight 0."""
    name = f"{sample}_scores"
    if not isinstance(scores, cp.Expression):
        scores = cp.Constant(check_table(name, scores))
    if scores.shape not in ((scores.size,), (scores.size, 1)):
        raise ValueError(
            f"{name} must be one-dimensional, not of shape {scores.shape}; give one score per row, "
            "such as rows @ delta"
        )
    shares = normalised(check_weights(f"the {sample}", weights, scores.size, None))
    rows = np.flatnonzero(shares)
    return cp.vec(scores, order="C")[rows], shares[rows]


def write_program(program: ConeProgram, delta: Any, unit: float = 1.0) -> tuple[Any, list[Any]]:
    """Return g of a CVXPY expression, and its constraints, where ``scale·δ`` is about `unit`."""
    x = cp.multiply(program.scale / unit, delta)
    if (others := len(program.c) - len(program.scale)) > 0:
        x = cp.hstack([x, cp.Variable(others, name="penalty_variables")])
    cost = unit * program.c @ x + program.offset
    curved = np.flatnonzero(program.P.diagonal())
    if len(curved):
        matrix = sparse.csc_array(program.P)[curved][:, curved]
        cost += unit * cp.quad_form(x[curved], cp.psd_wrap(unit * matrix / 2))
    rows, limits = sparse.csr_array(program.A), program.b / unit
    return cost, [_membership(k, limits[k.rows] - rows[k.rows] @ x) for k in program.cones]


def _membership(cone: Cone, s: Any) -> Any:
    match cone.kind:
        case "zero":
            return s == 0
        case "nonnegative":
            return s >= 0
        case "second-order":
            return cp.SOC(s[0], s[1:])
        case "semidefinite":
            side = math.isqrt(2 * s.size)
            return cp.reshape(triangle_to_square(side) @ s, (side, side), order="C") >> 0
        case "exponential":
            return cp.ExpCone(s[0], s[1], s[2])
        case "power" if s.size == 3:
            return cp.PowCone3D(s[0], s[1], s[2], cone.exponents[0])
        case "power":
            return cp.PowConeND(s[:-1], s[-1], np.array(cone.exponents))
