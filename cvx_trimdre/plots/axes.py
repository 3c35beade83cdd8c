"""Axes and labels, as every plot needs them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: More labels than this would overlap.
MAX_LABELS, MAX_LEGEND = 25, 10
#: A grid has this many panels in a row, each of this width and height in inches.
PANELS_ACROSS, PANEL = 3, (2.9, 2.2)
#: A longer label would leave the plot no room.
MAX_LETTERS = 40


def label_matrix(ax: Axes, names: Sequence[str]) -> None:
    """Name a heat map's rows and columns, or number them if there are no names or too many."""
    if 0 < len(names) <= MAX_LABELS:
        labels = list(map(literal, names))
        ax.set_xticks(range(len(names)), labels, rotation=90, fontsize="small")
        ax.set_yticks(range(len(names)), labels, fontsize="small")
    else:
        ax.locator_params(integer=True)


def axes_or_new(ax: Axes | None) -> Axes:
    """Return the axes that were given, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def panels(count: int, ax: Axes | None) -> list[Axes]:
    """Return a grid of axes in the place of those that were given, or in a new figure."""
    across = min(count, PANELS_ACROSS)
    down = math.ceil(count / across)
    if ax is None:
        ax = axes_or_new(None)
        ax.figure.set(size_inches=(PANEL[0] * max(across, 1.5), PANEL[1] * down + 0.5))
    if count == 1:
        return [ax]
    figure, place = ax.figure, ax.get_subplotspec()
    if place is None:
        raise ValueError("several panels need an ax that is a subplot; or choose one of `columns`")
    ax.remove()
    grid = place.subgridspec(down, across)
    return [figure.add_subplot(grid[i]) for i in range(count)]


def literal(name: Any) -> str:
    """Return a name as one short line, which matplotlib neither reads as mathematics nor hides."""
    text = "".join(x if x.isprintable() else " " for x in str(name))
    if len(text) > MAX_LETTERS:  # Survey questions often differ only at their ends.
        text = f"{text[: MAX_LETTERS // 2]}…{text[-MAX_LETTERS // 2 :]}"
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
