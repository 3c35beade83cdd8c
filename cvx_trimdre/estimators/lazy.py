"""`TrimmedDensityRatio` on rows in Dask: features by partition, and the summary from sums."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from ..core.streaming.survey import checked_survey
from ..data.arrays import Floats, Rows
from ..data.lazy import LazyBlocks, checked_lazily, lazy_vector, lazy_weights, read_lazily
from ..data.matrix import Matrix
from ..problem import Problem
from ..solution import Solution
from .balance import compare
from .columns import Column
from .encoding import Encoding
from .feature_maps import FeatureMap, feature_kind
from .inputs import Samples
from .summary import SetAside, Summary
from .table import Moments

#: Entries in a partition of features: 64 MB, however many features a row becomes.
PARTITION = 2**23


class LazyFit(NamedTuple):
    """The problem of the rows as given, and the solution on their features."""

    raw: Problem
    features: FeatureMap
    solution: Solution

    def log_ratios(self, rows: Any) -> Any:
        return self.solution.log_ratio(lazy_features(self.features, rows))

    def summary(self, rough: Summary, encoding: Encoding, reason: str) -> Summary:
        """Replace the figures of the drawn rows with those of all rows, in one pass."""
        raw, pi = self.raw, self.solution.probabilities
        (a, b), trimmed = raw.sample_weight, self.solution.trimmed
        pairs = [
            (raw.numerator, a * ~trimmed),
            (raw.denominator, b),
            (raw.denominator, pi),
            (raw.numerator, a),
        ]
        counts = [(a > 0).sum(), (b > 0).sum(), (trimmed & (a > 0)).sum()]
        sums = [_moments(rows - raw.centre, weights) for rows, weights in pairs]
        sums, (n_p, n_q, n_trimmed), share, squares = dask.compute(
            sums, counts, a @ trimmed, pi @ pi
        )
        moments = (Moments(mean + raw.centre, variance) for mean, variance in sums)
        return replace(
            rough,
            numerator_rows=int(n_p),
            denominator_rows=int(n_q),
            effective_sample_size=float(1 / squares),
            set_aside=(SetAside(reason, int(n_trimmed), 0),) if n_trimmed else (),
            numerator_share_set_aside=float(share),
            balance=tuple(compare(encoding, *moments)),
        )


def drawn_samples(raw: Problem, features: Any) -> Samples:
    """Return the rows that the first pass drew, which stand for all wherever a few suffice."""
    if feature_kind(features) == "transformer":
        raise TypeError(
            "a transformer in features needs the rows in memory, and these are in Dask; "
            "transform them with map_blocks first, and pass features='linear'"
        )
    assert raw.stream is not None
    labels = raw.input_names or [f"x{j}" for j in range(raw.n_features)]
    encoding = Encoding(tuple(map(Column, labels)), named=raw.input_names is not None)
    draws = raw.stream.draws
    return Samples(
        encoding, [x.rows + raw.centre for x in draws], [x.weights * x.multiples for x in draws]
    )


def lazy_features(features: FeatureMap, rows: Any) -> Any:
    """Return f(x) for a Dask array of encoded rows."""
    if features.kind == "linear":
        return rows
    m, most = len(features.names), max(1, PARTITION // len(features.names))
    sizes = [min(most, n - start) for n in rows.chunks[0] for start in range(0, n, most)]
    rows = rows.rechunk({0: tuple(sizes)})
    shared = dask.delayed(features, traverse=False)
    return rows.map_blocks(
        _features, features=shared, chunks=(rows.chunks[0], m), meta=np.empty((0, 0))
    )


def _features(rows: Floats, features: FeatureMap) -> Any:
    result = features(rows)
    return result.block() if isinstance(result, Matrix) else result


def new_rows(encoding: Encoding, X: Rows) -> Any:
    """Return a Dask collection as an array in the fitted columns. Extra columns are ignored."""
    labels = [column.label for column in encoding.columns]
    if any(column.kind != "number" for column in encoding.columns):
        raise TypeError("X is in Dask, which needs a model whose columns are all numbers")
    if encoding.named and hasattr(X, "columns"):
        if absent := [label for label in labels if label not in X.columns]:
            raise ValueError(f"X lacks the fitted columns {absent}")
        X = X[labels]
    rows = checked_lazily("X", read_lazily("X", X))
    if rows.shape[1] != len(labels):
        raise ValueError(f"X has {rows.shape[1]} features, and the fitted data had {len(labels)}")
    return rows


def stacked_problem(X: Rows, y: Any, sample_weight: Any, chosen: Any, nu: float) -> Problem:
    """Return the problem of stacked rows, with no penalty."""
    rows = read_lazily("X", X)
    labels = lazy_vector("y", y, "X", rows)
    low, high = dask.compute(labels.min(), labels.max())
    chosen = high if chosen is None else chosen
    if low == high or chosen not in (low, high) or not da.isin(labels, [low, high]).all().compute():
        raise ValueError("y must have two labels, one for each sample, and numerator_label be one")
    weights, sides = lazy_weights("X", sample_weight, rows), (labels == chosen, labels != chosen)
    (p, a), (q, b) = ((rows.array[side], weights[side]) for side in sides)
    try:
        return Problem(p, q, nu, sample_weight=(a, b), feature_names=rows.names)
    except ValueError as error:
        refusal = error
    # That counts rows within one sample. Another pass finds a faulty value's row in X.
    checked_survey("X", LazyBlocks(rows.array, weights), rows.names)
    raise refusal


def _moments(rows: Any, weights: Any) -> tuple[Any, Any]:
    """Divide by the weights' sum last, so that no partition has to wait for it."""
    weighted = weights.rechunk(rows.chunks[:1])[:, None] * rows
    mean = weighted.sum(axis=0) / weights.sum()
    return mean, ((weighted * rows).sum(axis=0) / weights.sum() - mean**2).clip(0)
