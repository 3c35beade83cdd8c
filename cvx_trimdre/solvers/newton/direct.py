"""For rows that are cheap to read: active sets, the method of multipliers, or interior points."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ...data.arrays import Floats
from ...data.memory import require_memory
from ..search import Search
from ..working_set import Candidate, WorkingSet
from . import active_set, multipliers
from .interior_point import solver as interior_point

#: Easy problems take the method of multipliers 10 to 30 steps, each far cheaper than an interior
#: point's. Ill-conditioned ones take it thousands.
EASY_STEPS = 40
#: Those steps fall into about this many rounds.
USUAL_ROUNDS = 7
#: Up to this many rows both kinds of step cost the same, so the multipliers get few.
FEW_ROWS, FEW_STEPS = 300, 12
#: Each round thins out the rows of fractional weight, until those that truly tie are left. That is
#: near once this share of them stays, or once there are only so many for each coefficient.
STAYING, FEW_TIES = 0.75, 0.3
#: Where active sets fail this often, the optimum is too degenerate for them.
FINISHES = 2
#: Each try at a user's model's proof is at a quarter of the last gap, so this many reach rounding.
CONIC_PROOFS = 10
#: The Hessian, its sparse copies and Clarabel's factors amount to this many m × m matrices.
CONE_SQUARES = 20


def minimise(search: Search, delta: Floats, w: Floats | None) -> None:
    """Work from δ, and from w if that is known, until the search is done or stuck."""
    objective, m = search.objective, len(delta)
    if objective.user_model is not None:
        if objective.cones is not None:
            purpose = f"A CVXPY model of {m:,} columns"
            require_memory(CONE_SQUARES * m * m, purpose, "use fewer columns")
        working, rounds = multipliers.start(search, delta, w)
        return working.drive(search, _while_hopeful(rounds))
    if w is not None and delta.any():
        active_set.minimise(search, delta, w)
    elif w is not None:  # All rows tie at 0, where only a known w helps.
        search.attempt(delta, w, None)
    if search.done:
        return
    patience = FEW_STEPS if len(objective.p) + len(objective.q) <= FEW_ROWS else EASY_STEPS
    pause = search.n_iter + patience if interior_point.suits(objective) else math.inf
    working, rounds = multipliers.start(search, delta, w, pause)
    rounds = _finishing(search, working, rounds)
    if pause < math.inf:
        working.drive(search, _while_easy(search, rounds, pause))
        if not search.done:
            interior_point.minimise(search)
    if not search.done:
        working.drive(search, rounds)


def _while_hopeful(rounds: Iterator[Candidate]) -> Iterator[Candidate]:
    """Pass the rounds on, until a few proofs have failed that should have held."""
    tries = 0
    for candidate in rounds:
        yield candidate
        tries += candidate.promising
        if tries == CONIC_PROOFS:
            return


def _while_easy(search: Search, rounds: Iterator[Candidate], pause: float) -> Iterator[Candidate]:
    """Pass the rounds on until the pause, or until their pace shows that they will overrun it."""
    first = search.n_iter
    for count, candidate in enumerate(rounds, start=1):
        yield candidate
        steps = search.n_iter - first
        is_slow = 2 * steps >= EASY_STEPS and steps / count * USUAL_ROUNDS > EASY_STEPS
        if is_slow or search.n_iter >= pause:
            return


def _finishing(
    search: Search, working: WorkingSet, rounds: Iterator[Candidate]
) -> Iterator[Candidate]:
    """Pass the rounds on, and try to skip the last few once the ties are nearly known."""
    before, tries = math.inf, 0
    for candidate in rounds:
        yield candidate
        ties = int(np.count_nonzero(search.objective.keep_set.mobility(candidate.w) > 0))
        support = np.count_nonzero(candidate.sparse_delta)
        is_near = STAYING * before <= ties <= support + 1 or ties <= FEW_TIES * support
        before = ties
        if is_near and working.nearly_settled and tries < FINISHES:
            tries += 1
            active_set.minimise(search, candidate.sparse_delta, candidate.w)
            if search.done:
                return
