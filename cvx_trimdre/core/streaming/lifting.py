"""The proof from a pass: dual variables of a small problem, which lift to all the rows.

Replace a group of numerator rows by their mean, with their total weight. Any w of that problem
lifts to one with the same v, by giving each row of the group the same share. Replace the folded
denominator rows by their mean under π, with the weight ``Σ b·exp(δ·(f − mean))``. Any π of that
problem lifts to one with the same v and the same divergence, by scaling those rows together.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...data.arrays import Floats
from ...data.matrices.blocks import Block
from ...data.rounding import SOLVED_ROUNDING
from ..duality import Bound, lower_bound, relative_gap, repaired, rounding_matters
from ..objective import Objective
from ..sample import Sample, softmax
from .passes import DenominatorPass, KeepRule
from .sketch import Held
from .stream import Snapshot

#: A row ten times as far from the threshold takes 10⁻⁸ as much of a correction to w's sum, so that
#: those a little above it stay weightless, and count as trimmed.
STEEPNESS = 8

#: From an objective, a δ and a w to start from, to a bound, or None if it is unbounded.
BoundSolver = Callable[[Objective, Floats, Floats], Bound | None]


@dataclass(frozen=True)
class KeepWeights:
    """w for any block of the numerator.

    A folded row keeps `scales[0]` of the weight that the rule keeps, and `scales[1]` of the rest.
    """

    rule: KeepRule
    scales: Floats
    held: Held
    own: Floats

    def __call__(self, block: Block, shares: Floats | None = None) -> Floats:
        if shares is None:
            shares = self.rule.shares(block.rows, block.rows.times(self.rule.delta))[0]
        w = shares * (self.scales[0] - self.scales[1])
        w += self.scales[1]
        w *= block.weights
        return _with_held(w, block, self.held, self.own)


@dataclass(frozen=True)
class Probabilities:
    """π for any block of the denominator. A folded row has `scale` times its mass in the pass."""

    q_pass: DenominatorPass
    scale: float
    held: Held
    own: Floats

    def __call__(self, block: Block, scores: Floats | None = None) -> Floats:
        scores = block.rows.times(self.q_pass.delta) if scores is None else scores
        pi = self.q_pass.masses(scores, block.weights)[0]
        pi *= self.scale
        return _with_held(pi, block, self.held, self.own)


def _with_held(values: Floats, block: Block, held: Held, own: Floats) -> Floats:
    """Give the block's held rows their `own` values."""
    here = slice(*held.numbers.searchsorted([block.span.start, block.span.stop]))
    values[held.take(here).positions_in(block)] = own[here]
    return values


@dataclass(frozen=True)
class Lifted:
    """A pass, dual variables for all of its rows, and the small problem's bound made theirs."""

    snapshot: Snapshot
    keep_weights: KeepWeights
    probabilities: Probabilities
    bound: Bound

    @property
    def relative_gap(self) -> float:
        return relative_gap(self.snapshot.value, self.bound.value)


def lift(
    snapshot: Snapshot, shares: Floats | None, enough: float, solve: BoundSolver | None = None
) -> Lifted:
    """Bound the optimum, given the share that each held numerator row should keep.

    None means the pass's own rule. The dual variables are repaired while the bound is more than
    `enough` below the pass's value. If that fails, `solve` finds the small problem's best ones.
    """
    stream, delta = snapshot.stream, snapshot.delta
    p, p_groups = snapshot.p.sketch.folded()
    q, log_total = _folded_denominator(snapshot)
    small, offset = replace(stream.drawn, p=p, q=q), stream.drawn.nu * log_total
    held_p, held_q = snapshot.p.sketch.held, snapshot.q.sketch.held
    n_held = len(held_p.numbers)
    w = held_p.loads[:, 0] if shares is None else held_p.weights * shares[:n_held]
    w = _summing_to_nu(small, snapshot, np.concatenate([w, p.weights[n_held:] * (p_groups == 0)]))
    pi = small.evaluate(delta).pi
    if snapshot.q.faint:
        pi[: len(held_q.numbers)] *= held_q.loads[:, 0] > 0
    bound = lower_bound(small, w, pi / pi.sum(), delta)
    bound = repaired(small, delta, bound, goal := snapshot.value - enough - offset)
    if solve is not None and bound.value < goal:
        bound = max(bound, solve(small, delta, bound.w) or bound, key=lambda x: x.value)

    scales = np.zeros(2)
    scales[p_groups] = (bound.w / p.weights)[n_held:]
    pi = np.zeros(len(held_q.numbers) + 1)
    pi[: len(bound.pi)] = bound.pi
    keep_weights = KeepWeights(snapshot.p_pass.rule, scales, held_p, bound.w[:n_held])
    scale = pi[-1] / snapshot.q.sketch.masses[0] if pi[-1] else 0.0
    probabilities = Probabilities(snapshot.q_pass, scale, held_q, pi[:-1])
    entries = stream.p.entry_bound + stream.q.entry_bound
    if bound.value > -math.inf and rounding_matters(small, bound.v, entries):
        # The groups' means hide how large the terms were that they sum.
        total = partial(np.sum, axis=0)
        terms = stream.p.reduce(partial(_terms, keep_weights), total, whole=True)
        terms += small.nu * stream.q.reduce(partial(_terms, probabilities), total, whole=True)
        bound = lower_bound(small, bound.w, bound.pi, delta, terms, bound.cones)
    return Lifted(snapshot, keep_weights, probabilities, bound._replace(value=bound.value + offset))


def _folded_denominator(snapshot: Snapshot) -> tuple[Sample, float]:
    """Return the small problem's denominator, and the log of its weights' sum before scaling."""
    sample, groups = snapshot.q.sketch.folded()
    log_weights = np.log(sample.weights)
    if len(groups):
        log_weights[-1] += snapshot.q_pass.origin - sample.scores(snapshot.delta)[-1]
    weights, log_total = softmax(log_weights, np.ones(len(sample)), total=1.0)
    return Sample(sample.rows, weights), log_total


def _summing_to_nu(small: Objective, snapshot: Snapshot, w: Floats) -> Floats:
    """Correct w's sum on the rows nearest to the threshold, where that costs least."""
    distances = np.abs(small.p.scores(snapshot.delta) - snapshot.level) + SOLVED_ROUNDING
    rates = small.p.weights * (distances.min() / distances) ** STEEPNESS
    return small.keep_set.fill(w, rates)[0]


def _terms(weights: KeepWeights | Probabilities, block: Block) -> Floats:
    return block.rows.transposed_times(weights(block), np.abs)
