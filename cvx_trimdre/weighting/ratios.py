"""The two kinds of fitted ratio, as functions of encoded rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Floats
from ..solution import LogRatio, Solution
from ..tables.encoding import Encoding
from .design import Design
from .features.base import FeatureMap

#: A new row's ratio is at most this many times the largest in the fitted denominator.
HEADROOM = 2.0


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

    `linear_part` is what the terms add to the slopes of the columns before them.
    """

    design: Design
    delta: Floats
    log_normalizer: float
    low: float
    high: float
    linear_part: Floats | None = None

    def __call__(self, x: Floats) -> Floats:
        return self.unbounded(x).clip(self.low, self.high)

    def unbounded(self, x: Floats) -> Floats:
        return self.design.scores(x, self.delta) - self.log_normalizer

    @property
    def encoding(self) -> Encoding:
        return self.design.encoding

    @property
    def features(self) -> FeatureMap:
        return self.design.features

    @property
    def of_features(self) -> LogRatio:
        return LogRatio(self.delta, self.log_normalizer, np.zeros(len(self.delta)))

    @property
    def effects(self) -> Floats:
        """δ, with the terms' linear part counted towards the columns before them."""
        if self.linear_part is None:
            return self.delta
        return self.delta + np.pad(self.linear_part, (0, len(self.design.terms)))

    @property
    def coef(self) -> Floats:
        slopes = (self.effects / self.design.scale)[: len(self.features.names)]
        return self.features.in_input_units(slopes)

    @property
    def reason_texts(self) -> list[str]:
        return list(self.design.screen.describe(self.encoding))
