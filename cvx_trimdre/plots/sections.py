"""A fitted model's part of a report."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..reporting.page import Plot, Section
from ..weighting.model import FittedModel
from .axes import MAX_LABELS
from .fits import plot_balance, plot_log_ratios

#: A histogram is as tall as this many rows of labels.
HISTOGRAM_ROWS = 9


def model_section(model: FittedModel) -> Section:
    """Return the summary and the plots that go with it."""
    plots = [
        Plot(
            "How far the samples differ, before and after weighting. The grey band is balanced.",
            partial(plot_balance, model),
            min(len(model.summary.balance) + 2, MAX_LABELS),
        ),
        Plot(
            "The rows' log ratios. The more the samples overlap, the more even the weights.",
            partial(plot_log_ratios, model),
            HISTOGRAM_ROWS,
        ),
    ]
    first, *others = model.summary.document()
    return Section("The weights", [first, _range_of_weights(model), *others], plots)


def _range_of_weights(model: FittedModel) -> str:
    assert model.rows is not None
    weights = model.rows.denominator_weights[model.rows.denominator_weights > 0]
    low, median, high = np.quantile(weights, [0, 0.5, 1])
    return (
        f"The weights of the rows kept range from {low:.3g} to {high:,.2f}, with a median of "
        f"{median:.3g}.\nThe heaviest row carries {high / weights.sum():.2%} of all the weight."
    )
