"""Penalties and constraints written in CVXPY, and (9) as a user would type it, to compare with."""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from cvx_trimdre import Penalty, Problem


@dataclass(frozen=True)
class Written(Penalty):
    """lam times any function of δ."""

    function: Callable

    def expression(self, delta):
        return self.lam * self.function(delta)


def square(d):
    return cp.reshape(d[:4], (2, 2), order="C")


def latent_groups(d):
    part = cp.Variable(6)
    return cp.norm2(part[:4]) + cp.norm1(part[4:]) + 2 * cp.norm1(d - part)


def power_cone(d):
    return [cp.PowCone3D(d[2] + 0.1, d[3] + 0.1, d[0], 0.3)]


#: For six columns in units of 1: a penalty, constraints, or both.
MODELS = {
    "sign": (None, lambda d: [d >= 0]),
    "box": (None, lambda d: [cp.abs(d) <= 0.2]),
    "box without 0": (None, lambda d: [d >= 0.5, d <= 0.8]),
    "equality": (None, lambda d: [cp.sum(d) == 0.3, d[0] == 2 * d[1]]),
    "monotone": (cp.norm1, lambda d: [cp.diff(d) <= 0]),
    "ball": (None, lambda d: [cp.norm2(d) <= 0.4]),
    "idle ball": (cp.sum_squares, lambda d: [cp.norm1(d) <= 50]),
    "fused lasso": (cp.tv, None),
    "nuclear norm": (lambda d: cp.normNuc(cp.reshape(d, (2, 3), order="C")), None),
    "Huber": (lambda d: cp.sum(cp.huber(d, 0.2)), None),
    "prior": (lambda d: cp.sum_squares(d - 1) + 3, None),
    "p-norm": (lambda d: cp.pnorm(d, 3), None),
    "entropy": (lambda d: -cp.sum(cp.entr(d)), None),
    "own variables": (latent_groups, None),
    "semidefinite": (None, lambda d: [square(d) >> 0]),
    "power cone": (None, power_cone),
}
LAM = 0.05


def model_problem(name, p, q, nu=0.9, unit=1.0, weights=None):
    """The named model, with the columns and every constant of the model in another unit."""
    function, constraints = MODELS[name]
    penalty = function and Written(LAM, lambda d: function(unit * d))
    in_units = constraints and (lambda d: constraints(unit * d))
    return Problem(p * unit, q * unit, nu, penalty, sample_weight=weights, constraints=in_units)


def plain_optimum(name, p, q, nu=0.9, weights=None):
    """The optimal value, from a model that shares nothing with the package."""
    a, b = (x / x.sum() for x in weights or (np.ones(len(p)), np.ones(len(q))))
    function, constraints = MODELS[name]
    d, t = cp.Variable(p.shape[1]), cp.Variable()
    kept = nu * t - a @ cp.pos(t - p @ d)
    loss = nu * cp.log_sum_exp(q[b > 0] @ d + np.log(b[b > 0])) - kept
    penalty = LAM * function(d) if function else 0
    model = cp.Problem(cp.Minimize(loss + penalty), constraints(d) if constraints else [])
    return model.solve("CLARABEL", max_step_fraction=0.7)
