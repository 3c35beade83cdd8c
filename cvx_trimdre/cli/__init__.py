"""The ``cvx-trimdre`` command."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence

from .. import __version__
from ..penalties import SquaredL2
from ..problem import Problem

AGREE, DISAGREE, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="cvx-trimdre")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser(
        "cross-validate",
        help="check that the solvers agree",
        description="Check the solvers against each other, on scikit-learn's breast-cancer table.",
    )
    check.add_argument("--nu", type=float, default=0.9, help="share of numerator rows kept")
    check.add_argument("--json", action="store_true", help="print JSON in place of text")
    args = parser.parse_args(argv)
    try:
        return _cross_validate(args)
    except ValueError as error:
        print(f"cvx-trimdre: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _cross_validate(args: argparse.Namespace) -> int:
    from sklearn.datasets import load_breast_cancer

    from ..cross_validation import cross_validate_solvers

    x, benign = load_breast_cancer(return_X_y=True)
    x = x / x.std(axis=0)
    report = cross_validate_solvers(Problem(x[benign == 0], x[benign == 1], args.nu, SquaredL2(1)))
    print(json.dumps(report.to_dict(), indent=2) if args.json else report)
    return AGREE if report.agree else DISAGREE
