"""Which edges of a Markov network differ between two samples."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from ...data.arrays import Floats, Mask, Rows
from ...data.rounding import EPSILON
from ...data.weights import WeightPair
from ...reporting.names import SampleNames, check_names
from ...tables.columns import Column
from ...tables.encoding import Encoding
from ...tables.samples import SAMPLES, Reading, Samples
from ...tables.table import Distribution, Table, moments, standardised
from ...weighting.screening.pilot import whitening
from ...weighting.screening.screen import KEPT
from ...weighting.thresholds import LEAST_ROWS, SIGNIFICANCE
from ..arguments import check_level, require_rows
from ..outliers import Outliers
from .edges import estimate_edges
from .result import NetworkComparison

#: Each sample needs this many rows for each variable, whose own terms are always fitted.
ROWS_PER_VARIABLE = 3
#: Means this many deviations apart (Mahalanobis) overlap poorly: linear terms alone then take up
#: over half of the labels' variance, and a row tells that much less about an edge.
FAR_APART = 2.0


def compare_networks(
    numerator: Rows,
    denominator: Rows,
    level: float = 0.95,
    *,
    sample_weight: WeightPair | None = None,
    weight_type: str = "design",
    names: SampleNames | None = None,
    progress: bool = False,
) -> NetworkComparison:
    """Find the edges of a pairwise Markov network that differ between two samples.

    An edge is the direct dependence of two columns, given all the others. The chance of calling
    any unchanged edge changed is at most 1 − `level`, if few edges differ. Linear terms take up
    different means. Samples too far apart for that are centred, which assumes that they are
    Gaussian or merely translated. Outliers and rows with a missing cell are set aside. Nothing is
    random.

    Parameters
    ----------
    numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
        As in `RobustDensityRatio.fit_samples`, but a category may have only two levels.
    level : float in (0, 1)
    sample_weight : pair of array-likes of shapes (n_p,) and (n_q,), optional
    weight_type : {"design", "counts"}
        As in `RobustDensityRatio`.
    names : pair of str, optional
        What the printed result calls the two samples.
    progress : bool
        Show a progress bar over the edges.

    Returns
    -------
    NetworkComparison

    Raises
    ------
    InsufficientDataError
        If a sample has under 20 effective rows, or under three for each column, or if the samples
        barely overlap.
    ValueError
        If a column is constant in a sample, or is a category of over two levels.
    """
    level, sample_names = check_level(level), check_names(names)
    samples = Reading.of(weight_type).pair(numerator, denominator, sample_weight)
    _check_columns(samples.encoding)
    columns = tuple(column.name for column in samples.encoding.columns)
    is_binary, is_shifted = _binary_and_shifted(*samples.tables())
    centred = _less_medians(samples, is_shifted)
    outliers = _unusable_rows(centred)
    _check_rows(samples, outliers)
    p, q, scale = _standardised(*centred.tables([~x for x in outliers.rows]), is_shifted, columns)

    edges = estimate_edges(p, q, linear=~is_shifted, square=~is_binary, progress=progress)
    coefficients, std_errors = edges / np.outer(scale, scale)
    n_edges = math.comb(len(columns), 2)  # Bonferroni's factor.
    p_values = np.minimum(2 * ndtr(-np.abs(coefficients) / std_errors) * n_edges, 1.0)
    np.fill_diagonal(p_values, 1.0)
    return NetworkComparison(
        names=columns,
        sample_names=sample_names,
        level=level,
        change_matrix=0.0 - coefficients,
        std_errors=std_errors,
        p_values=p_values,
        centred=tuple(columns[j] for j in np.flatnonzero(is_shifted)),
        set_aside=outliers.counts(samples),
        numerator_rows=int(np.count_nonzero(samples.weights[0])),
        denominator_rows=int(np.count_nonzero(samples.weights[1])),
    )


def _check_columns(encoding: Encoding) -> None:
    if len(encoding.columns) < 2:
        raise ValueError("a network needs two columns or more; for one, use compare_samples")
    for column in encoding.columns:
        if len(column.levels) > 2:
            raise ValueError(
                f"column {column.label!r} has {len(column.levels):,} levels, but a node of the "
                "network is one number; number the levels if they have an order, or leave it out"
            )


def _binary_and_shifted(p: Table, q: Table) -> tuple[Mask, Mask]:
    """Mark the columns of two values, and those that the overlap needs centred in each sample.

    Centring changes the edges of data that are neither Gaussian nor merely translated, and a linear
    term does not. Centring a column that has not shifted would also move the samples apart by
    chance, which a column derived from others shows as a clear change.
    """
    weights = np.concatenate([p.weights * p.size, q.weights * q.size])
    x = np.vstack([p.values, q.values])
    is_binary = ~np.any((x > np.fmin.reduce(x)) & (x < np.fmax.reduce(x)), axis=0)
    scores = standardised(np.column_stack([_normal_scores(own, weights) for own in x.T]), weights)
    scores[:, is_binary] = 0
    own, other = scores[: len(p)], scores[len(p) :]
    means = p.weights @ own, q.weights @ other
    within = np.vstack([own - means[0], other - means[1]])
    differences, chance = means[0] - means[1], 1 / p.size + 1 / q.size
    squared_distance = np.square(differences @ whitening(within, weights)).sum()
    is_far = squared_distance - chance * np.count_nonzero(~is_binary) > FAR_APART**2
    p_values = 2 * ndtr(-np.abs(differences) / np.sqrt(chance)) * len(differences)
    return is_binary, is_far & (p_values < SIGNIFICANCE)


def _less_medians(samples: Samples, is_shifted: Mask) -> Samples:
    """Centre the shifted columns, so that outliers are judged apart from the shift."""
    columns = list(samples.encoding.columns)
    values = [x.copy() for x in samples.values]
    for j in np.flatnonzero(is_shifted):
        columns[j] = Column(f"{columns[j].name} less its median")
        for x, weights in zip(values, samples.weights, strict=True):
            if distribution := Distribution.of(x[weights > 0, j], weights[weights > 0]):
                x[:, j] -= distribution.central(0.5)[0]
    return samples._replace(encoding=Encoding(tuple(columns), named=True), values=values)


def _unusable_rows(samples: Samples) -> Outliers:
    """Add to the outliers the rows with a missing cell, or a detached value such as a code."""
    outliers = Outliers.find(samples, lenient=False)
    missing = len(outliers.texts)
    for x, reasons in zip(samples.values, outliers.reasons, strict=True):
        if outliers.screen is not None:
            screened = x[:, outliers.columns]
            detached = np.isnan(outliers.screen.values(screened)) & ~np.isnan(screened)
            detached &= outliers.screen.far(screened)
            rows = detached.any(axis=1) & (reasons == KEPT)
            reasons[rows] = detached[rows].argmax(axis=1)
        reasons[np.isnan(x).any(axis=1) & (reasons == KEPT)] = missing
    return outliers._replace(texts=[*outliers.texts, "a missing cell"])


def _check_rows(samples: Samples, outliers: Outliers) -> None:
    least = max(LEAST_ROWS, ROWS_PER_VARIABLE * len(samples.encoding.columns))
    for name, weights, aside in zip(SAMPLES, samples.weights, outliers.rows, strict=True):
        kept = weights[~aside]
        size = Table.of(kept, kept, samples.counted).size if kept.any() else 0.0
        advice = "add rows, or leave out columns"
        if aside.any():
            advice += f" ({aside.sum():,} rows are outliers or have a missing cell)"
        require_rows(name, size, advice, least)


def _standardised(
    p: Table, q: Table, is_shifted: Mask, names: tuple[str, ...]
) -> tuple[Table, Table, Floats]:
    """Return the samples, centred together or apart and over one scale, and that scale."""
    for name, table in zip(SAMPLES, (p, q), strict=True):
        if len(constant := np.flatnonzero(np.ptp(table.values, axis=0) == 0)):
            raise ValueError(
                f"column {names[constant[0]]!r} is constant in the {name}, outliers aside, so it "
                "has no edges there; leave it out"
            )
    own, other = moments(p.values, p.weights), moments(q.values, q.weights)
    scale = np.sqrt((own.variance + other.variance) / 2)
    common = (p.size * own.mean + q.size * other.mean) / (p.size + q.size)
    p = replace(p, values=(p.values - np.where(is_shifted, own.mean, common)) / scale)
    q = replace(q, values=(q.values - np.where(is_shifted, other.mean, common)) / scale)
    return p, q, scale


def _normal_scores(x: Floats, weights: Floats) -> Floats:
    """Return the normal quantile of each value's weighted mid-rank."""
    own = Distribution.of(x, weights)
    return np.where(np.isnan(x), x, ndtri(own.ranks(x).clip(EPSILON, 1 - EPSILON))) if own else x
