"""The ways in which two samples may differ, each as a statistic to be summed over rows.

Numbers enter by their normal scores: their ranks in both samples together, on the scale of a
normal distribution. No statistic uses the rows' labels, so a permutation needs no refit.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from ...data.arrays import Floats, Mask
from ...data.rounding import EPSILON
from ...data.weights import normalised
from ...tables.encoding import Encoding
from ...tables.table import zero_for_missing
from .resampling import RowBlocks

#: Levels of which the smaller sample would expect fewer rows are tested together, as one.
RARE_ROWS = 2.5
#: Levels of at least this share enter the correlations. That is at most ten for each column.
COMMON_SHARE = 0.1
#: The levels whose sums are held at once.
LEVELS_AT_ONCE = 1000


class Term(NamedTuple):
    """A column, or whether a category has one of the levels at these positions."""

    column: int
    levels: tuple[int, ...] = ()

    def values(self, blocks: RowBlocks) -> Floats:
        x: Floats = blocks.values[self.column]
        return np.where(np.isnan(x), np.nan, np.isin(x, self.levels)) if self.levels else x

    def name(self, encoding: Encoding) -> str:
        column = encoding.columns[self.column]
        if len(self.levels) > 1:
            return f"{len(self.levels):,} rare levels"
        return column.outputs[self.levels[0]] if self.levels else column.name


class Aspect(NamedTuple):
    """A term's "location", "spread", "share" or "missing share", or two terms' "correlation"."""

    kind: str
    terms: tuple[Term, ...]


class Statistics(NamedTuple):
    """m aspects, and each block's weighted sums for them: shape (g, m), with a total of 0."""

    aspects: list[Aspect]
    sums: Floats


class Scores(NamedTuple):
    """The standardised normal scores of v terms, of shape (v, g, k), and 0 where not `present`."""

    terms: list[Term]
    values: Floats
    present: Mask

    @classmethod
    def of(cls, encoding: Encoding, blocks: RowBlocks) -> Scores:
        """Score every number, and the common levels of every category."""
        terms = [term for j in range(len(encoding.columns)) for term in _terms(encoding, blocks, j)]
        values = np.empty((len(terms), *blocks.weights.shape))
        for i, term in enumerate(terms):
            values[i] = normal_scores(term.values(blocks), blocks.weights)
        present = ~np.isnan(values)
        return cls(terms, zero_for_missing(values), present)


def normal_scores(x: Floats, weights: Floats) -> Floats:
    """Return the normal quantile of each value's weighted mid-rank, with mean 0 and variance 1."""
    scores, present = np.full(x.shape, np.nan), ~np.isnan(x)
    if present.any():
        positions = np.unique(x[present], return_inverse=True)[1]
        shares = np.bincount(positions, weights[present]) / weights[present].sum()
        quantiles = ndtri((shares.cumsum() - shares / 2).clip(EPSILON, 1 - EPSILON))
        quantiles -= shares @ quantiles
        scores[present] = (quantiles / (np.sqrt(shares @ quantiles**2) or 1.0))[positions]
    return scores


def column_statistics(
    encoding: Encoding, blocks: RowBlocks, scores: Scores, column: int
) -> Iterator[Statistics]:
    """Yield a column's own statistics, and its correlations with the columns after it."""
    x, weights = blocks.values[column], blocks.weights
    missing = _centred_sums(np.isnan(x).astype(float), weights)
    yield Statistics([Aspect("missing share", (Term(column),))], missing[:, None])
    if np.isnan(x).all():
        return
    own = [i for i, term in enumerate(scores.terms) if term.column == column]
    if encoding.columns[column].kind == "category":
        yield from _level_shares(blocks, column)
    else:
        yield _moments(scores, own[0], weights)
    for i in own:
        if own[-1] + 1 < len(scores.terms):
            yield _correlations(scores, i, slice(own[-1] + 1, None), weights)


def _terms(encoding: Encoding, blocks: RowBlocks, column: int) -> list[Term]:
    if encoding.columns[column].kind != "category":
        return [Term(column)]
    totals = _level_sums(blocks, column).sum(axis=0)
    common = np.flatnonzero(totals > COMMON_SHARE * totals.sum())
    if len(common) == len(totals) == 2:  # One level says all.
        common = common[1:]
    return [Term(column, (level,)) for level in common.tolist()]


def _centred_sums(x: Floats, weights: Floats) -> Floats:
    sums, masses = np.vecdot(x, weights), weights.sum(axis=1)
    return np.asarray(sums - masses * (sums.sum() / masses.sum()))


def _moments(scores: Scores, i: int, weights: Floats) -> Statistics:
    z, term, weights = scores.values[i], scores.terms[i], weights * scores.present[i]
    aspects, sums = [Aspect("location", (term,))], [_centred_sums(z, weights)]
    if np.any((z > z.min()) & (z < z.max()) & scores.present[i]):  # Two values have no spread.
        aspects.append(Aspect("spread", (term,)))
        sums.append(_centred_sums(z**2, weights))
    return Statistics(aspects, np.column_stack(sums))


def _level_sums(blocks: RowBlocks, column: int) -> sparse.csc_array:
    """Return each block's weight at each level."""
    x = blocks.values[column]
    present = ~np.isnan(x)
    places = np.nonzero(present)[0], x[present].astype(np.intp)
    shape = len(x), places[1].max(initial=0) + 1
    return sparse.csc_array((blocks.weights[present], places), shape)


def _level_shares(blocks: RowBlocks, column: int) -> Iterator[Statistics]:
    counts = _level_sums(blocks, column)
    masses, shares = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    is_rare = shares * min(blocks.sizes) < RARE_ROWS
    rare, others = np.flatnonzero(is_rare & (shares > 0)), np.flatnonzero(~is_rare)
    if len(rare):
        sums = counts[:, rare].sum(axis=1) - masses * shares[rare].sum()
        yield Statistics([Aspect("share", (Term(column, tuple(rare.tolist())),))], sums[:, None])
    for start in range(0, len(others), LEVELS_AT_ONCE):
        levels = others[start : start + LEVELS_AT_ONCE]
        aspects = [Aspect("share", (Term(column, (level,)),)) for level in levels.tolist()]
        yield Statistics(aspects, counts[:, levels].toarray() - np.outer(masses, shares[levels]))


def _correlations(scores: Scores, i: int, others: slice, weights: Floats) -> Statistics:
    """Sum ``u·v − ρ·(u² + v²)/2`` over the rows that have both, for the pooled correlation ρ.

    That is a row's influence on ρ. The plain product would take a change in one column's spread
    for a change in every column that is correlated with it.
    """
    u, v = scores.values[i], scores.values[others]
    products = np.einsum("gk,vgk->gv", weights * u, v)
    squares = np.einsum("gk,vgk->gv", weights * u**2, scores.present[others]) / 2
    squares += np.einsum("gk,vgk,vgk->gv", weights * scores.present[i], v, v) / 2
    totals = squares.sum(axis=0)
    correlations = products.sum(axis=0) / np.where(totals > 0, totals, np.inf)
    aspects = [Aspect("correlation", (scores.terms[i], term)) for term in scores.terms[others]]
    return Statistics(aspects, products - correlations * squares)


def figures(aspect: Aspect, blocks: RowBlocks, scores: Scores) -> list[float | None]:
    """Return each sample's mean, standard deviation, share or correlation of normal scores."""
    if aspect.kind == "correlation":
        pair = [scores.terms.index(term) for term in aspect.terms]
        x = np.where(scores.present[pair], scores.values[pair], np.nan)
    else:
        x = aspect.terms[0].values(blocks)[None]
    if aspect.kind == "missing share":
        x = np.isnan(x).astype(float)
    return [_figure(aspect.kind, x[:, side], blocks.weights[side]) for side in blocks.sides]


def _figure(kind: str, x: Floats, weights: Floats) -> float | None:
    present = ~np.isnan(x).any(axis=0)
    if not present.any():
        return None
    x, shares = np.array([values[present] for values in x]), normalised(weights[present])
    means = x @ shares
    centred = x - means[:, None]
    deviations = np.sqrt(centred**2 @ shares)
    if kind == "correlation":
        return float(centred.prod(axis=0) @ shares / (deviations.prod() or np.inf))
    return float(deviations[0] if kind == "spread" else means[0])
