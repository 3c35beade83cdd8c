"""What all solvers share: the budget, the history, the progress bar and the verdict."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..certificate import Proof, as_solution, polished, prove
from ..core.duality import in_keep_set
from ..core.objective import Objective, Unbounded
from ..data.arrays import Floats
from ..data.validation import check_count, check_number
from ..errors import ConvergenceError, UnboundedProblemError
from ..problem import Problem, check_coefficients, check_problem, describe_columns
from ..solution import Record, Solution

Start: TypeAlias = ArrayLike | Solution | None


def progress_bar(description: str, unit: str, total: int | None = None, shown: bool = True) -> Any:
    """Return a tqdm bar on standard error, which terminals and notebooks both redraw."""
    from tqdm import tqdm

    return tqdm(desc=description, unit=unit, total=total, disable=not shown)


class Run:
    """One call of a solver.

    The solver reports each iteration to `step` and each candidate to `attempt`, and goes on
    until `done`.
    """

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
        check_problem(problem)
        self.problem, self.objective, self.solver = problem, problem._objective, solver
        self.tol = check_number("tol", tol, positive=True)
        self.max_iter = math.inf if max_iter is None else check_count("max_iter", max_iter)
        self.time_limit = math.inf
        if time_limit is not None:
            self.time_limit = check_number("time_limit", time_limit, positive=True)
        self.strict, self.progress = strict, progress
        self.n_iter = 0
        self.proof: Proof | None = None
        self.failure = "it made no more progress"
        self._history: list[Record] = []
        self.best_value = 0.0
        self.best_delta: Floats = np.zeros(problem.n_features)
        self._bound = -math.inf
        self._bar: Any = None
        self._started = time.perf_counter()

    @classmethod
    def auxiliary(cls, problem: Problem, objective: Objective, tol: float, max_iter: int) -> Run:
        """Return a silent run on some other objective, whose solution is a means to an end."""
        run = cls(problem, "auxiliary", tol, max_iter, None, strict=False)
        run.objective, run.best_delta = objective, np.zeros(len(objective.spread))
        return run

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def certified(self) -> bool:
        return self.proof is not None and self.proof.relative_gap <= self.tol

    @property
    def done(self) -> bool:
        return self.certified or self.n_iter >= self.max_iter or self.seconds >= self.time_limit

    def starting_point(self, start: Start) -> Floats:
        """Return the user's start, inside the ball, or 0 where that is better."""
        zero = np.zeros(self.problem.n_features)
        if start is None:
            return zero
        delta = start.delta if isinstance(start, Solution) else start
        delta = self.objective.regularizer.into_ball(
            check_coefficients(self.problem, "start", delta)
        )
        with np.errstate(all="ignore"):
            return delta if self.objective.evaluate(delta).value < 0 else zero

    def warm_start(self, start: Start) -> tuple[Floats, Floats | None]:
        """Return `starting_point`, and the start's w if that is of use."""
        delta = self.starting_point(start)
        if not isinstance(start, Solution) or np.any(start.delta) != delta.any():
            return delta, None
        w = start.keep_weights
        usable = len(w) == self.objective.p.shape[0] and in_keep_set(w, self.objective.nu)
        return delta, w if usable else None

    def offer(self, objective: Objective, delta: Floats, value: float) -> None:
        """Take note of a feasible δ of `objective`, which may be a restriction."""
        if value < self.best_value:
            self.best_value, self.best_delta = value, objective.embed(delta)

    def step(self, estimated_gap: float = math.inf) -> None:
        """Count an iteration."""
        self.n_iter += 1
        self._record()
        if self._bar is not None:
            gap = min(estimated_gap, self.best_value - self._bound)
            status = f"objective {self.best_value:.7g}, gap ≈ {gap:.1e}"
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update()

    def attempt(self, delta: Floats, w: Floats, pi: Floats | None) -> None:
        """Try to certify a candidate."""
        self.submit(prove(self.objective, delta, w, pi, self.tol))

    def submit(self, proof: Proof) -> None:
        """Keep the proof if it is the best so far."""
        self.offer(self.objective, proof.point.delta, proof.point.value)
        self._bound = max(self._bound, proof.bound.value)
        if math.isfinite(proof.point.value) and (
            self.proof is None or proof.relative_gap <= self.proof.relative_gap
        ):
            self.proof = proof
        self._record()

    def solve(self, method: Callable[[], None]) -> Solution:
        """Run the method, and return its certified solution or raise."""
        self._bar = progress_bar(self.solver, " steps") if self.progress else None
        try:
            # Trial points may overflow. The certificate is what vouches for the result.
            with np.errstate(all="ignore"):
                method()
                return self._verdict()
        except Unbounded as found:
            raise unbounded_error(self.problem, found.direction) from None
        finally:
            if self._bar is not None:
                self._bar.close()

    def _record(self) -> None:
        self._history.append(Record(self.n_iter, self.seconds, self.best_value, self._bound))

    def best_proof(self) -> Proof:
        """Return the certificate, or else the best point with the best bound."""
        if not self.certified:
            point = self.objective.evaluate(self.best_delta)
            self.attempt(point.delta, point.w, point.pi)
        assert self.proof is not None
        if not self.certified:
            self.proof = polished(self.objective, Proof(point, self.proof.bound), self.tol)
        return self.proof

    def _verdict(self) -> Solution:
        solution = replace(
            as_solution(self.problem, self.best_proof(), self.tol),
            n_iter=self.n_iter,
            seconds=self.seconds,
            solver=self.solver,
            history=tuple(self._history),
        )
        if self._bar is not None:
            self._bar.set_postfix_str(f"objective {solution.objective:.7g}, gap {solution.gap:.1e}")
        if self.strict and not solution.converged:
            if self.n_iter >= self.max_iter:
                self.failure = f"it reached max_iter={self.max_iter}"
            elif self.seconds >= self.time_limit:
                self.failure = f"it reached time_limit={self.time_limit:g} s"
            elif solution.dual_residual == math.inf:
                self.failure = "rows far beyond the others (fill values?) leave too few digits"
            raise ConvergenceError(
                f"{self.solver} found no certificate: the gap is {solution.gap:.2g} at an "
                f"objective of {solution.objective:.6g}, tol is {self.tol:g}, and {self.failure}. "
                "Allow a larger budget or tol, try another solver, or pass strict=False for the "
                "uncertified solution",
                solution,
            )
        return solution


def unbounded_error(problem: Problem, direction: Floats) -> UnboundedProblemError:
    """Explain a direction along which the objective falls forever."""
    columns = describe_columns(problem, np.abs(direction) * problem._objective.spread)
    stronger = "Raise lam, or use" if problem.penalty else "Use"
    return UnboundedProblemError(
        f"the problem is unbounded: along {columns}, the kept numerator rows lie on average "
        f"beyond every denominator row, so the ratio grows without limit. {stronger} "
        "SquaredL2(lam) or L1(lam, radius=...), which always bound it; if outliers are the "
        "cause, lower nu",
        direction,
    )
