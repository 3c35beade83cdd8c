"""A fitted model's part of a report."""

from __future__ import annotations

from functools import partial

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
    return Section("The weights", model.summary.document(), plots)
