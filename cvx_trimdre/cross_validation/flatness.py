"""Whether two different δ that both pass show that the optimum is not unique."""

from __future__ import annotations

import numpy as np

from ..core.objective import Objective
from ..data.arrays import Floats
from ..data.rounding import SOLVED_ROUNDING, SUM_ROUNDING, magnitude
from ..problem import Problem, describe_columns

#: A difference in a coefficient, times its column's spread, that is worth a note.
VISIBLE = 0.05


def explain_difference(problem: Problem, name: str, delta: Floats, reference: Floats) -> str | None:
    """Return a note on how an accepted δ differs from the reference's, if it visibly does."""
    objective, difference = problem.centred, delta - reference
    effects = np.abs(difference) * objective.spread
    if effects.max() <= VISIBLE:
        return None
    idle = _idle_part(objective, difference)
    idle_effects = np.abs(idle) * objective.spread
    # The reference lies amid the optima, so half of the way stays clear of their edge.
    if idle_effects.max() > VISIBLE and _is_level(objective, reference, idle / 2):
        return (
            f"The optimum is flat: {name} and the reference differ in "
            f"{describe_columns(problem, idle_effects)}, and both are optimal."
        )
    return (
        f"{name} and the reference differ in {describe_columns(problem, effects)}, which changes "
        "the objective by less than the tolerance."
    )


def _idle_part(objective: Objective, difference: Floats) -> Floats:
    """Return the part that moves no denominator row's log ratio. Optima differ by nothing else."""
    q, spread = objective.q, objective.spread
    # Far rows get less weight, or their rounding would hide the others.
    weights = 1 / np.maximum(q.row_sizes(spread), 1) ** 2
    variances, axes = np.linalg.eigh(q.scatter(weights) / np.outer(spread, spread))
    null = axes[:, variances <= SUM_ROUNDING * variances.max()]
    return np.asarray(null @ (null.T @ (spread * difference)) / spread)


def _is_level(objective: Objective, start: Floats, step: Floats) -> bool:
    """Whether P is constant along the step, with no curvature in the loss or in the penalty."""
    if objective.regularizer.curvature or objective.violation(start + step):
        return False
    scores, terms = objective.q.scores(step), objective.q.scores(np.abs(step), np.abs)
    if np.ptp(scores) > SOLVED_ROUNDING * magnitude(terms.max()):
        return False
    first, middle, last = (objective.evaluate(start + share * step) for share in (0, 0.5, 1))
    sag = (first.penalty + last.penalty) / 2 - middle.penalty
    is_straight = sag <= SOLVED_ROUNDING * abs(middle.penalty)
    return is_straight and abs(last.value - first.value) <= SOLVED_ROUNDING * magnitude(first.value)
