"""A fit with all its rows, from which the summary and the answers are worked out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.sample import softmax
from ..data.arrays import Floats, Indices, Mask
from ..data.weights import normalised
from ..penalties import Penalty
from ..solution import Solution
from ..tables.samples import Samples
from .influence import Influence
from .prepared import Prepared
from .ratios import PaperRatio, ScreenedRatio
from .screening.screen import KEPT
from .separation import Separation


@dataclass(frozen=True)
class Fit:
    """Each sequence of arrays has the numerator's and then the denominator's, for every row."""

    samples: Samples
    solution: Solution
    ratio: PaperRatio | ScreenedRatio
    penalty: Penalty | None
    #: Each coefficient without shrinkage, times its feature's deviation.
    effects: Floats
    log_ratios: Sequence[Floats]
    #: Each row's reason to be an outlier, as a place in the ratio's `reason_texts`, or KEPT.
    reasons: Sequence[Indices]
    #: The log of the factor by which each denominator row's own weight is multiplied.
    log_weights: Floats
    threshold: float
    #: For a robust fit, the rows that it kept, and its decisions about them.
    prepared: Prepared | None = None
    #: None for margins, and where the log ratios themselves are to be judged.
    separation: Separation | None = None
    #: For a robust fit, the kept rows' influence on the weights, and the errors of `coef_`.
    influence: Influence | None = None
    std_errors: Callable[[], Floats] | None = None
    #: What the terms' best straight line adds to the effects before theirs.
    linear_part: Sequence[float] = ()
    misfit: str | None = None
    #: Whether the weights stopped short of exact balance, to keep their effective size.
    relaxed: bool = False

    @property
    def imputed(self) -> list[int]:
        return self.prepared.imputed_columns if self.prepared else []

    @cached_property
    def outliers(self) -> list[Mask]:
        return [reasons != KEPT for reasons in self.reasons]

    @cached_property
    def kept_weights(self) -> list[Floats]:
        """The weights as given, and 0 for outliers."""
        pairs = zip(self.outliers, self.samples.weights, strict=True)
        return [np.where(outliers, 0.0, weights) for outliers, weights in pairs]

    @cached_property
    def denominator_weights(self) -> Floats:
        """Each row's own weight times its factor, with mean 1."""
        weights = normalised(self.kept_weights[1])
        kept = weights > 0
        weights[kept] = len(weights) * softmax(self.log_weights[kept], weights[kept])[0]
        return weights
