"""Values that are missing at random, replaced by what the rest of their row predicts.

Each feature that uses a missing cell becomes its regression on the others, fitted in the row's own
sample. What the regression misses is then unrelated to the weights, so balancing the predictions
balances the values. One precision matrix Λ gives all those regressions, and EM finds it.

Whether a value is missing may depend on the outcome, and so EM reads that too. It moves each
feature's predictions by one offset. Row by row it would make the weights depend on the outcome.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ..data.arrays import Floats, Indices, Mask, Rows
from ..data.rounding import TINY
from ..tables.encoding import Encoding
from ..tables.table import Table, standardised
from .influence import LEAST_RIDGE, WeightedRows
from .matrices import beside, chosen_columns, dense
from .thresholds import FEW_ROWS, MAX_PAIRED, MAX_STEPS

#: EM stops when no moment moves by this share of its standard error.
SETTLED = 0.02
#: P patterns of k missing features, each of which r rows have: (P, r, 1) rows, (P, 1, k) features.
Patterns: TypeAlias = tuple[Indices, Indices]


@dataclass(frozen=True, eq=False)
class Imputation:
    """One sample's `mean` and `precision` of some `columns` of the design's matrix.

    `uses` has a row for each of the imputed `inputs`, which is 1 for the columns that depend on it.
    """

    inputs: Indices
    columns: Indices
    uses: Indices
    mean: Floats
    precision: Floats
    offsets: Floats

    def __call__(self, x: Floats, matrix: Rows) -> Rows:
        """Return the standardised matrix of the encoded rows x, with predictions for its blanks."""
        rows, missing = _missing_features(x[:, self.inputs], self.uses)
        if not len(rows):
            return matrix
        given = dense(chosen_columns(matrix[rows], self.columns)) - self.mean
        expected = _expected(given.copy(), _patterns(missing), self.precision, np.zeros(len(rows)))
        changes = (expected[0] - given + self.offsets)[missing]
        i, j = missing.nonzero()
        return matrix + sparse.csr_array((changes, (rows[i], self.columns[j])), matrix.shape)


class Imputed(NamedTuple):
    """A sample's imputed `matrix`, and what its rows' influences on that need.

    The `table` has the sample's `rows` that were kept. `joint` imputes the features from the
    outcomes too, which are the last columns of what it made, `aided`. `uncertainty` is the mean
    covariance of the missing features, given the others.
    """

    imputation: Imputation
    matrix: Rows
    rows: Mask
    table: Table
    joint: Imputation
    aided: Rows
    uncertainty: Floats

    def influences(self, slopes: Floats, weights: Floats) -> Floats:
        """Return how far each row moves ``weights @ matrix @ slopes`` through the predictions.

        A row with a value stands in for those without, by ``(I − Λ·uncertainty)⁻¹``, and more so
        if its other features are like those of the rows that are predicted.
        """
        joint, z, columns = self.joint, self.aided, self.imputation.columns
        is_incomplete = np.isnan(self.table.values[:, self.imputation.inputs]).any(axis=1)
        if not (share := weights @ is_incomplete):
            return np.zeros(len(weights))
        m, outcomes = len(columns), (0, len(joint.mean) - len(columns))
        lost, own = joint.precision @ self.uncertainty, np.pad(slopes[columns], outcomes)
        direction = np.linalg.lstsq(np.eye(len(own)) - lost, lost @ own)[0]
        likeness = ((weights * is_incomplete) @ z / share - joint.mean)[:m]
        likeness = np.pad(self.imputation.precision @ likeness, outcomes)
        errors, closeness = (z @ x - joint.mean @ x for x in (direction, likeness))
        errors += z @ own - chosen_columns(self.matrix, columns) @ own[:m]
        growth = share / (self.table.weights @ is_incomplete)
        return np.asarray(self.table.weights * errors * (1 + closeness) * growth)


def impute(
    kept: Mask,
    table: Table,
    matrix: Rows,
    outcomes: Floats,
    encoding: Encoding,
    inputs: Indices,
    uses: Mask,
) -> Imputed:
    """Impute some inputs in a sample's kept rows, whose standardised matrix has any fills.

    Levels with few rows predict nothing, and keep their fills. Outcomes may be missing too.
    """
    weights = table.weights
    rare = encoding.rare_levels(table.values, weights, max(FEW_ROWS / table.size, 1 / MAX_PAIRED))
    columns = np.setdiff1d(np.arange(matrix.shape[1]), rare)
    m = len(columns)
    z = beside(chosen_columns(matrix, columns), standardised(outcomes, weights))
    cells = np.hstack([table.values[:, inputs], outcomes])
    all_uses = block_diag(uses[:, columns], np.eye(outcomes.shape[1])).astype(np.intp)
    rows, missing = _missing_features(cells, all_uses)
    mean, precision, uncertainty = _moments_by_em(table, z, rows, _patterns(missing))
    places = np.arange(cells.shape[1]), np.arange(len(mean))
    joint = Imputation(*places, all_uses, mean, precision, 0 * mean)
    aided = joint(cells, z)

    explained = precision[:m, m:] @ np.linalg.solve(precision[m:, m:], precision[m:, :m])
    without_outcomes, own = precision[:m, :m] - explained, all_uses[: len(inputs), :m]
    plain = Imputation(inputs, columns, own, mean[:m], without_outcomes, np.zeros(m))
    if np.nan_to_num(outcomes).any():
        shifts = (weights @ aided)[:m] - (weights @ plain(table.values, matrix))[columns]
        shares = (weights[rows] @ missing)[:m]
        plain = replace(plain, offsets=np.where(shares > 0, shifts / shares.clip(TINY), 0))
    return Imputed(plain, plain(table.values, matrix), kept, table, joint, aided, uncertainty)


def _moments_by_em(
    table: Table, z: Rows, rows: Indices, patterns: Sequence[Patterns]
) -> tuple[Floats, Floats, Floats]:
    """Return the mean, precision and uncertainty of columns, of which some `rows` lack some."""
    origin, whole, m = table.weights @ z, table.weights.copy(), z.shape[1]
    whole[rows] = 0
    first = whole @ z - whole.sum() * origin
    second = WeightedRows(z, whole, 1.0, origin).scatter(whole)
    z, weights = dense(z[rows]) - origin, table.weights[rows]
    # The ridge is a prior on the slopes, in units of what each regression leaves unexplained.
    ridge = np.full(m, m / table.size)
    uncertainty, covariance = np.zeros((m, m)), np.full((m, m), np.inf)
    for _ in range(MAX_STEPS):
        mean, previous = first + weights @ z, covariance
        covariance = second + z.T * weights @ z + uncertainty - np.outer(mean, mean)
        precision = np.linalg.inv(covariance + np.diag(ridge + LEAST_RIDGE)).astype(float)
        ridge = m / table.size / precision.diagonal().clip(1)
        z, uncertainty = _expected(z - mean, patterns, precision, weights)
        z += mean
        change = max(np.abs(covariance - previous).max(), np.abs(first + weights @ z - mean).max())
        if change < SETTLED / math.sqrt(table.size):
            break
    return origin + mean, precision, uncertainty


def _missing_features(cells: Floats, uses: Indices) -> tuple[Indices, Mask]:
    """Return the rows with a missing cell, and which of their features depend on one."""
    rows = np.flatnonzero(np.isnan(cells).any(axis=1))
    return rows, np.isnan(cells[rows]).astype(np.float32) @ uses.astype(np.float32) > 0


def _patterns(missing: Mask) -> list[Patterns]:
    """Return the rows in batches, in each of which as many rows lack as many features."""
    groups = defaultdict(list)
    for place, key in enumerate(map(bytes, np.packbits(missing, axis=1))):
        groups[key].append(place)
    batches = defaultdict(list)
    for places in groups.values():
        features = np.flatnonzero(missing[places[0]])
        batches[len(places), len(features)].append((places, features))
    stacked = (map(np.array, zip(*batch, strict=True)) for batch in batches.values())
    return [(places[:, :, None], features[:, None]) for places, features in stacked]


def _expected(
    z: Floats, patterns: Sequence[Patterns], precision: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Impute centred rows in place, and return them with the weighted uncertainty."""
    pulls, uncertainty = z @ precision, np.zeros(precision.shape)
    for rows, features in patterns:
        block = features.mT, features
        covariances = np.linalg.inv(precision[block])
        z[rows, features] -= pulls[rows, features] @ covariances
        np.add.at(uncertainty, block, weights[rows].sum(axis=1)[:, None] * covariances)
    return z, uncertainty
