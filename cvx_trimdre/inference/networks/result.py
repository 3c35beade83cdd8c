"""The answer of `compare_networks`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data.arrays import Floats, Mask
from ...plots import plot_change_matrix
from ...plots.axes import MAX_LABELS, label_matrix
from ...reporting.documents import Document, Grid, shortened
from ...reporting.names import SampleNames
from ...reporting.page import Plot, Section
from ...weighting.diagnostics.summary import set_aside_table
from ...weighting.plan import SetAside
from ..result import Result, format_p, format_share, is_significant

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class NetworkComparison(Result):
    """The edges that differ between two networks. Print it, or show it in a notebook.

    Attributes
    ----------
    names : tuple of str
        The d columns.
    level : float
    change_matrix, std_errors : ndarrays of shape (d, d)
        The symmetric Δ in the input's units, such that the log ratio is ``−Σ_{i ≤ j} Δ_ij·x_i·x_j``
        plus linear terms. For Gaussians it is the numerator's precision matrix
        less the denominator's, halved on the diagonal. That is NaN for a column of two values.
    p_values : ndarray of shape (d, d)
        Adjusted for the number of edges. The diagonal is no edge, and has 1.
    centred : tuple of str
        The columns that were centred in each sample apart, because the means were far apart.
    set_aside : tuple of records
    numerator_rows, denominator_rows : int
    sample_names : pair of str or None
    """

    names: tuple[str, ...]
    level: float
    change_matrix: Floats
    std_errors: Floats
    p_values: Floats
    centred: tuple[str, ...]
    set_aside: tuple[SetAside, ...]
    numerator_rows: int
    denominator_rows: int
    sample_names: SampleNames | None

    @property
    def changed(self) -> Mask:
        """Which edges changed, as a symmetric d × d array."""
        return np.asarray(is_significant(self.p_values, self.level))

    def to_dict(self) -> dict[str, Any]:
        return self._plain() | {"changed": self.changed.tolist()}

    def document(self) -> Document:
        parts: list[str | Grid] = []
        if self.set_aside:
            parts += ["These rows were left out.", set_aside_table(self.set_aside)]
        edges, d = np.argwhere(np.triu(self.changed)).tolist(), len(self.names)
        parts.append(
            f"{len(edges):,} of {d * (d - 1) // 2:,} edges changed between {self.numerator_rows:,} "
            f"rows of the numerator and {self.denominator_rows:,} rows of the denominator.\n"
            f"The chance of any false edge is at most {format_share(1 - self.level)}."
        )
        if self.centred:
            parts.append(
                f"The means lie far apart, so {len(self.centred):,} of {d:,} columns were centred "
                "in each sample.\nThat can give false edges, unless the data are Gaussian or were "
                "merely translated."
            )
        if edges:
            rows = [(self._cells(i, j), -float(self.p_values[i, j])) for i, j in edges]
            rows.sort(key=lambda row: -row[1])
            parts.append(shortened(["edge", "change", "std error", "p-value"], rows))
            parts.append("A positive change: the two rise together less in the numerator.")
        return parts

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the edges' changes as a heat map, and outline those that changed."""
        edges = self.change_matrix.copy()
        np.fill_diagonal(edges, 0)
        ax = plot_change_matrix(edges, ax, truth=self.changed)
        label_matrix(ax, self.names)
        return ax

    def section(self) -> Section:
        plot = Plot("The change in each edge.", self.plot, MAX_LABELS)
        return Section("Findings", self.document(), [plot])

    def _cells(self, i: int, j: int) -> list[str]:
        figures = (f"{x[i, j]:.3g}" for x in (self.change_matrix, self.std_errors))
        return [f"{self.names[i]} – {self.names[j]}", *figures, format_p(self.p_values[i, j])]
