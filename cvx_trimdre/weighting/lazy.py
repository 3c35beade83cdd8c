"""`TrimmedDensityRatio` on rows in Dask: features by partition, and the summary from sums."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from ..core.streaming.survey import checked_survey
from ..data.arrays import Floats, Rows
from ..data.foreign import is_lazy
from ..data.frames import as_pandas, is_pandas
from ..data.matrices.lazy import (
    checked_lazily,
    lazy_vector,
    lazy_weights,
    read_lazily,
    unmasked,
)
from ..data.matrices.matrix import Matrix
from ..data.matrices.partitions import LazyBlocks
from ..problem import Problem
from ..solution import Solution
from ..tables.columns import Column
from ..tables.encoding import Encoding
from ..tables.samples import Samples, numerator_class
from ..tables.table import Moments
from .diagnostics.summarise import compare
from .diagnostics.summary import Summary
from .features.base import FeatureMap, Inputs
from .features.options import feature_map_for
from .features.transformed import Transformed
from .model import FittedModel, FittedRows
from .plan import SetAside
from .ratios import PaperRatio
from .screening.screen import KEPT
from .settings import TrimmedSettings
from .trimmed import paper_fit, solver_named

#: Entries in a partition of features: 64 MB, however many features a row becomes.
PARTITION = 2**23


def fit_lazily(raw: Problem, settings: TrimmedSettings) -> FittedModel:
    """Fit the rows of a problem that has no penalty, and leave them in Dask.

    The rows that its first pass drew give the features, and the figures that are not sums.
    """
    solver, kind = solver_named(settings.solver), feature_map_for(settings.features)
    if kind is Transformed:
        raise TypeError(
            "a transformer in features needs the rows in memory, and these are in Dask; "
            "transform them with map_blocks first, and pass features='linear'"
        )
    assert raw.stream is not None
    labels, (a, b) = raw.input_names or [f"x{j}" for j in range(raw.n_features)], raw.sample_weight
    encoding = Encoding(tuple(map(Column, labels)), named=raw.input_names is not None)
    x_p, x_q = (x.rows + raw.centre for x in raw.stream.draws)
    drawn = Samples(encoding, [x_p, x_q], [x.weights * x.multiples for x in raw.stream.draws])
    features = kind.learn(Inputs(x_p, x_q, tuple(encoding.names), settings.features))
    f_p, f_q = (lazy_features(features, x) for x in (raw.numerator, raw.denominator))
    if features.degree == 1 and settings.constraints is None:
        problem = raw.with_penalty(settings.penalty)
    else:
        problem = Problem(
            f_p,
            f_q,
            settings.nu,
            settings.penalty,
            sample_weight=(a, b),
            constraints=settings.constraints,
            feature_names=features.names if encoding.named else None,
        )
    solution = solver(problem)

    ratio = PaperRatio.of(encoding, features, solution)
    scores = [ratio(x_p), ratio(x_q)]
    reasons = [np.where(scores[0] > solution.threshold, 0, KEPT), np.full(len(x_q), KEPT)]
    rough = FittedModel.of(settings, paper_fit(drawn, problem, solution, ratio, scores, reasons))
    rows = FittedRows(
        solution,
        shares=(a, b),
        log_ratios=(solution.log_ratio(f_p), solution.log_ratio(f_q)),
        outliers=(solution.trimmed & (a > 0), b < 0),
        denominator_weights=len(b) * solution.probabilities,
    )
    summary = _exact_summary(rough.summary, raw, ratio, solution)
    return replace(rough, threshold=solution.threshold, summary=summary, rows=rows)


def _exact_summary(rough: Summary, raw: Problem, ratio: PaperRatio, solution: Solution) -> Summary:
    """Replace the figures of the drawn rows with those of all rows, in one pass."""
    (a, b), pi, trimmed = raw.sample_weight, solution.probabilities, solution.trimmed
    p, q = raw.numerator, raw.denominator
    pairs = [(p, a * ~trimmed), (q, b), (q, pi), (p, a)]
    sums = [_moments(rows - raw.centre, weights) for rows, weights in pairs]
    counts = [(a > 0).sum(), (b > 0).sum(), (trimmed & (a > 0)).sum()]
    figures = a @ trimmed, pi @ pi, da.where(b > 0, pi, np.inf).min(), pi.max()
    sums, (n_p, n_q, n_trimmed), (share, squares, least, most) = dask.compute(sums, counts, figures)
    moments = (Moments(mean + raw.centre, variance) for mean, variance in sums)
    columns = zip(compare(ratio.encoding, *moments), rough.balance, strict=True)
    return replace(
        rough,
        weight_range=(float(len(b) * least), float(len(b) * most)),
        numerator_rows=int(n_p),
        denominator_rows=int(n_q),
        effective_sample_size=float(1 / squares),
        set_aside=(SetAside(ratio.reason_texts[0], int(n_trimmed), 0),) if n_trimmed else (),
        numerator_share_set_aside=float(share),
        balance=tuple(replace(exact, distance=drawn.distance) for exact, drawn in columns),
    )


def lazy_features(features: FeatureMap, rows: Any) -> Any:
    if features.degree == 1:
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


def as_frame(rows: Rows) -> Rows:
    """Return a Dask series as a frame, since the estimators keep a series' name."""
    if is_lazy(rows) and hasattr(rows, "to_frame"):
        return rows.to_frame("x0" if rows.name is None else rows.name)
    return rows


def new_rows(encoding: Encoding, X: Rows) -> Any:
    """Return a Dask collection as an array in the fitted columns. Extra columns are ignored."""
    labels = [column.label for column in encoding.columns]
    if any(column.kind != "number" for column in encoding.columns):
        raise TypeError("X is in Dask, which needs a model whose columns are all numbers")
    if encoding.named and X.ndim == 2 and hasattr(X, "columns"):
        if absent := [label for label in labels if label not in X.columns]:
            raise ValueError(f"X lacks the fitted columns {absent}")
        X = X[labels]
    rows = checked_lazily("X", read_lazily("X", X))
    if rows.shape[1] != len(labels):
        raise ValueError(f"X has {rows.shape[1]} features, and the fitted data had {len(labels)}")
    return rows


def stacked_problem(X: Rows, y: Any, sample_weight: Any, chosen: Any, nu: float) -> Problem:
    """Return the problem of stacked rows, with no penalty."""
    labels = _is_numerator(y, chosen)
    rows = read_lazily("X", as_frame(X), beside=(labels, sample_weight))
    is_numerator = lazy_vector("y", labels, "X", rows) > 0
    weights, sides = lazy_weights("X", sample_weight, rows), (is_numerator, ~is_numerator)
    (p, a), (q, b) = ((rows.array[side], weights[side]) for side in sides)
    try:
        return Problem(p, q, nu, sample_weight=(a, b), feature_names=rows.names)
    except ValueError as error:
        refusal = error
    # That counts rows within one sample. Another pass finds a faulty value's row in X.
    checked_survey(LazyBlocks("X", rows.array, weights), rows.names)
    raise refusal


def _is_numerator(y: Any, chosen: Any) -> Any:
    """Return a mask of y's kind. Only a few labels of each partition are gathered."""
    if is_lazy(y):
        y = y.map_blocks(unmasked, dtype=y.dtype) if isinstance(y, da.Array) else y
        found = dask.compute(*map(dask.delayed(_few_labels), np.ravel(y.to_delayed())))
    else:
        y = as_pandas("y", y)
        y = y if is_pandas(y) else np.asarray(unmasked(y))
        found = [_few_labels(y)]
    classes = pd.unique(np.concatenate(found)).tolist()
    if np.ndim(y) == 1 and pd.isna(classes).any():
        missing = y.isna() if hasattr(y, "isna") else da.isnull(y) if is_lazy(y) else pd.isna(y)
        row = read_lazily("y", missing).array.argmax().compute()
        raise ValueError(f"y has NaN at row {row}")
    if np.ndim(y) != 1 or len(classes) != 2:
        raise ValueError("y must be a vector with two labels, one for each sample")
    return y == numerator_class(classes, chosen)


def _few_labels(labels: Any) -> Any:
    """Return up to three distinct labels, which is one too many."""
    return pd.unique(np.ravel(labels))[:3].astype(object)


def _moments(rows: Any, weights: Any) -> tuple[Any, Any]:
    """Divide by the weights' sum last, so that no partition has to wait for it."""
    weighted = weights.rechunk(rows.chunks[:1])[:, None] * rows
    mean = weighted.sum(axis=0) / weights.sum()
    return mean, ((weighted * rows).sum(axis=0) / weights.sum() - mean**2).clip(0)
