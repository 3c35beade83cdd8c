"""Plots of paths and of solvers' progress."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Floats
from ..data.validation import check_vector
from ..problem import Problem, check_coefficients, check_problem
from ..solution import Record, Solution
from ..solvers.automatic import solve
from ..solvers.path.solver import SolutionPath
from .axes import MAX_LEGEND, axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A solver's δ after each iteration, in order or by the seconds elapsed.
Iterates: TypeAlias = Iterable[ArrayLike] | Mapping[float, ArrayLike]

#: Gaps below this are rounding.
LEAST_GAP = 1e-12


def plot_path(path: SolutionPath, ax: Axes | None = None) -> Axes:
    """Draw each coefficient against λ. The ten largest are named.

    Parameters
    ----------
    path : SolutionPath
    ax : Axes, optional

    Returns
    -------
    Axes
    """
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
    solutions: Mapping[str, Solution | Iterates] | Iterable[Solution],
    ax: Axes | None = None,
    *,
    problem: Problem | None = None,
) -> Axes:
    """Draw the gap of several solvers on one problem, on log axes.

    The gap is each solver's best objective so far, less the best lower bound that any of them
    proved. A conic back end shows only where it ended.

    Parameters
    ----------
    solutions : mapping of names to solutions or iterates, or a sequence of solutions
        Iterates are a mapping from the seconds elapsed to δ, or a sequence of δ. With a sequence,
        every solver is drawn against its iterations, and otherwise against time.
    ax : matplotlib axes, optional
    problem : Problem, optional
        Needed for iterates. If no solution has a bound, it is solved for one.

    Returns
    -------
    Axes

    Raises
    ------
    ValueError
        If no solution has a bound, and there is no `problem`.
    TypeError
        If iterates come without a name, or without `problem`.
    """
    pairs = solutions.items() if isinstance(solutions, Mapping) else map(_named, solutions)
    runs = list(pairs)
    is_timed = all(isinstance(run, Solution | Mapping) for _, run in runs)
    curves = [(name, _progress(name, run, is_timed, problem)) for name, run in runs]
    bounds = (run.lower_bound for _, run in runs if isinstance(run, Solution))
    bound = max(bounds, default=-np.inf)
    if bound == -np.inf and problem is not None:
        bound = solve(problem).lower_bound
    if bound == -np.inf:
        raise ValueError("no solution has a lower bound to measure gaps from; add a certified one")
    ax = axes_or_new(ax)
    for name, points in curves:
        gaps = np.maximum(points[:, 1] - bound, LEAST_GAP)
        ax.plot(points[:, 0], gaps, marker="o", markevery=[-1], label=literal(name))
    ax.set(xscale="log", xlabel="seconds" if is_timed else "iterations")
    ax.set(yscale="log", ylabel="objective − best lower bound")
    ax.legend(fontsize="small")
    return ax


def _named(solution: Solution) -> tuple[str, Solution]:
    if not isinstance(solution, Solution):
        raise TypeError('iterates need a name, as in plot_convergence({"mine": iterates}, ...)')
    return solution.solver, solution


def _progress(
    name: str, run: Solution | Iterates, is_timed: bool, problem: Problem | None
) -> Floats:
    """Return rows of the seconds or the iteration, and the best objective by then."""
    if isinstance(run, Solution):
        last = Record(max(run.n_iter, 1), run.seconds, run.objective, run.lower_bound)
        records = [*(record for record in run.history if record.iteration), last]
        return np.array([(x.seconds if is_timed else x.iteration, x.objective) for x in records])
    if problem is None:
        raise TypeError(f"{name!r} is not a Solution; for iterates, pass their problem= as well")
    check_problem(problem)
    values = []
    for k, delta in enumerate(run.values() if isinstance(run, Mapping) else run):
        values.append(problem.objective(check_coefficients(problem, f"{name!r}[{k}]", delta)))
    if not values:
        raise ValueError(f"{name!r} has no iterates")
    places = np.arange(1.0, len(values) + 1)
    if isinstance(run, Mapping) and is_timed:
        places = check_vector(f"the seconds of {name!r}", list(run))
    return np.column_stack([places, np.fmin.accumulate(values)])
