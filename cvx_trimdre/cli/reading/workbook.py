"""A workbook. A sheet's cells become text, which means what it would in a CSV file."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ..printing import note
from .dialect import HEAD_ROWS, Dialect
from .table import TableFile, data_rows

FAILURES = (CalamineError, BadZipFile, KeyError, ParseError, zlib.error, OverflowError)
#: A loaded sheet takes memory for every cell of the rectangle around its values, filled or not.
#: This many take about 1 GB.
MAX_CELLS = 20_000_000
#: Bytes of a workbook's part when unpacked: 100 for each cell, which is twice the usual.
MAX_BYTES = 100 * MAX_CELLS
#: Bytes that are searched at a time, and how many of them again, since a tag may be cut in two.
BLOCK, OVERLAP = 2**22, 1000
#: The opening tag of a cell that has content, with its column and row.
FILLED_CELL = re.compile(rb"""<(?:\w+:)?c(?=\s)[^>]*?\sr=["']([A-Z]+)(\d+)[^>]*(?<!/)>\s*<(?!/)""")


def read_workbook(path: Path, dialect: Dialect) -> TableFile:
    """Read the chosen sheet, or the first visible one that holds a table."""
    try:
        numbered, left = _rows(path, dialect)
    except FAILURES as error:
        raise ValueError(
            f"{path} cannot be read as an Excel workbook ({error}); if it is text, name it .csv"
        ) from None
    columns = enumerate(zip(*numbered.values(), strict=True), left)
    filled = {j: cells for j, cells in columns if cells.count("") < len(cells)}
    text = [[_as_text(cell, dialect.decimal) for cell in cells] for cells in filled.values()]
    head = list(zip(*(cells[:HEAD_ROWS] for cells in text), strict=True))
    first = dialect.first_row(head, path)
    labels, start = (None, first) if dialect.header is False else (head[first], first + 1)
    arrays = [pa.array(cells[start:], pa.string()) for cells in text]
    arrays, numbers = data_rows(arrays, np.array(list(numbered)[start:]) + 1, path)

    def place(j: int, i: int) -> str:
        return f"cell {_column_letters(j)}{numbers[i]}"

    return TableFile(path, labels, dict(zip(filled, arrays, strict=True)), dialect, place)


def _rows(path: Path, dialect: Dialect) -> tuple[dict[int, list[Any]], int]:
    """Return the rows that have a value, by their positions, and their first column's position."""
    has_merges = path.suffix.lower() != ".ods"  # Calamine does not read those.
    sheet = _sheet(path, dialect.sheet, has_merges)
    first, left = sheet.start or (0, 0)
    cells: list[list[Any]] = sheet.to_python(preserve_errors=True)
    rows = {i: row for i, row in enumerate(cells, first) if row.count("") < len(row)}
    for (top, j), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        if top in rows and 0 <= j - left < sheet.width:
            for i in filter(rows.__contains__, range(top + 1, bottom + 1)):
                rows[i][j - left] = rows[top][j - left]  # It stands for each row that it spans.
    return {i: row for i, row in rows.items() if i >= dialect.skip_rows}, left


def _sheet(path: Path, name: str | None, has_merges: bool) -> CalamineSheet:
    file = BytesIO(path.read_bytes())
    xml = _xml_sheets(ZipFile(file), path) if is_zipfile(file) else {}
    book = CalamineWorkbook.from_filelike(BytesIO(file.getvalue()))

    def load(name: str) -> CalamineSheet:
        if name in xml:
            _check_reach(xml[name](), f"the sheet {name!r} of {path}")
        return book.get_sheet_by_name(name, load_merged_cells=has_merges)

    if name is not None:
        if name not in book.sheet_names:
            raise ValueError(f"--sheet names {name!r}, but {path} has {book.sheet_names}")
        return load(name)
    shown = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    # A cover sheet has a single row or column.
    tables = (sheet for sheet in map(load, names) if min(sheet.height, sheet.width) > 1)
    filled = (sheet for sheet in map(load, names) if sheet.height)
    if (chosen := next(chain(tables, filled), None)) is None:
        raise ValueError(f"{path} is empty")
    if others := [other for other in names if other != chosen.name]:
        note(f"the sheet {chosen.name!r} of {path} is read, not {others}; --sheet chooses one")
    return chosen


def _xml_sheets(archive: ZipFile, path: Path) -> dict[str | None, Callable[[], IO[bytes]]]:
    """Return a way to open each sheet that is stored as XML, as in .xlsx and .xlsm."""
    if any(part.file_size > MAX_BYTES for part in archive.infolist()):
        raise ValueError(f"{path} unpacks to over {MAX_BYTES / 1e9:g} GB; save it as CSV")
    parts = {_key(part.filename): part for part in archive.infolist()}
    if "xl/workbook.xml" not in parts:
        return {}
    links = fromstring(archive.read(parts["_rels/workbook.xml.rels"]))
    targets = {link.get("Id"): _key("xl/" + link.get("Target", "")) for link in links}
    return {
        sheet.get("name"): partial(archive.open, parts[targets[link]])
        for sheet in fromstring(archive.read(parts["xl/workbook.xml"])).iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id") and targets.get(link) in parts
    }


def _key(part: str) -> str:
    """Return a part's folder and name. Programs differ in their slashes and letter case."""
    return "/".join(re.split(r"[/\\]+", part.lower())[-2:])


def _check_reach(xml: IO[bytes], sheet: str) -> None:
    """Refuse a sheet beyond `MAX_CELLS`, by its lowest and its rightmost cell."""
    lowest = rightmost = (b"A", b"1")
    text = b""
    while block := xml.read(BLOCK):
        text = text[-OVERLAP:] + block
        cells = FILLED_CELL.findall(text)
        lowest = max([lowest, *cells], key=lambda x: int(x[1]))
        rightmost = max([rightmost, *cells], key=lambda x: (len(x[0]), x[0]))
    width = sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(rightmost[0][::-1]))
    if int(lowest[1]) * width > MAX_CELLS:
        names = dict.fromkeys(b"".join(cell).decode() for cell in (lowest, rightmost))
        raise ValueError(
            f"{sheet} reaches to {' and '.join(names)}, past the limit of {MAX_CELLS:,} cells; "
            "clear any stray cell there, or save it as CSV"
        )


def _column_letters(j: int) -> str:
    """Return a spreadsheet's name for the column at a position from 0."""
    return (_column_letters(j // 26 - 1) if j >= 26 else "") + chr(ord("A") + j % 26)


def _as_text(cell: object, decimal: str) -> str:
    """Write a cell without losing a digit. Dates come out year first."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):  # Excel stores whole numbers, such as ids, as floats too.
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)
