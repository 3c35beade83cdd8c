"""The dictionary's uses: the ratio's shape, an outcome's, and what weights leave unmatched."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from ...core.sample import softmax
from ...data.arrays import Floats, Indices, Mask, Rows
from ...data.weights import effective_size, normalised
from ...tables.encoding import Encoding
from ...tables.samples import Samples
from ...tables.table import Table, moments
from ..densest import chosen_columns, densest_columns
from ..regressors import Regressors, centred_regressors
from ..screening.fitting import FEW_CELLS
from .dictionary import Dictionary
from .losses import LogisticLoss, SquaredLoss
from .scores import FEATURE_RIDGE, Scores
from .search import Found, Goal, chance_gains, search

#: The rows of each sample that are searched. They show a term that moves the log ratio by 0.05.
DRAWN_ROWS = 20_000
#: More terms than this would be hard to read, and each needs these effective rows in both samples.
MAX_TERMS, ROWS_PER_TERM = 40, 15
#: Fewer missing cells than this share of a column distort the fit too little to bring a term.
MANY_GAPS = 0.02
#: An outcome's terms cost this much less: a missed one is a bias, and a needless one only noise.
OUTCOME_DISCOUNT = 5.0
#: A misfit must exceed what chance gives by this much, which one right model in fifty does.
MISFIT_MARGIN = 8.0
#: Millions of rows show even what the ridge leaves, which is under this many standard deviations.
LEAST_MISFIT = 0.01


@dataclass(frozen=True)
class Draw:
    """Some `rows` of each sample that stand for all, as `tables`, and their dictionary."""

    rows: Sequence[Indices]
    tables: Sequence[Table]
    dictionary: Dictionary
    #: The drawn rows' missing cells, in the columns that have many.
    gaps: Mask
    #: A sparse matrix that marks each cluster's drawn rows.
    clusters: Rows | None = None

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        whole: Sequence[Table],
        screened: Callable[[Floats], Floats] = np.asarray,
        size: int = DRAWN_ROWS,
    ) -> Draw:
        """Draw from both samples. Terms are functions of the values once they are `screened`."""
        tables = [replace(x, values=np.arange(len(x))).draw(size) for x in whole]
        rows = [table.values for table in tables]
        x = screened(np.vstack([table.values[own] for table, own in zip(whole, rows, strict=True)]))
        weights = np.concatenate([table.weights * table.size for table in tables])
        gaps = np.isnan(x)
        shares = normalised(weights) @ gaps
        has_many = (shares > MANY_GAPS) & ~gaps.all(axis=0)
        return cls(
            rows, tables, Dictionary.of(encoding, x, weights, len(rows[0])), gaps[:, has_many]
        )

    def without(self, columns: Collection[int]) -> Draw:
        """Return the same rows, with no atoms of some input columns."""
        old = self.dictionary
        kept = [atoms for atoms in old.columns if atoms.column not in columns]
        return replace(self, dictionary=Dictionary(old.encoding, kept, old.weights))

    def regressors(self, matrices: Sequence[Rows]) -> Regressors:
        """Return a constant and the drawn rows of both matrices.

        Rows with missing cells get a linear model of their own. Sharing one would bend it, and
        terms would be found that only undo that.
        """
        columns = densest_columns(matrices[1])
        stack = partial(sparse.vstack, format="csr") if sparse.issparse(matrices[1]) else np.vstack
        pairs = zip(matrices, self.rows, strict=True)
        features = stack([chosen_columns(f, columns)[rows] for f, rows in pairs])
        shares = normalised(self.dictionary.weights)
        return centred_regressors(features, shares, self.gaps.astype(float))

    def ratio_terms(self, features: Regressors) -> Found:
        """Return the terms that tell the samples apart, beyond their standardised features."""
        loss = self._logistic(self.tables[1].weights)
        goal = Goal(loss, 0.0, self._max_terms, self.clusters)
        return search(self.dictionary, features, goal)

    def outcome_terms(self, features: Regressors, outcome: Floats) -> Found:
        """Return the terms that predict the denominator's outcome, beyond those features."""
        loss, y = self._logistic(self.tables[1].weights), outcome[self.rows[1]]
        has_outcome, (mean, variance) = (
            loss.labels == 0,
            moments(y[:, None], self.tables[1].weights),
        )
        standardised = np.zeros(len(has_outcome))
        standardised[has_outcome] = (y - mean) / (np.sqrt(variance[0]) or 1.0)
        squared = SquaredLoss(standardised, loss.weights * has_outcome, loss.shares)
        goal = Goal(squared, OUTCOME_DISCOUNT, self._max_terms, self.clusters)
        return search(self.dictionary, features, goal)

    def misfit(self, log_ratios: Floats, balanced: Regressors | None) -> str | None:
        """Name the term in which the samples differ most clearly after weighting, if any does.

        `log_ratios` are the denominator's. Allowing for the features that the fit has `balanced`
        makes the test more sensitive to the rest.
        """
        p, q = self.tables
        pi = softmax(log_ratios[self.rows[1]], q.weights)[0]
        loss = self._logistic(pi)
        features = np.ones((len(loss.labels), 1)) if balanced is None else balanced
        m = features.shape[1]
        fit = loss.fit(features, np.full(m, FEATURE_RIDGE), np.zeros(m))
        if not (pool := self.dictionary.shortlist([], fit.residuals, fit.curvatures)):
            return None
        scores = Scores.of(
            self.dictionary.centred(pool, fit.curvatures), features, fit, self.clusters
        )
        gains = np.where(scores.variances > scores.floors, scores.scores**2 / scores.variances, 0)
        excess = (gains - chance_gains(self.dictionary, pool, scores)) / scores.inflations
        for place in np.argsort(-excess, kind="stable")[: np.sum(excess > MISFIT_MARGIN)]:
            values = self.dictionary.centred([pool[place]])[0]
            deviation = math.sqrt(np.append(p.weights, pi) @ values**2 / 2)
            if (size := abs(np.append(p.weights, -pi) @ values) / deviation) >= LEAST_MISFIT:
                return (
                    "After weighting, the samples still differ in "
                    f"{self.dictionary.term(pool[place]).name}, by {size:.2f} standard deviations, "
                    "which is beyond chance."
                )
        return None

    @property
    def _max_terms(self) -> int:
        return min(MAX_TERMS, int(min(table.size for table in self.tables)) // ROWS_PER_TERM)

    def _logistic(self, q_weights: Floats) -> LogisticLoss:
        """Return the loss of both samples, when the denominator has these weights."""
        p, q = self.tables
        size = min(q.size, effective_size(q_weights, q.counts))
        weights = np.append(p.weights * p.size, q_weights * size)
        labels = np.repeat([1.0, 0.0], [len(p), len(q)])
        return LogisticLoss(labels, weights, weights / np.append(p.counts, q.counts))


def has_shape(samples: Samples) -> bool:
    """Whether the numerator's rows show a distribution. A few may be a table of means."""
    return not samples.exact and int(np.count_nonzero(samples.weights[0])) >= FEW_CELLS
