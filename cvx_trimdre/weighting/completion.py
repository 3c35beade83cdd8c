"""Missing values that are there but hidden, replaced by what the row's other features predict.

Each feature that uses a missing cell becomes its regression on the others, fitted in the row's own
sample. What the regression misses is then unrelated to the weights, so balancing the predictions
balances the hidden values. One precision matrix Λ gives all those regressions, and EM finds it.
That holds if whether a value is missing depends only on what is known of the row.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import Floats, Indices, Mask, Rows
from ..tables.table import EXACT_SIZE, Table
from .densest import chosen_columns, dense_columns
from .influence import WeightedRows

#: EM gains about the share that is present in each step, so this many serve up to 95% missing.
MAX_STEPS = 100
#: It stops when no moment moves by this share of its standard error.
SETTLED = 0.02


class Patterns(NamedTuple):
    """P patterns of k missing features, each of which r rows have: shapes (P, r, 1), (P, 1, k)."""

    rows: Indices
    features: Indices


@dataclass(frozen=True, eq=False)
class Completion:
    """One sample's `mean` and `precision` of some `columns` of the design's matrix.

    `uses` has a row for each `hidden` input column, which is 1 for the columns that depend on it.
    """

    hidden: Indices
    columns: Indices
    uses: Indices
    mean: Floats
    precision: Floats
    #: The mean covariance of the missing features, given the others.
    uncertainty: Floats | None = field(default=None, metadata={"saved": False})

    @classmethod
    def fit(
        cls, table: Table, matrix: Rows, hidden: Indices, columns: Indices, uses: Mask
    ) -> Completion:
        """Fit a sample's kept rows, and their standardised matrix with any values in its gaps."""
        rows, patterns = _patterns(table.values[:, hidden], uses)
        z, weights, m = chosen_columns(matrix, columns), table.weights, len(columns)
        origin = weights @ z
        whole = weights.copy()
        whole[rows] = 0
        known = WeightedRows(z, whole, 1.0, origin)
        first, second = whole @ z - whole.sum() * origin, known.scatter(whole)
        z, weights = dense_columns(matrix[rows], columns) - origin, weights[rows]
        # Like a prior under which the other features explain about half of any one.
        ridge = m / min(table.size, EXACT_SIZE) * np.eye(m)
        uncertainty, covariance = np.zeros((m, m)), np.full((m, m), np.inf)
        for _ in range(MAX_STEPS):
            mean, previous = first + weights @ z, covariance
            covariance = second + z.T * weights @ z + uncertainty - np.outer(mean, mean)
            precision = np.linalg.inv(covariance + ridge).astype(float)
            z, uncertainty = _expected(z - mean, patterns, precision, weights)
            z += mean
            change = max(
                np.abs(covariance - previous).max(), np.abs(first + weights @ z - mean).max()
            )
            if change < SETTLED / math.sqrt(table.size):
                break
        return cls(hidden, columns, uses.astype(np.intp), origin + mean, precision, uncertainty)

    def __call__(self, x: Floats, matrix: Rows) -> Rows:
        """Return the standardised matrix of the encoded rows x, with predictions in its gaps."""
        rows, patterns = _patterns(x[:, self.hidden], self.uses > 0)
        if not len(rows):
            return matrix
        given = dense_columns(matrix[rows], self.columns) - self.mean
        changes = _expected(given.copy(), patterns, self.precision, np.zeros(len(rows)))[0] - given
        i, j = changes.nonzero()
        return matrix + sparse.csr_array((changes[i, j], (rows[i], self.columns[j])), matrix.shape)

    def influences(self, table: Table, matrix: Rows, slopes: Floats, weights: Floats) -> Floats:
        """Return how far each row moves ``weights @ matrix @ slopes`` through the predictions.

        A row with a value stands in for those without, by ``(I − Λ·uncertainty)⁻¹``, and more so
        if its other features are like those of the rows that are predicted.
        """
        assert self.uncertainty is not None
        has_gap = np.isnan(table.values[:, self.hidden]).any(axis=1)
        if not (share := weights @ has_gap):
            return np.zeros(len(table))
        lost, own = self.precision @ self.uncertainty, slopes[self.columns]
        direction = np.linalg.lstsq(np.eye(len(own)) - lost, lost @ own)[0]
        z = chosen_columns(matrix, self.columns)
        likeness = self.precision @ ((weights * has_gap) @ z / share - self.mean)
        errors, closeness = (z @ x - self.mean @ x for x in (direction, likeness))
        return np.asarray(
            table.weights * errors * (1 + closeness) * share / (table.weights @ has_gap)
        )


class Completions(NamedTuple):
    """The `Completion` of each sample that a table is made of, and its rows there."""

    parts: Sequence[tuple[Indices, Completion]]

    @classmethod
    def fit(
        cls, table: Table, matrix: Rows, hidden: Indices, columns: Indices, uses: Mask, seam: int
    ) -> Completions:
        """Fit the rows before the seam apart from the others."""
        parts = (rows for rows in np.split(np.arange(len(table)), [seam]) if len(rows))
        return cls(
            [(i, Completion.fit(table.select(i), matrix[i], hidden, columns, uses)) for i in parts]
        )

    @property
    def hidden(self) -> Indices:
        return self.parts[0][1].hidden

    def __call__(self, x: Floats, matrix: Rows) -> Rows:
        blocks = [own(x[rows], matrix[rows]) for rows, own in self.parts]
        return sparse.vstack(blocks, "csr") if sparse.issparse(matrix) else np.vstack(blocks)

    def influences(self, table: Table, matrix: Rows, slopes: Floats, weights: Floats) -> Floats:
        return np.concatenate(
            [
                own.influences(table.select(i), matrix[i], slopes, weights[i])
                for i, own in self.parts
            ]
        )


def _patterns(cells: Floats, uses: Mask) -> tuple[Indices, list[Patterns]]:
    """Return the rows with a missing cell, and their places among those in batches."""
    rows = np.flatnonzero(np.isnan(cells).any(axis=1))
    missing = np.isnan(cells[rows]).astype(np.float32) @ uses.astype(np.float32) > 0
    groups = defaultdict(list)
    for place, key in enumerate(map(bytes, np.packbits(missing, axis=1))):
        groups[key].append(place)
    batches = defaultdict(list)
    for places in groups.values():
        features = np.flatnonzero(missing[places[0]])
        batches[len(places), len(features)].append((places, features))
    stacked = (map(np.array, zip(*batch, strict=True)) for batch in batches.values())
    return rows, [Patterns(places[:, :, None], features[:, None]) for places, features in stacked]


def _expected(
    z: Floats, patterns: Sequence[Patterns], precision: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Fill the gaps of centred rows in place, and return them with the weighted uncertainty."""
    pulls, uncertainty = z @ precision, np.zeros(precision.shape)
    for rows, features in patterns:
        block = features.mT, features
        covariances = np.linalg.inv(precision[block])
        z[rows, features] -= pulls[rows, features] @ covariances
        np.add.at(uncertainty, block, weights[rows].sum(axis=1)[:, None] * covariances)
    return z, uncertainty
