"""How columns may differ together: in the correlations of pairs, or by a small shift in many."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.rounding import TINY
from ...data.threads import map_threads
from ...solvers.run import progress_bar
from .blocks import ROWS_AT_ONCE, RowBlocks
from .differences import PairFactor
from .resampling import AT_ONCE, CONSTANT, Resampler
from .result import JOINT_SHIFT, ColumnChange, PairMeans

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
#: Added to the variance along each principal axis. Without it the axes of least variance would
#: drown the rest, and with far more the few of most. On text embeddings this found the most.
AXIS_RIDGE = 5.0


def scored_pairs(
    factors: Sequence[PairFactor], blocks: RowBlocks, resampler: Resampler, progress: bool
) -> tuple[Sequence[PairFactor], Floats]:
    """Return all the factors, or of many those that may matter, and the scores of their pairs."""
    if len(factors) > MOST_WITH_CURVED:
        factors = [x for x in factors if not x.is_curved]
    if len(factors) <= MOST_WITH_CURVED:
        return factors, _scores(factors, blocks, resampler, progress)
    drawn = [factors[i * len(factors) // DRAWN_FACTORS] for i in range(DRAWN_FACTORS)]
    _scores(drawn, blocks, resampler, progress=False)
    handicap = 2 * math.log((len(factors) / DRAWN_FACTORS) ** 2)
    # The largest of N squared normal scores is about 2·log N.
    least = 2 * math.log(math.comb(len(factors), 2)) - ROUGH_MARGIN
    suspects = list(compress(factors, _rough_scores(factors, blocks).max(axis=1) > least))
    return suspects, _scores(suspects, blocks, resampler, progress, draw=False) - handicap


def _scores(
    factors: Sequence[PairFactor],
    blocks: RowBlocks,
    resampler: Resampler,
    progress: bool,
    draw: bool = True,
) -> Floats:
    """Score a run of factors at a time, with the later ones of other columns. The rest get -inf."""
    n, columns = len(factors), np.array([x.binned.place for x in factors])
    counts = np.array([CURVED_COUNT if x.is_curved else 1.0 for x in factors])
    scores = np.full((n, n), -np.inf, np.float32)
    starts = range(0, n, step := max(1, AT_ONCE // max(n, 1)))
    with progress_bar("Comparing pairs", "batch", len(starts), progress) as bar:
        for start in starts:
            band, later = slice(start, start + step), slice(start, None)
            is_pair = columns[band, None] < columns[later]
            if is_pair.any():
                sums = _influences(factors[later], is_pair, blocks)
                own = np.maximum(counts[band, None], counts[later])[is_pair]
                scores[band, later][is_pair] = resampler.scores(sums, own, draw=draw)
            bar.update()
    return np.asarray(np.maximum(scores, scores.T))


def pair_changes(
    factors: Sequence[PairFactor], scores: Floats, alone: Floats, changed: Mask, blocks: RowBlocks
) -> Iterator[tuple[int, ColumnChange]]:
    """Yield each column's clearest pair, given its score `alone` and whether that is significant.

    A pair with a square moves when one column does, and so must be far clearer than that change.
    The pair of an unchanged column is of no interest unless it is its clearest difference.
    """
    columns = np.array([x.binned.place for x in factors], dtype=np.intp)
    is_curved = np.array([x.is_curved for x in factors], dtype=bool)
    limits = np.where(changed, EXPLAINED * alone, -np.inf)[columns]
    is_explained = (is_curved[:, None] | is_curved) & (scores <= np.maximum.outer(limits, limits))
    scores = np.where(is_explained, -np.inf, scores)
    for column in np.unique(columns).tolist():
        own = np.flatnonzero(columns == column)
        i, j = np.unravel_index(scores[own].argmax(), (len(own), len(scores)))
        if (score := float(scores[own[i], j])) > (-np.inf if changed[column] else alone[column]):
            change = _change(score, factors[own[i]], factors[int(j)], blocks)
            p, q = change.numerator, change.denominator
            if p is None or q is None or abs(p - q) >= LEAST_CHANGE:
                yield column, change


def _rough_scores(factors: Sequence[PairFactor], blocks: RowBlocks) -> Floats:
    """Return every pair's squared difference in Fisher's z, over its variance in normal rows."""
    transformed, tables = [], [x.heights.astype(np.float32) for x in factors]
    for rows in (np.arange(len(blocks))[side] for side in blocks.sides):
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

    def write(chunk: slice) -> None:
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

    list(map_threads(write, blocks.chunks(), blocks.rows.size * len(factors)))
    totals = squares.sum(axis=0, dtype=float)
    squares *= products.sum(axis=0, dtype=float) / np.where(totals > 0, totals, np.inf)
    products -= squares
    return np.asarray(products)


def _change(score: float, u: PairFactor, v: PairFactor, blocks: RowBlocks) -> ColumnChange:
    """Return each sample's correlation, and the most by which a joint share moved.

    That is the share of rows up to some height in both factors, less the product of the two
    single shares, whose moves are the columns' own.
    """
    a, b, shape = u.heights[:-1], v.heights[:-1], (len(u.heights), len(v.heights))
    joints, excesses, correlations = [], [], []
    for side in blocks.sides:
        cells = u.binned.codes[side].astype(np.intp) * shape[1] + v.binned.codes[side]
        joint = np.bincount(cells.ravel(), blocks.weights[side].ravel(), math.prod(shape))
        joints.append(joint.reshape(shape)[:-1, :-1])
        shares = joints[-1] / max(joints[-1].sum(), TINY)
        of_a, of_b = shares.sum(axis=1), shares.sum(axis=0)
        excesses.append(shares - np.outer(of_a, of_b))
        variances = (of_a @ (a - of_a @ a) ** 2) * (of_b @ (b - of_b @ b) ** 2)
        scale = np.sqrt(variances) if variances > CONSTANT**2 else np.inf
        correlations.append(float(a @ excesses[-1] @ b / scale) if shares.any() else None)
    present = np.min(np.sum(joints, axis=(1, 2)) / blocks.by_sample(blocks.masses))
    size = float(present * np.abs(_up_to(_up_to(excesses[0] - excesses[1], a).T, b)).max())
    both = np.array(joints, float)
    picture = _pair_means(v, u, both.mT) if v.is_curved else _pair_means(u, v, both)
    (p, q), detail = correlations, f"{u.name} and {v.name}"
    change = ColumnChange(u.binned.column.name, "correlation", detail, p, q, size)
    return replace(change, partner=v.binned.column.name, score=score, picture=picture)


def _up_to(rows: Floats, heights: Floats) -> Floats:
    """Add up the rows up to each distinct height."""
    order = heights.argsort()
    return rows[order].cumsum(axis=0)[np.diff(heights[order], append=np.inf) > 0]


def _pair_means(u: PairFactor, v: PairFactor, joints: Floats) -> PairMeans:
    """Return the means of v's column along u's, given each sample's weight in both's bins."""
    totals = joints.sum(axis=(0, 2))
    groups = (totals.cumsum() - totals / 2) * GROUPS // max(totals.sum(), TINY)
    members = groups == np.unique(groups[totals > 0])[:, None]
    places = members @ (totals * u.binned.values) / (members @ totals)
    values, label = (
        v.binned.values,
        f"{'share with' if v.binned.column.levels else 'mean'} {v.name}",
    )
    if v.is_curved:
        values, label = np.heaviside(v.heights[:-1], 0), f"share with high {v.name}"
    sizes = joints.sum(axis=2) @ members.T
    means = joints @ values @ members.T / np.where(sizes > 0, sizes, np.nan)
    return PairMeans(u.binned.column.name if u.is_curved else u.name, label, places, means)


def joint_shift(
    factors: Sequence[PairFactor],
    found: Sequence[list[ColumnChange]],
    blocks: RowBlocks,
    resampler: Resampler,
) -> None:
    """Score the sum of the squared differences along the columns' principal axes, after all else.

    It is added to what was `found` in the column that differs most. If that column has most of the
    sum's excess, the score counts for its own clearest difference.
    """
    factors = [x for x in factors if not x.is_curved]
    if len({x.binned.place for x in factors}) < 2:
        return
    sums = np.array([np.vecdot(x.heights.take(x.binned.codes), blocks.weights) for x in factors]).T
    sums /= np.linalg.norm(sums, axis=0).clip(TINY)
    root = np.linalg.cholesky(sums.T @ sums + AXIS_RIDGE * np.eye(len(factors)))
    score = resampler.score_of_sum(np.linalg.solve(root, sums.T).T)

    share = blocks.n_numerator / len(blocks)
    excesses = blocks.by_sample(sums)[0] ** 2 / (share * (1 - share)) - 1
    by_column = np.bincount([x.binned.place for x in factors], excesses)
    column = int(by_column.round(6).argmax())
    own = max(found[column], key=lambda x: x.score)
    if by_column[column] < by_column.sum() / 2:
        size = next(x.binned.size for x in factors if x.binned.place == column)
        own = ColumnChange(own.name, JOINT_SHIFT, None, None, None, size)
    found[column].append(replace(own, score=score))
