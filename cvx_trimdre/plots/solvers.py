"""Plots of paths and of solvers' progress."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Floats
from ..solution import Solution
from ..solvers.path.solver import SolutionPath
from .axes import MAX_LEGEND, axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Gaps below this are rounding.
LEAST_GAP = 1e-12


def plot_path(path: SolutionPath, ax: Axes | None = None) -> Axes:
    """Draw each coefficient against λ. The ten largest are named."""
    ax, lams, deltas = axes_or_new(ax), path.lams, path.deltas
    names = path.feature_names or [f"δ[{j}]" for j in range(deltas.shape[1])]
    sizes = np.abs(deltas).max(axis=0)
    order = np.argsort(-sizes, kind="stable")[: max(1, int(np.count_nonzero(sizes)))]
    ax.plot(lams, deltas[:, order[MAX_LEGEND:]], color="0.8", linewidth=0.7)
    lines = ax.plot(lams, deltas[:, order[:MAX_LEGEND]], marker=".", markersize=3)
    labels = [literal(names[j]) for j in order[:MAX_LEGEND]]
    if path.unbounded_at is not None:
        lines.append(ax.axvline(path.unbounded_at or lams[-1], color="black", linestyle=":"))
        labels.append("unbounded")
    ax.set(xscale="log" if lams.min() > 0 else "linear", xlabel="λ", ylabel="coefficient")
    ax.invert_xaxis()
    ax.legend(lines, labels, fontsize="small", ncols=2, loc="upper left")
    return ax


def plot_convergence(
    solutions: Mapping[str, Solution] | Iterable[Solution], ax: Axes | None = None
) -> Axes:
    """Draw gap against time for several solutions of one problem, on log axes.

    The gap is each solver's best objective so far, less the best lower bound that any of them
    proved. A conic back end shows only where it ended.
    """
    pairs = (
        solutions.items() if isinstance(solutions, Mapping) else ((s.solver, s) for s in solutions)
    )
    named = list(pairs)
    bound = max((solution.lower_bound for _, solution in named), default=-np.inf)
    if bound == -np.inf:
        raise ValueError("no solution has a lower bound to measure gaps from; add a certified one")
    ax = axes_or_new(ax)
    for name, solution in named:
        records = [(r.seconds, r.objective) for r in solution.history if r.iteration]
        points: Floats = np.array([*records, (solution.seconds, solution.objective)])
        gaps = np.maximum(points[:, 1] - bound, LEAST_GAP)
        ax.plot(points[:, 0], gaps, marker="o", markevery=[-1], label=literal(name))
    ax.set(xscale="log", yscale="log", xlabel="seconds", ylabel="objective − best lower bound")
    ax.legend(fontsize="small")
    return ax
