"""A small weighted problem that behaves like the whole near a pass's δ, and has its slope there."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from ...data.matrices.matrix import Dense
from ...data.rounding import SOLVED_ROUNDING
from ...data.weights import effective_size, normalised
from ..objective import Objective
from ..sample import Sample, softmax
from .sketch import DrawnRows
from .stream import DRAWN, Snapshot, rows_for

#: In squared spreads. Without it, rounding would send δ far along a direction in which no row
#: varies, such as the sum of one-hot columns.
LEAST_VARIANCE = 1e-10
#: By chance, two estimates' variances differ in some direction by up to two of their errors
#: (Marchenko and Pastur's edge). By more than this many, π has changed between them.
AGREEMENT = 3.0


class Covariance(NamedTuple):
    """An estimate of a covariance in scaled columns, and its squared relative error."""

    matrix: Floats
    error: float

    def principal_axes(self) -> tuple[Floats, Floats]:
        """Return the standard deviations, and their directions as columns."""
        variances, axes = np.linalg.eigh(self.matrix)
        return np.sqrt(variances.clip(LEAST_VARIANCE)), axes

    def pooled(self, earlier: Covariance | None) -> Covariance:
        """Average with another pass's estimate, if the two agree."""
        if earlier is None:
            return self
        deviations, axes = self.principal_axes()
        change, whitening = earlier.matrix - self.matrix, axes / deviations
        relative = np.linalg.eigvalsh(whitening.T @ change @ whitening)
        errors = self.error + earlier.error
        if not np.abs(relative).max() <= AGREEMENT * math.sqrt(errors):
            return self
        share = self.error / errors
        return Covariance(self.matrix + share * change, (1 - share) * self.error)


@dataclass(frozen=True)
class SmallModel:
    """The objective, whose numerator begins with the held rows, and the draws behind it.

    Its log normaliser is ``A(δ) − shift·δ − offset``.
    """

    objective: Objective
    draws: tuple[DrawnRows, DrawnRows]
    shift: Floats | float = 0.0
    offset: float = 0.0
    #: The w of the pass's rule on the objective's rows.
    w: Floats | None = None
    covariance: Covariance | None = None

    @classmethod
    def of_draws(cls, objective: Objective) -> SmallModel:
        """Draw the rows for a start, on the host."""
        size = rows_for(DRAWN, len(objective.spread))
        draws = DrawnRows.of(objective.p, size), DrawnRows.of(objective.q, size)
        return cls(replace(objective, p=draws[0].sample, q=draws[1].sample), draws)

    @classmethod
    def of(cls, snapshot: Snapshot, earlier: Covariance | None = None) -> SmallModel:
        """Make up for the sampling error in the numerator's slope by shifting the denominator."""
        stream, draws = snapshot.stream, (snapshot.p.sketch.draw, snapshot.q.sketch.draw)
        p, w, error = _numerator(snapshot)
        rows, log_weights, covariance = _denominator(snapshot, earlier)
        weights, offset = softmax(log_weights, np.ones(len(rows)), total=1.0)
        shift = error / stream.drawn.nu
        q = Sample.of(Dense(rows - shift), weights)
        return cls(replace(stream.drawn, p=p, q=q), draws, shift, offset, w, covariance)

    def excess(self, snapshot: Snapshot) -> float:
        """Estimate by how much the pass's value exceeds P, for its guess of the threshold."""
        p, level = self.objective.p, snapshot.level
        scores = p.scores(snapshot.delta)
        capped = p.weights @ np.minimum(scores, level) - (1 - self.objective.nu) * level
        return float(self.objective.keep_set.minimiser(scores) @ scores - capped)

    def log_normalizer(self, delta: Floats) -> float:
        """Predict A(δ)."""
        q = self.objective.q
        return q.softmax(q.scores(delta))[1] + float(np.sum(self.shift * delta)) + self.offset


def _numerator(snapshot: Snapshot) -> tuple[Sample, Floats, Floats]:
    """Return rows that stand for all, the rule's w on them, and what their ``Σ w·f`` misses.

    The held rows take on the weight of the others, scaled so that the weights are right that lie
    below the tie, above it, and within it on either side of the rule.
    """
    sketch, rule = snapshot.p.sketch, snapshot.p_pass.rule
    held = sketch.held
    shares = held.loads / held.weights[:, None]  # Kept, and not kept.
    tied = np.abs(held.rows @ rule.delta - rule.level) <= rule.width
    parts = np.hstack([shares, shares * tied[:, None]])
    wanted = np.concatenate([sketch.masses, snapshot.p.tied - tied @ held.loads])
    surplus = held.weights * (sketch.draw.multiples - 1)
    change = np.linalg.lstsq(parts.T * surplus @ parts, wanted - surplus @ parts)[0]
    surplus *= np.maximum(1 + parts @ change, 0)
    # A group in which no row was drawn is stood for by its mean.
    lacking = sketch.masses - surplus @ shares
    groups = np.flatnonzero(lacking > SOLVED_ROUNDING * sketch.masses)
    rows = np.vstack([held.rows, sketch.moments[groups] / sketch.masses[groups, None]])
    weights = np.concatenate([held.weights + surplus, lacking[groups]])
    w = weights * np.concatenate([shares[:, 0], groups == 0])
    error = sketch.moments[0] + held.loads[:, 0] @ held.rows - w @ rows
    return Sample(Dense(rows), normalised(weights)), w, error


def _denominator(
    snapshot: Snapshot, earlier: Covariance | None
) -> tuple[Floats, Floats, Covariance | None]:
    """Return rows and log weights with A's value and slope at δ, and about its curvature.

    Rows that were sure to be held stay as they are. The bulk becomes 2m rows with its mean and
    covariance under π, which is returned too.
    """
    sketch, scale = snapshot.q.sketch, snapshot.stream.drawn.spread
    held, multiples, m = sketch.held, sketch.draw.multiples, len(scale)
    sure = multiples == 1
    rows, log_weights = held.rows[sure], np.log(held.weights[sure])
    loads = np.where(sure, 0.0, held.loads[:, 0])
    if not (mass := sketch.masses[0] + loads.sum()) > 0:
        return rows, log_weights, None
    mean = (sketch.moments[0] + loads @ held.rows) / mass
    loads *= multiples
    matrix = Dense(held.rows).scatter(loads) / (loads.sum() or 1.0) / np.outer(scale, scale)
    covariance = Covariance(matrix, m / max(effective_size(loads), 1)).pooled(earlier)
    deviations, axes = covariance.principal_axes()
    offsets = (axes * deviations).T * (math.sqrt(m) * scale)
    bulk = np.vstack([mean + offsets, mean - offsets])
    bulk_weights = np.log(mass / len(bulk)) + snapshot.q_pass.origin - bulk @ snapshot.delta
    return np.vstack([rows, bulk]), np.concatenate([log_weights, bulk_weights]), covariance
