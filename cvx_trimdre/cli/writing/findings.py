"""A command's findings, printed as text or JSON, or written as a page."""

from __future__ import annotations

import json
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ... import __version__
from ...reporting.documents import as_text, printable
from ...reporting.names import SampleNames
from ...reporting.page import Section, as_page
from ..printing import say
from ..reading.options import paths_of
from ..reading.samples import FileSamples


def sample_names(args: Namespace) -> SampleNames:
    """Call the samples by their files' names, without the folders, or by their part in a study."""
    if getattr(args, "treatment", None):
        return "the treated group", "the control group"
    p, q = args.numerator, args.denominator
    if p is None:
        return "the numerator", "the denominator"
    return (p.name, q.name) if p.name != q.name else ("the first table", "the second table")


def add_findings(command: ArgumentParser, has_report: bool = True) -> None:
    add = command.add_argument
    if has_report:
        add("--report", type=Path, metavar="FILE.html", help="write findings and plots as one page")
    add("--json", action="store_true", help="print JSON in place of text")


def print_findings(
    args: Namespace, findings: Any, inputs: FileSamples, estimate: Any = None
) -> None:
    """Print a result, after any estimate, and say how many rows were left out."""
    if not args.json:
        own = estimate.fits[-1][1] if estimate else sample_names(args)
        parts = [printable(as_text(findings.document(), own)), *_left_out(args, inputs)]
        say("\n\n".join(parts if estimate is None else [str(estimate), *parts]))
        return
    p, q = _incomplete(inputs)
    values = findings.to_dict() | {"incomplete_rows": {"numerator": p, "denominator": q}}
    if estimate is not None:
        values["estimate"] = estimate.to_dict()
    say(json.dumps(values, indent=2))


def report(args: Namespace, title: str, inputs: FileSamples, sections: list[Section]) -> bytes:
    """Return the page. It names the files without their folders, since it may be passed on."""
    opening = [" and ".join(path.name for path in paths_of(args)), *_left_out(args, inputs)]
    footer = f"Made by cvx-trimdre {__version__}, with the command"
    sections = [x._replace(names=x.names or sample_names(args)) for x in sections]
    return as_page(title, opening, sections, footer, _command(args))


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


def _left_out(args: Namespace, inputs: FileSamples) -> list[str]:
    p, q = _incomplete(inputs)
    if not (p or q):
        return []
    first, second = sample_names(args)
    return [f"Left out for missing cells: {p:,} rows of {first} and {q:,} of {second}."]
