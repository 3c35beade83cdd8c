"""One call of a solver: a search on a user's problem, with its start, progress and verdict."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..certificate import as_solution
from ..core.objective import Unbounded
from ..data.arrays import Floats
from ..data.foreign import is_lazy
from ..data.rounding import magnitude
from ..data.validation import check_count, check_number
from ..data.weights import without_absent_rows
from ..errors import ConvergenceError, InfeasibleProblemError, UnboundedProblemError
from ..problem import Problem, check_coefficients, check_problem, describe_columns
from ..solution import Solution
from .search import Search, Stop

Start: TypeAlias = ArrayLike | Solution | None


def progress_bar(description: str, unit: str, total: int | None = None, shown: bool = True) -> Any:
    """Return a tqdm bar on standard error, which terminals and notebooks both redraw."""
    from tqdm import tqdm

    return tqdm(desc=description, unit=unit, total=total, disable=not shown)


class Run(Search):
    """A search with the options that every solver takes. `solve` gives its verdict."""

    takes_dask = False

    def __init__(
        self,
        problem: Problem,
        solver: str,
        tol: float,
        max_iter: int | None,
        time_limit: float | None,
        strict: bool,
        progress: bool = False,
    ) -> None:
        check_problem(problem, None if self.takes_dask else f"the {solver} solver")
        objective = problem.centred if problem.stream is None else problem.stream.drawn
        super().__init__(objective, check_number("tol", tol, positive=True))
        if max_iter is not None:
            self.max_iter = check_count("max_iter", max_iter)
        if time_limit is not None:
            self.time_limit = check_number("time_limit", time_limit, positive=True)
        self.problem, self.solver = problem, solver
        self.strict, self.progress = strict, progress
        self._bar: Any = None

    def given_start(self, start: Start) -> Floats:
        """Return the user's start, made feasible, or 0 where that is better.

        Raises `InfeasibleProblemError` if it is proved that no δ is feasible.
        """
        zero, model = np.zeros(self.problem.n_features), self.objective.user_model
        given = start.delta if isinstance(start, Solution) else start
        delta = zero if given is None else check_coefficients(self.problem, "start", given)
        nearest = self.objective.nearest(delta)
        if nearest is None and model and (proof := model.program.infeasibility_proof()) is not None:
            raise InfeasibleProblemError(
                "the problem is infeasible: no delta meets all the constraints, within the "
                "penalty's domain. Remove or relax some of them",
                proof,
            )
        delta = delta if nearest is None else nearest
        if not delta.any() or self.problem.stream is not None:
            return delta
        with np.errstate(all="ignore"):
            is_better = self.objective.evaluate(delta).value < self.objective.value_at_zero
        return delta if is_better else self.starting_point()

    def warm_start(self, start: Start) -> tuple[Floats, Floats | None]:
        """Return `given_start`, and the start's w if that is of use."""
        delta, a = self.given_start(start), self.problem.shares[0]
        if not isinstance(start, Solution):
            return delta, None
        w = vars(start)["keep_weights"]  # This leaves it on its device.
        if is_lazy(w) or len(w) != len(a):
            return delta, None
        w = without_absent_rows(w if w.device == a.device else np.asarray(w) + 0 * a, a)
        was_taken = np.any(start.delta) == delta.any()
        return delta, w if was_taken and self.objective.keep_set.contains(w) else None

    def step(self, estimated_gap: float = math.inf) -> None:
        super().step()
        if self._bar is not None:
            gap = min(estimated_gap, self.best_value - self.best_bound)
            status = f"objective {self.best_value:.7g}, gap ≈ {gap:.1e}"
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update()

    def solve(self, method: Callable[[], Stop | None]) -> Solution:
        """Run the method, which may say why it gave up. Return its certified solution, or raise."""
        self._bar = progress_bar(self.solver, " steps") if self.progress else None
        try:
            # Trial points may overflow. The certificate is what vouches for the result.
            with np.errstate(all="ignore"):
                return self._verdict(method())
        except Unbounded as found:
            raise unbounded_error(self.problem, found.direction) from None
        finally:
            if self._bar is not None:
                self._bar.close()

    def solution(self) -> tuple[Solution, float]:
        """Return the best solution, and what its bound was charged for rounding."""
        proof = self.best_proof()
        return as_solution(self.problem, proof, self.tol), proof.bound.charge

    def _verdict(self, stop: Stop | None) -> Solution:
        solution, charge = self.solution()
        fields = vars(solution).copy()  # `replace` would read the results off their device.
        fields.update(n_iter=self.n_iter, seconds=self.seconds, solver=self.solver)
        fields.update(history=tuple(self.history))
        solution = Solution(**fields)
        if self._bar is not None:
            self._bar.set_postfix_str(f"objective {solution.objective:.7g}, gap {solution.gap:.1e}")
        if solution.converged or not self.strict:
            return solution
        # A charge for rounding that takes half of the tolerance is what stood in the way.
        is_costly = 2 * charge > self.tol * magnitude(solution.objective)
        if solution.dual_residual == math.inf or (is_costly and solution.gap < math.inf):
            stop = Stop.ROUNDING
        stop = self.exhausted or stop or Stop.STALLED
        cause = stop.value.format(max_iter=self.max_iter, time_limit=self.time_limit)
        raise ConvergenceError(
            f"{self.solver} found no certificate: the gap is {solution.gap:.2g} at an "
            f"objective of {solution.objective:.6g}, tol is {self.tol:g}, and {cause}. "
            "Allow a larger budget or tol, or pass strict=False for the uncertified solution",
            solution,
        )


def unbounded_error(problem: Problem, direction: Floats) -> UnboundedProblemError:
    """Explain a direction along which the objective falls forever."""
    columns = describe_columns(problem, np.abs(direction) * problem.spread)
    if problem.cone_program is not None:
        return UnboundedProblemError(
            f"the problem is unbounded: along {columns}, the objective falls without limit, and "
            "neither the penalty nor a constraint stops it. Bound those coefficients or add a "
            "ridge; if outliers are the cause, lower nu",
            direction,
        )
    stronger = "Raise lam, or use" if problem.penalty else "Use"
    return UnboundedProblemError(
        f"the problem is unbounded: along {columns}, the kept numerator rows lie on average "
        f"beyond every denominator row, so the ratio grows without limit. {stronger} "
        "SquaredL2(lam) or L1(lam, radius=...), which always bound it; if outliers are the "
        "cause, lower nu",
        direction,
    )
