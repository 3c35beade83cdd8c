"""Axes and labels, as every plot needs them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: More labels than this would overlap.
MAX_LABELS, MAX_LEGEND = 25, 10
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


def literal(name: Any) -> str:
    """Return a name as one short line, which matplotlib neither reads as mathematics nor hides."""
    text = "".join(x if x.isprintable() else " " for x in str(name))
    if len(text) > MAX_LETTERS:  # Survey questions often differ only at their ends.
        text = f"{text[: MAX_LETTERS // 2]}…{text[-MAX_LETTERS // 2 :]}"
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
