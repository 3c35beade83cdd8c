"""Plots of a fitted ratio."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Floats, Mask
from ..data.foreign import refuse_lazy
from ..data.validation import check_table
from .axes import MAX_LABELS, axes_or_new, label_matrix, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..estimators.base import DensityRatioEstimator
    from ..weighting.model import FittedModel

    Fitted: TypeAlias = DensityRatioEstimator | FittedModel

BINS = 50
#: The height of a row of ticks under a histogram, as a share of the axes.
TICK_HEIGHT = 0.033


def record_of(estimator: Any) -> FittedModel:
    """Return a fitted estimator's record, or the record that was given."""
    if callable(estimator.summary):
        estimator.summary()  # Raises if it is not fitted.
    record: FittedModel = getattr(estimator, "record_", estimator)
    return record


def plot_log_ratios(estimator: Fitted, ax: Axes | None = None) -> Axes:
    """Draw histograms of the log ratios of both samples' kept rows, and the threshold.

    Each row that was set aside is a tick below the axis, at its edge if it lies beyond. The label
    says how much of a sample is too far out for the histograms.

    Parameters
    ----------
    estimator : fitted estimator
    ax : Axes, optional

    Returns
    -------
    Axes

    Raises
    ------
    ValueError
        If the model was loaded from a file, which has no rows.
    """
    model = record_of(estimator)
    if (rows := model.rows) is None:
        raise ValueError("a loaded model has no rows to plot; fit it to the samples again")
    refuse_lazy("the estimator's log ratios", rows.log_ratios[0])
    ax = axes_or_new(ax)
    p, q = zip(rows.log_ratios, rows.outliers, rows.shares, strict=True)
    samples = {"denominator": q} | ({"numerator": p} if model.summary.numerator_rows else {})
    low, high = _shown_range([(x[w > 0], aside[w > 0]) for x, aside, w in samples.values()])
    high = max(high, model.threshold)
    for row, (name, (scores, aside, shares)) in enumerate(samples.items()):
        kept = np.where(aside, 0.0, shares)
        if beyond := kept @ ((scores < low) | (scores > high)):
            name += f" ({beyond:.2%} beyond the axis)"
        edges = np.linspace(low, high, BINS + 1).tolist()
        ax.hist(scores, edges, weights=kept, color=f"C{row}", alpha=0.55, label=name)
        if len(marked := scores[aside & (shares > 0)].clip(low, high)):
            ax.scatter(
                marked,
                np.full(len(marked), TICK_HEIGHT * (row + 0.7)),
                color=f"C{row}",
                marker="|",
                transform=ax.get_xaxis_transform(),
                label=f"{len(marked):,} set aside",
            )
    if "numerator" in samples:
        ax.axvline(model.threshold, color="black", linestyle="--", label="threshold")
    top = ax.get_ylim()[1]
    ax.set(xlabel="log ratio", ylabel="share of rows", ylim=(-0.13 * top, 1.4 * top))
    ax.set_yticks([y for y in ax.get_yticks() if 0 <= y <= 1.4 * top])
    ax.legend(loc="upper left", fontsize="small", ncols=2)
    return ax


def _shown_range(samples: list[tuple[Floats, Mask]]) -> tuple[float, float]:
    """Return the range of all the scores, but at most twice that of nearly all kept ones."""
    kept = np.concatenate([scores[~aside] for scores, aside in samples])
    everything = np.concatenate([scores for scores, _ in samples])
    low, high = np.quantile(kept, [0.005, 0.995])
    margin = (high - low) / 2 or 1.0
    low, high = max(everything.min(), low - margin), min(everything.max(), high + margin)
    return low - margin / BINS, high + margin / BINS


def plot_balance(estimator: Fitted, ax: Axes | None = None) -> Axes:
    """Draw the standardised differences before and after weighting, for up to 25 input columns.

    A category shows its largest. Where numerator rows were set aside, a third mark compares the
    weighted denominator with the whole numerator.

    Parameters
    ----------
    estimator : fitted estimator
    ax : Axes, optional

    Returns
    -------
    Axes

    Raises
    ------
    NotFittedError
    """
    from ..weighting.diagnostics.summary import BALANCED

    summary, ax = record_of(estimator).summary, axes_or_new(ax)
    columns = sorted(summary.balance, key=lambda b: max(abs(b.before), abs(b.after), abs(b.whole)))
    columns = columns[-MAX_LABELS:]
    before, after = [b.before for b in columns], [b.after for b in columns]
    rows = range(len(columns))
    ax.axvspan(-BALANCED, BALANCED, color="0.92")
    ax.hlines(rows, before, after, color="0.7", linewidth=1)
    ax.plot(before, rows, "o", markerfacecolor="white", label="before")
    ax.plot(after, rows, "o", label="after weighting")
    if summary.numerator_share_set_aside:
        label = f"after, if the {summary.numerator_share_set_aside:.1%}\nset aside are put back"
        ax.plot([b.whole for b in columns], rows, "x", label=label)
    ax.set_yticks(rows, [literal(b.name) for b in columns])
    ax.set(xlabel="numerator − denominator, in standard deviations")
    ax.legend(fontsize="small")
    return ax


def plot_change_matrix(
    change: Fitted | ArrayLike, ax: Axes | None = None, *, truth: ArrayLike | None = None
) -> Axes:
    """Draw Δ as a heat map.

    Parameters
    ----------
    change : estimator fitted with ``features="quadratic"``, or array-like of shape (d, d)
    ax : Axes, optional
    truth : array-like of shape (d, d), optional
        Its non-zero entries are outlined.

    Returns
    -------
    Axes

    Raises
    ------
    ValueError
        If the estimator has other features.
    """
    from matplotlib.patches import Rectangle

    names: Sequence[str] = []
    if hasattr(change, "summary"):
        model = record_of(change)
        if model.change_matrix is None:
            raise ValueError("the estimator has no change matrix; fit it with features='quadratic'")
        names, change = model.encoding.names, model.change_matrix
    matrix = check_table("change", change)
    ax, limit = axes_or_new(ax), float(np.abs(matrix).max()) or 1.0
    ax.figure.colorbar(ax.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit), ax=ax, label="Δ")
    label_matrix(ax, names)
    if truth is not None:
        for i, j in np.argwhere(check_table("truth", truth)):
            ax.add_patch(Rectangle((j - 0.5, i - 0.5), 1, 1, fill=False, linewidth=0.8))
    return ax
