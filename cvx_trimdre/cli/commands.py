"""What ``fit``, ``compare`` and ``cross-validate`` do."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import __version__
from ..data.memory import ProblemTooLargeError
from ..data.validation import check_nu
from ..inference import Estimate, compare_samples
from ..inference.effects.estimates import estimate_with
from ..model_file.saving import save_model
from ..penalties import Penalty, SquaredL2
from ..plots.sections import model_section
from ..reporting.page import Section, write_report
from ..weighting.model import FittedModel
from ..weighting.robust import fit_robust
from ..weighting.settings import RobustSettings, TrimmedSettings
from ..weighting.trimmed import paper_problem
from .apply import apply
from .arguments import PENALTIES
from .delta import read_delta
from .inputs import read_pair, selection
from .rows import sample_rows, write_rows
from .samples import Sample
from .selection import Selection
from .writing import check_outputs

#: Cells from which work takes long enough for a progress bar.
LONG_FIT, LONG_CHECK = 2_000_000, 50_000
#: Columns from which their correlations take that long to compare.
WIDE = 100
STATUSES = {"agree": 0, "disagree": 1, "inconclusive": 2}


def fit(args: Namespace) -> int:
    """Print the summary of a robust fit and any estimate, and write the files asked for."""
    nu, penalty = check_nu(args.nu), _penalty(args)
    if args.level is not None and args.outcome is None:
        raise ValueError("--level needs --outcome, whose interval it is for")
    outputs = {"--out": args.out, "--save": args.save, "--report": args.report}
    check_outputs(outputs, [args.numerator, args.denominator])
    p, q = samples = read_pair(args, missing="keep")
    settings = RobustSettings(
        nu,
        "auto" if args.penalty in (None, "auto") else penalty,
        args.features,
        weight_type="counts" if args.counts else "design",
        progress=_progress(args, p.frame.size + q.frame.size > LONG_FIT),
    )
    answer = None if args.outcome is None else _estimate(args, settings, p, q)
    if answer is None:
        encoded = settings.reading.pair(p.frame, q.frame, (p.weights, q.weights))
        model = FittedModel.of(settings, fit_robust(encoded, settings))
    else:
        model = answer.record
    summary = model.summary
    if not summary.overlap:
        _write_fit(args, model, answer, samples)
    _print(args, summary, samples, answer)
    if summary.overlap:
        unwritten = "no weights were written. " if any(outputs.values()) else ""
        raise ValueError(f"{unwritten}{summary.overlap} --exclude leaves columns out.")
    return 0


def compare(args: Namespace) -> int:
    """Print what differs between two tables."""
    check_outputs({"--report": args.report}, [args.numerator, args.denominator])
    p, q = samples = read_pair(args, missing="keep", keep_emptied=True)
    comparison = compare_samples(
        p.frame,
        q.frame,
        args.level,
        sample_weight=(p.weights, q.weights),
        weight_type="counts" if args.counts else "design",
        progress=_progress(args, p.frame.size + q.frame.size > LONG_FIT or p.frame.shape[1] > WIDE),
    )
    if args.report is not None:
        _write_report(args, "What changed", samples, [comparison.section()])
    _print(args, comparison, samples)
    return 0


def cross_validate(args: Namespace) -> int:
    """Print the solvers' cross-check, and return the exit status for its verdict."""
    from ..cross_validation.checks import DEFAULT_SOLVERS, cross_validate_solvers
    from ..solvers.reference.solver import MAX_SIZE, check_size

    nu, penalty = check_nu(args.nu), _penalty(args)
    if args.numerator is None:
        if selection(args) != Selection():
            raise ValueError("options that name columns need NUMERATOR and DENOMINATOR")
        samples = _breast_cancer()
        penalty = penalty if args.penalty else SquaredL2(1.0)
    elif args.denominator is None:
        raise ValueError("give both NUMERATOR and DENOMINATOR, or neither")
    else:
        samples = read_pair(args, missing="refuse")
    (p, q), settings = samples, TrimmedSettings(nu, penalty, args.features)
    encoded = settings.reading.pair(p.frame, q.frame, (p.weights, q.weights))
    problem, features = paper_problem(encoded, settings)
    max_size = None if args.no_size_limit else MAX_SIZE
    try:
        check_size(problem, max_size)
    except ProblemTooLargeError as error:
        raise ValueError(f"{error} (here: --no-size-limit)") from None

    solvers = dict(DEFAULT_SOLVERS)
    if args.delta is not None:
        delta = read_delta(args.delta, features.names)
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


def _estimate(args: Namespace, settings: RobustSettings, p: Sample, q: Sample) -> Estimate:
    """Estimate the mean if only the denominator has the outcome, and the effect if both do."""
    if q.outcome is None:
        raise ValueError(
            f"{args.denominator} has no values of --outcome {args.outcome!r}; the table that has "
            "them is the one to be weighted, and comes second"
        )
    outcomes = {1: ("outcome", q.outcome)}
    if p.outcome is not None:
        outcomes = {0: ("numerator_outcome", p.outcome), 1: ("denominator_outcome", q.outcome)}
    level = 0.95 if args.level is None else args.level
    return estimate_with((p.frame, q.frame), outcomes, (p.weights, q.weights), level, settings)


def _write_fit(
    args: Namespace, model: FittedModel, answer: Estimate | None, samples: list[Sample]
) -> None:
    if args.report is not None:
        answers = [] if answer is None else [answer.section()]
        _write_report(args, "Reweighting", samples, [*answers, model_section(model)])
    if args.save is not None:
        save_model(args.save, model)
    if args.out is not None:
        write_rows(args.out, _fitted_rows(model, *samples), args.id)


def _breast_cancer() -> list[Sample]:
    from sklearn.datasets import load_breast_cancer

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


def _print(
    args: Namespace, report: Any, samples: list[Sample], estimate: Estimate | None = None
) -> None:
    if args.json:
        p, q = (int(np.sum(~sample.used)) for sample in samples)
        values = report.to_dict() | {"incomplete_rows": {"numerator": p, "denominator": q}}
        if estimate is not None:
            values["estimate"] = estimate.to_dict()
        print(json.dumps(values, indent=2))
        return
    parts = [report] if estimate is None else [estimate, report]
    print(*parts, *_left_out(samples), sep="\n\n")


def _left_out(samples: list[Sample]) -> Iterator[str]:
    p, q = (int(np.sum(~sample.used)) for sample in samples)
    if p or q:
        yield f"Left out for missing cells: {p:,} numerator and {q:,} denominator rows."


def _write_report(
    args: Namespace, title: str, samples: list[Sample], sections: list[Section]
) -> None:
    """Say what a report was made from. Folders stay out of a page that may be passed on."""
    names = f"Numerator: {args.numerator.name}\nDenominator: {args.denominator.name}"
    footer = f"Made by cvx-trimdre {__version__}."
    write_report(args.report, title, [names, *_left_out(samples)], sections, footer)


def _fitted_rows(model: FittedModel, p: Sample, q: Sample) -> list[Any]:
    """Return each sample's lines of output. The numerator keeps its own weights."""
    assert model.rows is not None
    log_ratios, outliers = model.rows.log_ratios, model.rows.outliers
    kept = np.where(outliers[0], 0, p.weights)
    return [
        sample_rows("numerator", p, log_ratios[0], kept / kept.mean(), outliers[0]),
        sample_rows("denominator", q, log_ratios[1], model.rows.denominator_weights, outliers[1]),
    ]


COMMANDS = {"fit": fit, "compare": compare, "apply": apply, "cross-validate": cross_validate}
