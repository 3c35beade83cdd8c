"""Solutions along a sequence of penalty strengths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ...certificate import DEFAULT_TOL, as_solution, prove_interior
from ...core.objective import Objective, Unbounded
from ...data.arrays import Floats, Names
from ...data.memory import require_memory
from ...data.rounding import magnitude
from ...data.validation import check_vector
from ...errors import UnboundedProblemError
from ...problem import Problem, check_problem
from ...solution import Solution
from ..automatic import solve
from ..run import progress_bar, unbounded_error
from .largest_lam import largest_lam

N_LAMS = 50
#: The smallest default λ as a share of the largest. A ridge's δ grows more slowly as λ falls.
SPARSE_RANGE, RIDGE_RANGE = 1e-2, 1e-4
#: A ridge path starts where no coefficient, times its column's spread, is much above this.
NEGLIGIBLE = 0.01
#: A user's penalty may be of either kind, so its range lies between theirs.
MODEL_RANGE = 1e-3
#: A barrier such as −log δ pushes δ outwards without end. This many spreads is past any useful fit.
FARTHEST = 10.0
#: For rows in Dask, the first λ overshoots each estimate by this factor, to end the search.
LAZY_GROWTH = 1.02
#: Enough doublings of λ for columns in any units from 1e-9 to 1e9.
MAX_DOUBLINGS = 80


@dataclass(frozen=True, eq=False, repr=False)
class SolutionPath(Sequence[Solution]):
    """A `Solution` for each λ, from the largest λ to the smallest.

    Attributes
    ----------
    solutions : tuple of Solution
    unbounded_at : float or None
        The λ at which the path ended early, because the problem is unbounded from there down.
    direction : ndarray or None
        The proof of that.
    feature_names : tuple or None
    """

    solutions: tuple[Solution, ...]
    unbounded_at: float | None = None
    direction: Floats | None = None
    feature_names: Names = None

    @property
    def lams(self) -> Floats:
        """Each solution's λ."""
        return np.array([solution.lam for solution in self])

    @property
    def deltas(self) -> Floats:
        """Each solution's δ, as the rows of an array."""
        return np.array([solution.delta for solution in self])

    def __len__(self) -> int:
        return len(self.solutions)

    @overload
    def __getitem__(self, index: int) -> Solution: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Solution]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return self.solutions[index]

    def __repr__(self) -> str:
        ending = ""
        if self.unbounded_at is not None:
            ending = f"; stopped because the problem is unbounded at lam={self.unbounded_at:.4g}"
        return (
            f"SolutionPath({len(self)} solutions, lam from {self[0].lam:.4g} "
            f"to {self[-1].lam:.4g}{ending})"
        )


def solve_path(
    problem: Problem,
    lams: ArrayLike | None = None,
    *,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = 100_000,
    time_limit: float | None = None,
    strict: bool = True,
    progress: bool = False,
) -> SolutionPath:
    """Solve and certify the problem at each λ, starting every solve from the one before.

    Parameters
    ----------
    problem : Problem
        Its penalty gives the kind; that penalty's own `lam` is not used.
    lams : array-like, optional
        Solved, and returned, from the largest to the smallest. The default is 50 values on a
        log scale. For a sparse penalty they run from the least λ at which every penalised
        coefficient is 0 down to a hundredth of it; if that λ is 0, it is the only one. A ridge
        has no such λ, so its values start where δ is negligible, and span a factor of 10⁴.
        With constraints, or a penalty that only CVXPY can express, they start about where a
        larger λ no longer moves δ, or has moved it ten spreads, and span a factor of 10³.
    tol, max_iter, time_limit, strict
        As in `solve`, for each λ.
    progress : bool
        Show a progress bar, with λ and the gap.

    Returns
    -------
    SolutionPath
        It ends early, and says so in `unbounded_at`, where the problem turns unbounded.

    Raises
    ------
    UnboundedProblemError
        If even the largest λ is unbounded.
    ValueError
        If the problem has no penalty, or a λ is negative.
    InfeasibleProblemError, ConvergenceError, ProblemTooLargeError
    """
    check_problem(problem)
    start: Solution | None = None
    if lams is None:
        values, start = _default_lams(problem.with_lam(1.0), tol)
    elif (values := -np.sort(-check_vector("lams", lams)))[-1] < 0:
        raise ValueError(f"lams must all be at least 0, but one is {values[-1]:g}")
    size = 3 * problem.numerator.shape[0] + problem.denominator.shape[0] + problem.n_features
    size = size if problem.stream is None else problem.n_features  # The rest is lazy.
    require_memory(len(values) * size, f"Keeping {len(values):,} solutions", "pass fewer lams")

    solutions: list[Solution] = []
    options: dict[str, Any] = {"tol": tol, "max_iter": max_iter, "time_limit": time_limit}
    with progress_bar("path", " lams", len(values), shown=progress) as bar:
        for lam in values.tolist():
            point = problem.with_lam(lam)
            try:
                if start is None or start.lam != lam or not start.converged:
                    start = solve(point, start=start, strict=strict, **options)
            except UnboundedProblemError as error:
                if not solutions:
                    raise
                return SolutionPath(tuple(solutions), lam, error.direction, problem.feature_names)
            solutions.append(start)
            bar.set_postfix_str(f"lam {lam:.4g}, gap {start.gap:.1e}", refresh=False)
            bar.update()
    return SolutionPath(tuple(solutions), feature_names=problem.feature_names)


def _default_lams(problem: Problem, tol: float) -> tuple[Floats, Solution | None]:
    """Return the default grid for a problem whose λ is 1, and a start for its first value."""
    objective = problem.centred if problem.stream is None else problem.stream.drawn
    if problem.cone_program is not None:
        top = _saturating_lam(problem, objective)
        return np.geomspace(top, top * MODEL_RANGE, N_LAMS), None
    if not objective.regularizer.penalised.any():
        if objective.regularizer.curvature == 0:
            raise ValueError("the penalty's weights are all 0, so lam has no effect")
        # For a large λ, δ is about v/(2λ).
        v = objective.imbalance(objective.cautious_weights(), objective.q.weights)
        top = float(np.max(np.abs(v) * objective.spread)) / (2 * NEGLIGIBLE) or 1.0
        return np.geomspace(top, top * RIDGE_RANGE, N_LAMS), None
    if problem.stream is not None:
        return _lazy_lams(problem, objective, tol)
    try:
        top, delta, w = largest_lam(objective)
    except Unbounded as found:
        raise unbounded_error(problem, found.direction) from None
    problem = problem.with_lam(top)
    start = as_solution(problem, prove_interior(problem.centred, delta, w, None, tol), tol)
    return (np.geomspace(top, top * SPARSE_RANGE, N_LAMS) if top else np.zeros(1)), start


def _lazy_lams(problem: Problem, drawn: Objective, tol: float) -> tuple[Floats, Solution]:
    """Start from the drawn rows' largest λ, and raise it until all the rows bear it out."""
    g = drawn.regularizer
    try:
        top = largest_lam(drawn)[0]
    except Unbounded:  # The whole need not be, and `solve` says so if it is.
        top = 0.0
    for _ in range(MAX_DOUBLINGS):
        start = solve(problem.with_lam(top), tol=tol)
        if not (size := g.norm(start.delta)):
            break
        # P is convex and δ would fall to 0 in a straight line if it were quadratic.
        top = LAZY_GROWTH * (top - 2 * start.objective / size)
    return (np.geomspace(top, top * SPARSE_RANGE, N_LAMS) if top else np.zeros(1)), start


def _saturating_lam(problem: Problem, objective: Objective) -> float:
    """Double λ until that hardly moves δ, or has moved it far, with a quadratic for the loss."""
    v = objective.imbalance(objective.cautious_weights(), objective.q.weights)

    def effects(lam: float) -> Floats:
        program = problem.with_lam(lam).cone_program
        assert program is not None
        x, _ = program.proximal(np.zeros(len(v)), v, sparse.diags_array(objective.spread**2))
        return program.delta(x) * objective.spread

    # A norm saturates at about max |v|, and a ridge above max |v·spread|.
    first = MODEL_RANGE * float(min(np.abs(v).max(), np.abs(v * objective.spread).max()) or 1)
    lam, unpenalised, moved = first, effects(0.0), 0.0
    for _ in range(MAX_DOUBLINGS):
        before, moved = moved, float(np.linalg.norm(effects(lam) - unpenalised))
        if moved > FARTHEST * magnitude(float(np.linalg.norm(unpenalised))):
            return lam
        if before > NEGLIGIBLE**2 and moved <= (1 + NEGLIGIBLE) * before:
            return lam
        lam *= 2
    return first / MODEL_RANGE  # The penalty moves nothing, so any values serve.
