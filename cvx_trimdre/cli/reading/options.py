"""The options that say how tables are read, and the inputs that they name."""

from __future__ import annotations

import csv
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from ...tables.levels import folded
from ...tables.samples import SAMPLES, Reading
from ..printing import note, with_progress
from .dialect import Dialect
from .files import read_table
from .rows import parted
from .samples import FileSamples, read_samples, read_with_margins
from .selection import Selection
from .table import TableFile

TABLE = "a table: delimited text such as CSV, Parquet, a workbook, or a Stata or SAS file"
#: Bytes from which a file may take seconds to read, as a workbook does.
LARGE = 5_000_000


def add_pair(command: ArgumentParser, optional: Collection[str] = ()) -> None:
    """Add the two tables, and the options that choose their columns and say how to read them."""
    for name in SAMPLES:
        nargs = "?" if name in optional else None
        command.add_argument(name, type=Path, nargs=nargs, metavar=name.upper(), help=TABLE)
    group = command.add_argument_group(
        "tables",
        "NAMES are separated by commas, in any letter case. Give any of the last seven options "
        "twice for a value per table.",
    )
    group.add_argument(
        "--weight", metavar="COLUMN", help="the rows' weights, in whichever tables have this column"
    )
    for flag, purpose in {
        "--columns": "use only these columns, in this order",
        "--exclude": "leave these columns out",
        "--categorical": "treat these columns as categories, even if they hold numbers",
    }.items():
        group.add_argument(
            flag, type=split_names, action="extend", default=[], metavar="NAMES", help=purpose
        )
    add_dialect(group)


def add_counts(command: ArgumentParser) -> None:
    command.add_argument(
        "--counts", action="store_true", help="the weights count repeated rows, as in a tally"
    )


def add_dialect(group: Any) -> None:
    """Add the options that say how a file is written to a group of arguments."""
    add = group.add_argument
    add("--drop-missing", action="store_true", help="leave out rows with empty or NA cells")
    add(
        "--header",
        action=BooleanOptionalAction,
        help="say whether the first row holds names; without them, columns are 1, 2, ...",
    )
    add("--skip-rows", type=int, action="append", metavar="N", help="lines above the header")
    add("--sep", action="append", metavar="CHAR", help="default: detected")
    add("--decimal", choices=".,", action="append", metavar="CHAR", help="decimal mark")
    add("--thousands", action="append", metavar="CHAR", help="thousands separator")
    add("--date-format", action="append", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--encoding", action="append", metavar="NAME", help="default: utf-8")
    add("--sheet", action="append", metavar="NAME", help="of a workbook (default: its first table)")


def split_names(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True))


def by_column(args: Namespace, option: str) -> dict[str, list[str]]:
    """Return the values of a repeated option of the form COLUMN=VALUE."""
    found: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for given in getattr(args, option, None) or ():
        name, equals, value = given.partition("=")
        if not equals:
            raise ValueError(f"--{option} takes a column, = and a value, not {given!r}")
        found.setdefault(spellings.setdefault(folded(name), name), []).extend(filter(None, [value]))
    return found


def read_pair(args: Namespace, reading: Reading, keep_emptied: bool = False) -> FileSamples:
    """Read and encode both tables. See `read_samples`."""
    if reading.counted and args.weight is None:
        raise ValueError("--counts needs --weight, which names the column of counts")
    tables = read_tables(args, paths_of(args))
    for name, codes in by_column(args, "code").items():
        for code in codes:
            if not sum(table.blank(name, [code]) for table in tables):
                note(f"no cell of {name!r} has the code {code!r}; each code needs its own --code")
    if getattr(args, "treatment", None):
        tables = parted(tables[0], args.treatment, args.drop_missing)
    if getattr(args, "margins", False):
        return read_with_margins(tables, selection(args), reading)
    return read_samples(tables, selection(args), reading, keep_emptied, args.progress)


def paths_of(args: Namespace) -> list[Path]:
    """Return the tables' files: two, or one that holds both samples."""
    return [path for path in (args.numerator, args.denominator) if path is not None]


def read_tables(args: Namespace, paths: list[Path]) -> list[TableFile]:
    files = [(path, _dialect(args, i, len(paths))) for i, path in enumerate(paths)]
    is_long = any(path.is_file() and path.stat().st_size > LARGE for path in paths)
    steps = with_progress(files, "Reading", "file", args.progress, is_long)
    tables = [read_table(*file) for file in steps]
    # In margins, a level that has half of the population is the sum of the others.
    for table in tables[1:] if getattr(args, "margins", False) else tables:
        table.drop_totals()
    return tables


def selection(args: Namespace) -> Selection:
    """Return what the command's options say that each column is for."""
    given = {field.name: getattr(args, field.name, None) for field in fields(Selection)}
    return Selection(**{name: value for name, value in given.items() if value})


def _dialect(args: Namespace, table: int, n_tables: int) -> Dialect:
    """Return the first or the second table's dialect. An option given once holds for both."""
    given = {}
    for name in (field.name for field in fields(Dialect) if field.name != "header"):
        values = getattr(args, name) or []
        if len(values) > n_tables:
            raise ValueError(f"--{name.replace('_', '-')} can be given once, or once per table")
        if values:
            given[name] = values[0] if table == 0 else values[-1]
    if given.get("sep") == r"\t":
        given["sep"] = "\t"
    return Dialect(header=args.header, **given)
