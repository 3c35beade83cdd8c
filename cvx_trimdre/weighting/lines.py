"""The coefficients from which a robust fit predicts: the classifier's, or else the weights' own."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Rows
from ..tables.encoding import Encoding
from ..tables.table import Table, extremes
from .balancing import Balanced
from .classifier import Classifier
from .design import Design
from .influence import Influence, Sensitivity
from .projection import Projection
from .ratios import ScreenedRatio
from .separation import largest_ratio
from .thresholds import DRAWN_ROWS

#: A new row's ratio is at most this many times the largest that the fitted rows bear out.
HEADROOM = 2.0


class Line(NamedTuple):
    """The log ratio ``delta·f − log_normalizer``, and both samples with that as their values.

    It is to be held under `high`, and new rows within the `bounds`. The `sensitivity` is that of
    the `unshrunk` coefficients.
    """

    delta: Floats
    log_normalizer: float
    scores: Sequence[Table]
    high: float
    bounds: Floats | None
    unshrunk: Floats
    sensitivity: Callable[[], Sensitivity]

    @classmethod
    def predicted(cls, classifier: Classifier, encoding: Encoding) -> Line:
        rows, fit = classifier.rows, classifier.shrunk
        constant, delta = fit.coefficients[0], fit.coefficients[1:]
        scores = rows.log_ratios(fit.log_odds)
        # A logistic loss hardly minds one far denominator row with an enormous ratio.
        high = math.log(HEADROOM * largest_ratio(*(x.draw(DRAWN_ROWS) for x in scores)))
        bounds = extremes(np.vstack([extremes(x.values) for x in rows.tables]))
        is_free = np.isnan(bounds[0]) | np.isin(np.arange(len(bounds.T)), encoding.categories)
        bounds[:, is_free] = [[-np.inf], [np.inf]]
        return cls(
            delta,
            float(rows.design.centre @ delta - constant),
            scores,
            min(high, max(float(x.values.max()) for x in scores)),
            bounds,
            classifier.unshrunk[0].coefficients[1:],
            classifier.sensitivity,
        )

    @classmethod
    def balancing(
        cls, balanced: Balanced, influence: Influence, tables: Sequence[Table], f_p: Rows
    ) -> Line:
        p, q = tables
        delta = np.zeros(f_p.shape[1])  # Terms that gave way keep a coefficient of 0.
        delta[: len(balanced.solution.delta)] = balanced.solution.delta
        p_scores = f_p @ delta - balanced.log_normalizer
        return cls(
            delta,
            balanced.log_normalizer,
            (replace(p, values=p_scores), replace(q, values=balanced.scores)),
            float(balanced.scores.max()) + math.log(HEADROOM),
            None,
            delta,
            partial(influence.sensitivity, delta),
        )

    def as_ratio(self, design: Design, cap: float, projection: Projection | None) -> ScreenedRatio:
        effects, high = self.unshrunk, min(self.high, math.log(cap))
        if projection is not None:
            effects = effects + np.pad(projection.linear_part, (0, len(design.terms)))
        low = min(high, *(float(x.values.min()) for x in self.scores))
        return ScreenedRatio(
            design, self.delta, self.log_normalizer, low, high, effects, self.bounds
        )
