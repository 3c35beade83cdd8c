"""The CSV file of results, with a line for every input row."""

from __future__ import annotations

import zlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.arrays import Floats, Mask
from ...tables.text import Notation, matches
from ..printing import with_progress
from ..reading.rows import FileRows

HEADINGS = ("sample", "row", "log_ratio", "weight", "outlier")
#: A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA = r"(?s)[\s\pZ\pC]*[=+@-].+"
#: A cell is quoted if any reader might end it, or its row, at one of its characters.
NEEDS_QUOTES = r'(?s).*[",;\p{Cc}\p{Zl}\p{Zp}].*'
#: Rows that are written at a time.
BLOCK = 2**17
#: zlib's code for the format of gzip.
GZIP = 16 + zlib.MAX_WBITS


def add_rows_file(command: ArgumentParser, required: bool) -> None:
    command.add_argument(
        "--out",
        type=Path,
        required=required,
        metavar="FILE",
        help="write a CSV of each row's sample, number, log ratio, weight and outlier flag",
    )
    command.add_argument("--id", metavar="COLUMN", help="copy this column into the output")


def rows_file(args: Namespace, parts: Sequence[Any]) -> Iterator[bytes]:
    """Yield the file of these `row_results`. Ids keep their name, unless a result has it."""
    headings = list(HEADINGS)
    if args.id is not None:
        name = "id" if args.id.lower() in HEADINGS else args.id
        headings += _escaped(pa.array([name])).to_pylist()
    table = pa.concat_tables(parts).select(range(len(headings)))
    blocks = with_progress(table.to_batches(BLOCK), "Writing", "block", args.progress)
    text = chain([f"{','.join(headings)}\n".encode()], map(_lines, blocks))
    if args.out.suffix.lower() != ".gz":
        yield from text
        return
    packer = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=GZIP)
    yield from map(packer.compress, text)
    yield packer.flush()


def row_results(
    sample: str, rows: FileRows, log_ratios: Floats, weights: Floats, outliers: Mask
) -> Any:
    """Return a table of a sample's lines. A row that was not used has only a weight, of 0."""
    n, positions = len(rows.used), pa.array(np.cumsum(rows.used) - 1, mask=~rows.used)
    columns = [
        pa.repeat(sample, n),
        pa.array(1 + (np.arange(n) if rows.numbers is None else rows.numbers)),
        pc.take(log_ratios, positions),
        pc.take(weights, positions).fill_null(0),
        pc.take(outliers.astype(np.int8), positions),
        pa.repeat("", n) if rows.ids is None else _escaped(rows.ids),
    ]
    return pa.table(columns, names=[*HEADINGS, "id"])


def _escaped(text: Any) -> Any:
    """Return cells of CSV. One that a spreadsheet would run as a formula gets an apostrophe."""
    text = text.cast(pa.string()).fill_null("")
    is_formula = matches(text, FORMULA) & ~Notation().is_number(pc.utf8_trim(text, " "))
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(matches(text, NEEDS_QUOTES), quoted, text)


def _lines(block: Any) -> Any:
    """Join a block's cells into bytes. Arrow's own writer would quote every word."""
    cells = [column.cast(pa.string()) for column in block.columns]
    rows = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
    lines = pc.binary_join_element_wise(rows, "", "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
