"""Passes over tall arrays, which end in a proof with every row's dual variables."""

from __future__ import annotations

import numpy as np

from ....certificate import Proof
from ....core.objective import Objective
from ....core.streaming.sketch import DrawnRows
from ....core.streaming.stream import DRAWN, Stream, rows_for
from ....data.arrays import Floats
from ....data.matrices.blocks import ArrayBlocks, Block, blas_threads_released
from ...search import Search
from .passes import certified_pass

#: Data is tall from this many rows in both samples together, with at least so many per column.
TALL_ROWS, ROWS_PER_COLUMN = 100_000, 1500
#: Smooth data takes three or four passes, and ties twice that. More show that the models are poor.
MAX_PASSES = 15


def is_tall(objective: Objective) -> bool:
    n, m = len(objective.p) + len(objective.q), len(objective.spread)
    return n >= max(TALL_ROWS, ROWS_PER_COLUMN * m)


def minimise(search: Search, start: Floats) -> None:
    """Submit a proof, or else leave the best δ that the passes found."""
    objective = search.objective
    p, q, size = objective.p, objective.q, rows_for(DRAWN, len(start))
    p_record, q_record = records = np.empty((2, len(p))), np.empty(len(q))
    with blas_threads_released() as threads:
        stream = Stream(
            ArrayBlocks(p.rows, p.weights, threads),
            ArrayBlocks(q.rows, q.weights, threads),
            (DrawnRows.of(p, size), DrawnRows.of(q, size)),
            objective.nu,
            objective.regularizer,
            objective.spread,
        )
        lifted = certified_pass(search, stream, start, MAX_PASSES, records)[1]
        if lifted is None:
            return
        w = lifted.keep_weights(Block(p.rows, p.weights, 0), p_record[1])
        pi = lifted.probabilities(Block(q.rows, q.weights, 0), q_record)
        point = objective.from_scores(lifted.snapshot.delta, p_record[0], q_record)
    search.submit(Proof(point, lifted.bound._replace(w=w, pi=pi)))
