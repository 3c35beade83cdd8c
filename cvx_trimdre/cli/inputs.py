"""From the options to the tables that they name."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import fields

import duckdb

from .files import Dialect, read_table
from .samples import Missing, Sample, read_samples
from .selection import Selection


def read_pair(args: Namespace, missing: Missing, keep_emptied: bool = False) -> list[Sample]:
    """Read both tables. `missing` says what becomes of incomplete rows without --drop-missing."""
    if args.counts and args.weight is None:
        raise ValueError("--counts needs --weight, which names the column of counts")
    paths = args.numerator, args.denominator
    missing = "drop" if args.drop_missing else missing
    try:
        tables = [read_table(path, dialect(args, i)) for i, path in enumerate(paths)]
        return read_samples(tables, selection(args), missing, args.counts, keep_emptied)
    except duckdb.OutOfMemoryException:
        raise MemoryError(f"{paths[0]} and {paths[1]} do not fit in memory") from None


def selection(args: Namespace) -> Selection:
    """Return what the options say that each column is for."""
    lists = tuple(args.columns), tuple(args.exclude), tuple(args.categorical)
    return Selection(*lists, weight=args.weight, id=args.id, outcome=args.outcome)


def dialect(args: Namespace, table: int) -> Dialect:
    """Return the first or the second table's dialect. An option given once holds for both."""
    given = {}
    for name in (field.name for field in fields(Dialect) if field.name != "header"):
        values = getattr(args, name) or []
        if len(values) > 2:
            raise ValueError(f"--{name.replace('_', '-')} can be given once, or once per table")
        if values:
            given[name] = values[0] if table == 0 else values[-1]
    return Dialect(header=args.header, **given)
