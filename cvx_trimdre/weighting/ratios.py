"""The two kinds of fitted ratio, as functions of encoded rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Floats, Indices
from ..solution import LogRatio, Solution
from ..tables.encoding import Encoding
from .design import Design
from .features.base import FeatureMap
from .screening.screen import KEPT

#: An outlier's log ratio lies this far beyond those of all ordinary rows.
OUTLIER_MARGIN = 1.0


@dataclass(frozen=True, eq=False)
class PaperRatio:
    """The paper's log ratio, ``δ·(f(x) − centre) − log_normalizer``. No new row is an outlier."""

    encoding: Encoding
    features: FeatureMap
    delta: Floats
    centre: Floats
    log_normalizer: float

    @classmethod
    def of(cls, encoding: Encoding, features: FeatureMap, solution: Solution) -> PaperRatio:
        line = solution.centred_log_ratio
        assert line is not None
        return cls(encoding, features, line.delta, line.centre, line.log_normalizer)

    def __call__(self, x: Floats) -> Floats:
        inputs = self.encoding.one_hot(x, dense=self.features.degree != 1)
        return self.of_features(self.features(inputs))

    @property
    def of_features(self) -> LogRatio:
        return LogRatio(self.delta, self.log_normalizer, self.centre)

    @property
    def coef(self) -> Floats:
        return self.delta.copy()

    @property
    def reason_texts(self) -> list[str]:
        return ["log ratio above the threshold"]


@dataclass(frozen=True, eq=False)
class ScreenedRatio:
    """A log ratio that is linear in the design's matrix, and held between `low` and `high`.

    `effects` are the coefficients without shrinkage, with the terms' linear part counted towards
    the columns before them. New rows are held to the `bounds`: a row of least and of most values.
    """

    design: Design
    delta: Floats
    log_normalizer: float
    low: float
    high: float
    effects: Floats
    bounds: Floats | None = None

    def __call__(self, x: Floats) -> Floats:
        return self.bounded(x, self.unbounded(x), self.design.screen.reasons(x))

    def unbounded(self, x: Floats) -> Floats:
        held = x if self.bounds is None else x.clip(*self.bounds)
        return self.design.scores(held, self.delta) - self.log_normalizer

    def bounded(self, x: Floats, scores: Floats, reasons: Indices) -> Floats:
        """Hold ordinary rows' scores in their range, and put outliers beyond its ends."""
        scores, rows = scores.clip(self.low, self.high), np.flatnonzero(reasons != KEPT)
        is_low = self.design.screen.like_denominators(x[rows], reasons[rows])
        scores[rows] = np.where(is_low, self.low - OUTLIER_MARGIN, self.high + OUTLIER_MARGIN)
        return scores

    @property
    def encoding(self) -> Encoding:
        return self.design.encoding

    @property
    def features(self) -> FeatureMap:
        return self.design.features

    @property
    def coef(self) -> Floats:
        slopes = (self.effects / self.design.scale)[: len(self.features.names)]
        return self.features.in_input_units(slopes)

    @property
    def reason_texts(self) -> list[str]:
        return list(self.design.screen.describe(self.encoding))
