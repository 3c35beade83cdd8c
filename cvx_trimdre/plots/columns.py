"""Plots with a panel for each column. They need no rows, and so work on a loaded model."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.arrays import Floats
from ..reporting.documents import listed
from .axes import literal, panels
from .fits import record_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..tables.columns import Column
    from ..weighting.model import FittedModel
    from .fits import Fitted

#: More panels, or more levels in one, would be too small to read.
MAX_PANELS, MAX_LEVELS = 12, 8
#: The points of a curve, and the share of the rows that lies beyond each of its ends.
POINTS, BEYOND = 200, 0.01
#: A product is shown at these quantiles of the other column, or at as many of its levels.
PARTNER_QUANTILES = (0.1, 0.5, 0.9)
SAMPLE_STYLES: dict[str, dict[str, Any]] = {
    "numerator": {"color": "C1", "fill": True, "alpha": 0.35, "linewidth": 0},
    "denominator": {"color": "0.45", "fill": False, "linestyle": ":"},
    "weighted": {"color": "C0", "fill": False, "linewidth": 1.5},
}


def plot_distributions(
    estimator: Fitted, ax: Axes | None = None, *, columns: Sequence[str] | None = None
) -> list[Axes]:
    """Draw each column in the numerator, and in the denominator before and after weighting.

    Parameters
    ----------
    estimator : fitted estimator
    ax : Axes, optional
        The panels take its place.
    columns : sequence of str, optional
        The default is all, or the 12 that are furthest apart after weighting.

    Returns
    -------
    list of Axes

    Raises
    ------
    ValueError
        If the model has no such column, or knows only means.
    """
    model = _with_distributions(estimator)
    balance, histograms = model.summary.balance, {x.column: x for x in model.histograms}
    known = [j for j, x in enumerate(balance) if x.levels or j in histograms]
    furthest = sorted(known, key=lambda j: -(balance[j].distance or 0))[:MAX_PANELS]
    chosen = _chosen(model, columns, known, sorted(furthest))
    axes = panels(len(chosen), ax)
    for j, own in zip(chosen, axes, strict=True):
        column = model.encoding.columns[j]
        if j in histograms:
            draw_histogram(own, column, histograms[j].edges, histograms[j].shares)
        else:
            shares = np.array([[x.numerator, x.denominator, x.weighted] for x in balance[j].levels])
            draw_levels(own, column.levels, np.nan_to_num(shares.T.astype(float)))
        own.set_title(literal(column.name), fontsize="medium")
    axes[0].legend(fontsize="x-small")
    return axes


def draw_histogram(ax: Axes, column: Column, edges: Floats, shares: Floats) -> None:
    """Draw a row of shares for each sample, in the order of SAMPLE_STYLES."""
    for own, (label, style) in zip(shares, SAMPLE_STYLES.items(), strict=False):
        ax.stairs(own, edges, label=label, **style)
    _label_values(ax, column)
    ax.set_yticks([])


def draw_levels(
    ax: Axes, levels: Sequence[Any], shares: Floats, interest: Floats | None = None
) -> None:
    """Draw the shares of the levels of most `interest`, or the commonest, like `draw_histogram`."""
    interest = shares.max(axis=0) if interest is None else interest
    shown = np.sort(np.argsort(-interest, kind="stable")[:MAX_LEVELS])
    for own, (label, style) in zip(shares, SAMPLE_STYLES.items(), strict=False):
        ax.barh(range(len(shown)), own[shown], label=label, edgecolor=style["color"], **style)
    ax.set_yticks(range(len(shown)), [literal(levels[i]) for i in shown], fontsize="small")
    ax.invert_yaxis()


def plot_shape(
    estimator: Fitted, ax: Axes | None = None, *, columns: Sequence[str] | None = None
) -> list[Axes]:
    """Draw the fitted log ratio along each column that has terms, with the others at their medians.

    A category is at its commonest level. Where the column is in a product, there is a curve for
    each of three values of its partner in the strongest one.

    Parameters
    ----------
    estimator, ax
        As in `plot_distributions`.
    columns : sequence of str, optional
        The default is up to 12 that have terms, or if there are no terms, the first 12.

    Returns
    -------
    list of Axes

    Raises
    ------
    ValueError
        If the model has no such column, or knows only means.
    """
    model = _with_distributions(estimator)
    names = [column.name for column in model.encoding.columns]
    terms = sorted(model.summary.terms, key=lambda term: -abs(term.per_deviation))
    products = [[names.index(name) for name in term.columns] for term in terms]
    shaped = list(dict.fromkeys(chain.from_iterable(products))) or list(range(len(names)))
    chosen = _chosen(model, columns, range(len(names)), shaped[:MAX_PANELS])
    typical = np.array([_values(model, j, [0.5])[0] for j in range(len(names))])
    axes = panels(len(chosen), ax)
    for j, own in zip(chosen, axes, strict=True):
        partners = (k for product in products if j in product for k in product if k != j)
        _draw_shape(own, model, typical, j, next(partners, None))
    axes[0].set_ylabel("log ratio")
    return axes


def _draw_shape(ax: Axes, model: FittedModel, typical: Floats, j: int, partner: int | None) -> None:
    column = model.encoding.columns[j]
    is_category = column.kind == "category"
    grid = _values(model, j, np.linspace(BEYOND, 1 - BEYOND, MAX_LEVELS if is_category else POINTS))
    rows = np.tile(typical, (len(grid), 1))
    rows[:, j] = grid
    x, style = (np.arange(len(grid)), "o") if is_category else (grid, "-")
    if partner is None:
        ax.plot(x, model.ratio(rows), style)
    else:
        other = model.encoding.columns[partner]
        for value in np.unique(_values(model, partner, PARTNER_QUANTILES)):
            rows[:, partner] = value
            label = other.levels[int(value)] if other.levels else other.format(value)
            ax.plot(x, model.ratio(rows), style, label=literal(label))
        ax.legend(title=literal(other.name), fontsize="x-small", title_fontsize="x-small")
    if is_category:
        ax.set_xticks(x, [literal(column.levels[int(i)]) for i in grid], rotation=30, ha="right")
    _label_values(ax, column)
    ax.axhline(0, color="0.85", linewidth=1, zorder=0)
    ax.set_title(literal(column.name), fontsize="medium")


def _values(model: FittedModel, j: int, shares: Any) -> Floats:
    """Return a number's quantiles, or as many of a category's commonest levels."""
    balance = model.summary.balance[j]
    if balance.levels:
        order = np.argsort([-(level.numerator or 0) for level in balance.levels], kind="stable")
        return order[: len(shares)].astype(float)
    for histogram in model.histograms:
        if histogram.column == j:
            return histogram.quantiles(np.array(shares))
    return np.full(len(shares), balance.numerator or 0.0)


def _with_distributions(estimator: Fitted) -> FittedModel:
    model = record_of(estimator)
    if model.summary.weight_range is None:
        raise ValueError("a model file of version 1 has no distributions to plot; fit it again")
    if not model.histograms and not model.encoding.categories:
        raise ValueError("only the columns' means are known, so there is no distribution to plot")
    return model


def _chosen(
    model: FittedModel, columns: Sequence[str] | None, known: Sequence[int], default: list[int]
) -> list[int]:
    if columns is None:
        return default
    places = {model.encoding.columns[j].name: j for j in known}
    names = [columns] if isinstance(columns, str) else list(map(str, columns))
    if unknown := [repr(name) for name in names if name not in places]:
        raise ValueError(f"the model has no column {listed(unknown)} to plot")
    return [places[name] for name in names]


def _label_values(ax: Axes, column: Column) -> None:
    if column.kind in ("date", "duration"):
        ax.xaxis.set_major_formatter(lambda value, _: column.format(value))
        ax.locator_params("x", nbins=2)
    ax.tick_params(labelsize="small")
