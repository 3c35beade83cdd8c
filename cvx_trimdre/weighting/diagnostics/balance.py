"""How far the samples' means differ, before and after weighting."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...data.arrays import Floats
from ...data.rounding import SHARE_ROUNDING
from ...data.weights import normalised
from ...tables.encoding import Encoding
from ...tables.table import Moments
from ..fit import Fit
from ..ratios import ScreenedRatio
from .summary import Balance


def balance(fit: Fit) -> Iterator[Balance]:
    """Compare each input column in the rows kept, before and after weighting."""
    samples, kept, weights = fit.samples, fit.kept_weights, fit.denominator_weights
    encoding, (x_p, x_q) = samples.encoding, samples.values
    q, weighted = (encoding.moments(x_q, normalised(w)) for w in (kept[1], weights))
    if samples.margins is None:
        p = encoding.moments(x_p, normalised(kept[0]))
    else:  # They have no spread.
        p = Moments(samples.margins, q.variance)
    whole = p
    if not np.array_equal(kept[0], samples.weights[0]):
        whole = encoding.moments(x_p, normalised(samples.weights[0]))
    if fit.imputed and fit.ratio.features.degree is not None:
        is_imputed, present = np.isin(encoding.sources, fit.imputed), p.mean
        p, q, weighted = (
            x._replace(mean=np.where(is_imputed, mean, x.mean))
            for x, mean in zip((p, q, weighted), _imputed_means(fit), strict=True)
        )
        whole = whole._replace(mean=whole.mean + p.mean - present)
    return compare(encoding, p, q, weighted, whole)


def _imputed_means(fit: Fit) -> Iterator[Floats]:
    """Yield the inputs' means with their predicted values. A polynomial starts with those."""
    assert fit.influence is not None
    assert isinstance(fit.ratio, ScreenedRatio)
    p, q, design = fit.influence.numerator, fit.influence.denominator, fit.ratio.design
    given = fit.kept_weights[1]
    for mean in (p.mean, normalised(given[given > 0]) @ q.features, q.weights @ q.features):
        inputs = (design.centre + np.nan_to_num(design.scale, posinf=0) * mean)[
            : len(design.features.inputs)
        ]
        centre, scale = design.features.units or (0.0, 1.0)
        yield centre + np.nan_to_num(scale, posinf=0) * inputs


def compare(
    encoding: Encoding, p: Moments, q: Moments, weighted: Moments, whole: Moments
) -> Iterator[Balance]:
    """Compare the moments of the rows kept, the weighted denominator and the whole numerator."""
    differences = [
        _standardised(p, q, q.mean),
        _standardised(p, q, weighted.mean),
        _standardised(whole, q, weighted.mean),
    ]
    means = np.column_stack([p.mean, q.mean, weighted.mean]).astype(object)
    means[means != means] = None
    figures = np.column_stack([means, *differences]).tolist()
    rows = (Balance(name, *row) for name, row in zip(encoding.names, figures, strict=True))
    for column in encoding.columns:
        parts = tuple(next(rows) for _ in column.outputs)
        yield Balance.of_levels(column.name, parts) if column.kind == "category" else parts[0]


def _standardised(p: Moments, q: Moments, mean: Floats) -> Floats:
    """Return p's mean less another, over the root of the samples' mean variance.

    Two constants that differ have no variance, and are put 2 apart, as in a pooled deviation.
    """
    difference, rounding = p.mean - mean, SHARE_ROUNDING * np.abs(p.mean)
    deviation = np.sqrt((p.variance + q.variance) / 2)
    deviation = np.where(deviation > rounding, deviation, np.abs(difference) / 2)
    return np.divide(difference, deviation, out=np.zeros(len(mean)), where=deviation > rounding)
