"""How far the samples' means differ, before and after weighting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ...data.arrays import Floats
from ...data.rounding import SHARE_ROUNDING
from ...data.weights import normalised
from ...tables.encoding import Encoding
from ...tables.samples import Samples
from ...tables.table import Moments
from .summary import Balance


def balance(samples: Samples, kept: Sequence[Floats], weights: Floats) -> Iterator[Balance]:
    """Compare each input column, given the weights of the rows kept and the fitted weights."""
    encoding, (x_p, x_q) = samples.encoding, samples.values
    p, q, weighted = (
        encoding.moments(x, normalised(w))
        for x, w in ((x_p, kept[0]), (x_q, kept[1]), (x_q, weights))
    )
    if samples.exact:  # Margins have no spread.
        p = Moments(p.mean, q.variance)
    whole = p
    if not np.array_equal(kept[0], samples.weights[0]):
        whole = encoding.moments(x_p, normalised(samples.weights[0]))
    return compare(encoding, p, q, weighted, whole)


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
