"""How two columns may differ together: in the correlation of a basis function of each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...data.arrays import Floats, Indices, Mask
from ...data.rounding import TINY
from ...solvers.run import progress_bar
from .blocks import BLOCKS, ROWS_AT_ONCE, RowBlocks
from .differences import Difference, PairFactor
from .resampling import AT_ONCE, CONSTANT, Resampler
from .result import PairMeans

#: So many pairs with a square share one plain pair's false alarms. Two numbers have three.
CURVED_COUNT = 30
#: Squares make four times the pairs, and enter only while the factors are no more than this.
MOST_WITH_CURVED = 150
#: Of still more factors, the pairs of this many stand for all in the draws. All pairs then share
#: the false alarms of those, and a pair is scored if a rough score is within the second number.
DRAWN_FACTORS, ROUGH_MARGIN = 60, 8.0
#: Correlations are held within this, since rounding decides Fisher's z beyond it.
MOST_CORRELATED = 0.9999
#: A shift in one column gives a pair with a square up to about twice the column's own score, where
#: the other column is a level that the first decides. Up to this multiple, the shift explains it.
EXPLAINED = 3.0
#: Near 1, a test sees correlations move by less than this, which is no change to any reader.
LEAST_CHANGE = 0.005
#: A pair is drawn in this many groups of one column's rows.
GROUPS = 10


class PairTest:
    """Scores every pair of some factors that are of different columns."""

    @classmethod
    def of(
        cls, factors: Sequence[PairFactor], blocks: RowBlocks, resampler: Resampler, progress: bool
    ) -> PairTest:
        """Score the pairs of all the factors, or if those are many, the pairs that may matter."""
        if len(factors) > MOST_WITH_CURVED:
            factors = [x for x in factors if not x.is_curved]
        if len(factors) <= MOST_WITH_CURVED:
            return cls(factors, blocks).score(resampler, 1.0, None, progress)
        drawn = [factors[i * len(factors) // DRAWN_FACTORS] for i in range(DRAWN_FACTORS)]
        cls(drawn, blocks).score(resampler, 1.0, 1.0, progress=False)
        count = (len(factors) / DRAWN_FACTORS) ** 2
        # The largest of N squared normal scores is about 2·log N.
        least = 2 * math.log(math.comb(len(factors), 2)) - ROUGH_MARGIN
        suspects = np.flatnonzero(_rough_scores(factors, blocks).max(axis=1) > least).tolist()
        return cls([factors[i] for i in suspects], blocks).score(resampler, count, np.inf, progress)

    def __init__(self, factors: Sequence[PairFactor], blocks: RowBlocks) -> None:
        self._factors, self._blocks = factors, blocks
        self._columns = np.array([x.binned.place for x in factors], dtype=np.intp)
        is_curved = np.array([x.is_curved for x in factors], dtype=bool)
        self._is_curved = is_curved[:, None] | is_curved
        self._scores = np.full((len(factors), len(factors)), -np.inf, np.float32)

    def score(
        self, resampler: Resampler, count: float, drawn_count: float | None, progress: bool
    ) -> PairTest:
        """Score a run of factors at a time, in their pairs with later ones."""
        n = len(self._factors)
        starts = range(0, n, step := max(1, AT_ONCE * BLOCKS // (len(self._blocks) * n or 1)))
        with progress_bar("Comparing pairs", "batch", len(starts), progress) as bar:
            for start in starts:
                band, later = slice(start, start + step), slice(start, None)
                is_pair = self._columns[band, None] < self._columns[later]
                if is_pair.any():
                    counts = np.where(self._is_curved[band, later], CURVED_COUNT, count)[is_pair]
                    sums = _influences(self._factors[later], is_pair, self._blocks)
                    scores = resampler.scores(sums, counts, drawn_counts=drawn_count)
                    self._scores[band, later][is_pair] = scores
                    self._scores.T[band, later][is_pair] = scores
                bar.update()
        return self

    def differences(self, changes: Floats, least: Floats) -> Iterator[tuple[int, Difference]]:
        """Yield each column's clearest pair, if its score is over the column's `least`.

        `changes` has the score of each column that has changed by itself, and -inf for the others.
        A pair with a square moves when one column does, and so must be far clearer than that.
        """
        limits = EXPLAINED * changes[self._columns]
        is_within = (self._scores <= limits) | (self._scores <= limits[:, None])
        is_explained = self._is_curved & is_within
        scores = np.where(is_explained, -np.inf, self._scores)
        for column in np.unique(self._columns).tolist():
            own = np.flatnonzero(self._columns == column)
            i, j = np.unravel_index(scores[own].argmax(), (len(own), len(scores)))
            if (score := float(scores[own[i], j])) > least[column]:
                u, v = self._factors[own[i]], self._factors[int(j)]
                difference = _difference(score, u, v, self._blocks)
                p, q = difference.figures
                if p is None or q is None or abs(p - q) >= LEAST_CHANGE:
                    yield column, difference


def _rough_scores(factors: Sequence[PairFactor], blocks: RowBlocks) -> Floats:
    """Return every pair's squared difference in Fisher's z, over its variance in normal rows."""
    transformed, tables = [], [x.heights.astype(np.float32) for x in factors]
    for rows in (np.flatnonzero(own) for own in (blocks.in_numerator, ~blocks.in_numerator)):
        products = np.zeros((len(factors), len(factors)))
        for chunk in np.array_split(rows, 1 + blocks.weights[rows].size // ROWS_AT_ONCE):
            pairs = zip(tables, factors, strict=True)
            v = np.array([own.take(x.binned.codes[chunk].ravel()) for own, x in pairs])
            v *= np.sqrt(blocks.weights[chunk].ravel(), dtype=np.float32)
            products += v @ v.T
        deviations = np.sqrt(products.diagonal()).clip(CONSTANT)
        correlations = products / np.outer(deviations, deviations)
        transformed.append(np.arctanh(correlations.clip(-MOST_CORRELATED, MOST_CORRELATED)))
    variance = np.sum(1 / blocks.by_sample(np.count_nonzero(blocks.weights, axis=1).astype(float)))
    return np.asarray((transformed[0] - transformed[1]) ** 2 / variance)


def _influences(factors: Sequence[PairFactor], is_pair: Mask, blocks: RowBlocks) -> Floats:
    """Sum ``u·v − ρ·(u² + v²)/2`` in each block, over the rows that have both.

    That is a row's influence on the pooled correlation ρ. The plain product would take a change
    in one column's spread for a change in every column that is correlated with it.
    """
    first, tables = len(is_pair), [x.heights.astype(np.float32) for x in factors]
    products, squares = np.empty((2, len(blocks), np.count_nonzero(is_pair)), np.float32)
    for chunk in blocks.chunks():
        weights = blocks.weights[chunk, None].astype(np.float32)
        codes = [x.binned.codes[chunk] for x in factors]
        v = np.stack([x.take(own) for x, own in zip(tables, codes, strict=True)], axis=1)
        present = [own < len(x) - 1 for x, own in zip(tables, codes, strict=True)]
        has_v = np.stack(present, axis=1).astype(np.float32)
        u, has_u = weights * v[:, :first], weights * has_v[:, :first]
        products[chunk] = (u @ v.mT)[:, is_pair]
        both = (u * v[:, :first]) @ has_v.mT
        both += has_u @ np.square(v).mT
        squares[chunk] = both[:, is_pair]
    totals = squares.sum(axis=0, dtype=float)
    squares *= products.sum(axis=0, dtype=float) / np.where(totals > 0, totals, np.inf)
    products -= squares
    return np.asarray(products)


def _difference(score: float, u: PairFactor, v: PairFactor, blocks: RowBlocks) -> Difference:
    """Return each sample's correlation, and the most by which a joint share moved.

    That is the share of rows up to some height in both factors, less the product of the two
    single shares, whose moves are the columns' own.
    """
    (a, rows), (b, columns) = (np.unique(x.heights[:-1], return_inverse=True) for x in (u, v))
    row_starts, columns = np.append(rows, len(a)) * (len(b) + 1), np.append(columns, len(b))
    correlations: list[float | None] = []
    excesses, present = [], 1.0
    for side in blocks.sides:
        cells = row_starts.take(u.binned.codes[side]) + columns.take(v.binned.codes[side])
        joint = np.bincount(
            cells.ravel(), blocks.weights[side].ravel(), (len(a) + 1) * (len(b) + 1)
        )
        joint = joint.reshape(len(a) + 1, -1)[:-1, :-1]
        present = min(present, joint.sum() / blocks.masses[side].sum())
        shares = joint / max(joint.sum(), TINY)
        of_a, of_b = shares.sum(axis=1), shares.sum(axis=0)
        excess = shares - np.outer(of_a, of_b)
        excesses.append(excess.cumsum(axis=0).cumsum(axis=1))
        variances = (of_a @ (a - of_a @ a) ** 2) * (of_b @ (b - of_b @ b) ** 2)
        correlation = a @ excess @ b / np.sqrt(variances if variances > CONSTANT**2 else np.inf)
        correlations.append(float(correlation) if joint.any() else None)
    size = float(present * np.abs(excesses[0] - excesses[1]).max())
    picture = _pair_means(v, u, blocks) if v.is_curved else _pair_means(u, v, blocks)
    detail, partner = f"{u.name} and {v.name}", v.binned.column.name
    return Difference(score, "correlation", detail, correlations, size, partner, picture)


def _pair_means(u: PairFactor, v: PairFactor, blocks: RowBlocks) -> PairMeans:
    """Return each sample's mean of v's column, or share of its level, along u's column."""
    x, y = u.binned, v.binned
    weights = blocks.weights * (x.codes < len(x.values)) * (y.codes < len(y.values))
    shares = np.bincount(x.codes.ravel(), weights.ravel(), len(x.values) + 1)[:-1]
    shares = shares / max(shares.sum(), TINY)
    groups = ((shares.cumsum() - shares / 2) * GROUPS).astype(np.intp).clip(0, GROUPS - 1)
    places, values, label = x.values, y.values, f"mean {y.column.name}"
    if x.column.levels:
        groups, places = 1 * (u.heights[:-1] > 0), np.heaviside(u.heights[:-1], 0)
    if y.column.levels or v.is_curved:
        values, label = (
            np.heaviside(v.heights[:-1], 0),
            f"share with {'high ' * v.is_curved}{v.name}",
        )

    def means(rows: slice, codes: Indices, of: Floats) -> Floats:
        own, w = np.append(groups, 0)[x.codes[rows]].ravel(), weights[rows].ravel()
        totals = np.bincount(own, w, GROUPS)
        sums = np.bincount(own, w * np.append(of, 0)[codes[rows]].ravel(), GROUPS)
        return np.asarray(sums / np.where(totals > 0, totals, np.nan))

    lines = [means(side, y.codes, values) for side in blocks.sides]
    return PairMeans(
        u.name if x.column.levels else x.column.name,
        label,
        means(slice(None), x.codes, places),
        np.array(lines),
    )
