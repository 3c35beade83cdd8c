"""A fitted model's part of a report."""

from __future__ import annotations

import math
from functools import partial

from ..reporting.page import Plot, Section
from ..weighting.model import FittedModel
from .axes import MAX_LABELS, PANELS_ACROSS
from .columns import MAX_PANELS, plot_distributions, plot_shape
from .fits import plot_balance, plot_log_ratios

#: A histogram, and a row of panels, are as tall as this many rows of labels.
HISTOGRAM_ROWS, PANEL_ROWS = 9, 7


def model_section(model: FittedModel) -> Section:
    """Return the summary and the plots that go with it."""
    n_columns = len(model.summary.balance)
    shaped = {name for term in model.summary.terms for name in term.columns}
    caption = "How far the samples differ, before and after weighting. The grey band is balanced."
    plots = [Plot(caption, partial(plot_balance, model), min(n_columns + 2, MAX_LABELS))]
    if model.histograms:
        caption = "Each column, before and after weighting. The solid line should follow the area."
        plots.append(Plot(caption, partial(plot_distributions, model), panel_rows(n_columns)))
    caption = "The rows' log ratios. The more the samples overlap, the more even the weights."
    plots.append(Plot(caption, partial(plot_log_ratios, model), HISTOGRAM_ROWS))
    if shaped and model.histograms:
        caption = "The log ratio along each column that has terms, with the others held still."
        plots.append(Plot(caption, partial(plot_shape, model), panel_rows(len(shaped))))
    return Section("The weights", model.summary.document(), plots)


def panel_rows(n_panels: int) -> int:
    """Return the height of so many panels as are shown, in rows of labels."""
    return PANEL_ROWS * math.ceil(min(n_panels, MAX_PANELS) / PANELS_ACROSS)
