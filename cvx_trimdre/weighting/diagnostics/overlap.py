"""Whether the denominator has rows wherever the numerator does. If not, no weights match them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betainc, betaln

from ...data.weights import normalised
from ...reporting.documents import listed
from ...tables.table import Table
from ..balancing import SLACK
from ..fit import Fit
from ..ratios import ScreenedRatio
from ..screening.screen import KEPT
from ..separation import Separation
from ..thresholds import FEW_ROWS, NEGLIGIBLE_SHARE, SIGNIFICANCE
from .summary import Balance

#: The share of numerator rows that may lie where the denominator has none.
MAX_UNCOVERED = 0.25


def overlap_message(
    fit: Fit,
    effective_rows: float,
    unweighted_rows: float,
    names: Sequence[str],
    means: Sequence[Balance],
) -> str | None:
    """Explain a lack of overlap, given the columns that move the log ratio most."""
    samples, columns = fit.samples, fit.samples.encoding.columns
    if samples.margins is not None:
        return _unmatched_margins(fit, effective_rows, names, means)
    pairs = zip(fit.log_ratios, fit.kept_weights, strict=True)
    separation = fit.separation or Separation.of(
        [Table.of(x, w, samples.counted) for x, w in pairs]
    )
    has_other_features = separation.effects is not None
    if has_other_features or (fit.influence is not None and fit.influence.shrunk):
        effective_rows = min(effective_rows, separation.matched_size)  # The weights do not match.
    aside = np.bincount(fit.reasons[0] - KEPT, normalised(samples.weights[0]))[1:]
    if isinstance(fit.ratio, ScreenedRatio) and aside.sum() > MAX_UNCOVERED:
        names = [
            c.name for c, x in zip(columns, aside, strict=False) if x > NEGLIGIBLE_SHARE
        ] or names
        finding = f"{aside.sum():.0%} of the numerator's rows lie where the denominator has none"
    elif _too_many(share := separation.beyond, *separation.sizes):
        finding = f"{share:.0%} of the numerator's rows lie where the denominator has none"
    elif effective_rows < min(FEW_ROWS, unweighted_rows / 10):
        finding = (
            f"only about {effective_rows:.0f} of the denominator's rows are like the numerator"
        )
    else:
        return None
    return (
        f"The samples barely overlap: in {listed(map(repr, names))}, {finding}, so no weights "
        "can match them. Leave out columns such as ids and dates, check that both samples code "
        "their values alike, or restrict the numerator to the range that the denominator covers."
    )


def _unmatched_margins(
    fit: Fit, effective_rows: float, names: Sequence[str], means: Sequence[Balance]
) -> str | None:
    """Explain margins that no weights can match, or only ones that rest on a few rows.

    Margins may disagree by their rounding. They are checked in the columns as they were given.
    """
    assert fit.influence is not None
    missed = max(abs(column.after) for column in means) > SLACK and not fit.influence.shrunk
    if not (missed or effective_rows < FEW_ROWS):
        return None
    return (
        f"The denominator barely overlaps with the margins of {listed(map(repr, names))}, so no "
        "weights can match them all. Check that they agree with each other and are in the "
        "denominator's units, or merge rare levels."
    )


def _too_many(share: float, n_p: float, n_q: float) -> bool:
    """Whether a share of the numerator is clearly over the limit, and more than chance gives."""
    if share <= MAX_UNCOVERED:
        return False
    rest = max(1 - share, 0) * n_p
    is_clear = betainc(share * n_p, rest + 1, MAX_UNCOVERED) < SIGNIFICANCE
    # That so many would head a random order of both samples.
    log_chance = betaln(n_p + 1, n_q) - betaln(rest + 1, n_q)
    return bool(is_clear and log_chance < math.log(SIGNIFICANCE))
