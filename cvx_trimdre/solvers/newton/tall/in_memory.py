"""Tall arrays on the host. The proof has every row's dual variables."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....certificate import Proof, polished
from ....core.duality import Bound, lower_bound, rounding_matters
from ....core.objective import Objective, Unbounded
from ....core.sample import Sample
from ....core.streaming.lifting import Lifted
from ....core.streaming.model import SmallModel
from ....core.streaming.stream import DRAWN, Stream, rows_for
from ....data.arrays import Floats, Indices, Mask
from ....data.matrices.blocks import ArrayBlocks, Block
from ....data.matrices.matrix import Dense
from ....data.memory import fits
from ....data.threads import blas_threads_released
from ....data.weights import effective_size
from ...search import Search
from .passes import Guess, certified_pass, first_guess, refined

#: Smooth data takes three passes, and ties twice that. More show that the models are poor.
MAX_PASSES = 15
#: A rough pass reads one row in this many, where those are at least so many times the draw.
THINNING, LEAST_ROUGH = 8, 8
#: The band reaches this many standard errors of a score from the threshold. Normal errors then
#: leave P about 1e-8 too low, through the few rows that cross from farther away.
STANDARD_ERRORS = 3.5
#: A band with more than this share of the weight, as where many rows tie, saves too little.
WIDEST_BAND = 0.15


class Margin(NamedTuple):
    """The scores δ·f within `width` of `level`."""

    delta: Floats
    level: float
    width: float


class Band(NamedTuple):
    """The rows `near` the threshold, and then the mean of each of its two `sides` that has any."""

    sample: Sample
    near: Indices
    sides: Indices
    is_below: Mask


def minimise(search: Search, start: Floats) -> None:
    """Submit a proof, or else leave the best δ that the passes found."""
    objective, size = search.objective, rows_for(DRAWN, len(start))
    p, q = objective.p, objective.q
    model = SmallModel.of_draws(objective)
    with blas_threads_released() as threads:
        blocks = ArrayBlocks(p.rows, p.weights, threads), ArrayBlocks(q.rows, q.weights, threads)
        stream = Stream(*blocks, model.draws, model.objective)
        guess = first_guess(search, model, start)
        # Where nothing is trimmed, the numerator is its mean, and no score need be computed.
        margin = Margin(start, math.inf, 0.0) if objective.nu == 1 else None
        p_rough, q_rough = (x.thinned(THINNING, LEAST_ROUGH * size) for x in blocks)
        is_thinned = (p_rough, q_rough) != blocks
        if guess.careful and _is_better(objective, start, guess.delta):
            # A part of the rows has too few of a rare column's to improve on a good start.
            guess = guess._replace(delta=start, w=model.objective.evaluate(start).w)
        elif is_thinned and (
            better := refined(search, replace(stream, p=p_rough, q=q_rough), guess)
        ):
            guess = better
            margin = margin or _margin(stream, guess, len(p_rough), len(q_rough))
        if margin:
            guess = _on_band(search, stream, guess, blocks[0], margin)
        if not search.done and objective.nu < 1:  # With no trimming, the band lost nothing.
            _on_all_rows(search, stream, guess)


def _is_better(objective: Objective, start: Floats, delta: Floats) -> bool:
    """Whether a start other than 0 does better than δ on all the rows."""
    return bool(start.any()) and objective.evaluate(start).value < objective.evaluate(delta).value


def _margin(stream: Stream, guess: Guess, n_p: int, n_q: int) -> Margin | None:
    """Return the scores that may yet cross the threshold, after a rough pass of so many rows.

    Their error is that of two like samples, or more if the draw's was. It is unknown where there
    are far rows, and then, or if too many rows are within it, there is no margin.
    """
    if guess.careful:
        return None
    drawn, model, delta = stream.drawn, guess.model.objective, guess.delta
    pi = drawn.q.softmax(drawn.q.scores(delta))[0]
    expected = len(delta) * (1 / n_p + len(pi) / effective_size(pi) / n_q)
    # The draw's error shrinks with the rows read, but no further than a model of so few can tell.
    shrinkage = max(len(pi) / min(n_p, n_q), len(delta) / effective_size(pi))
    seen = float(drawn.p.scores(guess.step).var()) * shrinkage
    width = STANDARD_ERRORS * math.sqrt(max(expected, seen))
    scores = model.p.scores(delta)
    level = model.keep_set.threshold(scores)
    share = float(model.p.weights @ (np.abs(scores - level) <= width))
    is_narrow = share <= WIDEST_BAND and fits(2 * share * THINNING * n_p * len(delta))
    return Margin(delta, level, width) if is_narrow else None


def _on_all_rows(search: Search, stream: Stream, guess: Guess) -> None:
    objective = search.objective
    p_record, q_record = records = np.empty((2, len(objective.p))), np.empty(len(objective.q))
    lifted = certified_pass(search, stream, guess, MAX_PASSES, records)[1]
    if lifted is not None:
        bound = _bound(lifted, objective.p, objective.q, records)
        point = objective.from_scores(lifted.snapshot.delta, p_record[0], q_record)
        _submit(search, Proof(point, bound))


def _on_band(
    search: Search, stream: Stream, guess: Guess, whole: ArrayBlocks, margin: Margin
) -> Guess:
    """Make passes with a band for the numerator, and judge their result on all its rows.

    The band's P is at most the whole's, and equal wherever no other row has crossed the threshold.
    Returns the guess to go on from, should too many have.
    """
    objective, (band, near, sides, is_below) = search.objective, _band(whole, margin)
    blocks = ArrayBlocks(band.rows, band.weights, whole.threads)
    narrow = replace(stream, p=blocks, is_relaxed=objective.nu < 1)
    records = np.empty((2, len(band))), np.empty(len(objective.q))
    try:
        best, lifted = certified_pass(search, narrow, guess, MAX_PASSES, records)
    except Unbounded as found:
        objective.check_bounded(found.direction)
        return guess
    if lifted is None:
        search.offer(objective, best.delta, objective.evaluate(best.delta).value)
        return guess
    bound = _bound(lifted, band, objective.q, records)
    # A w of the band lifts to one with the same v, by giving each row of a side the same share.
    shares = np.zeros(2)
    shares[sides] = (bound.w / band.weights)[len(near) :]
    w = np.where(is_below, shares[0], shares[1]) * whole.weights
    w[near] = bound.w[: len(near)]
    bound = bound._replace(w=w)
    if rounding_matters(objective, bound.v, objective.p.entry_bound + objective.q.entry_bound):
        # The sides' means hide how large the terms were that they sum.
        bound = lower_bound(objective, bound.w, bound.pi, best.delta, cones=bound.cones)
    point = objective.from_scores(best.delta, whole.scores(best.delta), records[1])
    _submit(search, Proof(point, bound))
    if not point.value <= search.best_value:
        return guess
    w = guess.model.objective.evaluate(best.delta).w
    return guess._replace(delta=best.delta, w=w, step=best.delta - guess.delta)


def _band(whole: ArrayBlocks, margin: Margin) -> Band:
    is_below, is_near = np.empty((2, len(whole)), dtype=bool)

    def split(block: Block) -> tuple[Floats, Floats, list[Floats]]:
        scores = block.rows.times(margin.delta) if margin.width else np.zeros(len(block.weights))
        below, above = scores < margin.level - margin.width, scores > margin.level + margin.width
        is_below[block.span], is_near[block.span] = below, below == above
        loads = block.weights * np.array([below, above])
        held = block.rows.block(np.flatnonzero(is_near[block.span]))
        return held, loads.sum(axis=1), [*map(block.rows.transposed_times, loads)]

    held, masses, moments = zip(*whole.map(split), strict=True)
    mass, moment = np.sum(masses, axis=0), np.sum(moments, axis=0)
    near, sides = np.flatnonzero(is_near), np.flatnonzero(mass)
    rows = Dense(np.vstack([*held, moment[sides] / mass[sides, None]]), bound=whole.entry_bound)
    return Band(Sample(rows, np.append(whole.weights[near], mass[sides])), near, sides, is_below)


def _submit(search: Search, proof: Proof) -> None:
    """Make a certificate's zeros exact. Any other proof is mended sooner by passes than repairs."""
    is_certified = proof.relative_gap <= search.tol
    search.submit(polished(search.objective, proof, search.tol) if is_certified else proof)


def _bound(lifted: Lifted, p: Sample, q: Sample, records: tuple[Floats, Floats]) -> Bound:
    """Return the pass's bound with the dual variables of every row."""
    w = lifted.keep_weights(Block(p.rows, p.weights, 0), records[0][1])
    pi = lifted.probabilities(Block(q.rows, q.weights, 0), records[1])
    return lifted.bound._replace(w=w, pi=pi)
