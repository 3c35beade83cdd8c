"""What every solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .data.arrays import Floats, Mask, Names, Rows
from .data.foreign import is_lazy
from .data.matrices.reading import read_rows
from .data.vectors import DeviceVector, for_reading


class Record(NamedTuple):
    """A solver's best objective and best proved lower bound, at one moment."""

    iteration: int
    seconds: float
    objective: float
    lower_bound: float


class LogRatio(NamedTuple):
    """``δ·(f − centre) − A``. About the problem's centre, both terms keep their digits."""

    delta: Floats
    log_normalizer: float
    centre: Floats
    input_names: Names = None

    def __call__(self, rows: Rows) -> Floats:
        if is_lazy(rows):
            from .data.matrices.lazy import checked_lazily, read_lazily

            array = checked_lazily(
                "rows", read_lazily("rows", rows, self.input_names, "the problem")
            )
            self._check_width(array.shape[1])
            lazy: Floats = array.map_blocks(self._of_partition, drop_axis=1, meta=np.empty(0))
            return lazy
        matrix = read_rows("rows", rows, self.input_names, "the problem").matrix
        self._check_width(matrix.shape[1])
        centred = matrix.shifted(self.centre) if self.centre.any() else matrix
        return centred.times(self.delta) - self.log_normalizer

    def _of_partition(self, rows: Floats) -> Floats:
        return self(rows) if len(rows) else np.empty(0)

    def _check_width(self, m: int) -> None:
        if m != len(self.delta):
            raise ValueError(
                f"rows has {m} columns and the problem has {len(self.delta)}; pass one row as [row]"
            )


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A point of problem (8), and the dual variables that bound its distance from the optimum.

    For rows in Dask, the results with an entry per row are lazy Dask arrays. For rows on a device,
    each is copied to the host when it is first read.

    Attributes
    ----------
    delta : ndarray of shape (m,)
        The coefficients, in the units of the input.
    threshold : float
        t, the least log ratio at or below which the numerator's rows have the weight ν.
    slack : ndarray of shape (n_p,)
        ε, how far each numerator row's log ratio lies below t.
    keep_weights : ndarray of shape (n_p,)
        The w of (9): between 0 and each row's share of the weight, summing to ν. The first half
        of the proof.
    probabilities : ndarray of shape (n_q,)
        π, a distribution on the denominator's rows. The second half of the proof.
    trimmed : boolean ndarray of shape (n_p,)
        The rows whose log ratio exceeds t, either clearly or with a w of 0: at most 1 − ν of the
        weight.
    log_normalizer : float
        A(δ).
    objective : float
        P(δ), with the sign of (8).
    lower_bound : float
        A value that w and π prove no δ can beat, or −inf.
    dual_residual : float
        How far w and π miss the dual constraints, relative to the terms summed.
    converged : bool
        Whether ``gap ≤ tol·max(1, |objective|)``.
    n_iter, seconds, solver
        What it took, and who found it.
    history : tuple of Record
        ``(iteration, seconds, objective, lower_bound)`` along the way.
    lam : float
        The penalty's strength, and 0 without a penalty.
    cone_point, cone_duals : ndarray or None
        For a penalty or constraints written in CVXPY, the rest of the proof: the x and y of
        `Problem.cone_program` that bound the penalty's conjugate.
    """

    delta: Floats
    threshold: float
    slack: Floats
    keep_weights: Floats
    probabilities: Floats
    trimmed: Mask
    log_normalizer: float
    objective: float
    lower_bound: float
    dual_residual: float
    converged: bool
    n_iter: int = 0
    seconds: float = 0.0
    solver: str = "certify"
    history: tuple[Record, ...] = ()
    lam: float = 0.0
    cone_point: Floats | None = None
    cone_duals: Floats | None = None
    centred_log_ratio: LogRatio | None = field(default=None, kw_only=True)

    def __getattribute__(self, name: str) -> Any:
        """Give arrays as read-only ones of NumPy. Those on a device stay there until then."""
        value = object.__getattribute__(self, name)
        if isinstance(value, DeviceVector) or (
            isinstance(value, np.ndarray) and value.flags.writeable
        ):
            object.__setattr__(self, name, value := for_reading(value))
        return value

    @property
    def gap(self) -> float:
        """``objective − lower_bound``: the most by which δ can miss the optimal value."""
        return self.objective - self.lower_bound

    def log_ratio(self, rows: Rows) -> Floats:
        """Return ``log r = δ·f − A(δ)`` for feature rows, in any form that `Problem` takes."""
        function = self.centred_log_ratio or LogRatio(
            self.delta, self.log_normalizer, 0 * self.delta
        )
        log_ratios = function(rows)
        return log_ratios if is_lazy(log_ratios) else np.asarray(log_ratios)

    def __repr__(self) -> str:
        trimmed = "some" if is_lazy(self.trimmed) else self.trimmed.sum()
        return (
            f"Solution(solver={self.solver!r}, converged={self.converged}, "
            f"objective={self.objective:.9g}, gap={self.gap:.1e}, "
            f"trimmed={trimmed} of {len(self.trimmed)}, "
            f"delta={np.array2string(self.delta, precision=4, threshold=8, max_line_width=200)})"
        )
