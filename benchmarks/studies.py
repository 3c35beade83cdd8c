"""What each feature of a study costs, as a ratio to one plain outcome on the same rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import cvx_trimdre as dre

from growth import command, least_seconds
from simulated import outcome, tables

#: Rows in each sample, columns of numbers, and levels: a small study, and ten times the usual rows.
SIZES = ((300, 3, 3), (40_000, 10, 30))


def cases(q: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any], dict[str, str]]]:
    """Yield each case's outcomes, and the columns that it adds for an argument of that name."""
    random, y, rows = np.random.default_rng(0), outcome(q), np.arange(len(q))
    yield "One outcome", {"y": y}, {}
    numbers = q.drop(columns="place").to_numpy()
    mixes = np.tanh(numbers @ random.normal(size=(numbers.shape[1], 10))).T
    yield "Ten outcomes", {f"y{j}": x + random.normal(size=len(q)) for j, x in enumerate(mixes)}, {}
    yield "A category of five levels", {"y": pd.qcut(y, 5, labels=list("abcde"))}, {}
    yield "A rare yes", {"y": rows < 5}, {}
    yield "A fifth of the outcomes missing", {"y": np.where(rows % 5, y, np.nan)}, {}
    yield "Uneven clusters", {"y": y, "unit": np.sqrt(rows).astype(int)}, {"clusters": "unit"}
    yield "Groups of 300 rows", {"y": y, "unit": rows // 300}, {"by": "unit"}


def seconds(p: pd.DataFrame, q: pd.DataFrame) -> Iterator[tuple[str, float, float]]:
    """Yield each case's time in Python, and through the command."""
    p.to_csv("p.csv", index=False)
    for name, columns, arguments in cases(q):
        table, outcomes = q.assign(**columns), [x for x in columns if x != "unit"]
        table.to_csv("q.csv", index=False)
        options = [f"--outcome={x}" for x in outcomes]
        options += [f"--{key.removesuffix('s')}={column}" for key, column in arguments.items()]
        in_python = partial(dre.estimate_mean, p, table, outcomes, **arguments)
        as_command = partial(command, "fit", "p.csv", "q.csv", *options)
        yield name, least_seconds(in_python), least_seconds(as_command)

    study = pd.concat([x.assign(y=outcome(x), treated=x is p) for x in (p, q)], ignore_index=True)
    study.to_csv("study.csv", index=False)
    in_python = partial(dre.estimate_effect, p, q, outcome(p), outcome(q))
    as_command = partial(command, "fit", "study.csv", "--treatment=treated", "--outcome=y")
    yield "An effect, from one file", least_seconds(in_python), least_seconds(as_command)

    table = q.assign(y=outcome(q), half=np.arange(len(q)) % 2)
    table.to_csv("q.csv", index=False)
    cells = table.value_counts(["place", "half"]).to_dict()
    lines = [("place*half", f"{place}*{half}", n) for (place, half), n in cells.items()]
    pd.DataFrame(lines, columns=["column", "level", "value"]).to_csv("cells.csv", index=False)
    in_python = partial(dre.estimate_mean, dre.Margins({("place", "half"): cells}), table, "y")
    as_command = partial(command, "fit", "cells.csv", "q.csv", "--margins", "--outcome=y")
    yield "Crossed margins", least_seconds(in_python), least_seconds(as_command)


def studies() -> None:
    """Print the plain case's seconds, and every case's ratio to them."""
    found: dict[str, list[float]] = {}
    with TemporaryDirectory() as folder, chdir(folder):
        list(seconds(*tables(*SIZES[0])))  # This round imports.
        for size in SIZES:
            for name, *times in seconds(*tables(*size)):
                found.setdefault(name, []).extend(times)
    plain = found.pop("One outcome")
    print(f"| One outcome | {' | '.join(f'{x:.2f} s' for x in plain)} |")
    for name, times in found.items():
        print(f"| {name} | {' | '.join(f'{x:.1f}' for x in np.divide(times, plain))} |")
