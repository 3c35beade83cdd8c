"""``cross-validate``: whether the solvers agree."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from ...cross_validation.checks import DEFAULT_SOLVERS, cross_validate_solvers
from ...data.memory import ProblemTooLargeError
from ...data.validation import check_nu
from ...penalties import SquaredL2
from ...solvers.reference.solver import MAX_SIZE, check_size
from ...tables.samples import SAMPLES, Reading
from ...weighting.features.options import FEATURE_MAPS
from ...weighting.settings import TrimmedSettings
from ...weighting.trimmed import paper_problem
from ..printing import say, shows_progress
from ..reading.delta import read_delta
from ..reading.options import add_pair, read_pair, selection
from ..reading.rows import FileRows
from ..reading.samples import FileSamples
from ..reading.selection import Selection
from ..writing.findings import add_findings, print_findings
from .model_options import add_model, chosen_penalty

#: Cells from which a linear check takes long enough for a progress bar.
LONG = 50_000
STATUSES = {"agree": 0, "disagree": 1, "inconclusive": 2}


def add_options(command: ArgumentParser) -> None:
    command.description = (
        "Solve the paper's problem (8) with CVXPY and with the fast solvers, and check that they "
        "agree. This is not k-fold validation. With no tables, it takes scikit-learn's "
        "breast-cancer data in standard units, malignant over benign, with a ridge of 1."
    )
    command.epilog = (
        "Exit status: 0 if the solvers agree, 1 if they disagree, 2 if that is inconclusive or on "
        "bad input."
    )
    add = command.add_argument
    add("--tol", type=float, default=1e-6, help="the gap that a solver is allowed (default: 1e-6)")
    add(
        "--delta",
        type=Path,
        metavar="FILE",
        help="also check these coefficients: a row or a column of numbers, in the order of "
        "NUMERATOR's features or labelled with their names",
    )
    add("--no-size-limit", action="store_true", help="run CVXPY even on a large problem")
    add_findings(command, has_report=False)
    add_model(command, list(FEATURE_MAPS), ["none"], "features as they are")
    add_pair(command, optional=SAMPLES)


def run(args: Namespace) -> int:
    """Print the solvers' cross-check, and return the exit status for its verdict."""
    nu, penalty = check_nu(args.nu), chosen_penalty(args)
    if args.numerator is None and args.penalty is None:
        penalty = SquaredL2(1.0)
    settings = TrimmedSettings(nu, penalty, args.features)
    inputs = _inputs(args, settings.reading)
    problem, features = paper_problem(inputs.samples, settings)
    max_size = None if args.no_size_limit else MAX_SIZE
    try:
        check_size(problem, max_size)
    except ProblemTooLargeError as error:
        raise ValueError(f"{error} (here: --no-size-limit)") from None

    solvers = dict(DEFAULT_SOLVERS)
    if args.delta is not None:
        delta = read_delta(args.delta, features.names)
        solvers["--delta"] = lambda _: delta
    n_rows = sum(map(len, inputs.samples.values))
    is_long = n_rows * problem.n_features > LONG or args.features != "linear"
    progress = shows_progress(args.progress, is_long)
    report = cross_validate_solvers(
        problem, solvers, tol=args.tol, max_size=max_size, progress=progress
    )
    if args.numerator is None and not args.json:
        say("Breast-cancer data (Wolberg, Street and Mangasarian): malignant over benign.")
    print_findings(args, report, inputs)
    return STATUSES[report.verdict]


def _inputs(args: Namespace, reading: Reading) -> FileSamples:
    if args.denominator is not None:
        return read_pair(args, reading)
    if args.numerator is not None:
        raise ValueError("give both NUMERATOR and DENOMINATOR, or neither")
    if selection(args) != Selection(drop_missing=args.drop_missing):
        raise ValueError("options that name columns need NUMERATOR and DENOMINATOR")
    from sklearn.datasets import load_breast_cancer

    x, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    samples = reading.pair(*((x / x.std())[benign == label] for label in (0, 1)))
    return FileSamples(samples, [FileRows(np.ones(len(w), dtype=bool), w) for w in samples.weights])
