"""What the answers prove together about the optimum, and how near to it a δ must be."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.rounding import RESIDUAL_ROUNDING, VALUE_ROUNDING, magnitude
from ..problem import Problem
from .answers import SolverAnswer

#: The share of a shallow optimum's depth that a δ may miss. Near the optimum P is about
#: quadratic, so this allows an error of a tenth in δ.
DEPTH_SHARE = 0.01


class Evidence(NamedTuple):
    """The optimum lies between `bound` and `best`, unless it is proved not to exist."""

    bound: float
    best: float
    #: P(0), from which the optimum's depth is measured.
    origin: float
    #: Differences in P of up to this are rounding.
    noise: float
    tol: float
    unbounded: bool
    infeasible: bool

    @classmethod
    def of(cls, problem: Problem, answers: Sequence[SolverAnswer], tol: float) -> Evidence:
        origin = problem.objective(np.zeros(problem.n_features))
        bound = max(answer.bound for answer in answers)
        # A δ just outside the constraints may lie below the optimum, unless the bound is near.
        model = problem.centred.user_model
        values = [
            point.value
            for point in (answer.point for answer in answers if answer.point is not None)
            if model is None
            or point.value - bound <= tol * magnitude(point.value)
            or model.is_plainly_feasible(point.delta)
        ]
        best = max(bound, min([origin, *filter(math.isfinite, values)]))
        # A user's constraints hold only as nearly as a back end meets them.
        rounding = VALUE_ROUNDING if problem.cone_program is None else RESIDUAL_ROUNDING
        return cls(
            bound=bound,
            best=best,
            origin=origin,
            noise=rounding * magnitude(best),
            tol=tol,
            unbounded=any(answer.unbounded for answer in answers),
            infeasible=any(answer.infeasible for answer in answers),
        )

    @property
    def depth(self) -> float:
        """How much better than δ = 0 the best δ is."""
        return self.origin - self.best

    @property
    def is_shallow(self) -> bool:
        """Whether δ = 0 is not optimal, yet within the tolerance."""
        return self.noise < self.depth <= self.tol * magnitude(self.best)

    @property
    def allowed(self) -> float:
        """The gap within which a δ counts as optimal."""
        if self.is_shallow:
            return max(DEPTH_SHARE * self.depth, self.noise)
        return self.tol * magnitude(self.best if self.best < math.inf else 0.0)
