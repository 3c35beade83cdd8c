"""Delimited text, plain or gzipped. Arrow reads the rows, and `csv` the header and any fault."""

from __future__ import annotations

import codecs
import csv
import gzip
import re
import zlib
from dataclasses import replace
from io import BytesIO
from itertools import islice, takewhile
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ...data.arrays import Indices
from ..printing import note
from .dialect import HEAD_ROWS, Dialect
from .table import TableFile, data_rows

KINDS = "text such as CSV, or end in .csv.gz, .parquet or .xlsx"
#: Bytes that Arrow parses at a time, which is also the limit on a row.
BLOCK = 2**24
#: Stands in for a separator of several bytes, which Arrow does not take.
UNIT_SEPARATOR = "\x1f"
TOO_FEW = "fewer cells than the first row's {}; complete it, or remove any notes below the table"
TOO_MANY = (
    "more cells than the first row's {}; quote a cell that holds {!r}, name every column, or pass "
    "--decimal ',' for decimal commas, --sep for another separator or --skip-rows for lines above "
    "the header"
)


def read_delimited(path: Path, dialect: Dialect) -> TableFile:
    """Read a text file. No cell is converted."""
    csv.field_size_limit(BLOCK)
    try:
        labels, columns, lines = _read(path, dialect)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is not a whole gzip file ({error})") from None
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} cannot be read as text ({error}); pass its --encoding, such as cp1252 or "
            f"utf-16. A table must be {KINDS}"
        ) from None
    except (csv.Error, pa.ArrowInvalid) as error:
        raise ValueError(
            f"{path} is not a table ({str(error)[:200]}); check its quotes, and that no row is "
            f"longer than {BLOCK // 2**20} MiB"
        ) from None
    columns, lines = data_rows(columns, lines, path)
    cells = dict(enumerate(columns))
    return TableFile(path, labels, cells, dialect, lambda _, i: f"line {lines[i]}")


def _read(path: Path, dialect: Dialect) -> tuple[list[str] | None, list[Any], Indices]:
    """Return any header, the columns of text, and the line on which each row starts."""
    data = _utf8(path, dialect)
    lines = list(islice(BytesIO(data), dialect.skip_rows + HEAD_ROWS))
    head = [line.decode() for line in lines[dialect.skip_rows :]]
    _check_text("".join(head), path, dialect.skip_rows + 1)
    if declared := re.match(r'"?sep=([^\w"\n])', head[0]):  # Excel's way to name it.
        dialect = replace(dialect, sep=dialect.sep or declared[1])
        head[0] = "\n"
    sep = dialect.separator(head)
    first_row, width, above = _first_row(head, sep, path, dialect)
    above += dialect.skip_rows
    data = data[sum(map(len, lines[:above])) :]
    labels = None if dialect.header is False else first_row[:width]
    return labels, *_rows(data, sep, width, path, above + 1)


def _utf8(path: Path, dialect: Dialect) -> bytes:
    """Return the file's text in UTF-8, with line feeds for line ends."""
    data = path.read_bytes()
    if path.suffix.lower() == ".gz":
        data = gzip.decompress(data)
    if codecs.lookup(dialect.encoding).name != "utf-8" or not data.isascii():
        data = dialect.decode(data).encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if dialect.sep == " ":
        data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    return data


def _check_text(head: str, path: Path, line: int) -> None:
    if not head:
        raise ValueError(f"{path} is empty")
    if "\0" in head:
        raise ValueError(
            f"{path} has zero bytes; if it is text, pass its --encoding, such as utf-16-le. "
            f"A table must be {KINDS}"
        )
    if re.match(r'\s*(\[?\{"|<\?xml|<!|[\[{]\s*\n)', head):
        raise ValueError(f"line {line} of {path} is JSON or markup; it must be {KINDS}")


def _first_row(
    head: list[str], sep: str, path: Path, dialect: Dialect
) -> tuple[list[str], int, int]:
    """Return the header or the first data row, the rows' width, and the lines above the data."""
    reader = csv.reader(head, delimiter=sep, skipinitialspace=True)
    rows, starts = [], [0]
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
    prose = len(list(takewhile(lambda line: line.count(sep) == line.count(", "), head)))
    first = dialect.first_row(rows, path, prose)
    if len(rows[first]) == 1 and dialect.sep is None:
        if all(len(cell.split()) != 1 for row in rows for cell in row):
            raise ValueError(
                f"{path} reads as one column; pass --sep ' ' if spaces separate its cells, or "
                "--sep ';' if it is one column"
            )
        if "," in rows[first][0]:
            note(f"{path} is read as one column; if commas separate its cells, pass --sep ','")
    above = starts[first if dialect.header is False else first + 1]
    return rows[first], _width(rows[first], rows[first + 1 :]), above


def _width(header: list[str], rows: list[list[str]]) -> int:
    """Return the header's width, or the rows' if only it or only they end in a separator."""
    width = median_low([len(row) for row in rows if len(row) > 1] or [len(header)])
    longer = [row for row in [header, *rows] if len(row) == max(width, len(header))]
    is_padding = abs(width - len(header)) == 1 and not any(row[-1] for row in longer)
    return width if is_padding else len(header)


def _rows(data: bytes, sep: str, width: int, path: Path, line: int) -> tuple[list[Any], Indices]:
    """Return columns of text, and the line on which each row starts, given that of the first."""
    if not sep.isascii():
        data = data.replace(sep.encode(), UNIT_SEPARATOR.encode())
        columns, numbers = _rows(data, UNIT_SEPARATOR, width, path, line)
        return [pc.replace_substring(x, UNIT_SEPARATOR, sep) for x in columns], numbers
    has_quotes = b'"' in data
    if has_quotes and sep != " " and (b' "' in data or b'" ' in data):
        data = _without_padding(data, sep)
    try:
        table, skipped = _parse(data, sep, width)
    except pa.ArrowInvalid:
        _checked_lines(data, sep, width, path, line)
        raise
    n_rows = len(table) + len(skipped)
    numbers = np.arange(line, line + n_rows, dtype=np.min_scalar_type(line + n_rows))
    if has_quotes and n_rows == data.count(b"\n") + (not data.endswith(b"\n")):
        last = data[data.rfind(b"\n", 0, -1) + 1 :]  # Arrow lets the file end within quotes.
        _checked_lines(last, sep, width, path, line + n_rows - 1)
    elif has_quotes:
        numbers = _checked_lines(data, sep, width, path, line)
        note(f"{path} has rows that span several lines; check that none hides other rows")
    return table.columns, np.delete(numbers, skipped)


def _without_padding(data: bytes, sep: str) -> bytes:
    """Remove the spaces around quoted cells, whose quotes Arrow would otherwise take as text."""
    other = b"[^\n%s]" % re.escape(sep).encode()
    return re.sub(rb'(?<!%s) *+("(?:[^"]++|"")*+") *+(?!%s)' % (other, other), rb"\1", data)


def _parse(data: bytes, sep: str, width: int) -> tuple[Any, list[int]]:
    """Return a table of text, and the positions of the blank rows of another width."""
    names, skipped = [str(j) for j in range(width)], []

    def skip_if_blank(row: Any) -> str:
        skipped.append(row.number - 1)
        return "error" if re.sub(rf'\s|""|{re.escape(sep)}', "", row.text) else "skip"

    table = arrow_csv.read_csv(
        pa.BufferReader(data or b"\n"),
        arrow_csv.ReadOptions(column_names=names, block_size=BLOCK, use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=sep,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip_if_blank,
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    return table, skipped


def _checked_lines(data: bytes, sep: str, width: int, path: Path, line: int) -> Indices:
    """Return the line on which each row starts, or name the first row that does not fit."""
    reader = csv.reader(map(bytes.decode, BytesIO(data)), delimiter=sep, strict=True)
    starts = [line]
    try:
        for row in reader:
            if len(row) != width and any(map(str.strip, row)):
                misfit = TOO_FEW if len(row) < width else TOO_MANY
                raise ValueError(f"line {starts[-1]} of {path} has {misfit.format(width, sep)}")
            starts.append(line + reader.line_num)
    except csv.Error:
        raise ValueError(
            f"line {starts[-1]} of {path} has a quote that is not closed at the end of its cell, "
            f"or a cell longer than {BLOCK // 2**20} MiB"
        ) from None
    return np.array(starts[:-1])
