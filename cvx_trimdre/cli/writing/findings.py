"""A command's findings, printed as text or JSON, or written as a page."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ... import __version__
from ...reporting.page import Section, write_report
from ..printing import say
from ..reading.samples import Inputs


def add_json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print JSON in place of text")


def add_report(command: ArgumentParser) -> None:
    command.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write the findings and plots as one page"
    )


def print_findings(args: Namespace, findings: Any, inputs: Inputs, estimate: Any = None) -> None:
    """Print a result, after any estimate, and say how many rows were left out."""
    if not args.json:
        parts = [findings] if estimate is None else [estimate, findings]
        say("\n\n".join([*map(str, parts), *_left_out(inputs)]))
        return
    p, q = _incomplete(inputs)
    values = findings.to_dict() | {"incomplete_rows": {"numerator": p, "denominator": q}}
    if estimate is not None:
        values["estimate"] = estimate.to_dict()
    say(json.dumps(values, indent=2))


def write_page(args: Namespace, title: str, inputs: Inputs, sections: list[Section]) -> None:
    """Write --report. It names the tables without their folders, since it may be passed on."""
    names = f"Numerator: {args.numerator.name}\nDenominator: {args.denominator.name}"
    footer = f"Made by cvx-trimdre {__version__}."
    write_report(args.report, title, [names, *_left_out(inputs)], sections, footer)


def _incomplete(inputs: Inputs) -> list[int]:
    return [len(rows.used) - len(rows.weights) for rows in inputs.rows]


def _left_out(inputs: Inputs) -> list[str]:
    p, q = _incomplete(inputs)
    if not (p or q):
        return []
    return [f"Left out for missing cells: {p:,} numerator and {q:,} denominator rows."]
