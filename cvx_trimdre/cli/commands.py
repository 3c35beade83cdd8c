"""What ``fit`` and ``cross-validate`` do."""

from __future__ import annotations

import json
import sys
import warnings
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

from ..data.validation import check_nu
from ..errors import OverlapWarning
from ..estimators import RobustDensityRatio
from ..estimators.feature_maps import FeatureMap
from ..estimators.inputs import Reading
from ..penalties import Penalty, SquaredL2
from ..problem import Problem
from .arguments import PENALTIES
from .samples import Sample, read_delta, read_samples

#: Cells from which work takes long enough for a progress bar.
LONG_FIT, LONG_CHECK = 2_000_000, 50_000


def fit(args: Namespace) -> int:
    """Print the summary of a robust fit, and write the weights if asked."""
    nu, penalty = check_nu(args.nu), _penalty(args)
    if args.out is not None:
        _check_output(args.out, [args.numerator, args.denominator])
    samples = read_samples(args)
    model = RobustDensityRatio(
        nu,
        "auto" if args.penalty in (None, "auto") else penalty,
        args.features,
        progress=_progress(args, sum(s.frame.size for s in samples) > LONG_FIT),
    )
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        summary = model.fit_samples(samples[0].frame, samples[1].frame).summary()
    if args.out is not None and not summary.overlap:
        _write(args.out, _rows(model, samples))
    _print(args, summary, samples)
    if summary.overlap:
        unwritten = "" if args.out is None else "no weights were written. "
        raise ValueError(f"{unwritten}{summary.overlap} --exclude leaves columns out.")
    return 0


def cross_validate(args: Namespace) -> int:
    """Print the solvers' cross-check, and return 0 if they agree or 1 if not."""
    from ..cross_validation.checks import DEFAULT_SOLVERS, cross_validate_solvers
    from ..solvers.reference.solver import MAX_SIZE

    nu, penalty = check_nu(args.nu), _penalty(args)
    if args.numerator is None:
        if args.columns or args.exclude or args.categorical:
            raise ValueError(
                "--columns, --exclude and --categorical need NUMERATOR and DENOMINATOR"
            )
        samples = _breast_cancer()
        penalty = penalty if args.penalty else SquaredL2(1.0)
    elif args.denominator is None:
        raise ValueError("give both NUMERATOR and DENOMINATOR, or neither")
    else:
        samples = read_samples(args)
    encoded = Reading(complete=True).pair(samples[0].frame, samples[1].frame)
    inputs = [encoded.encoding.one_hot(x, dense=True) for x in encoded.values]
    features, p, q = FeatureMap.fit(args.features, inputs, encoded.encoding.names)
    problem = Problem(p, q, nu, penalty, feature_names=features.names)

    solvers = dict(DEFAULT_SOLVERS)
    if args.delta is not None:
        delta = read_delta(args.delta, features.names)
        solvers["--delta"] = lambda _: delta
    report = cross_validate_solvers(
        problem,
        solvers,
        max_size=None if args.no_size_limit else MAX_SIZE,
        progress=_progress(args, (p.shape[0] + q.shape[0]) * problem.n_features > LONG_CHECK),
    )
    if args.numerator is None and not args.json:
        print("Breast-cancer data (Wolberg, Street and Mangasarian): malignant over benign.")
    _print(args, report, samples)
    return 0 if report.agree else 1


def _breast_cancer() -> list[Sample]:
    x, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    frames = [(x / x.std())[benign == label] for label in (0, 1)]
    return [Sample(frame, np.ones(len(frame), dtype=bool)) for frame in frames]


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
    for note in (note for sample in samples for note in sample.notes):
        print(f"cvx-trimdre: note: {note}", file=sys.stderr)
    p, q = (int(np.sum(~sample.complete)) for sample in samples)
    if args.json:
        dropped = {"incomplete_rows": {"numerator": p, "denominator": q}}
        print(json.dumps(report.to_dict() | dropped, indent=2))
        return
    print(report)
    if p or q:
        print(f"\nLeft out for missing cells: {p:,} numerator and {q:,} denominator rows.")


def _rows(model: RobustDensityRatio, samples: list[Sample]) -> Any:
    """Return a line for every input row. No text of the user's is in it."""
    kept = ~model.numerator_outliers_
    results = {
        "numerator": (model.numerator_log_ratios_, kept / kept.mean(), ~kept),
        "denominator": (
            model.denominator_log_ratios_,
            model.denominator_weights_,
            model.denominator_outliers_,
        ),
    }
    parts = []
    for (name, (log_ratio, weight, outlier)), sample in zip(results.items(), samples, strict=True):
        columns = {"log_ratio": log_ratio, "weight": weight, "outlier": pd.array(outlier, "Int64")}
        part = pd.DataFrame(columns, index=np.flatnonzero(sample.complete) + 1)
        part = part.reindex(pd.RangeIndex(1, len(sample.complete) + 1, name="row")).reset_index()
        part.insert(0, "sample", name)
        parts.append(part.fillna({"weight": 0.0}))
    return pd.concat(parts)


def _check_output(out: Path, inputs: list[Path]) -> None:
    if not out.resolve().parent.is_dir():
        raise ValueError(f"--out {out} is in a folder that does not exist")
    if out.exists() and not out.is_file():
        raise ValueError(f"--out {out} must name a file")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise ValueError(f"--out {out} is an input, which would be overwritten")


def _write(out: Path, rows: Any) -> None:
    """Write the whole file or none of it."""
    with TemporaryDirectory(dir=out.resolve().parent) as folder:
        rows.to_csv(draft := Path(folder, "weights.csv"), index=False)
        draft.replace(out.resolve())
