"""The dictionary's uses: the ratio's shape, an outcome's, and what weights leave unmatched."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.sample import softmax
from ...data.arrays import Floats, Mask, Rows
from ...data.validation import LARGEST_VALUE
from ...data.weights import effective_size, normalised
from ...tables.encoding import SPARSE_WIDTH, Encoding
from ...tables.samples import Samples
from ...tables.table import Table, standardised
from ..footprint import require_room_to_search
from ..matrices import dense
from ..thresholds import DRAWN_ROWS, ESTIMATE_ROWS, NEGLIGIBLE_SHARE
from .basis import FEW_VALUES, OFF_GRID
from .dictionary import Dictionary
from .search import COLLINEAR, FEATURE_RIDGE, Loss, Scores, chance_gains, search
from .term import Term

#: More terms than this would be hard to read, and each needs these effective rows in both samples.
MAX_TERMS, ROWS_PER_TERM = 40, 15
#: A misfit must exceed what chance gives by this much, which one right model in fifty does.
MISFIT_MARGIN = 8.0
#: Of several outcomes, this many principal components get terms, each at the cost of a search.
COMPONENTS = 3


@dataclass(frozen=True)
class Draw:
    """Some people of each sample who stand for all. The `tables` hold their kept rows' positions.

    `x` has their values, the numerator's first. `matrices` are all kept rows' linear features, and
    `clusters` is a sparse matrix that marks each cluster's drawn rows.
    """

    tables: Sequence[Table]
    x: Floats
    dictionary: Dictionary
    matrices: Sequence[Rows] | None
    outcome: Floats | None
    clusters: Rows | None
    left_out: Collection[int] = ()

    @classmethod
    def of(
        cls,
        samples: Samples,
        kept: Sequence[Mask],
        whole: Sequence[Table],
        screened: Callable[[Floats], Floats] = np.asarray,
        matrices: Sequence[Rows] | None = None,
    ) -> Draw:
        """Draw from the kept rows. Terms are functions of the values once they are `screened`."""
        outcome = samples.outcomes[1]
        size = DRAWN_ROWS if outcome is None else ESTIMATE_ROWS
        require_room_to_search(samples, size)
        drawn = [table.numbered().draw(size) for table in whole]
        p, q = (_tallied(samples, i, kept[i], whole[i], drawn[i]) for i in (0, 1))
        d = len(samples.encoding.columns)
        if len(p) + len(q) < p.n_rows + q.n_rows and _have_own_values(p, q, d):
            p, q = (Table.of(table.values, table.weights) for table in (p, q))
        cells = np.vstack([p.values[:, : d + 2], q.values[:, : d + 2]])
        x, (rows, clusters) = screened(cells[:, :d]), cells[:, d:].T
        positions = np.split(rows.astype(np.intp), [len(p)])
        tables = [replace(own, values=i) for own, i in zip((p, q), positions, strict=True)]
        weights = np.append(p.weights * p.size, q.weights * q.size)
        dictionary = Dictionary.of(samples.encoding, x, weights, len(p))
        y = None if outcome is None else q.values[:, d + 2 :]
        return cls(tables, x, dictionary, matrices, y, _members(clusters))

    def without(self, columns: Collection[int]) -> Draw:
        """Return the same rows, with no regressors or basis functions of some input columns."""
        if not columns:
            return self
        kept = [basis for basis in self.dictionary.columns if basis.column not in columns]
        dictionary = Dictionary(self.dictionary.encoding, kept, self.dictionary.weights)
        return replace(self, dictionary=dictionary, left_out=columns)

    def terms(self, one_sided: Collection[int] = ()) -> list[Term]:
        """Return the terms that tell the samples apart, and then any that predict the outcome.

        Some columns' blanks may be `one_sided`. Terms would then only undo how those came about.
        """
        loss, draw = self._logistic(self.tables[1].weights), self.without(one_sided)
        most = min(MAX_TERMS, round(min(x.size for x in self.tables)) // ROWS_PER_TERM)
        levels = _level_means(self.dictionary.encoding, self.x, loss.y, loss.weights)
        features = np.column_stack([draw._regressors, *levels])
        terms = search(draw.dictionary, features, loss, most, predicts=self.outcome is None)
        if self.outcome is None:
            return terms

        rows, most = slice(len(self.tables[0]), None), len(terms) + most  # These have an outcome.
        x, weights, dictionary = self.x[rows], loss.weights[rows], self.dictionary.of_rows(rows)
        clusters = None if self.clusters is None else self.clusters[:, rows]
        for y in _components(self.outcome, self.tables[1].weights).T:
            found = (standardised(term.product(x)[:, None], weights) for term in terms)
            levels = _level_means(dictionary.encoding, x, y, weights)
            features = np.column_stack([self._regressors[rows], *found, *levels])
            squared = Loss("outcome", y, weights, loss.shares[rows], clusters)
            terms += search(dictionary, features, squared, most - len(terms))
        return terms

    def misfit(self, log_ratios: Floats) -> str | None:
        """Name the term in which the samples differ most clearly after weighting, if any does.

        `log_ratios` are the denominator's. Allowing for the features that the fit has balanced
        makes the test more sensitive to the rest.
        """
        (p, q), features = self.tables, self._regressors
        pi, m = softmax(log_ratios[q.values], q.weights)[0], features.shape[1]
        fit = self._logistic(pi).fit(features, np.full(m, FEATURE_RIDGE), np.zeros(m))
        if not (pool := self.dictionary.shortlist([], fit.residuals, fit.curvatures)):
            return None
        candidates = self.dictionary.centred(pool, fit.curvatures)
        scores = Scores.of(candidates, features, fit, self.clusters)
        gains = np.where(scores.variances > scores.floors, scores.scores**2 / scores.variances, 0)
        excess = (gains - chance_gains(self.dictionary, pool, scores)) / scores.inflations
        for place in np.argsort(-excess, kind="stable")[: np.sum(excess > MISFIT_MARGIN)]:
            values = self.dictionary.centred([pool[place]])[0]
            deviation = math.sqrt(np.append(p.weights, pi) @ values**2 / 2)
            # Millions of rows would show even the little that the ridge leaves.
            if (size := abs(np.append(p.weights, -pi) @ values) / deviation) >= NEGLIGIBLE_SHARE:
                return (
                    "After weighting, the samples still differ in "
                    f"{self.dictionary.name(pool[place])}, by {size:.2f} standard deviations, "
                    "which is beyond chance."
                )
        return None

    @cached_property
    def _regressors(self) -> Floats:
        """A constant and the centred features, but for the rare levels of large categories.

        Rows with blanks get a linear model of their own. Sharing one would bend it, and terms
        would be found that only undo that.
        """
        ones, shares = np.ones((len(self.x), 1)), normalised(self.dictionary.weights)
        if self.matrices is None:
            return ones
        encoding = self.dictionary.encoding
        rare = encoding.rare_levels(self.x, shares, 2 * NEGLIGIBLE_SHARE)
        unused = np.append(rare, np.flatnonzero(np.isin(encoding.sources, list(self.left_out))))
        columns = np.setdiff1d(np.arange(self.matrices[0].shape[1]), unused)
        pairs = zip(self.matrices, self.tables, strict=True)
        features = np.vstack([dense(f[table.values][:, columns]) for f, table in pairs])
        features = (features - shares @ features)[:, np.ptp(features, axis=0) > 0]
        blanks = np.delete(np.isnan(self.x), list(self.left_out), axis=1)
        blanks = blanks[:, (shares @ blanks > 2 * NEGLIGIBLE_SHARE) & ~blanks.all(axis=0)]
        own = [features * blanks.any(axis=1, keepdims=True)] if blanks.size else []
        return np.hstack([ones, features, blanks, *own])

    def _logistic(self, q_weights: Floats) -> Loss:
        """Return the loss of both samples, when the denominator has these weights."""
        p, q = self.tables
        size = min(q.size, effective_size(q_weights, q.counts))
        weights = np.append(p.weights * p.size, q_weights * size)
        labels = np.repeat([1.0, 0.0], [len(p), len(q)])
        shares = weights / np.append(p.counts, q.counts)
        return Loss("ratio", labels, weights, shares, self.clusters)


def _tallied(samples: Samples, side: int, kept: Mask, whole: Table, drawn: Table) -> Table:
    """Return each drawn row's values, position, cluster and outcomes, in order and with no repeats.

    The search then does the same sums for rows as for their counts, and rounding breaks ties alike.
    """
    order = np.arange(len(drawn)) if drawn.order is None else drawn.order
    rows, weights = drawn.values[order], drawn.weights[order]
    given = samples.clusters[side], samples.outcomes[side]
    others = [np.full(len(rows), -1) if own is None else own[kept][rows] for own in given]
    cells = np.column_stack([whole.values[rows], rows, *others])
    if not drawn.counted and np.ptp(weights):
        return Table(cells, weights, drawn.size)
    differs = np.diff(np.nan_to_num(cells, nan=LARGEST_VALUE), axis=0, prepend=np.inf) != 0
    first = np.flatnonzero(np.delete(differs, whole.values.shape[1], axis=1).any(axis=1))
    return Table(cells[first], np.add.reduceat(weights, first), round(drawn.size), counted=True)


def _level_means(encoding: Encoding, x: Floats, y: Floats, weights: Floats) -> Iterator[Floats]:
    """Yield one regressor for each large category: the mean of y in the row's level."""
    centred = y - np.average(y, weights=weights)
    for j in (j for j, column in enumerate(encoding.columns) if column.width > SPARSE_WIDTH):
        levels = np.unique(x[:, j], return_inverse=True)[1]
        means = np.bincount(levels, weights * centred) / (np.bincount(levels, weights) + 1)
        yield means[levels]


def _components(outcomes: Floats, weights: Floats) -> Floats:
    """Return the leading principal components of the standardised outcomes, each of variance 1."""
    y = standardised(outcomes, weights)
    variances, axes = np.linalg.eigh(y.T * weights @ y)
    leading = np.flatnonzero(variances > COLLINEAR)[::-1][:COMPONENTS]
    return np.asarray(y @ axes[:, leading] / np.sqrt(variances[leading]))


def _have_own_values(p: Table, q: Table, d: int) -> bool:
    """Whether a column has so many values that the denominator lacks much of the numerator's.

    Rows that agree in it are copies, which show no more of the ratio's shape than one does.
    """
    for x, other in zip(p.values.T[:d], q.values.T, strict=False):
        is_own = ~np.isin(x, other) & ~np.isnan(x)
        if len(np.unique(x[is_own])) > FEW_VALUES and p.weights @ is_own > OFF_GRID:
            return True
    return False


def _members(codes: Floats) -> Rows | None:
    """Return the sparse matrix that marks each cluster's rows. An independent row's code is −1."""
    if not len(rows := np.flatnonzero(codes >= 0)):
        return None
    places = np.unique(codes[rows], return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(rows)), (places, rows)), (places.max() + 1, len(codes)))
