"""Measure every figure in docs/benchmarks.md, each beside its peer, and draw the scaling plot.

python benchmarks/run.py                              the usual sections
python benchmarks/run.py tall path                    only these
python benchmarks/run.py reliability cluster limit    the slow ones
python benchmarks/run.py gpu                          this needs PyTorch and a CUDA device
"""

from __future__ import annotations

import os
import platform
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import cvx_trimdre as dre
from cvx_trimdre.datasets import make_markov_networks, make_outlier_setting

from cluster import cluster
from gpu import gpu
from growth import growth
from inference import inference
from peers import commands, missing, trees
from real_data import real
from reliability import reliability
from studies import studies

FIGURE = Path(__file__).parent.parent / "docs" / "images" / "scaling.png"
RIDGE = dre.SquaredL2(0.01)


def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    """Return the median time of some runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def peak_megabytes(work: Callable[[], Any]) -> float:
    """Return the most memory that Python and NumPy held for the work, beyond its input."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def certified(solver: Any, p: Any, q: Any, nu: float, penalty: Any) -> Callable[[], Any]:
    """Return the whole job, `Problem(...)` included. It raises unless the answer is certified."""
    return lambda: solver(dre.Problem(p, q, nu, penalty))


def plain_cvxpy_seconds(p: Any, q: Any, nu: float, penalty: Any) -> float:
    """Time (8) as one would first type it, on the quickest back end that gets within 1e-6."""
    problem, best = dre.Problem(p, q, nu, penalty), np.inf
    optimum = dre.solve(problem).objective
    for backend in sorted({"CLARABEL", "ECOS", "SCS"} & set(cp.installed_solvers())):
        started = time.perf_counter()
        delta, t, slack = cp.Variable(p.shape[1]), cp.Variable(), cp.Variable(len(p))
        log_ratio = p @ delta - cp.log_sum_exp(q @ delta) + np.log(len(q))
        goal = cp.Minimize(cp.mean(slack) - nu * t + penalty.expression(delta))
        model = cp.Problem(goal, [log_ratio >= t - slack, slack >= 0, t >= 0])
        options = {"time_limit_secs": min(best, 60)} if backend == "SCS" else {}
        try:
            with warnings.catch_warnings(action="ignore"):
                model.solve(backend, **options)
        except cp.SolverError:
            continue
        elapsed = time.perf_counter() - started
        if delta.value is not None and problem.objective(delta.value) <= optimum + 1e-6:
            best = min(best, elapsed)
    if best == np.inf:
        raise RuntimeError("no back end solved the plain model, so there is no peer to time")
    return best


def shifted(n: int, m: int) -> tuple[Any, Any]:
    return make_outlier_setting(n, m, share=0.03)[:2]


def markov_products() -> tuple[Any, Any]:
    p, q, _ = make_markov_networks()
    return tuple(dre.QuadraticFeatures(x).block() for x in (np.vstack([p, np.full(20, 10)]), q))


def logistic_seconds(p: Any, q: Any) -> float:
    x, y = np.vstack([p, q]), np.arange(len(p) + len(q)) < len(p)
    return seconds(lambda: LogisticRegression().fit(x, y))


def small() -> None:
    p, q = shifted(500, 5)
    rbf = dre.RBFFeatures().fit(p).transform
    cases = {
        "2,000 × 20, ℓ1": (*shifted(2000, 20), 0.9, dre.L1(0.02)),
        "10,000 × 20, ridge": (*shifted(10_000, 20), 0.9, RIDGE),
        "Markov, λ = 0.0938": (*markov_products(), 0.9, dre.L1(0.0938)),
        "Markov, λ = 0.04": (*markov_products(), 0.9, dre.L1(0.04)),
        "Markov, ν = 0.98": (*markov_products(), 0.98, dre.L1(0.0938)),
        "RBF, 500 centres": (rbf(p), rbf(q), 0.9, RIDGE),
    }
    print("| Problem | Plain CVXPY | `solve` | `solve_subgradient` |\n|---|---|---|---|")
    speedups = []
    for name, case in cases.items():
        peer = plain_cvxpy_seconds(*case)
        ours = [seconds(certified(solver, *case)) for solver in (dre.solve, dre.solve_subgradient)]
        speedups.append(peer / np.array(ours))
        cells = " | ".join(f"{1e3 * x:.0f} ms, {peer / x:.0f}×" for x in ours)
        print(f"| {name} | {peer:.2f} s | {cells} |")
    means = np.exp(np.mean(np.log(speedups), axis=0))
    print(f"| Geometric mean | | {means[0]:.0f}× | {means[1]:.0f}× |")


def hard() -> None:
    def kernels(n: int) -> tuple[Any, Any]:
        p, q = shifted(n, 5)
        return tuple(map(dre.RBFFeatures().fit(p).transform, (p, q)))

    cases = {
        "RBF, 300 centres, λ = 1e-4": (*kernels(300), 0.9, dre.L1(1e-4)),
        "RBF, 1,000 centres, λ = 1e-4": (*kernels(1000), 0.9, dre.L1(1e-4)),
        "3,000 × 800, λ = 0.005": (*shifted(3000, 800), 0.95, dre.L1(0.005)),
    }
    print("| Problem | `solve` | In Newton systems |\n|---|---|---|")
    for name, (p, q, nu, penalty) in cases.items():
        ones = np.eye(p.shape[1])
        peer = seconds(
            lambda p=p, q=q, ones=ones: np.linalg.solve(p.T @ p + q.T @ q + ones, ones[0])
        )
        ours = seconds(certified(dre.solve, p, q, nu, penalty), repeats=3)
        print(f"| {name} | {ours:.2f} s | {ours / peer:.0f} |")


def tall_families(n: int) -> Iterator[tuple[str, Any, Any, Any]]:
    yield "Gaussian, 50 columns", *shifted(n, 50), RIDGE
    p, q = shifted(n, 20)
    yield "Gaussian, ℓ1", p, q, dre.L1(0.01)
    yield "Log-normal", np.exp(p), np.exp(q), RIDGE
    yield "Yes/no", 1.0 * (p > 0.5), 1.0 * (q > 0.5), RIDGE
    yield "Five-point scale", p.round().clip(-2, 2), q.round().clip(-2, 2), RIDGE
    scales = np.sqrt(np.random.default_rng(0).chisquare(2, (2, n, 1)) / 2)
    yield "Heavy tails (t₂)", p / scales[0], q / scales[1], RIDGE
    yield "Optimum at 0", *make_outlier_setting(n, 20, shift=0.04, share=0)[:2], RIDGE


def tall() -> None:
    print("| Family | `solve` | Over the peer's | Passes | Memory |\n|---|---|---|---|---|")
    for name, p, q, penalty in tall_families(1_000_000):
        job, peer = certified(dre.solve, p, q, 0.9, penalty), logistic_seconds(p, q)
        ours = seconds(job)
        cells = f"{ours:.2f} s | {ours / peer:.2f} | {job().n_iter} | {peak_megabytes(job):.0f} MB"
        print(f"| {name} | {cells} |", flush=True)
    p, q = shifted(1_000_000, 50)
    ours = seconds(certified(dre.solve_subgradient, p, q, 0.9, RIDGE))
    print(f"solve_subgradient, 50 columns: {ours:.2f} s, {ours / logistic_seconds(p, q):.2f}")


def estimator() -> None:
    p, q = shifted(1_000_000, 20)
    peer = logistic_seconds(p, q)
    ours = seconds(lambda: dre.RobustDensityRatio().fit_samples(p, q), repeats=3)
    print(f"RobustDensityRatio, 1,000,000 × 20: {ours:.2f} s, {ours / peer:.1f} times {peer:.2f} s")
    levels = np.random.default_rng(0).integers(1500, size=(2, 100_000))
    tables = [
        pd.DataFrame(x[-100_000:]).assign(place=pd.Categorical(own))
        for x, own in zip((p, q), levels, strict=True)
    ]
    job = partial(dre.RobustDensityRatio().fit_samples, *tables)
    print(f"100,000 × 20 and 1,500 levels: {seconds(job, 3):.2f} s, {peak_megabytes(job):.0f} MB")


def wide() -> None:
    networks = make_markov_networks(2000, 200, edge_probabilities=(2 / 200, 0.4 / 200))

    def implicit() -> Any:
        return dre.solve(dre.Problem(*map(dre.QuadraticFeatures, networks[:2]), 0.9, dre.L1(0.12)))

    random = np.random.default_rng(0)
    p, q = (sparse.random_array((100_000, 20_000), density=1e-3, random_state=random) for _ in "pq")
    p.data *= np.where(p.col < 1000, 3, 1)
    jobs = {
        "20,100 implicit products": implicit,
        "sparse 100,000 × 20,000": certified(
            dre.solve, p.tocsr(), q.tocsr(), 0.9, dre.ElasticNet(1e-3)
        ),
    }
    for name, job in jobs.items():
        print(
            f"{name}: {seconds(job, repeats=3):.2f} s, {peak_megabytes(job):.0f} MB, "
            f"{np.count_nonzero(job().delta)} non-zero coefficients"
        )


def path() -> None:
    p, q = markov_products()
    peer = plain_cvxpy_seconds(p, q, 0.9, dre.L1(0.04))
    solver = partial(dre.solve_path, lams=np.geomspace(0.15, 0.04, 50))
    ours = seconds(certified(solver, p, q, 0.9, dre.L1(1)))
    print(f"50 λ: {ours:.2f} s, {ours / peer:.2f} of one plain CVXPY solve ({peer:.2f} s)")


def scaling() -> None:
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    sweeps = {
        "rows per sample (50 columns)": {n: (n, 50) for n in 10 ** np.arange(2, 7)},
        "columns (2,000 rows per sample)": {m: (2000, m) for m in (5, 20, 80, 320, 1280)},
    }
    for ax, (label, shapes) in zip(axes, sweeps.items(), strict=True):
        times: dict[str, dict[int, float]] = {}
        for size, (n, m) in shapes.items():
            case = (*shifted(n, m), 0.9, RIDGE)
            measured = {"solve": seconds(certified(dre.solve, *case), repeats=3)}
            if m < 1000:
                measured["solve_subgradient"] = seconds(certified(dre.solve_subgradient, *case), 3)
            measured["LogisticRegression"] = logistic_seconds(*case[:2])
            if n * m <= 500_000:
                measured["plain CVXPY"] = plain_cvxpy_seconds(*case)
            for name, value in measured.items():
                times.setdefault(name, {})[size] = value
        for name, line in times.items():
            ax.loglog(list(line), list(line.values()), "o-", label=name)
        ax.set_xlabel(label)
    axes[0].set_ylabel("seconds")
    axes[0].legend(fontsize="small")
    figure.savefig(FIGURE, dpi=110)
    print(f"Drew {FIGURE.name}")


def limit() -> None:
    for n, m in [(28_000, 5), (12_500, 50), (4000, 220), (1400, 680), (250, 3900)]:
        job = certified(dre.solve_reference, *shifted(n, m), 0.9, dre.SquaredL2(0.1))
        print(f"solve_reference, {n:,} × {m:,}: {seconds(job, repeats=1):.0f} s")


def main(names: list[str]) -> None:
    usual = real, small, hard, tall, estimator, inference, wide, path, scaling
    usual += commands, trees, missing, growth, studies
    sections = {f.__name__: f for f in (*usual, reliability, cluster, limit, gpu)}
    if set(names) - set(sections):
        raise SystemExit(f"{__doc__}\nThe sections are {', '.join(sections)}.")
    packages = ", ".join(f"{x} {version(x)}" for x in ("numpy", "scipy", "cvxpy", "scikit-learn"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {packages}")
    for name in names or list(sections)[: len(usual)]:
        print()
        sections[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
