"""The last step of a robust fit: weights that balance the design's columns, under any cap.

With a cap c the ratio is min(c, exp(δ·f − A)). Once it is known which rows are at the cap, δ solves
problem (8) for the other rows and the target that is left. So that problem is solved in turn with
finding those rows, until they stay the same. Its proof is then one for the capped problem.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from ..core.sample import softmax
from ..data.arrays import Floats, Mask
from ..data.rounding import SOLVED_ROUNDING
from ..problem import Problem
from ..solution import Solution
from ..solvers.automatic import solve

#: Terms or a cap may leave a mean this many standard deviations further off: a fifth of the usual
#: limit. The ridge leaves more only where δ runs away, after a balance that no weights can give.
SLACK = 0.02
#: The rows at the cap settle in three to seven solves, unless the cap barely allows a balance.
MAX_SOLVES = 40
#: A step that is halved so often has found no descent but for rounding.
MAX_HALVINGS = 30


class Balanced(NamedTuple):
    """The solution, and the kept rows' log ratios ``δ·f − log_normalizer``, before any cap."""

    solution: Solution
    log_normalizer: float
    scores: Sequence[Floats]
    probabilities: Floats
    capped: Mask


class CapTooLowError(ValueError):
    """No weights under the cap balance the columns, of which `imbalance` is what was left."""

    def __init__(self, imbalance: Floats) -> None:
        self.imbalance = imbalance


def balance_under(problem: Problem, cap: float, tol: float, progress: bool) -> Balanced:
    """Solve an untrimmed problem, with no ratio over the cap, which may be infinite."""
    solution, b = solve(problem, tol=tol, progress=progress), problem.sample_weight[1]
    if cap <= 1:  # No row could have more than its own weight, so none can have less.
        raise CapTooLowError(problem.sample_weight[0] @ problem.numerator - b @ problem.denominator)
    if np.max(solution.probabilities / b) > cap:
        solution = _solve_capped(problem, solution, cap, tol)
    scores = [f @ solution.delta for f in (problem.numerator, problem.denominator)]
    pi, log_normalizer, capped = capped_softmax(scores[1], b, cap)
    return Balanced(solution, log_normalizer, [x - log_normalizer for x in scores], pi, capped)


def capped_softmax(scores: Floats, shares: Floats, cap: float) -> tuple[Floats, float, Mask]:
    """Return ``π = shares·min(cap, exp(scores − A))`` with sum 1, that A, and the capped rows."""
    pi, log_normalizer = softmax(scores, shares)
    capped = np.zeros(len(scores), dtype=bool)
    while (over := ~capped & (scores - log_normalizer > math.log(cap) + SOLVED_ROUNDING)).any():
        capped |= over
        left = 1 - cap * shares[capped].sum()
        free, log_total = softmax(scores[~capped], shares[~capped], total=1.0)
        pi[capped], pi[~capped] = cap * shares[capped], left * free
        log_normalizer = log_total - math.log(left)
    return pi, log_normalizer, capped


def _solve_capped(problem: Problem, solution: Solution, cap: float, tol: float) -> Solution:
    (a, b), f_q = problem.sample_weight, problem.denominator
    target = a @ problem.numerator

    def loss(delta: Floats) -> float:
        scores = f_q @ delta
        pi = capped_softmax(scores, b, cap)[0]
        return float(pi @ scores - rel_entr(pi, b).sum() - target @ delta)

    def checked(found: Solution) -> Solution:
        imbalance = target - capped_softmax(f_q @ found.delta, b, cap)[0] @ f_q
        if np.abs(imbalance).max() > allowed:
            raise CapTooLowError(imbalance)
        return found

    allowed = np.abs(target - solution.probabilities @ f_q).max() + SLACK
    delta, penalty = solution.delta, _penalty_value(problem, solution)
    for _ in range(MAX_SOLVES):
        pi, _, capped = capped_softmax(f_q @ delta, b, cap)
        # By duality, weights that balanced the columns would be further than any under the cap.
        if loss(delta) + penalty < -math.log(cap):
            break
        rest, left = _without(problem, target, capped, cap)
        solution = solve(rest, tol=tol, start=delta)
        if np.array_equal(capped_softmax(f_q @ solution.delta, b, cap)[2], capped):
            return checked(solution)
        # Both problems have one gradient at δ, so a step towards that solution descends. The
        # penalty is convex, and so at most its ends' mean.
        other, other_penalty = solution.delta, left * _penalty_value(rest, solution)
        current = loss(delta) + penalty
        for _ in range(MAX_HALVINGS):
            if loss(other) + other_penalty < current:
                break
            other, other_penalty = (delta + other) / 2, (penalty + other_penalty) / 2
        else:  # The rows that change sides lie on the cap itself.
            return checked(solution)
        delta, penalty = other, other_penalty
    raise CapTooLowError(target - pi @ f_q)


def _without(problem: Problem, target: Floats, capped: Mask, cap: float) -> tuple[Problem, float]:
    """Return the problem of the rows under the cap, and their share of the fitted weight."""
    b, f_q = problem.sample_weight[1], problem.denominator
    fixed = cap * b * capped
    left = 1 - float(fixed.sum())
    mean = ((target - fixed @ f_q) / left)[None]
    rest = Problem(
        sparse.csr_array(mean) if sparse.issparse(f_q) else mean,
        f_q,
        nu=1,
        penalty=problem.penalty and problem.penalty.with_lam(problem.penalty.lam / left),
        sample_weight=(None, b * ~capped),
        feature_names=problem.feature_names,
    )
    return rest, left


def _penalty_value(problem: Problem, solution: Solution) -> float:
    """Return the objective less its loss, which is the numerator's mean log ratio, negated."""
    mean_score = problem.sample_weight[0] @ (problem.numerator @ solution.delta)
    return float(solution.objective + mean_score - solution.log_normalizer)
