"""The errors that a solver raises in place of an unproved answer."""

from __future__ import annotations

from typing import Any

from .data.arrays import Floats
from .solution import Solution


class UnboundedProblemError(ValueError):
    """The objective falls without bound, so there is no optimum.

    Attributes
    ----------
    direction : ndarray of shape (m,)
        The proof: a d with ``-T(F_p d) + ν·max(F_q d) + g(d) < 0``. For a user's model, g(d)
        is the penalty's slope at infinity along d, and the constraints never end that ray.
    """

    def __init__(self, message: str, direction: Floats) -> None:
        super().__init__(message)
        self.direction = direction

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.direction)


class InfeasibleProblemError(ValueError):
    """No δ meets the constraints.

    Attributes
    ----------
    cone_duals : ndarray
        The proof: a y in the dual cone of `Problem.cone_program`, with ``Aᵀy = 0`` and ``b·y < 0``.
    """

    def __init__(self, message: str, cone_duals: Floats) -> None:
        super().__init__(message)
        self.cone_duals = cone_duals

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.cone_duals)


class ConvergenceError(RuntimeError):
    """A solver ended without a certificate.

    Attributes
    ----------
    solution : Solution
        The best that it found, with ``converged=False``.
    """

    def __init__(self, message: str, solution: Solution) -> None:
        super().__init__(message)
        self.solution = solution

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.solution)


class OverlapWarning(UserWarning):
    """Much of the numerator lies where the denominator has no rows, so no weights can match it."""
