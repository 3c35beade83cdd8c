"""What an estimator's own method found, from which its attributes and its summary follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.sample import softmax
from ..data.arrays import Floats, Indices, Mask
from ..data.weights import normalised
from ..solution import Solution
from ..tables.samples import Samples
from .diagnostics.summary import SubgroupTerms
from .features.maps import FeatureMap
from .influence import Influence
from .screening.screen import KEPT


@dataclass(frozen=True)
class Fit:
    """Each sequence of arrays has the numerator's and then the denominator's, for every row."""

    samples: Samples
    solution: Solution
    features: FeatureMap
    #: The coefficients of the features, and each times its feature's deviation.
    delta: Floats
    effects: Floats
    log_ratios: Sequence[Floats]
    #: Each row's reason to be an outlier, as a place in `reason_texts`, or KEPT.
    reasons: Sequence[Indices]
    reason_texts: Sequence[str]
    #: Whether rows were set aside because the other sample lacks them, and not just trimmed.
    screened: bool = False
    subgroups: Sequence[SubgroupTerms] = ()
    #: For each of the subgroups' terms, an input column behind it and its effect.
    term_effects: Sequence[tuple[int, float]] = ()
    #: The kept rows' log ratios under fits without them, where those were made.
    held_out: Sequence[Floats] | None = None
    #: For an untrimmed fit: the kept rows' influence, and the coefficients' standard errors.
    influence: Influence | None = None
    std_errors: Floats | None = None

    @property
    def outliers(self) -> list[Mask]:
        return [reasons != KEPT for reasons in self.reasons]

    @property
    def kept_weights(self) -> list[Floats]:
        """The weights as given, and 0 for outliers."""
        pairs = zip(self.outliers, self.samples.weights, strict=True)
        return [np.where(outliers, 0.0, weights) for outliers, weights in pairs]

    def denominator_weights(self) -> Floats:
        """Return each row's own weight times its ratio, with mean 1."""
        weights = normalised(self.kept_weights[1])
        kept = weights > 0
        weights[kept] = len(weights) * softmax(self.log_ratios[1][kept], weights[kept])[0]
        return weights
