"""A fitted model's log ratios of new rows, and whether those are like the rows that it knows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Indices, Mask
from ..data.rounding import SOLVED_ROUNDING
from .diagnostics.overlap import MAX_UNCOVERED
from .diagnostics.summary import Summary
from .model import FittedModel
from .ratios import PaperRatio, ScreenedRatio
from .screening.screen import KEPT

#: Rows outside the fitted range count only if ordinary rows give so many this seldom. A table of
#: a few rows, or a model of a few, would otherwise be doubted by chance.
CHANCE = 1e-6
ADVICE = "Check that they have the units and levels of the fitted rows"


class Prediction(NamedTuple):
    """Each row's log ratio, finite for outliers too, and any reason to doubt them all."""

    log_ratios: Floats
    outliers: Mask
    doubt: str | None


def predict(model: FittedModel, x: Floats, present: Mask | None = None) -> Prediction:
    """Predict encoded rows. Only those that are `present` can raise a doubt."""
    ratio = model.ratio
    if isinstance(ratio, PaperRatio):
        return Prediction(ratio(x), np.zeros(len(x), dtype=bool), None)
    scores, reasons = ratio.unbounded(x), ratio.design.screen.reasons(x)
    judged = slice(None) if present is None else present
    doubt = _many_outliers(ratio, reasons[judged])
    doubt = doubt or _many_out_of_range(ratio, model.summary, scores[judged], reasons[judged])
    return Prediction(scores.clip(ratio.low, ratio.high), reasons != KEPT, doubt)


def _many_outliers(ratio: ScreenedRatio, reasons: Indices) -> str | None:
    outliers = reasons != KEPT
    if outliers.mean() <= MAX_UNCOVERED:
        return None
    commonest = ratio.reason_texts[np.bincount(reasons[outliers]).argmax()]
    return (
        f"{outliers.mean():.0%} of the rows are outliers to the model (most often: {commonest}), "
        f"and get a ratio of 0. {ADVICE}"
    )


def _many_out_of_range(
    ratio: ScreenedRatio, summary: Summary, scores: Floats, reasons: Indices
) -> str | None:
    sizes, outliers = (summary.numerator_rows, summary.denominator_rows), reasons != KEPT
    # A larger upper end may be the fit's cap, which its own rows can pass.
    high = ratio.high if ratio.high < np.log(sum(sizes)) else np.inf
    outside = (scores < ratio.low - SOLVED_ROUNDING) | (scores > high + SOLVED_ROUNDING)
    share = np.mean(outside | outliers)
    if share <= MAX_UNCOVERED:
        return None
    from scipy.stats import betabinom

    # The share of a distribution beyond both ends of n rows from it is about Beta(2, n).
    if betabinom.sf(np.sum(outside & ~outliers) - 1, len(scores), 2, min(sizes)) >= CHANCE:
        return None
    return (
        f"{share:.0%} of the rows are outside the model's range of log ratios, or are outliers. "
        f"{ADVICE}"
    )
