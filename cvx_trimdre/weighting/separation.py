"""How far apart two samples are, judged by their rows' scores. Each table's values are those."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.sample import softmax
from ..data.arrays import Floats
from ..data.rounding import SOLVED_ROUNDING
from ..data.weights import effective_size
from ..tables.table import Table
from .thresholds import DRAWN_ROWS

#: A new row's ratio is at most this many times the largest that the fitted rows bear out.
HEADROOM = 2.0


class Separation(NamedTuple):
    """The share of the numerator `beyond` all of the denominator, in samples of these `sizes`.

    `matched_size` is the denominator's effective size under the capped ratio whose logs are the
    scores. Like the `auc`, it is found only for a classifier's, which are also held out.
    """

    beyond: float
    sizes: tuple[float, float]
    matched_size: float = math.inf
    auc: float | None = None
    #: Each input column's part in the scores, if they are not those of the fit's own features.
    effects: Floats | None = None

    @classmethod
    def of(cls, fitted: Sequence[Table], held_out: Sequence[Table] | None = None) -> Separation:
        p, q = held_out or fitted
        beyond = float(p.weights @ (p.values > q.values.max() + SOLVED_ROUNDING))
        if held_out is None:
            return cls(beyond, (p.size, q.size))
        size = weighted_size(fitted[1], highest_log_ratio(*fitted))
        return cls(beyond, (p.size, q.size), size, _auc(fitted, held_out))


def weighted_size(q: Table, cap: float = math.inf) -> float:
    """Return the effective size of rows weighted by the exponentials of their capped scores."""
    return effective_size(softmax(q.values.clip(None, cap), q.weights)[0], q.counts)


def highest_log_ratio(p: Table, q: Table) -> float:
    """Return a cap on the scores, from the ratios of both samples' shares above each of them.

    A logistic loss hardly minds one far denominator row with an enormous ratio.
    """
    p, q = p.draw(DRAWN_ROWS), q.draw(DRAWN_ROWS)
    limits = q.values - SOLVED_ROUNDING
    ratios = _share_above(p, limits) / _share_above(q, limits)
    return math.log(HEADROOM * ratios.max(initial=1))


def _auc(fitted: Sequence[Table], held_out: Sequence[Table]) -> float:
    """Return the chance that a numerator row outscores a denominator row.

    Equal rows are a tie. Held out, each would lean towards the other's sample, and so lose. That
    lean also decides where the slopes are near 0, and so the result is at least a half.
    """
    p, q = held_out
    wins = q.weights @ _share_above(p, q.values + SOLVED_ROUNDING)
    p, q = fitted
    above = (_share_above(p, q.values + sign * SOLVED_ROUNDING) for sign in (-1, 1))
    return float(np.clip(wins + q.weights @ np.subtract(*above) / 2, 0.5, 1))


def _share_above(table: Table, limits: Floats) -> Floats:
    order = np.argsort(table.values)
    above = np.append(table.weights[order][::-1].cumsum()[::-1], 0)
    return np.asarray(above[table.values[order].searchsorted(limits, "right")])
