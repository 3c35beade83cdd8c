"""How the time of each public function and command grows with the rows, columns and levels."""

from __future__ import annotations

import io
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cvx_trimdre as dre
from cvx_trimdre.cli import main

from simulated import outcome, tables

Job = tuple[str, Callable[[], Any]]

#: Rows in each sample, columns of numbers, and levels of one more column.
SIZES = {
    "Small": (300, 3, 3),
    "Usual": (4000, 10, 150),
    "10 × rows": (40_000, 10, 150),
    "10 × columns": (4000, 100, 150),
    "10 × levels": (4000, 10, 1500),
}
#: The jobs that go through CVXPY take one row in so many, but for the small size.
THINNING = 20
#: A job is repeated until it has taken so many seconds, and its least time counts.
ENOUGH = 0.2


def growth() -> None:
    """Print the time at the small and usual sizes, and the factor for each larger one."""
    times: dict[str, dict[str, float]] = {}
    for size, shape in [("Small", SIZES["Small"]), *SIZES.items()]:  # The first round imports.
        p, q = tables(*shape)
        with TemporaryDirectory() as folder, chdir(folder):
            jobs = [_estimators(p, q), _commands(p, q)]
            if size != "10 × levels":
                jobs.append(_solvers(p, q, 1 if size == "Small" else THINNING))
            for name, work in (job for own in jobs for job in own):
                times.setdefault(name, {})[size] = least_seconds(work)
    print(f"| Work | {' | '.join(SIZES)} |\n|---|{'---|' * len(SIZES)}")
    for name, own in times.items():
        cells = [f"{1e3 * own[size]:,.1f} ms" for size in list(SIZES)[:2]]
        cells += [f"{own[x] / own['Usual']:.1f}" if x in own else "" for x in list(SIZES)[2:]]
        print(f"| `{name}` | {' | '.join(cells)} |")


def _estimators(p: pd.DataFrame, q: pd.DataFrame) -> Iterator[Job]:
    model, trimmed = dre.RobustDensityRatio(), dre.TrimmedDensityRatio(penalty=dre.SquaredL2(0.01))
    yield "RobustDensityRatio", partial(model.fit_samples, p, q)
    yield "TrimmedDensityRatio", partial(trimmed.fit_samples, p, q)
    means = q.drop(columns="place").mean() + 0.02  # Levels of three rows allow little more.
    margins = dre.Margins({**means, "place": p.place.value_counts()})
    yield "Margins", partial(dre.RobustDensityRatio().fit_samples, margins, q)
    yield "predict", partial(model.predict, q)
    yield "summary", lambda: str(model.summary())
    yield "save", partial(model.save, "saved.json")
    yield "load", partial(dre.load, "saved.json")
    yield "estimate_mean", partial(dre.estimate_mean, p, q, outcome(q))
    yield "estimate_effect", partial(dre.estimate_effect, p, q, outcome(p), outcome(q))
    yield "compare_samples", partial(dre.compare_samples, p, q)
    for name in ("plot_balance", "plot_distributions", "plot_log_ratios", "plot_shape"):
        yield name, partial(_plot, name, model)


def _solvers(p: pd.DataFrame, q: pd.DataFrame, thinning: int) -> Iterator[Job]:
    x_p, x_q = (x.drop(columns="place").to_numpy() for x in (p, q))
    yield "compare_networks", partial(dre.compare_networks, x_p, x_q)
    yield "Problem", partial(dre.Problem, x_p, x_q)
    problem = dre.Problem(x_p, x_q, penalty=dre.L1(0.02))
    for solver in (dre.solve, dre.solve_subgradient, dre.solve_path):
        yield solver.__name__, partial(solver, problem)
    yield "solve_algorithm1", partial(dre.solve_algorithm1, problem, max_iter=100, strict=False)
    delta = dre.solve(problem).delta
    yield "certify", partial(dre.certify, problem, delta)
    yield "plot_path", partial(_plot, "plot_path", dre.solve_path(problem))
    yield "plot_convergence", partial(_plot, "plot_convergence", [dre.solve_subgradient(problem)])
    yield "plot_change_matrix", partial(_plot, "plot_change_matrix", np.cov(x_p.T))
    for make in (dre.datasets.make_outlier_setting, dre.datasets.make_truncation_setting):
        yield make.__name__, partial(make, *x_p.shape)
    make = partial(dre.datasets.make_markov_networks, edge_probabilities=(0.02, 0.01))
    yield "make_markov_networks", partial(make, *x_p.shape)
    yield "trimmed_loss", partial(dre.trimmed_loss, x_p @ delta, x_q @ delta)
    problem = dre.Problem(x_p[::thinning], x_q[::thinning], penalty=dre.SquaredL2(0.1))
    for function in (dre.build_model, dre.solve_reference, dre.cross_validate_solvers):
        yield function.__name__, partial(function, problem)
    for name, table in zip("pq", (p, q), strict=True):
        table.drop(columns="place")[::thinning].to_csv(f"{name}.csv", index=False)
    arguments = "cross-validate p.csv q.csv --penalty ridge --lam 0.1"
    yield "cvx-trimdre cross-validate", partial(command, *arguments.split())


def _commands(p: pd.DataFrame, q: pd.DataFrame) -> Iterator[Job]:
    p.to_csv("p.csv", index=False)
    q.to_csv("q.csv", index=False)
    for name, arguments in {
        "fit": "p.csv q.csv --out out.csv --save model.json",
        "apply": "model.json q.csv --out out.csv",
        "compare": "p.csv q.csv",
    }.items():
        yield f"cvx-trimdre {name}", partial(command, name, *arguments.split())


def command(*arguments: str) -> None:
    with redirect_stdout(io.StringIO()):
        status = main(arguments)
    if status > 1:  # The status 1 says that samples differ.
        raise RuntimeError(f"{arguments[0]} failed")


def _plot(name: str, subject: Any) -> None:
    getattr(dre.plots, name)(subject)
    plt.close("all")


def least_seconds(work: Callable[[], Any]) -> float:
    times: list[float] = []
    while sum(times) < ENOUGH and len(times) < 5:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


if __name__ == "__main__":
    growth()
