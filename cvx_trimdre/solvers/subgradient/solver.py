"""A first-order solver of (9): Shor's r-algorithm, on a working set of columns."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from ...certificate import DEFAULT_TOL
from ...data.arrays import Floats
from ...errors import require_memory
from ...problem import Problem
from ...solution import Solution
from ..run import Run, Start
from ..working_set import cautious_weights, entering, first_columns, remoteness
from .oracle import Oracle

#: How much the space shrinks along each change of subgradient. Shor advises 2 to 3.
DILATION = 2.5
#: The step grows on every third try of a search, and faster once the search is long.
GROWTH, FAST_GROWTH, LONG_SEARCH = 1.1, 2.0, 10
#: It shrinks after a search of one try. The first rate takes 40% fewer steps but can stall, so
#: restarts use the second.
SHRINKAGE, SAFE_SHRINKAGE = 0.95, 0.99
#: Ends a search along a direction in which P only ever flattens.
MAX_TRIES = 200
#: A relative decrease below this is rounding, and the metric is started afresh.
STALLED = 1e-15
MAX_RESTARTS = 20
#: Accuracies at which the working set is looked at, before the final one.
ROUGH_LEVELS = (1e-2, 1e-4)
#: Where the penalty is smooth, L-BFGS goes first. On tall data it does all the work.
LBFGS_STEPS, LBFGS_MEMORY = 60, 10
#: The first charge for leaving the ball. It is raised if the optimum proves deeper than that.
FIRST_TOLL = 4.0
#: Rank-one changes that are gathered before they are multiplied into the metric.
PENDING = 16


def solve_subgradient(
    problem: Problem,
    *,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = 100_000,
    time_limit: float | None = None,
    strict: bool = True,
    start: Start = None,
    progress: bool = False,
) -> Solution:
    """Solve (8) by stepping along the subgradients of (9). There is nothing to tune.

    It uses no second derivatives and no CVXPY. It keeps a square matrix of the columns in play,
    so past a thousand non-zero coefficients `solve_newton` is the better choice.

    Parameters
    ----------
    problem : Problem
    tol : float
        The certified gap to reach, relative to ``max(1, |objective|)``.
    max_iter : int or None
    time_limit : float or None
        In seconds. It is checked between iterations.
    strict : bool
        If False, return an uncertified solution where True raises `ConvergenceError`.
    start : array-like of shape (m,) or Solution, optional
        Where to begin, if that is better than δ = 0.
    progress : bool
        Show a progress bar with the gap, on standard error.

    Returns
    -------
    Solution

    Raises
    ------
    UnboundedProblemError
        With a direction that proves it.
    ConvergenceError
        If no certificate was found within the budget.
    ProblemTooLargeError
        If the square matrix would not fit in memory.
    """
    run = Run(problem, "subgradient", tol, max_iter, time_limit, strict, progress)
    delta = run.starting_point(start)
    return run.solve(lambda: minimise(run, delta))


def minimise(run: Run, delta: Floats) -> None:
    """Work on the run from δ, until it is done or stuck."""
    objective, g = run.objective, run.objective.regularizer
    columns = np.ones(len(delta), dtype=bool)
    if g.is_sparse:
        w = cautious_weights(remoteness(objective), objective.nu)
        columns = first_columns(
            objective, delta, objective.imbalance(w, objective.evaluate(delta).pi)
        )
    toll = FIRST_TOLL
    levels = [] if columns.all() else [level for level in ROUGH_LEVELS if level > run.tol]
    while not run.done:
        part = objective.restricted(np.flatnonzero(columns))
        oracle = Oracle(part, run, delta[columns], toll)
        for w, pi, final in _candidates(oracle, run, levels):
            delta = part.embed(oracle.delta)
            if not columns.all():
                v = objective.imbalance(w, pi)
                joining = entering(objective, columns, delta, v)
                if joining.any():
                    columns = columns | joining
                    if 10 * joining.sum() < columns.sum():
                        levels = levels[1:]
                    break
            if final:
                run.attempt(delta, w, pi)
        else:
            if not oracle.toll_too_low:
                return
            delta, toll = g.into_ball(part.embed(oracle.delta)), 4 * toll


def _candidates(
    oracle: Oracle, run: Run, rough_levels: list[float]
) -> Iterator[tuple[Floats, Floats, bool]]:
    """Minimise, and yield ever better (w, π), with whether they are worth a certificate."""
    m = len(oracle.delta)
    require_memory(
        20 * m * m, f"solve_subgradient on {m:,} columns", "use solve_newton, which needs far less"
    )
    if not oracle.objective.regularizer.is_sparse:
        _lbfgs(oracle, run)
    levels, trigger = list(rough_levels), 0.3 * run.tol
    for decrease in _r_algorithm(oracle, run):
        if levels and decrease < 0.3 * levels[0] * oracle.size:
            yield *oracle.averaged_duals(levels.pop(0)), False
        elif decrease < trigger * oracle.size:
            trigger = max(trigger / 4, STALLED)
            yield *oracle.averaged_duals(run.tol), True


def _lbfgs(oracle: Oracle, run: Run) -> None:
    """Take quasi-Newton steps until the kinks, which many rows make tiny, start to matter.

    SciPy's L-BFGS calls a second BLAS, whose threads fight NumPy's and triple the time.
    """
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=LBFGS_MEMORY)
    for _ in range(LBFGS_STEPS):
        start = oracle.best
        gap = float(start.gradient @ start.gradient)
        run.step(gap)
        if gap < run.tol * oracle.size / 4:
            run.attempt(oracle.delta, *oracle.best_duals)
        if run.done:
            return
        direction = _two_loops(start.gradient, pairs)
        for length in (1, 1 / 4, 1 / 16):
            if (cut := oracle(start.x - length * direction)) is oracle.best:
                break
        else:
            return
        step, change = cut.x - start.x, cut.gradient - start.gradient
        if step @ change > 0:
            pairs.append((step, change))


def _two_loops(gradient: Floats, pairs: deque[tuple[Floats, Floats]]) -> Floats:
    """Multiply by the inverse Hessian that recent steps and changes of gradient imply."""
    if not pairs:
        return gradient / max(1.0, float(np.linalg.norm(gradient)))
    direction, shares = gradient.copy(), []
    for step, change in reversed(pairs):
        shares.append(step @ direction / (step @ change))
        direction -= shares[-1] * change
    step, change = pairs[-1]
    direction *= step @ change / (change @ change)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - change @ direction / (step @ change)) * step
    return direction


def _r_algorithm(oracle: Oracle, run: Run) -> Iterator[float]:
    """Iterate, and yield after each search the decrease that its first subgradient promised."""
    step = float(np.clip(np.linalg.norm(oracle.best.gradient), 1e-4, 1))
    for shrinkage in [SHRINKAGE] + [SAFE_SHRINKAGE] * MAX_RESTARTS:
        cut, metric = oracle.best, _Metric(len(oracle.best.x))
        seen = metric.transposed_times(cut.gradient)
        decrease = math.inf
        while decrease > STALLED * oracle.size:
            if run.done or oracle.toll_too_low:
                return
            decrease = slope = math.sqrt(seen @ seen)
            if 0 < slope < math.inf:
                direction, moved = metric.times(seen / slope), 0.0
                for tries in range(1, MAX_TRIES):
                    cut, moved = oracle(cut.x - step * direction), moved + step
                    if not cut.gradient @ direction > 0:
                        break
                    if tries % 3 == 0:
                        step *= GROWTH if tries < LONG_SEARCH else FAST_GROWTH
                step *= shrinkage if tries == 1 else 1
                seen = metric.dilate(seen, cut.gradient)
                decrease = slope * moved
            run.step(decrease)
            yield decrease
        step = max(float(np.linalg.norm(cut.x - oracle.best.x)), 1e-3)


class _Metric:
    """The r-algorithm's matrix B, as a dense part plus pending rank-one changes."""

    def __init__(self, m: int) -> None:
        self.dense, self.count = np.eye(m), 0
        self.left, self.right = np.zeros((PENDING, m)), np.zeros((PENDING, m))

    def times(self, x: Floats) -> Floats:
        return self.dense @ x + (self.right @ x) @ self.left

    def transposed_times(self, x: Floats) -> Floats:
        return x @ self.dense + (self.left @ x) @ self.right

    def dilate(self, seen: Floats, gradient: Floats) -> Floats:
        """Shrink B along ``Bᵀ·gradient − seen``, and return the new ``Bᵀ·gradient``."""
        now = self.transposed_times(gradient)
        axis = now - seen
        if (length := math.sqrt(axis @ axis)) > 0:
            axis /= length
            shrunk = (1 / DILATION - 1) * axis
            self.left[self.count], self.right[self.count] = self.times(axis), shrunk
            self.count = (self.count + 1) % PENDING
            if self.count == 0:
                self.dense += self.left.T @ self.right
                self.left[:] = 0
            now += (axis @ now) * shrunk
        return now
