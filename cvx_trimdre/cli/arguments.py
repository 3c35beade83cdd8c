"""The command's options."""

from __future__ import annotations

import argparse
import csv
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from .. import __version__
from ..penalties import L1, ElasticNet, GroupLasso, Penalty, SquaredL2

#: Each penalty, and the option that only it takes.
PENALTIES: dict[str, tuple[Callable[..., Penalty], str | None]] = {
    "l1": (L1, "radius"),
    "ridge": (SquaredL2, None),
    "elastic-net": (ElasticNet, "l1_ratio"),
    "group-lasso": (GroupLasso, "groups"),
}
TABLE = "a table: CSV or other delimited text, .csv.gz, .parquet or .xlsx"

AddParser: TypeAlias = Callable[..., argparse.ArgumentParser]


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="cvx-trimdre",
        description="Trimmed density ratio estimation, with proofs of optimality.",
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = top.add_subparsers(dest="command", required=True)
    for add in (_add_fit, _add_compare, _add_apply, _add_cross_validate):
        add(commands.add_parser)
    top.set_defaults(id=None, counts=False, outcome=None, features="linear")
    return top


def _add_fit(add_parser: AddParser) -> None:
    fit = add_parser(
        "fit",
        help="weight one table's rows to resemble another's, and estimate a mean or an effect",
        description="Estimate the ratio of NUMERATOR's density to DENOMINATOR's, resisting "
        "outliers in both, and print a summary. The weights make DENOMINATOR resemble NUMERATOR.",
        epilog="Exit status: 0 on success; 2 on bad input, or if the samples barely overlap.",
    )
    _add_samples(fit, None)
    _add_counts(fit)
    fit.add_argument(
        "--outcome",
        metavar="COLUMN",
        help="estimate NUMERATOR's mean of this column if only DENOMINATOR has it, or the effect "
        "on it if both do",
    )
    fit.add_argument(
        "--level", type=float, help="the confidence level of that estimate (default: 0.95)"
    )
    _add_rows_file(fit, required=False)
    fit.add_argument("--save", type=Path, metavar="MODEL", help="write the model, for apply")
    _add_report(fit)
    _add_model(fit, ["auto", "none", *PENALTIES], "standardised features")
    _add_tables(fit)


def _add_compare(add_parser: AddParser) -> None:
    compare = add_parser(
        "compare",
        help="test whether two tables differ, and in which columns",
        description="Test for changes of location, spread, category shares, missing shares and "
        "correlation. A few outliers are reported apart, and are not taken for a change.",
        epilog="Exit status: 0 whether or not anything changed; 2 on bad input.",
    )
    _add_samples(compare, None)
    _add_counts(compare)
    compare.add_argument(
        "--level",
        type=float,
        default=0.95,
        help="a column has changed if its p-value is at most 1 - LEVEL (default: 0.95)",
    )
    _add_report(compare)
    _add_tables(compare)


def _add_apply(add_parser: AddParser) -> None:
    apply = add_parser(
        "apply",
        help="weight a table's rows by a saved model",
        description="Weight TABLE's rows, as those of a denominator, by a model that fit --save "
        "wrote. Columns that the model does not have are ignored.",
        epilog="Exit status: 0 on success; 2 on bad input, or if over a quarter of the rows are "
        "outliers to the model.",
    )
    apply.add_argument("model", type=Path, metavar="MODEL", help="a saved model")
    apply.add_argument("table", type=Path, metavar="TABLE", help=TABLE)
    apply.add_argument("--weight", metavar="COLUMN", help="the rows' own weights")
    _add_rows_file(apply, required=True)
    _add_reading(apply.add_argument_group("table").add_argument)


def _add_cross_validate(add_parser: AddParser) -> None:
    check = add_parser(
        "cross-validate",
        help="check that the solvers agree",
        description="Solve the paper's problem (8) with CVXPY and with the fast solvers, and check "
        "that they agree. This is not k-fold validation. With no tables, it takes scikit-learn's "
        "breast-cancer data in standard units, malignant over benign, with a ridge of 1.",
        epilog="Exit status: 0 if the solvers agree, 1 if they disagree, 2 if that is "
        "inconclusive or on bad input.",
    )
    _add_samples(check, "?")
    check.add_argument(
        "--tol", type=float, default=1e-6, help="the gap that a solver is allowed (default: 1e-6)"
    )
    check.add_argument(
        "--delta",
        type=Path,
        metavar="FILE",
        help="also check these coefficients: a row or a column of numbers, in the order of "
        "NUMERATOR's features or labelled with their names",
    )
    check.add_argument(
        "--no-size-limit", action="store_true", help="run CVXPY even on a large problem"
    )
    _add_model(check, ["none", *PENALTIES], "features as they are")
    _add_tables(check)


def _add_counts(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--counts", action="store_true", help="the weights count repeated rows, as in a tally"
    )


def _add_rows_file(command: argparse.ArgumentParser, required: bool) -> None:
    command.add_argument(
        "--out",
        type=Path,
        required=required,
        metavar="FILE",
        help="write a CSV of each row's sample, number, log ratio, weight and outlier flag",
    )
    command.add_argument("--id", metavar="COLUMN", help="copy this column into the output")


def _add_report(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write the findings and plots as one page"
    )


def _add_samples(command: argparse.ArgumentParser, nargs: str | None) -> None:
    for name in ("numerator", "denominator"):
        command.add_argument(name, type=Path, nargs=nargs, metavar=name.upper(), help=TABLE)
    command.add_argument(
        "--weight", metavar="COLUMN", help="the rows' weights, in whichever tables have this column"
    )
    command.add_argument("--json", action="store_true", help="print JSON in place of text")
    command.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show progress bars (default: on a terminal, for large tables)",
    )


def _add_model(command: argparse.ArgumentParser, penalties: list[str], units: str) -> None:
    add = command.add_argument_group("model").add_argument
    add("--nu", type=float, default=0.9, help="share of numerator rows kept (default: 0.9)")
    add("--features", choices=["linear", "quadratic", "rbf"], default="linear")
    add("--penalty", choices=penalties, help=f"on the {units} (default: {penalties[0]})")
    add(
        "--lam",
        type=float,
        help="the penalty's strength; the ridge is LAM times the sum of squares",
    )
    add("--radius", type=float, help="for l1: also keep the l1 norm within this")
    add("--l1-ratio", type=float, help="for elastic-net (default: 0.5)")
    add("--groups", type=_names, metavar="LABELS", help="for group-lasso: a label per feature")


def _add_tables(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group(
        "tables",
        "NAMES are separated by commas, in any letter case. Give any of the last seven options "
        "twice for a value per table.",
    ).add_argument
    names = {"type": _names, "action": "extend", "default": [], "metavar": "NAMES"}
    for flag, purpose in {
        "--columns": "use only these columns, in this order",
        "--exclude": "leave these columns out",
        "--categorical": "treat these columns as categories, even if they hold numbers",
    }.items():
        add(flag, help=purpose, **names)  # type: ignore[arg-type]
    _add_reading(add)


def _add_reading(add: Callable[..., argparse.Action]) -> None:
    add("--drop-missing", action="store_true", help="leave out rows with empty or NA cells")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="say whether the first row holds names; without them, columns are 1, 2, ...",
    )
    add("--skip-rows", type=int, action="append", metavar="N", help="lines above the header")
    add(
        "--sep",
        type=_separator,
        action="append",
        metavar="CHAR",
        help="separator (default: detected)",
    )
    add("--decimal", choices=".,", action="append", metavar="CHAR", help="decimal mark")
    add("--thousands", action="append", metavar="CHAR", help="thousands separator")
    add("--date-format", action="append", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--encoding", action="append", metavar="NAME", help="default: utf-8")
    add("--sheet", action="append", metavar="NAME", help="of a workbook (default: its first table)")


def _separator(text: str) -> str:
    return "\t" if text == r"\t" else text


def _names(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True))
