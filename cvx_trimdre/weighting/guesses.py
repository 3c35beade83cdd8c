"""The decisions that a plan leaves to the data: a column's codes, and what its blanks mean."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.special import betainc, ndtr

from ..data.arrays import Floats, Indices
from ..data.rounding import SOLVED_ROUNDING, TINY
from ..tables.encoding import Encoding
from ..tables.table import Distribution, Table, extremes, standardised
from .plan import AT_RANDOM, STRUCTURAL, Decision
from .screening.evidence import Profile
from .screening.fences import REPEATS
from .thresholds import LEAST_ROWS, NEGLIGIBLE_SHARE, ROUGH_ROWS, SIGNIFICANCE

#: A repeated value is more likely a code than real from this many times as far out as its
#: column's fence, which is 20σ of a Gaussian.
CODE_DISTANCE = 4.0
#: Blanks are structural if another column decides over half of them. Within this distance of a
#: half they may be either.
DOUBT = 0.3


def guess_codes(profile: Profile) -> Iterator[Decision]:
    """Yield a decision for each column with a few detached values that both samples repeat."""
    rows, screen = profile.unusual, profile.fenced
    far: dict[int, list[float]] = {}
    for region in (x for x in screen.regions if not x.is_tail):
        shares, values = rows.shares(region.holds), rows.values_in(region)
        if not shares.lacked and len(values) <= min(REPEATS, sum(shares.rows) / REPEATS):
            far.setdefault(region.column, []).extend(values.tolist())
    for j, found in far.items():
        cells = np.concatenate([x.values[:, j] for x in profile.drawn])
        if len(np.unique(cells[(cells >= screen.low[j]) & (cells <= screen.high[j])])) < 2:
            continue
        centre, reach = (screen.low[j] + screen.high[j]) / 2, (screen.high[j] - screen.low[j]) / 2
        codes = tuple(x for x in found if x and abs(x - centre) > CODE_DISTANCE * reach)
        column = profile.encoding.columns[j]
        evidence = f"both samples repeat {', '.join(map(column.format, found))}, far from the rest"
        yield Decision("codes", column.label, codes, evidence, () if codes else tuple(found))


def guess_missing(
    encoding: Encoding, tables: Sequence[Table], columns: Sequence[int]
) -> Iterator[Decision]:
    """Say of some columns whether their blanks are structural, or else missing at random."""
    drawn = [table.draw(ROUGH_ROWS) for table in tables]
    x = np.vstack([table.values for table in drawn])
    weights = np.concatenate([table.weights * table.size for table in drawn])
    blanks = sparse.csr_array(np.isnan(x[:, columns]) * weights[:, None])
    decided = np.array([_decided(encoding, k, x[:, k], weights, blanks) for k in range(x.shape[1])])
    shares = (decided / blanks.sum(axis=0).clip(TINY)).round(6)
    least, most = extremes(np.vstack([extremes(table.values) for table in tables]))
    for j, own in zip(columns, shares.T, strict=True):
        label, other = encoding.columns[j].label, encoding.columns[own.argmax()].name
        if not least[j] < most[j]:  # As for a box that is ticked or left blank.
            yield Decision("missing", label, STRUCTURAL, "all answers are the same")
            continue
        kinds = (STRUCTURAL, AT_RANDOM) if own.max() > 0.5 else (AT_RANDOM, STRUCTURAL)
        evidence = f"{other} decides {own.max():.0%} of them" if own.any() else "no column decides"
        alternative = kinds[1] if abs(own.max() - 0.5) < DOUBT else None
        yield Decision("missing", label, kinds[0], evidence, alternative)


def _decided(
    encoding: Encoding, k: int, cells: Floats, weights: Floats, blanks: sparse.csr_array
) -> Floats:
    """Return the weight of each column's blanks that lies where column k has next to no answers.

    That is in some of its levels, or at the ends of its range, beyond what chance puts there.
    """
    rows = np.flatnonzero(~np.isnan(cells))
    places, is_ordered = _bins(cells[rows], weights[rows], k in encoding.categories)
    shape = places.max(initial=0) + 1, len(cells)
    bins = sparse.csr_array((np.ones(len(rows)), (places, rows)), shape)
    lacking = (bins @ blanks).toarray()
    answers = ((bins @ weights)[:, None] - lacking).round(6).clip(0)
    share = lacking.sum(axis=0) / (lacking + answers).sum(axis=0).clip(TINY)
    of_lacking, of_answers = (x / x.sum(axis=0).clip(TINY) for x in (lacking, answers))
    if is_ordered:
        below = of_answers.cumsum(axis=0)
        is_end = np.minimum(below, 1 - below + of_answers).round(9) <= NEGLIGIBLE_SHARE
        lacking, answers = (np.sum(x * is_end, axis=0, keepdims=True) for x in (lacking, answers))
    else:
        lacking *= of_answers <= NEGLIGIBLE_SHARE * of_lacking
    i, j = lacking.nonzero()
    is_unlikely = betainc(lacking[i, j], answers[i, j] + 1, share[j]) < SIGNIFICANCE
    return np.bincount(j, lacking[i, j] * is_unlikely, len(share)).astype(float)


def _bins(cells: Floats, weights: Floats, is_category: bool) -> tuple[Indices, bool]:
    """Return each cell's level, or for a number of many values its bin, and which it is."""
    values, places = np.unique(cells, return_inverse=True)
    if is_category or len(values) <= LEAST_ROWS:
        return places, False
    ranks = Distribution.of(values, np.bincount(places, weights).astype(float)).ranks(values)
    return (2 * ranks / NEGLIGIBLE_SHARE + SOLVED_ROUNDING).astype(np.intp)[places], True


def guess_unmatched(
    encoding: Encoding, tables: Sequence[Table], columns: Sequence[int], shared: Collection[object]
) -> Iterator[Decision]:
    """Decide for a fit with no outcome, which matches the blanks that both samples have.

    Those of one sample alone leave the values present to be balanced, unless another column
    predicts where they are. The values present then stand for no one, and the others are imputed.
    """
    scores = np.zeros((len(columns), len(encoding.columns)))
    for table in () if set(columns) <= set(shared) else (x.draw(ROUGH_ROWS) for x in tables):
        blanks = standardised(1.0 * np.isnan(table.values[:, columns]), table.weights)
        correlations = blanks.T * table.weights @ standardised(table.values, table.weights)
        scores = np.maximum(scores, np.abs(correlations) * table.size**0.5)
    for j, own in zip(columns, scores, strict=True):
        label, other = encoding.columns[j].label, encoding.columns[own.argmax()].name
        if j in shared:
            yield Decision("missing", label, STRUCTURAL, "both samples have them")
        elif 2 * ndtr(-own.max()) * len(own) < SIGNIFICANCE:
            yield Decision("missing", label, AT_RANDOM, f"one sample has them, by {other}")
        else:
            yield Decision("missing", label, STRUCTURAL, "one sample has them, by no column")
