"""`solve` beside every other solver, on seeded problems of which half are real tables."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

import cvx_trimdre as dre

from real_data import split, tables

PROBLEMS, USER_MODELS = 2000, 400
#: Small enough for the reference to take a fraction of a second.
MOST_ROWS, MOST_CENTRES, MOST_PRODUCTS = 400, 120, 8
#: The others are there to show what can be solved, not to be waited for.
TIME_LIMIT = 20


def real_samples(random: np.random.Generator) -> tuple[Any, Any]:
    """Return linear, quadratic or RBF features of a biased split of a real table."""
    table = list(tables().values())[random.integers(len(tables()))]
    table = table.sample(random.integers(100, MOST_ROWS), random_state=random)
    x, in_p = pd.get_dummies(table, dtype=float).to_numpy(), split(table, random)
    kind = random.choice(["raw", "linear", "quadratic", "rbf"])
    if kind != "raw":
        x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-12)
    if kind == "quadratic":
        x = dre.QuadraticFeatures(x[:, :MOST_PRODUCTS]).block()
    elif kind == "rbf":
        x = dre.RBFFeatures(MOST_CENTRES).fit_transform(x, in_p)
    return x[in_p], x[~in_p]


def synthetic_samples(random: np.random.Generator) -> tuple[Any, Any]:
    """Return shifted samples that may be heavy-tailed or discrete, with outliers and odd units."""
    n, m = random.integers(20, MOST_ROWS // 2), random.choice([1, 3, 10, 40])
    x = random.standard_t(random.choice([2, 30]), (2, n, m))
    x[0] += random.choice([0.1, 0.5, 2]) * random.normal(size=m) / np.sqrt(m)
    x = [x, np.round(x), 1.0 * (x > 0.5), np.exp(x.clip(-5, 5))][random.integers(4)]
    x[0, : random.choice([0, n // 30])] += random.choice([10, 1e4])
    x *= 10.0 ** random.integers(-3, 4, m) if random.random() < 0.3 else 1
    return x[0], x[1]


def seeded_problem(seed: int) -> dre.Problem:
    random = np.random.default_rng(seed)
    p, q = (real_samples if seed % 2 else synthetic_samples)(random)
    lam, groups = 10 ** random.uniform(-4, -0.5), np.arange(p.shape[1]) // 3
    penalties = [
        None,
        dre.SquaredL2(lam),
        dre.L1(lam),
        dre.L1(lam, radius=random.choice([1, 30])),
        dre.ElasticNet(lam),
        dre.GroupLasso(lam, groups),
    ]
    return dre.Problem(p, q, random.choice([0.5, 0.8, 0.9, 0.97, 1]), penalties[seed // 2 % 6])


class Fused(dre.Penalty):
    def expression(self, delta: Any) -> Any:
        return self.lam * cp.norm1(delta[1:] - delta[:-1]) if delta.size > 1 else 0.0


class TwoNorms(dre.Penalty):
    def expression(self, delta: Any) -> Any:
        return self.lam * (cp.norm_inf(delta) + cp.norm2(delta))


def seeded_model(seed: int) -> dre.Problem:
    """Return a seeded problem under constraints, or under a penalty that is written in CVXPY."""
    problem, random = seeded_problem(seed), np.random.default_rng([seed, 1])
    lam, limit = 10 ** random.uniform(-3, -0.5), random.choice([0.3, 3]) / problem.spread
    penalty, constraints = [
        (problem.penalty, lambda d: [d >= 0]),
        (problem.penalty, lambda d: [d >= -limit, d <= limit]),
        (problem.penalty, lambda d: [d[0] == limit[0] / 10]),
        (None, lambda d: [d >= 0, cp.sum(d / limit) <= 1]),
        (problem.penalty, lambda d: [cp.norm2(d / limit) <= 1]),
        (dre.SquaredL2(lam), lambda d: [d[1:] <= d[:-1]] if d.size > 1 else []),
        (Fused(lam), None),
        (TwoNorms(lam), None),
    ][random.integers(8)]
    rows = problem.numerator, problem.denominator
    return dre.Problem(*rows, problem.nu, penalty, constraints=constraints)


def outcome(solver: Callable[..., Any], problem: dre.Problem) -> tuple[bool, float]:
    """Return whether the solver certifies an optimum or proves that there is none, and its time."""
    started = time.perf_counter()
    try:
        solved = solver(problem, time_limit=TIME_LIMIT, strict=False).converged
    except (dre.UnboundedProblemError, dre.InfeasibleProblemError):
        solved = True
    return solved, time.perf_counter() - started


def reliability() -> None:
    compare(seeded_problem, range(PROBLEMS))
    compare(seeded_model, range(USER_MODELS))


def compare(seeded: Callable[[int], dre.Problem], seeds: range) -> None:
    counts: Counter[str] = Counter()
    speedups = []
    for seed in seeds:
        problem = seeded(seed)
        solved, seconds = outcome(dre.solve, problem)
        by_reference, reference_seconds = outcome(dre.solve_reference, problem)
        counts.update({"solve": solved, "the reference": by_reference})
        is_other = not solved and problem.cone_program is None
        if by_reference > solved or (is_other and outcome(dre.solve_subgradient, problem)[0]):
            print(f"seed {seed}: another solver succeeds where solve does not")
        if by_reference:
            speedups.append(reference_seconds / seconds)
            if seconds > reference_seconds:
                print(f"seed {seed}: {seconds:.3f} s, and the reference {reference_seconds:.3f} s")
    print(f"Of {len(seeds):,} problems:", ", ".join(f"{n:,} by {x}" for x, n in counts.items()))
    least, median = np.quantile(speedups, [0, 0.5])
    print(f"solve is {median:.0f} times as fast as the reference, and at least {least:.2f} times")
