"""The numerator's rows that were set aside though they join its ordinary ones.

They may be corrupt, or an honest tail that the denominator seldom reaches. If they are honest, the
mean must count them, and only a straight line can say what their outcomes would be.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.weights import normalised
from ...penalties import SquaredL2
from ...tables.table import moments, pooled, zero_for_missing
from ...weighting.influence import LEAST_RIDGE, Influence
from ...weighting.screened import ScreenedSamples


class Tail(NamedTuple):
    """What counting a tail adds to the mean, and to the influence of every row of each sample."""

    n_rows: int
    weights: Floats
    shift: float
    influences: Sequence[Floats]

    @classmethod
    def of(cls, screened: ScreenedSamples, pi: Floats, y: Floats) -> Tail | None:
        """Find the tail, given the kept denominator rows' weights and outcomes."""
        samples, encoding = screened.samples, screened.samples.encoding
        x, given = samples.values[0], samples.weights[0]
        in_tail = (
            ~screened.kept[0] & (given > 0) & ~np.isin(screened.reasons[0], encoding.categories)
        )
        for region in screened.screening.detached:
            in_tail &= ~region.holds(x)
        if samples.exact or not in_tail.any():
            return None

        q, a = screened.tables[1], normalised(given * screened.kept[0])
        weights = normalised(given * (screened.kept[0] | in_tail))
        f_p, f_q = _numbers(screened, in_tail, pi)
        capped = np.zeros(len(q), dtype=bool)
        line = Influence.of((q, q), (f_q, f_q), pi, capped, SquaredL2(LEAST_RIDGE))
        slopes, residuals = line.regression(y)
        predicted, distance = f_p @ slopes, (weights - a) @ f_p
        of_p = weights * (predicted - weights @ predicted) - a * (predicted - a @ predicted)
        of_q = np.zeros(len(samples.values[1]))
        of_q[screened.kept[1]] = (
            pi * residuals * line.denominator.deviations(line.inverse @ distance)
        )
        return cls(int(in_tail.sum()), weights, float(distance @ slopes), (of_p, of_q))


def _numbers(screened: ScreenedSamples, in_tail: Mask, pi: Floats) -> tuple[Floats, Floats]:
    """Return the standardised numbers of every numerator row and of the kept denominator rows."""
    screen, encoding, x = (
        screened.design.screen,
        screened.samples.encoding,
        screened.samples.values[0],
    )
    tails = {region for region in screen.regions if region.is_tail}
    p = np.where(in_tail[:, None], x, screen.values(x, tails))
    q = screen.values(screened.tables[1].values, tails)
    p, q = (np.delete(values, encoding.categories, axis=1) for values in (p, q))
    own = moments(q, pi)
    centre, scale = pooled(own, own)
    return zero_for_missing((p - centre) / scale), zero_for_missing((q - centre) / scale)
