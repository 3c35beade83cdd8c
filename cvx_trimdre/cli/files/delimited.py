"""Delimited text, plain or gzipped. Python reads the first lines, and DuckDB the rows."""

from __future__ import annotations

import csv
import gzip
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import TextIO

import duckdb

from ...reporting.files import scratch_folder
from ..notes import note
from .dialect import Dialect
from .table import FALSE, SPACE, TRUE, TableFile, connect

#: Enough lines for the table's rows to outnumber those of a title.
HEAD_LINES = 100
#: A number with any marks, which is unlikely to be a column's name.
NUMERAL = re.compile(r"[+-]?[\d.,]*\d[.,]?([eE][+-]?\d+)?")
TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
KINDS = "text such as CSV, or end in .csv.gz, .parquet or .xlsx"

#: Nothing is guessed or converted. No unquoted cell can be a line end, so none is NULL: DuckDB
#: would let a row have a NULL cell too many.
LOAD = """
    CREATE TABLE cells AS FROM read_csv(
        $file, columns = $columns, delim = $sep, quote = '"', escape = '"', header = false,
        auto_detect = false, hive_partitioning = false, strict_mode = true, store_rejects = true,
        nullstr = chr(10), allow_quoted_nulls = false)
"""
FIRST_FAULT = """
    SELECT line, error_type FROM reject_errors
    WHERE NOT regexp_full_match(csv_line, $blank) ORDER BY line LIMIT 1
"""
LAST_ROW = "rowid = (SELECT max(rowid) FROM cells)"


def read_delimited(path: Path, dialect: Dialect) -> TableFile:
    """Read a text file."""
    with open_text(path, dialect.encoding) as text:
        return parse(text, path, dialect)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a file as text, and explain any failure to read it as such."""
    is_gzip = path.suffix.lower() == ".gz"
    try:
        with (
            gzip.open(path, "rt", encoding=encoding) if is_gzip else path.open(encoding=encoding)
        ) as text:
            yield text
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is not a whole gzip file ({error})") from None
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} cannot be read as text ({error}); pass its --encoding, such as cp1252 or "
            f"utf-16. A table must be {KINDS}"
        ) from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}); check its quotes") from None


def parse(text: TextIO, path: Path, dialect: Dialect) -> TableFile:
    """Read the table in a stream of text, which comes from `path`."""
    if dialect.sep == " ":
        text = StringIO("".join(" ".join(line.split()) + "\n" for line in text))
    head = _head(text, path, dialect.skip_rows)
    if declared := re.match(r'"?sep=([^\w"\n])', head[0]):  # Excel's way to name the separator.
        dialect = replace(dialect, sep=dialect.sep or declared[1])
        head[0] = "\n"
    sep = dialect.separator(head)
    first_row, lines_above = _first_row(head, sep, path, dialect)
    labels = None if dialect.header is False else first_row

    database = connect()
    with scratch_folder() as folder:
        body = folder / "rows.csv"
        with body.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(head[lines_above:])
            shutil.copyfileobj(text, copy)
        if fault := _load(database, body, sep, len(first_row)):
            line, cause = fault
            raise ValueError(f"line {dialect.skip_rows + lines_above + line} of {path} {cause}")
    _drop_empty_rows(database, path)
    _drop_totals(database, path)
    _note_long_rows(database, path)
    return TableFile(path, database, labels, dialect)


def _head(text: TextIO, path: Path, skip_rows: int) -> list[str]:
    """Read the first lines that are not skipped."""
    head = list(islice(text, skip_rows, skip_rows + HEAD_LINES))
    if not head:
        raise ValueError(f"{path} is empty")
    if any("\0" in line for line in head):
        raise ValueError(
            f"{path} has zero bytes; if it is text, pass its --encoding, such as utf-16-le. "
            f"A table must be {KINDS}"
        )
    head[0] = head[0].removeprefix("\N{BYTE ORDER MARK}")
    if head[0].lstrip().startswith(('{"', '[{"', "<?xml", "<!")) or head[0].strip() in ("[", "{"):
        raise ValueError(f"line {skip_rows + 1} of {path} is JSON or markup; it must be {KINDS}")
    return head


def _first_row(head: list[str], sep: str, path: Path, dialect: Dialect) -> tuple[list[str], int]:
    """Return the header or the first data row, and the number of lines above the data."""
    reader = csv.reader(head, delimiter=sep, skipinitialspace=True)
    rows, starts = [], [0]
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
    cells = [cell for row in rows for cell in row if cell.strip()]
    if not cells:
        raise ValueError(f"{path} is empty")
    first = dialect.first_row(rows)
    if title := [cell for row in rows[:first] for cell in row if cell.strip()]:
        note(f"{path} has the title {title[0]!r} above its header, which is skipped")
    if len(rows[first]) == 1 and dialect.sep is None and all(len(x.split()) > 1 for x in cells):
        raise ValueError(
            f"{path} reads as one column; pass --sep ' ' if spaces separate its cells, or "
            "--sep ';' if it is one column"
        )
    if len(rows[first]) == 1 and dialect.sep is None and "," in rows[first][0]:
        note(f"{path} is read as one column; if commas separate its cells, pass --sep ','")
    if dialect.header is False:
        return rows[first], starts[first]
    stripped = [cell.strip() for cell in rows[first]]
    values = [x for x in stripped if NUMERAL.fullmatch(x) or x.lower() in TRUE + FALSE]
    if dialect.header is None and values:
        raise ValueError(
            f"the first row of {path} has the value {values[0]!r} where a column's name should be; "
            "pass --no-header if the tables have no names, --header if it is one, or --skip-rows "
            "if the header is further down"
        )
    return rows[first], starts[first + 1]


def _load(
    database: duckdb.DuckDBPyConnection, body: Path, sep: str, width: int
) -> tuple[int, str] | None:
    """Load the rows as text. Return the line and the cause of the first that does not fit."""
    columns = {f"c{j}": "VARCHAR" for j in range(width)}
    database.execute(LOAD, {"file": str(body), "columns": columns, "sep": sep})
    blank = rf'(?:{SPACE}|{re.escape(sep)}|"")*'
    fault = database.execute(FIRST_FAULT, {"blank": blank}).fetchone()
    if fault is None:
        return None
    record, kind = fault
    with body.open(encoding="utf-8") as text:  # DuckDB counts a row of several lines as one.
        reader = csv.reader(text, delimiter=sep, skipinitialspace=True)
        for _ in range(record - 1):
            next(reader)
    causes = {
        "TOO MANY COLUMNS": f"has more cells than the first row's {width}; quote a cell that "
        f"holds {sep!r}, name every column, or pass --decimal ',' for decimal commas, --sep for "
        "another separator or --skip-rows for lines above the header",
        "MISSING COLUMNS": f"has fewer cells than the first row's {width}; complete the row, "
        "or remove any notes below the table",
        "UNQUOTED VALUE": "has a quote that is not closed at the end of its cell",
    }
    return reader.line_num + 1, causes.get(kind, f"cannot be read ({kind.lower()})")


def _drop_empty_rows(database: duckdb.DuckDBPyConnection, path: Path) -> None:
    columns = database.table("cells").columns
    empty = " AND ".join(f"regexp_full_match({c}, '{SPACE}*')" for c in columns)
    [(count,)] = database.execute(f"DELETE FROM cells WHERE {empty}").fetchall()
    if count:
        note(f"{path} has {count:,} rows of empty cells, which are not counted")


def _drop_totals(database: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Drop the last row if it starts with the word "total", and no other row has that there."""
    last = database.execute(f"FROM cells WHERE {LAST_ROW}").fetchone() or ()
    j = next((j for j, cell in enumerate(last) if cell and cell.strip()), None)
    if j is None or not TOTAL.fullmatch(last[j].strip()):
        return
    [(count,)] = database.execute(f"SELECT count_if(c{j} = $1) FROM cells", [last[j]]).fetchall()
    if count == 1:
        database.execute(f"DELETE FROM cells WHERE {LAST_ROW}")
        note(f"the last row of {path} holds totals, and is not counted")


def _note_long_rows(database: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Point out rows of several lines, since two stray quotes swallow the rows between them."""
    broken = " OR ".join(f"contains({c}, chr(10))" for c in database.table("cells").columns)
    [(count,)] = database.execute(f"SELECT count(*) FROM cells WHERE {broken}").fetchall()
    if count:
        note(f"{path} has {count:,} rows that span several lines; check that none hides other rows")
