"""The record of a fitted model, which estimators, files, plots and answers all take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.arrays import Floats, Mask
from ..data.threads import blas_threads_released, is_tall
from ..data.weights import normalised
from ..penalties import Penalty
from ..solution import Solution
from ..tables.encoding import Encoding
from ..tables.samples import Samples
from .diagnostics.distributions import Histogram, distributions
from .diagnostics.summarise import summarise
from .diagnostics.summary import Summary
from .features.polynomials import Products
from .fit import Fit
from .plan import Plan
from .ratios import PaperRatio, ScreenedRatio
from .robust import fit_robust
from .settings import RobustSettings, TrimmedSettings


@dataclass(frozen=True, eq=False)
class Optimum:
    """The figures of a `Solution` that need none of its rows."""

    delta: Floats
    threshold: float
    log_normalizer: float
    objective: float
    lower_bound: float
    dual_residual: float
    converged: bool
    solver: str
    lam: float


class FittedRows(NamedTuple):
    """The results with an entry for each row. A pair has the numerator's first."""

    solution: Solution
    shares: Sequence[Floats]
    log_ratios: Sequence[Floats]
    outliers: Sequence[Mask]
    denominator_weights: Floats


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that a prediction or a summary depends on. A model from a file has no `rows`."""

    settings: RobustSettings | TrimmedSettings
    ratio: ScreenedRatio | PaperRatio
    penalty: Penalty | None
    threshold: float
    optimum: Optimum
    summary: Summary
    histograms: tuple[Histogram, ...] = ()
    rows: FittedRows | None = field(default=None, metadata={"saved": False})

    @classmethod
    def of(cls, settings: RobustSettings | TrimmedSettings, fit: Fit) -> FittedModel:
        solution, shares = fit.solution, list(map(normalised, fit.samples.weights))
        rows = FittedRows(solution, shares, fit.log_ratios, fit.outliers, fit.denominator_weights)
        optimum = Optimum(*(getattr(solution, x.name) for x in fields(Optimum)))
        distances, histograms = distributions(fit)
        summary = summarise(fit, distances)
        return cls(
            settings, fit.ratio, fit.penalty, fit.threshold, optimum, summary, histograms, rows
        )

    @classmethod
    def robust(cls, settings: RobustSettings, samples: Samples) -> FittedModel:
        """Fit the robust ratio. On tall tables, BLAS's threads would only hinder the blocks'."""
        n, m = sum(map(len, samples.values)), len(samples.encoding.names)
        in_blocks = is_tall(n, m) and settings.features in ("auto", "linear")
        with blas_threads_released() if in_blocks else nullcontext():
            return cls.of(settings, fit_robust(samples, settings)[0])

    @property
    def encoding(self) -> Encoding:
        return self.ratio.encoding

    @property
    def plan(self) -> Plan:
        terms = self.ratio.design.terms if isinstance(self.ratio, ScreenedRatio) else ()
        plan = Plan.of(self.summary.decisions, terms, self.summary.set_aside)
        return replace(plan, is_of_model=True)

    @property
    def max_weight(self) -> float:
        return getattr(self.settings, "max_weight", None) or math.inf

    @property
    def change_matrix(self) -> Floats | None:
        """Δ, if the features are quadratic."""
        features = self.ratio.features
        return features.change_matrix(self.ratio.coef) if isinstance(features, Products) else None

    @property
    def solution(self) -> Solution:
        """The last solve. Without the rows, its arrays with an entry for each are empty."""
        if self.rows is not None:
            return self.rows.solution
        ratio = self.ratio
        return Solution(
            slack=np.zeros(0),
            keep_weights=np.zeros(0),
            probabilities=np.zeros(0),
            trimmed=np.zeros(0, dtype=bool),
            centred_log_ratio=ratio.of_features if isinstance(ratio, PaperRatio) else None,
            **asdict(self.optimum),
        )

    def encode(self, name: str, table: Any) -> Floats:
        return self.settings.reading.encode(self.encoding, name, table)
