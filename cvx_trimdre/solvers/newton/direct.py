"""For rows that are cheap to read: the method of multipliers, or else interior points."""

from __future__ import annotations

from ...data.arrays import Floats
from ..search import Search
from . import multipliers
from .interior_point import solver as interior_point

#: Easy problems take the method of multipliers 10 to 30 steps, each far cheaper than an interior
#: point's. Ill-conditioned ones take it thousands.
EASY_STEPS = 40
#: Up to this many rows both kinds of step cost the same, so the multipliers get few.
FEW_ROWS, FEW_STEPS = 300, 12


def minimise(search: Search, delta: Floats, w: Floats | None) -> None:
    """Work from δ, and from w if that is known, until the search is done or stuck."""
    if w is not None and not delta.any():  # All rows tie at 0, where only a known w helps.
        search.attempt(delta, w, None)
    if search.done:
        return
    working, rounds = multipliers.start(search, delta, w)
    if interior_point.suits(search.objective):
        n = len(search.objective.p) + len(search.objective.q)
        steps = FEW_STEPS if n <= FEW_ROWS else EASY_STEPS
        working.drive(search, rounds, until=search.n_iter + steps)
        if not search.done:
            interior_point.minimise(search)
    if not search.done:
        working.drive(search, rounds)
