"""What ``fit`` and ``cross-validate`` do."""

from __future__ import annotations

import json
import sys
import warnings
from argparse import Namespace
from dataclasses import fields
from typing import Any

import duckdb
import numpy as np
from sklearn.datasets import load_breast_cancer

from ..data.memory import ProblemTooLargeError
from ..data.validation import check_nu
from ..errors import OverlapWarning
from ..estimators import RobustDensityRatio
from ..estimators.feature_maps import FeatureMap
from ..estimators.inputs import Reading
from ..penalties import Penalty, SquaredL2
from ..problem import Problem
from .arguments import PENALTIES
from .delta import read_delta
from .files import Dialect, read_table
from .rows import check_rows_file, sample_rows, write_rows
from .samples import Missing, Sample, read_samples
from .selection import Selection

#: Cells from which work takes long enough for a progress bar.
LONG_FIT, LONG_CHECK = 2_000_000, 50_000
STATUSES = {"agree": 0, "disagree": 1, "inconclusive": 2}


def fit(args: Namespace) -> int:
    """Print the summary of a robust fit, and write the weights if asked."""
    nu, penalty = check_nu(args.nu), _penalty(args)
    if args.counts and args.weight is None:
        raise ValueError("--counts needs --weight, which names the column of counts")
    if args.out is not None:
        check_rows_file(args.out, [args.numerator, args.denominator])
    p, q = samples = _samples(args, missing="keep")
    model = RobustDensityRatio(
        nu,
        "auto" if args.penalty in (None, "auto") else penalty,
        args.features,
        weight_type="counts" if args.counts else "design",
        progress=_progress(args, p.frame.size + q.frame.size > LONG_FIT),
    )
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        model.fit_samples(p.frame, q.frame, sample_weight=(p.weights, q.weights))
    summary = model.summary()
    if args.out is not None and not summary.overlap:
        write_rows(args.out, _fitted_rows(model, p, q), args.id)
    _print(args, summary, samples)
    if summary.overlap:
        unwritten = "" if args.out is None else "no weights were written. "
        raise ValueError(f"{unwritten}{summary.overlap} --exclude leaves columns out.")
    return 0


def cross_validate(args: Namespace) -> int:
    """Print the solvers' cross-check, and return the exit status for its verdict."""
    from ..cross_validation.checks import DEFAULT_SOLVERS, cross_validate_solvers
    from ..solvers.reference.solver import MAX_SIZE, check_size

    nu, penalty = check_nu(args.nu), _penalty(args)
    if args.numerator is None:
        if _selection(args) != Selection():
            raise ValueError("options that name columns need NUMERATOR and DENOMINATOR")
        samples = _breast_cancer()
        penalty = penalty if args.penalty else SquaredL2(1.0)
    elif args.denominator is None:
        raise ValueError("give both NUMERATOR and DENOMINATOR, or neither")
    else:
        samples = _samples(args, missing="refuse")
    problem, names = _problem(samples, nu, penalty, args.features)
    max_size = None if args.no_size_limit else MAX_SIZE
    try:
        check_size(problem, max_size)
    except ProblemTooLargeError as error:
        raise ValueError(f"{error} (here: --no-size-limit)") from None

    solvers = dict(DEFAULT_SOLVERS)
    if args.delta is not None:
        delta = read_delta(args.delta, names)
        solvers["--delta"] = lambda _: delta
    n_rows = sum(len(sample.frame) for sample in samples)
    report = cross_validate_solvers(
        problem,
        solvers,
        tol=args.tol,
        max_size=max_size,
        progress=_progress(args, n_rows * problem.n_features > LONG_CHECK),
    )
    if args.numerator is None and not args.json:
        print("Breast-cancer data (Wolberg, Street and Mangasarian): malignant over benign.")
    _print(args, report, samples)
    return STATUSES[report.verdict]


def _samples(args: Namespace, missing: Missing) -> list[Sample]:
    """Read both tables. `missing` says what becomes of incomplete rows without --drop-missing."""
    paths = args.numerator, args.denominator
    missing = "drop" if args.drop_missing else missing
    try:
        tables = [read_table(path, _dialect(args, i)) for i, path in enumerate(paths)]
        return read_samples(tables, _selection(args), missing, args.counts)
    except duckdb.OutOfMemoryException:
        raise MemoryError(f"{paths[0]} and {paths[1]} do not fit in memory") from None


def _selection(args: Namespace) -> Selection:
    lists = tuple(args.columns), tuple(args.exclude), tuple(args.categorical)
    return Selection(*lists, weight=args.weight, id=args.id)


def _dialect(args: Namespace, table: int) -> Dialect:
    """Return the first or the second table's dialect. An option given once holds for both."""
    given = {}
    for name in (field.name for field in fields(Dialect) if field.name != "header"):
        values = getattr(args, name) or []
        if len(values) > 2:
            raise ValueError(f"--{name.replace('_', '-')} can be given once, or once per table")
        if values:
            given[name] = values[0] if table == 0 else values[-1]
    return Dialect(header=args.header, **given)


def _problem(
    samples: list[Sample], nu: float, penalty: Penalty | None, kind: str
) -> tuple[Problem, list[str]]:
    """Return problem (8) on the samples' features of this kind, and the features' names."""
    p, q = samples
    encoded = Reading(complete=True).pair(p.frame, q.frame, (p.weights, q.weights))
    tables, encoding = encoded.tables(), encoded.encoding
    inputs = [encoding.one_hot(table.values, dense=True) for table in tables]
    features, f_p, f_q = FeatureMap.fit(kind, inputs, encoding.names)
    weights = tables[0].weights, tables[1].weights
    problem = Problem(f_p, f_q, nu, penalty, sample_weight=weights, feature_names=features.names)
    return problem, features.names


def _breast_cancer() -> list[Sample]:
    x, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    frames = [(x / x.std())[benign == label] for label in (0, 1)]
    return [Sample(x, np.ones(len(x)), np.ones(len(x), dtype=bool)) for x in frames]


def _penalty(args: Namespace) -> Penalty | None:
    """Build the chosen penalty. An option that it would ignore is an error."""
    for name, (_, option) in PENALTIES.items():
        if option and getattr(args, option) is not None and args.penalty != name:
            raise ValueError(f"--{option.replace('_', '-')} needs --penalty {name}")
    if args.penalty not in PENALTIES:
        if args.lam is not None:
            raise ValueError(f"--lam needs --penalty, one of {', '.join(PENALTIES)}")
        return None
    if args.lam is None:
        raise ValueError(f"--penalty {args.penalty} needs --lam")
    if args.penalty == "group-lasso" and args.groups is None:
        raise ValueError("--penalty group-lasso needs --groups")
    kind, option = PENALTIES[args.penalty]
    value = option and getattr(args, option)
    return kind(args.lam) if option is None or value is None else kind(args.lam, **{option: value})


def _progress(args: Namespace, long: bool) -> bool:
    if args.progress is None:
        return (long or args.features != "linear") and sys.stderr.isatty()
    return bool(args.progress)


def _print(args: Namespace, report: Any, samples: list[Sample]) -> None:
    p, q = (int(np.sum(~sample.used)) for sample in samples)
    if args.json:
        dropped = {"incomplete_rows": {"numerator": p, "denominator": q}}
        print(json.dumps(report.to_dict() | dropped, indent=2))
        return
    print(report)
    if p or q:
        print(f"\nLeft out for missing cells: {p:,} numerator and {q:,} denominator rows.")


def _fitted_rows(model: RobustDensityRatio, p: Sample, q: Sample) -> list[Any]:
    """Return each sample's lines of output. The numerator keeps its own weights."""
    p_outliers, q_outliers = model.numerator_outliers_, model.denominator_outliers_
    kept = np.where(p_outliers, 0, p.weights)
    p_weights, q_weights = kept / kept.mean(), model.denominator_weights_
    return [
        sample_rows("numerator", p, model.numerator_log_ratios_, p_weights, p_outliers),
        sample_rows("denominator", q, model.denominator_log_ratios_, q_weights, q_outliers),
    ]
