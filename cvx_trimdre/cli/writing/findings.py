"""A command's findings, printed as text or JSON, or written as a page."""

from __future__ import annotations

import json
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ... import __version__
from ...reporting.page import Roles, Section, in_words, write_report
from ...tables.samples import SAMPLES
from ..printing import say
from ..reading.samples import FileSamples

#: What a report calls the two samples, unless they have roles of their own.
TABLES = Roles("first table", "second table")


def add_json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print JSON in place of text")


def add_report(command: ArgumentParser) -> None:
    command.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write the findings and plots as one page"
    )


def print_findings(
    args: Namespace, findings: Any, inputs: FileSamples, estimate: Any = None
) -> None:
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


def write_page(
    args: Namespace, title: str, inputs: FileSamples, sections: list[Section], roles: Roles = TABLES
) -> None:
    """Write --report. It names the files without their folders, since it may be passed on."""
    paths = (getattr(args, sample) for sample in SAMPLES)
    names = [f"{role.capitalize()}: {path.name}" for role, path in zip(roles, paths, strict=True)]
    opening = ["\n".join(names), *(in_words(line, roles) for line in _left_out(inputs))]
    footer = f"Made by cvx-trimdre {__version__}, with the command"
    sections = [x if x.roles else x._replace(roles=roles) for x in sections]
    write_report(args.report, title, opening, sections, footer, _command(args))


def _command(args: Namespace) -> str:
    """Return the command as it was typed, but for the files' folders."""
    paths = {value for value in vars(args).values() if isinstance(value, Path)}
    words = ["cvx-trimdre"]
    for word in args.argv:
        option, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
        words.append(option + equals + (Path(value).name if Path(value) in paths else value))
    return shlex.join(words)


def _incomplete(inputs: FileSamples) -> list[int]:
    return [len(rows.used) - len(rows.weights) for rows in inputs.rows]


def _left_out(inputs: FileSamples) -> list[str]:
    p, q = _incomplete(inputs)
    if not (p or q):
        return []
    return [f"Left out for missing cells: {p:,} numerator and {q:,} denominator rows."]
