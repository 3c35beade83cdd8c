"""For rows that are cheap to read: the method of multipliers, or else interior points."""

from __future__ import annotations

from ...data.arrays import Floats
from ..search import Search
from . import multipliers
from .interior_point import solver as interior_point

#: Easy problems take the method of multipliers 10 to 30 steps, each far cheaper than an interior
#: point's. Ill-conditioned ones take it thousands.
EASY_STEPS = 40


def minimise(search: Search, delta: Floats, w: Floats | None) -> None:
    """Work from δ, and from w if that is known, until the search is done or stuck."""
    if w is not None and not delta.any():  # All rows tie at 0, where only a known w helps.
        search.attempt(delta, w, None)
    if search.done:
        return
    working, rounds = multipliers.start(search, delta, w)
    if interior_point.suits(search.objective):
        working.drive(search, rounds, until=search.n_iter + EASY_STEPS)
        if not search.done:
            interior_point.minimise(search)
    if not search.done:
        working.drive(search, rounds)
