"""The commands against pandas scripts, the fits against boosted trees, and missing cells' cost."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import cvx_trimdre as dre

from simulated import outcome, tables

FIT = """
import joblib, numpy as np, pandas as pd
from sklearn.linear_model import LogisticRegression
both = pd.concat([pd.read_csv("p.csv"), pd.read_csv("q.csv")], keys=[1, 0])
rows = pd.get_dummies(both, dtype=float)
model = LogisticRegression().fit(rows, both.index.get_level_values(0))
joblib.dump(model, "model.joblib")
odds = model.decision_function(rows)
pd.DataFrame({"log_ratio": odds, "weight": np.exp(odds)}).to_csv("out.csv")
"""
APPLY = """
import joblib, numpy as np, pandas as pd
rows = pd.get_dummies(pd.read_csv("q.csv"), dtype=float)
odds = joblib.load("model.joblib").decision_function(rows)
pd.DataFrame({"log_ratio": odds, "weight": np.exp(odds)}).to_csv("out.csv")
"""
COMPARE = """
import pandas as pd
from scipy.stats import chi2_contingency, ks_2samp
p, q = pd.read_csv("p.csv"), pd.read_csv("q.csv")
for name in p.columns.drop("place"):
    print(name, ks_2samp(p[name], q[name]).pvalue)
print(chi2_contingency([x.place.value_counts().sort_index() for x in (p, q)]).pvalue)
"""
#: Each command's arguments, and the script that people would write in its place.
COMMANDS = {
    "fit": ("p.csv q.csv --out out.csv --save model.json", FIT),
    "apply": ("model.json q.csv --out out.csv", APPLY),
    "compare": ("p.csv q.csv", COMPARE),
}
#: A child's peak memory counts its parent's from before it started. This parent has next to none.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
#: Work is repeated up to three times, until it has taken so many seconds.
ENOUGH = 10.0
FOLDS = 3


class Cost(NamedTuple):
    """The seconds of the quickest run, and what it returned."""

    seconds: float
    result: Any

    @classmethod
    def of(cls, work: Callable[[], Any]) -> Cost:
        runs: list[Cost] = []
        while len(runs) < 3 and sum(run.seconds for run in runs) < ENOUGH:
            started = time.perf_counter()
            result = work()
            runs.append(cls(time.perf_counter() - started, result))
        return min(runs, key=lambda run: run.seconds)

    def against(self, peer: Cost) -> str:
        return f"{self.seconds:.2f} s | {self.seconds / peer.seconds:.2f}"


def commands() -> None:
    print("| Command | Rows | Time | Over the script's | Memory | The script's |")
    print("|---|---|---|---|---|---|")
    for rows in (1000, 1_000_000):
        with TemporaryDirectory() as folder:
            for name, table in zip("pq", tables(rows, 12, 8, bent=False), strict=True):
                _write(table, Path(folder, f"{name}.csv"))
            for name, (arguments, script) in COMMANDS.items():
                command = "-m", "cvx_trimdre", name, *arguments.split()
                ours, peer = (Cost.of(partial(_run, folder, x)) for x in (command, ("-c", script)))
                memory = f"{ours.result:,.0f} MB | {peer.result:,.0f} MB"
                print(f"| `{name}` | {rows:,} | {ours.against(peer)} | {memory} |", flush=True)


def _write(table: pd.DataFrame, path: Path) -> None:
    options = csv.WriteOptions(quoting_style="none")
    csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path, options)


def _run(folder: str, arguments: tuple[str, ...]) -> float:
    """Run Python, and return its peak resident megabytes, as Linux counts them."""
    command = [sys.executable, "-S", "-c", LAUNCHER, *arguments]
    return int(subprocess.check_output(command, cwd=folder)) * 1024 / 1e6


def trees() -> None:
    print("| Size | `RobustDensityRatio` | Over the trees' | `estimate_effect` | Over the trees' |")
    print("|---|---|---|---|---|")
    for rows, columns in ((2000, 10), (2000, 60), (500_000, 20)):
        p, q = tables(rows, columns, 8)
        peers = partial(_boosted_ratio, p, q), partial(_boosted_effect, p, q)
        pairs = zip(_fits(p, q), peers, strict=True)
        cells = " | ".join(Cost.of(ours).against(Cost.of(peer)) for ours, peer in pairs)
        print(f"| {rows:,} × {columns} | {cells} |", flush=True)


def _fits(p: pd.DataFrame, q: pd.DataFrame) -> list[Callable[[], Any]]:
    y_p, y_q = (outcome(x.fillna({"x0": 0, "x1": 0, "x2": 0})) for x in (p, q))
    fit = partial(dre.RobustDensityRatio().fit_samples, p, q)
    return [fit, partial(dre.estimate_effect, p, q, y_p, y_q)]


def _boosted_ratio(p: pd.DataFrame, q: pd.DataFrame) -> Any:
    model = HistGradientBoostingClassifier(max_leaf_nodes=8, early_stopping=True, random_state=0)
    return model.fit(pd.concat([p, q]), np.repeat([1, 0], [len(p), len(q)]))


def _boosted_effect(p: pd.DataFrame, q: pd.DataFrame) -> None:
    """Make the fits and predictions of double machine learning."""
    y = outcome(q)
    for fold in range(FOLDS):
        in_p, in_q = (np.arange(len(x)) % FOLDS != fold for x in (p, q))
        _boosted_ratio(p[in_p], q[in_q]).decision_function(q[~in_q])
        regression = HistGradientBoostingRegressor(max_leaf_nodes=8, random_state=0)
        regression.fit(q[in_q], y[in_q]).predict(pd.concat([p[~in_p], q[~in_q]]))


def missing() -> None:
    random = np.random.default_rng(0)

    def masked(table: pd.DataFrame, columns: Any, share: float) -> pd.DataFrame:
        return table.assign(
            **{j: table[j].mask(random.random(len(table)) < share) for j in columns}
        )

    print("| Missing | `RobustDensityRatio` | Over complete | `estimate_effect` | Over complete |")
    print("|---|---|---|---|---|")
    for shape, share, where in (
        ((20_000, 3, 1000), 0.1, "10% of 1,000 levels"),
        ((4000, 300, 2), 0.01, "1% of 300 columns"),
    ):
        p, q = tables(*shape, bent=False)
        columns = ["place"] if shape[2] > 2 else p.columns.drop("place")
        complete = list(map(Cost.of, _fits(p, q)))
        holed_p, holed_q = (masked(x, columns, share) for x in (p, q))
        for samples, numerator in (("both samples", holed_p), ("the denominator", p)):
            pairs = zip(_fits(numerator, holed_q), complete, strict=True)
            cells = " | ".join(Cost.of(ours).against(peer) for ours, peer in pairs)
            print(f"| {where}, in {samples} | {cells} |", flush=True)
