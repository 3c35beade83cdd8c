"""The weights of a robust fit, which balance the design's columns.

Where that would leave too few effective rows, a stronger ridge draws δ towards an anchor a. Since
λ‖δ − a‖² is λ‖δ‖² − 2λa·δ and a constant, that is problem (8) with its target moved by 2λa.

With a cap c the ratio is min(c, exp(δ·f − A)). Once it is known which rows are at the cap, δ solves
problem (8) for the other rows and the target that is left. So that problem is solved in turn with
finding those rows, until they stay the same. Its proof is then one for the capped problem.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from ..core.sample import softmax
from ..data.arrays import Floats, Mask, Rows
from ..data.rounding import SOLVED_ROUNDING
from ..data.weights import effective_size
from ..penalties import Penalty, SquaredL2
from ..problem import Problem
from ..solution import Solution
from ..solvers.automatic import solve
from ..tables.table import Table
from .thresholds import MAX_STEPS, STRONGEST

#: A ridge λ leaves an imbalance of 2λδ, so small samples get that of this many rows.
RIDGE_ROWS = 1000
#: Halving the range of log λ so often finds the least ridge that will do, to about a tenth.
BISECTIONS = 8
#: The ratio's terms get this many times the other columns' ridge, so that the means give way last.
TERMS_FIRST = 1e4
#: A cap may leave a mean this many standard deviations further off: a fifth of the usual
#: limit. The ridge leaves more only where δ runs away, after a balance that no weights can give.
SLACK = 0.02


class Anchor(NamedTuple):
    """Coefficients whose weights have more than the least effective size, and the rows' counts."""

    delta: Floats
    is_term: Mask
    least_size: float
    counts: Floats

    def allows(self, solution: Solution) -> bool:
        return effective_size(solution.probabilities, self.counts) >= self.least_size


class Balanced(NamedTuple):
    """The solution, and the denominator's log ratios ``δ·f − log_normalizer``, before any cap."""

    solution: Solution
    penalty: Penalty | None
    log_normalizer: float
    scores: Floats
    pi: Floats
    capped: Mask
    is_anchored: bool


class CapTooLowError(ValueError):
    """No weights under the cap balance the columns, and the `worst` of them are left far off."""

    def __init__(self, imbalance: Floats) -> None:
        sizes = np.abs(imbalance)
        self.worst = np.argsort(-sizes, kind="stable")[: np.sum(sizes >= sizes.max() / 2)]


def default_ridge(p: Table, q: Table) -> SquaredL2:
    """Return a ridge like a standard normal prior on each coefficient, or a weaker one.

    The larger sample sets it, since a target of a few weighted cells must be matched too.
    """
    return SquaredL2(1 / max(p.n_rows, q.n_rows, RIDGE_ROWS))


def balance_under(
    problem: Problem, cap: float, anchor: Anchor | None, tol: float, progress: bool
) -> Balanced:
    """Solve an untrimmed problem, with no ratio over the cap, which may be infinite."""
    a, b = problem.sample_weight
    solution = solve(problem, tol=tol, start=anchor and anchor.delta, progress=progress)
    if cap <= 1:  # No row could have more than its own weight, so none can have less.
        raise CapTooLowError(a @ problem.numerator - b @ problem.denominator)
    is_anchored, constant = False, 0.0
    if anchor is not None:
        # Terms that no weights can balance would pull the other columns off balance too.
        is_beyond_reach = np.any(2 * solution.lam * np.abs(solution.delta[anchor.is_term]) > SLACK)
        if is_anchored := bool(is_beyond_reach or not anchor.allows(solution)):
            least = solution.lam * (TERMS_FIRST if is_beyond_reach else 1)
            problem, solution, constant = _anchored(problem, anchor, solution.lam, least, tol)
    if np.max(solution.probabilities / b) > cap:
        solution = _solve_capped(problem, solution, cap, constant, tol)
    scores = problem.denominator @ solution.delta
    pi, log_normalizer, capped = capped_softmax(scores, b, cap)
    scores -= log_normalizer
    return Balanced(solution, problem.penalty, log_normalizer, scores, pi, capped, is_anchored)


def _anchored(
    problem: Problem, anchor: Anchor, weak: float, least: float, tol: float
) -> tuple[Problem, Solution, float]:
    """Add to the `weak` ridge about the least one around the anchor that keeps enough rows.

    The terms' ridge is no less than `least`. Return that problem, its solution, and the constant
    that its penalty lacks.
    """
    (a, b), f_q = problem.sample_weight, problem.denominator
    target = a @ problem.numerator

    def under(strength: float) -> tuple[Problem, Solution, float]:
        lams = np.where(anchor.is_term, strength, lam := max(strength / TERMS_FIRST, weak))
        pull = (lams - weak) * anchor.delta
        scale = np.sqrt(lam / lams)  # A smaller column has a stronger ridge.
        rows = _as_row(scale * (target + 2 * pull), f_q), f_q * scale
        own = Problem(*rows, 1, SquaredL2(lam), sample_weight=(None, b))
        return own, solve(own, tol=tol, start=anchor.delta / scale), float(pull @ anchor.delta)

    low, high = least, TERMS_FIRST * STRONGEST / 2
    found = under(high)
    for _ in range(BISECTIONS):
        trial = under(middle := math.sqrt(low * high))
        if anchor.allows(trial[1]):
            high, found = middle, trial
        else:
            low = middle
    return found


def _as_row(mean: Floats, like: Rows) -> Rows:
    """Return a numerator of one row. With no trimming, only its mean counts."""
    return sparse.csr_array(mean[None]) if sparse.issparse(like) else mean[None]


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


def _solve_capped(
    problem: Problem, solution: Solution, cap: float, constant: float, tol: float
) -> Solution:
    """Go on from the solution with no cap. With the `constant`, the penalty is never negative."""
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
    for _ in range(MAX_STEPS):
        pi, _, capped = capped_softmax(f_q @ delta, b, cap)
        # By duality, weights that balanced the columns would be further than any under the cap.
        if loss(delta) + penalty + constant < -math.log(cap):
            break
        left = 1 - cap * float(b @ capped)  # The other rows' share of the fitted weight.
        rows = _as_row((target - cap * (b * capped) @ f_q) / left, f_q), f_q
        own = problem.penalty and problem.penalty.with_lam(problem.penalty.lam / left)
        weights, names = (None, b * ~capped), problem.feature_names
        rest = Problem(*rows, 1, own, sample_weight=weights, feature_names=names)
        solution = solve(rest, tol=tol, start=delta)
        if np.array_equal(capped_softmax(f_q @ solution.delta, b, cap)[2], capped):
            return checked(solution)
        # Both problems have one gradient at δ, so a step towards that solution descends. The
        # penalty is convex, and so at most its ends' mean.
        other, other_penalty = solution.delta, left * _penalty_value(rest, solution)
        current = loss(delta) + penalty
        for _ in range(MAX_STEPS):
            if loss(other) + other_penalty < current:
                break
            other, other_penalty = (delta + other) / 2, (penalty + other_penalty) / 2
        else:  # The rows that change sides lie on the cap itself.
            return checked(solution)
        delta, penalty = other, other_penalty
    raise CapTooLowError(target - pi @ f_q)


def _penalty_value(problem: Problem, solution: Solution) -> float:
    """Return the objective less its loss, which is the numerator's mean log ratio, negated."""
    mean_score = problem.sample_weight[0] @ (problem.numerator @ solution.delta)
    return float(solution.objective + mean_score - solution.log_normalizer)
