"""What every solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .data.arrays import Floats, Mask, Rows
from .data.rows import as_matrix
from .data.validation import Names


class Record(NamedTuple):
    """A solver's best objective and best proved lower bound, at one moment."""

    iteration: int
    seconds: float
    objective: float
    lower_bound: float


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A point of problem (8), and the dual variables that bound its distance from the optimum.

    Attributes
    ----------
    delta : ndarray of shape (m,)
        The coefficients, in the units of the input.
    threshold : float
        t, the ⌈ν·n_p⌉-th smallest log ratio of the numerator.
    slack : ndarray of shape (n_p,)
        ε, how far each numerator row's log ratio lies below t.
    keep_weights : ndarray of shape (n_p,)
        The w of (9): between 0 and 1/n_p, summing to ν. The first half of the proof.
    probabilities : ndarray of shape (n_q,)
        π, a distribution on the denominator's rows. The second half of the proof.
    trimmed : boolean ndarray of shape (n_p,)
        The rows whose log ratio exceeds t beyond rounding: at most (1 − ν)·n_p of them.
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
    #: The column names, the centre, and A(δ) about that centre, where it keeps its digits.
    _origin: tuple[Names, Floats, float] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                vars(self)[name] = view = value.view()
                view.flags.writeable = False

    @property
    def gap(self) -> float:
        """``objective − lower_bound``: the most by which δ can miss the optimal value."""
        return self.objective - self.lower_bound

    def log_ratio(self, rows: Rows) -> Floats:
        """Return ``log r = δ·f − A(δ)`` for feature rows, in any form that `Problem` takes."""
        names, centre, normalizer = self._origin or (None, 0 * self.delta, self.log_normalizer)
        matrix = as_matrix("rows", rows, names, "the problem")
        if matrix.shape[1] != len(self.delta):
            raise ValueError(
                f"rows has {matrix.shape[1]} columns and the problem has {len(self.delta)}; "
                "pass one row as [row]"
            )
        centred = matrix.shifted(centre) if centre.any() else matrix
        return centred.times(self.delta) - normalizer

    def __repr__(self) -> str:
        return (
            f"Solution(solver={self.solver!r}, converged={self.converged}, "
            f"objective={self.objective:.9g}, gap={self.gap:.1e}, "
            f"trimmed={self.trimmed.sum()} of {len(self.trimmed)}, "
            f"delta={np.array2string(self.delta, precision=4, threshold=8, max_line_width=200)})"
        )
