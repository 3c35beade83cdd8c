"""Tall rows on a device, which reads them all sooner than the host would solve a model of them."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from ....core.streaming.model import SmallModel
from ....core.streaming.sketch import DrawnRows
from ....core.streaming.stream import DRAWN, rows_for
from ....data.arrays import Floats
from ...search import Search
from .. import multipliers
from .passes import drawn_start

#: From the drawn rows' optimum some ten steps are usual. Ties can stall them in single precision.
ROUGH_STEPS = 25


def minimise(search: Search, start: Floats) -> None:
    """Solve on drawn rows, and go on from there with steps in the rows' own precision."""
    objective, size = search.objective, rows_for(DRAWN, len(start))
    draws = DrawnRows.of(objective.p, size), DrawnRows.of(objective.q, size)
    drawn = replace(objective, p=draws[0].sample, q=draws[1].sample)
    delta = drawn_start(search, SmallModel.of_draws(drawn, draws), start)[0]
    rough, pause = objective.rough(), search.n_iter + ROUGH_STEPS
    working, rounds = multipliers.start(search, delta, rough.evaluate(delta).w, pause, rough)
    working.drive(
        search, takewhile(lambda _: search.proof is None and search.n_iter < pause, rounds)
    )
