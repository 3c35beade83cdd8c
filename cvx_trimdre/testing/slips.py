"""Common slips in an implementation, each known by the other problem that it solves."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..certificate import DEFAULT_TOL
from ..data.arrays import Floats
from ..data.rounding import magnitude
from ..errors import ConvergenceError, InfeasibleProblemError, UnboundedProblemError
from ..problem import Problem
from ..solvers.automatic import solve

#: A δ that misses narrowly is nearly optimal under many a small slip. One explains it only if it
#: leaves less than this share of the gap.
UNEXPLAINED = 0.05


class SlipMatch(NamedTuple):
    """A slip under which a δ is optimal."""

    slip: str
    gap: float
    #: Whether a solver that never left δ = 0 would have missed. If not, the fit shows nothing.
    is_telling: bool


def fitting_slips(problem: Problem, delta: Floats, gap: float, tol: float) -> list[SlipMatch]:
    """Return the slips under which a δ with this gap is optimal to `tol`, the best fit first."""
    readings = [("the sign of delta is flipped", problem, -delta)]
    readings += [(slip, slipped, delta) for slip, slipped in _slipped_problems(problem)]
    fits = []
    for slip, slipped, answer in readings:
        try:
            bound = solve(slipped, tol=min(DEFAULT_TOL, UNEXPLAINED * tol)).lower_bound
        except (ConvergenceError, InfeasibleProblemError, UnboundedProblemError):
            continue
        allowed = tol * magnitude(bound)
        left, at_zero = (slipped.objective(x) - bound for x in (answer, 0 * answer))
        if left <= min(allowed, UNEXPLAINED * gap):
            fits.append(SlipMatch(slip, left, is_telling=UNEXPLAINED * at_zero > allowed))
    return sorted(fits, key=lambda fit: fit.gap)


def _slipped_problems(problem: Problem) -> Iterator[tuple[str, Problem]]:
    nu, n = problem.nu, len(problem.sample_weight[0])
    swapped = _changed(
        problem,
        numerator=problem.denominator,
        denominator=problem.numerator,
        sample_weight=problem.sample_weight[::-1],
    )
    yield "the numerator and the denominator are swapped, which about flips the sign", swapped
    if nu < 1:
        yield (
            "nu is taken as the share trimmed, but it is the share kept",
            _changed(problem, nu=1 - nu),
        )
        yield "nu is ignored, so nothing is trimmed", _changed(problem, nu=1)
    for rows in {math.floor(nu * n), math.ceil(nu * n)} - {0}:
        if not math.isclose(rows, nu * n):
            slip = "nu*n is rounded to whole rows, but the last row kept counts fractionally"
            yield slip, _changed(problem, nu=rows / n)
    if (penalty := problem.penalty) is None:
        return
    factors = {
        "lam is halved, as in a ridge with a factor 1/2": 0.5,
        "lam is doubled": 2.0,
        "lam is scaled by nu, as when the loss is a mean over the rows kept and not all": nu,
        "lam is divided by n, as when the loss is a sum and not a mean": 1 / n,
        "lam is multiplied by n, as when the loss is divided by n twice": n,
        "lam is ignored": 0.0,
    }
    for slip, factor in factors.items():
        yield slip, problem.with_lam(factor * penalty.lam)


def _changed(problem: Problem, **changes: Any) -> Problem:
    names = ("numerator", "denominator", "nu", "penalty", "sample_weight", "constraints")
    arguments = {name: getattr(problem, name) for name in names}
    return Problem(**arguments | changes)
