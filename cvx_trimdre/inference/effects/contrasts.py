"""Each thing that can be estimated, as a weighted mean or as the difference of two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...data.arrays import Floats, Indices, Mask
from ...data.rounding import EPSILON
from ...data.weights import normalised
from ...tables.samples import SAMPLES, Samples
from ...weighting.diagnostics.summarise import count_set_aside
from ...weighting.diagnostics.summary import SetAside
from ...weighting.screening.screen import KEPT
from ...weighting.settings import RobustSettings
from ..arguments import InsufficientDataError
from .adjustment import Adjustment, adjust
from .study import Study

#: The features can fit a cluster exactly if a level has no other. Its residual is then nearly 0,
#: and this keeps it from being divided by nearly 0.
MAX_CLUSTER_LEVERAGE = 0.5
#: Setting rows aside moves the fences, which may set aside a few more. This many rounds settle it.
ROUNDS = 5


class Contrast(NamedTuple):
    """An estimate under one reading of the data, with each row's weight and influence on it.

    `adjustments` has the weighting of each side that was weighted.
    """

    estimate: float
    weights: Sequence[Floats]
    influences: Sequence[Floats]
    bias: float
    set_aside: tuple[SetAside, ...]
    adjustments: dict[int, Adjustment]

    @property
    def assumption(self) -> str | None:
        sentences = (x.assumption for x in self.adjustments.values() if x.assumption)
        return " ".join(dict.fromkeys(sentences)) or None


def for_the_numerator(study: Study, settings: RobustSettings) -> list[Contrast]:
    """Return the mean, or the effect on the treated, under each reading."""
    adjustments = adjust(study.samples, study.outcomes[1], settings)
    means = [_mean(study, adjustment) for adjustment in adjustments]
    return [_effect(study, mean) for mean in means] if 0 in study.outcomes else means


def for_some_rows(
    study: Study, settings: RobustSettings, members: Mask, weights: Floats
) -> list[Contrast]:
    """Return the mean in a group that only the denominator marks, given the weights of all rows.

    It is a ratio of two weighted means, whose error is that of the mean of its linear part.
    """
    y, own = study.outcomes[1], normalised(weights * members)
    mean = float(own @ y)
    linear_part = members * (y - mean) / (normalised(weights) @ members)
    counts, contrasts = study.sampling.counts[1].clip(1), []
    for adjustment in adjust(study.samples, linear_part, settings):
        part = _mean(study, adjustment)
        # A row has more leverage on its group's mean than on that of all rows.
        enlarged = part.influences[1] * (1 - part.weights[1] / counts) / (1 - own / counts)
        part = part._replace(
            weights=(part.weights[0], own), influences=(part.influences[0], enlarged)
        )
        contrasts.append(part._replace(estimate=mean + part.estimate))
    return contrasts


def for_everyone(study: Study, settings: RobustSettings) -> list[Contrast]:
    """Return the effect on both samples together, to which each of them is weighted.

    Rows that either weighting sets aside are left out of both, which must stand for one set.
    """
    samples, n_p = study.samples, len(study.outcomes[0])
    values, weights = np.vstack(samples.values), np.concatenate(samples.weights)
    set_aside: list[SetAside] = []
    further: list[Contrast] = []
    for _ in range(ROUNDS):
        own = np.split(weights, [n_p])
        treated, controls = (_to_both(study, settings, side, values, own) for side in (0, 1))
        further = further or [
            _difference(
                study, treated[min(k, len(treated) - 1)], controls[min(k, len(controls) - 1)]
            )
            for k in range(1, max(len(treated), len(controls)))
        ]
        for main in (treated[0], controls[0]):
            reasons = np.split(np.where(main.weights[0] > 0, KEPT, main.fit.reasons[0]), [n_p])
            set_aside += count_set_aside(reasons, main.fit.ratio.reason_texts, own)
            weights = weights * (main.weights[0] > 0)
            own = np.split(weights, [n_p])
        if np.array_equal(treated[0].weights[0] > 0, controls[0].weights[0] > 0):
            merged = _merged(set_aside)
            both = _stating(treated[0], 0, merged), _stating(controls[0], 1, merged)
            return [_difference(study, *both)._replace(set_aside=merged), *further]
    raise InsufficientDataError(
        "there is no honest interval for on='all': the samples overlap so little that ever more "
        "rows are set aside; restrict both to the range that they share"
    )


def _to_both(
    study: Study, settings: RobustSettings, side: int, values: Floats, weights: Sequence[Floats]
) -> list[Adjustment]:
    """Weight one sample to the rows of both."""
    samples = Samples(
        study.samples.encoding,
        [values, study.samples.values[side]],
        [np.concatenate(weights), weights[side]],
        study.samples.counted,
        clusters=(study.sampling.units_if_clustered, study.samples.clusters[side]),
        seam=len(weights[0]),
    )
    try:
        return adjust(samples, study.outcomes[side], settings)
    except ValueError as error:
        roles = f"the {SAMPLES[side]} is the denominator, and both samples are the numerator"
        error.args = (f"{error} (for on='all', here {roles})",)
        raise


def _stating(adjustment: Adjustment, side: int, set_aside: Sequence[SetAside]) -> Adjustment:
    """Let a fit's summary name the rows of both samples that were left out, before it or by it."""
    counts = {x.reason: (x.numerator, x.denominator) for x in set_aside}
    own = tuple(SetAside(reason, sum(rows), rows[side]) for reason, rows in counts.items())
    summary = replace(adjustment.record.summary, set_aside=own)
    return replace(adjustment, record=replace(adjustment.record, summary=summary))


def _mean(study: Study, adjustment: Adjustment) -> Contrast:
    influences = adjustment.influences[0], _weighted_rows_influences(study, adjustment, 1)
    return Contrast(
        adjustment.mean,
        adjustment.weights,
        influences,
        adjustment.bias,
        adjustment.set_aside,
        {1: adjustment},
    )


def _effect(study: Study, mean: Contrast) -> Contrast:
    """Take the denominator's weighted mean from the numerator's own."""
    y, weights = study.outcomes[0], mean.weights[0]
    own = float(weights @ y)
    moves = weights * (y - own) / (1 - weights / study.sampling.counts[0].clip(1))
    influences = moves - mean.influences[0], -mean.influences[1]
    return mean._replace(estimate=own - mean.estimate, influences=influences, bias=-mean.bias)


def _difference(study: Study, treated: Adjustment, controls: Adjustment) -> Contrast:
    """A row moves the target of both means, and its own sample's mean as a weighted row too."""
    p, q = np.split(treated.influences[0] - controls.influences[0], [len(study.outcomes[0])])
    p += _weighted_rows_influences(study, treated, 0)
    q -= _weighted_rows_influences(study, controls, 1)
    weights, bias = (treated.weights[1], controls.weights[1]), treated.bias - controls.bias
    return Contrast(
        treated.mean - controls.mean, weights, (p, q), bias, (), {0: treated, 1: controls}
    )


def _weighted_rows_influences(study: Study, adjustment: Adjustment, side: int) -> Floats:
    """Return their influences, enlarged by the leverage of their clusters in place of their own.

    The features fit a cluster better than any one of its rows, most of all those that it has in
    common, and so its residuals are too small.
    """
    codes, influence = study.sampling.clusters.codes[side], adjustment.fit.influence
    if codes is None:
        return adjustment.influences[1]
    assert influence is not None
    rows, kept = influence.denominator, adjustment.fit.kept_weights[1] > 0
    places: Indices = np.unique(codes[kept], return_inverse=True)[1]
    shares = np.bincount(places, rows.weights).clip(EPSILON, 1 - EPSILON)
    averaging = sparse.csr_array((rows.weights / shares[places], (places, np.arange(len(places)))))
    means = rows._replace(features=averaging @ rows.features)
    leverage = (shares * means.distances(influence.inverse) / (1 - shares)).clip(
        0, MAX_CLUSTER_LEVERAGE
    )
    factors = np.ones(len(codes))
    factors[kept] = (1 - influence.leverage).clip(0) / (1 - rows.shares) / (1 - leverage[places])
    return adjustment.influences[1] * factors


def _merged(records: Iterable[SetAside]) -> tuple[SetAside, ...]:
    totals: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
    for record in records:
        totals[record.reason] += (record.numerator, record.denominator)
    return tuple(SetAside(reason, int(p), int(q)) for reason, (p, q) in totals.items())
