"""A fitted model's log ratios of new rows, and whether those are like the rows that it knows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..data.arrays import Floats, Indices, Mask
from ..data.rounding import SOLVED_ROUNDING
from ..data.weights import normalised
from .balancing import capped_softmax
from .diagnostics.summarise import MAX_UNCOVERED
from .model import FittedModel
from .plan import without_codes
from .ratios import PaperRatio, ScreenedRatio
from .screening.fences import PADDING
from .screening.screen import KEPT
from .separation import HEADROOM
from .thresholds import ESTIMATE_ROWS, SIGNIFICANCE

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
    x = without_codes(x, model.encoding, model.summary.decisions)
    blocks = np.array_split(x, len(x) // ESTIMATE_ROWS + 1)  # Not all features are held at once.
    scores = np.concatenate([ratio.unbounded(rows) for rows in blocks])
    reasons = np.concatenate([ratio.design.screen.reasons(rows) for rows in blocks])
    judged = slice(None) if present is None else present
    doubt = _doubt(model, ratio, x[judged], scores[judged], reasons[judged])
    return Prediction(ratio.bounded(x, scores, reasons), reasons != KEPT, doubt)


def _doubt(
    model: FittedModel, ratio: ScreenedRatio, x: Floats, scores: Floats, reasons: Indices
) -> str | None:
    """Say so if many rows are outliers, or are outside the range of the fitted ones."""
    outside, outliers = scores < ratio.low - SOLVED_ROUNDING, reasons != KEPT
    if outliers.mean() > MAX_UNCOVERED:
        commonest = ratio.reason_texts[np.bincount(reasons[outliers]).argmax()]
        return (
            f"{outliers.mean():.0%} of the rows are outliers to the model (most often: "
            f"{commonest}), and get a ratio of 0. {ADVICE}"
        )
    sizes = model.summary.numerator_rows, model.summary.denominator_rows
    if ratio.high < math.log(min(sum(sizes), model.max_weight) / HEADROOM):  # Else it is a cap.
        outside |= scores > ratio.high + SOLVED_ROUNDING
    # A held value, or a term beyond the fitted values, is constant, so the log ratio hides those.
    held = {j for term in ratio.design.terms for j in term.columns}
    ranges = [own for own in model.histograms if ratio.bounds is not None or own.column in held]
    for own in ranges:
        values = x[:, own.column]
        rounding = PADDING * np.abs(values)  # As of a value in single precision, printed.
        outside |= (values + rounding < own.least) | (values - rounding > own.most)
    ends = 2 * (1 + len(ranges))
    for region in (own for own in ratio.design.screen.leeway if not own.is_tail):  # New levels.
        outside |= region.holds(x)
        ends += ratio.encoding.columns[region.column].width
    share = np.mean(outside | outliers)
    if share <= MAX_UNCOVERED:
        return None
    from scipy.stats import betabinom

    # The share of a distribution beyond k ends of n rows from it is about Beta(k, n). A model
    # is applied again and again, and so chance must cast doubt far less often than in one fit.
    chance = betabinom.sf(np.sum(outside & ~outliers) - 1, len(scores), ends, min(sizes))
    if chance >= SIGNIFICANCE**2:
        return None
    return f"{share:.0%} of the rows are outside the model's range, or are outliers. {ADVICE}"


def weights_of(model: FittedModel, prediction: Prediction, own_weights: Floats) -> Floats:
    """Return new rows' weights as the fit's own are: with mean 1, and 0 for outliers."""
    kept = ~prediction.outliers & (own_weights > 0)
    cap = model.max_weight * float(normalised(own_weights) @ kept)
    if cap <= 1:
        raise ValueError("so many rows are outliers that the others' weights would exceed the cap")
    pi = capped_softmax(prediction.log_ratios[kept], normalised(own_weights[kept]), cap)[0]
    weights = np.zeros(len(kept))
    weights[kept] = len(kept) * pi
    return weights
