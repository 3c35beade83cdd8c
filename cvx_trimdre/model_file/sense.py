"""Whether a model that was read makes sense. A right checksum shows only that nothing changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from itertools import chain
from typing import Any

import numpy as np

from ..data.arrays import Floats
from ..weighting.features.kernels import Kernels
from ..weighting.model import FittedModel
from ..weighting.prediction import predict
from ..weighting.ratios import PaperRatio, ScreenedRatio
from ..weighting.settings import RobustSettings

FOR_EACH = "a vector does not have one finite number for each feature"


def check_sense(model: FittedModel) -> None:
    """Raise ValueError, or the error of a trial prediction, if the parts contradict each other."""
    for fault, is_sound in _conditions(model):
        if not is_sound:
            raise ValueError(fault)
    ratio, d = model.ratio, len(model.encoding.columns)
    with np.errstate(invalid="raise", divide="raise"):
        ratio(np.zeros((1, d)))
        if isinstance(ratio, ScreenedRatio):
            # Zeros may be out of range, and to judge that would import scipy.stats, which is slow.
            rows = np.array([np.zeros(d), np.full(d, np.nan)])
            predict(model, rows, present=np.array([False, True]))
    str(model.summary)


def _conditions(model: FittedModel) -> Iterator[tuple[str, Any]]:
    """Yield each fault, and whether the model is free of it."""
    ratio, summary, columns = model.ratio, model.summary, model.encoding.columns
    is_robust, d = isinstance(model.settings, RobustSettings), len(columns)
    yield "its ratio is the other estimator's", is_robust == isinstance(ratio, ScreenedRatio)
    yield "its weights have no type", model.settings.reading is not None
    yield "it has no columns", columns
    yield "two columns have one name", len({x.label for x in columns}) == d
    for x in columns:
        is_sound = bool(x.levels) == (x.kind == "category") and len(set(x.levels)) == len(x.levels)
        yield f"column {x.name!r} has wrong levels", is_sound
    yield "nu is no share", 0 < model.settings.nu <= 1
    yield "its cap on the weights is not over 1", model.max_weight > 1
    yield "a figure is NaN", not _has_nan((ratio, model.threshold, model.optimum))
    yield "its normalizer is infinite", np.isfinite(ratio.log_normalizer)
    yield "its features are of other columns", list(ratio.features.inputs) == model.encoding.names
    yield "its summary is of other columns", len(summary.balance) == d
    is_sound = all(x.column < d and x.shares.ndim == 2 for x in model.histograms)
    yield "a histogram is of no column", is_sound
    yield "its summary is of other features", len(summary.coefficients) == len(ratio.features.names)
    if isinstance(ratio.features, Kernels):
        yield "its bandwidth is out of range", 0 < ratio.features.bandwidth < np.inf
    if isinstance(ratio, PaperRatio):
        yield FOR_EACH, _are_numbers_for(ratio.features.names, ratio.delta, ratio.centre)
        return
    design, screen = ratio.design, ratio.design.screen
    yield FOR_EACH, _are_numbers_for(design.names, ratio.delta, ratio.effects, design.centre)
    yield FOR_EACH, _are_numbers_for(model.encoding.names, design.fills.means)
    yield FOR_EACH, design.scale.shape == ratio.delta.shape
    yield "the fences are of other columns", {screen.low.shape, screen.high.shape} == {(d,)}
    if ratio.bounds is not None:
        yield "the bounds are of other columns", ratio.bounds.shape == (2, d)
        yield "a range ends before it starts", np.all(ratio.bounds[0] <= ratio.bounds[1])
    for function in chain.from_iterable(term.factors for term in design.terms):
        yield "a term's knots are out of order", np.all(np.diff(function.knots) > 0)
        yield "a term is infinite", np.isfinite([*function.knots, *function.heights]).all()
    yield "a scale is not positive", np.all(design.scale > 0)
    regions = screen.regions + screen.leeway + screen.numerator_aside + screen.denominator_aside
    yield "a region is of no column", all(x.column < d for x in regions)
    ranges: list[Any] = [ratio, screen, *regions, *(x.region for x in design.subgroups)]
    for x in filter(None, ranges):
        yield "a range ends before it starts", np.all(x.low <= x.high)


def _are_numbers_for(items: Sequence[Any], *vectors: Floats) -> bool:
    return all(x.shape == (len(items),) and np.isfinite(x).all() for x in vectors)


def _has_nan(value: Any) -> bool:
    if is_dataclass(value):
        value = tuple(vars(value).values())
    if isinstance(value, tuple):
        return any(map(_has_nan, value))
    return isinstance(value, float | np.ndarray) and bool(np.isnan(value).any())
