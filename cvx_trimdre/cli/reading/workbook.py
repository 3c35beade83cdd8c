"""A workbook. A sheet's cells become text, which means what it would in a CSV file."""

from __future__ import annotations

import zlib
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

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
from .delimited import read_delimited
from .dialect import HEAD_ROWS, Dialect
from .extent import Extents, column_letters
from .table import TableFile, data_rows

FAILURES = (CalamineError, BadZipFile, KeyError, ParseError, zlib.error, OverflowError)
#: How the two containers of workbooks start: a ZIP archive, and a compound file.
SIGNATURES = (b"PK", b"\xd0\xcf\x11\xe0")


def read_workbook(path: Path, dialect: Dialect) -> TableFile:
    """Read the chosen sheet, or the first visible one that holds a table."""
    data = path.read_bytes()
    if path.suffix.lower() == ".xls" and not data.startswith(SIGNATURES):
        return read_delimited(path, dialect)  # Many programs export text under this extension.
    try:
        extents = Extents(data, path)
        sheet = _sheet(CalamineWorkbook.from_filelike(BytesIO(data)), extents, path, dialect.sheet)
        numbered = _rows(sheet, dialect.skip_rows, _merges_are_known(path))
    except FAILURES as error:
        raise ValueError(f"{path} cannot be read as an Excel workbook ({error})") from None
    rows = list(numbered.values())
    filled = {j: x for j, x in enumerate(zip(*rows, strict=True)) if x.count("") < len(x)}
    text = [[_as_text(cell, dialect.decimal) for cell in cells] for cells in filled.values()]
    head = list(zip(*(cells[:HEAD_ROWS] for cells in text), strict=True))
    first = dialect.first_row(head, path)
    labels, start = (None, first) if dialect.header is False else (head[first], first + 1)
    arrays = [pa.array(cells[start:], pa.string()) for cells in text]
    columns, numbers = data_rows(arrays, np.array(list(numbered)[start:]) + 1, path)
    positions = list(filled)

    def place(i: int, j: int) -> str:
        return f"cell {column_letters(positions[j])}{numbers[i]}"

    return TableFile(path, labels, columns, dialect.notation, place, positions=positions)


def _sheet(book: CalamineWorkbook, extents: Extents, path: Path, name: str | None) -> CalamineSheet:
    def load(name: str) -> CalamineSheet:
        extents.check(name)
        sheet = book.get_sheet_by_name(name, load_merged_cells=_merges_are_known(path))
        bottom, right = sheet.end or (0, 0)
        extents.check_reach(name, [(column_letters(right).encode(), b"%d" % (bottom + 1))])
        return sheet

    if name is not None:
        if name not in book.sheet_names:
            raise ValueError(f"--sheet names {name!r}, but {path} has {book.sheet_names}")
        return load(name)
    filled = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and sheet.visible == SheetVisibleEnum.Visible
        and (extents.is_filled(sheet.name) if extents.are_known else load(sheet.name).height)
    ]
    if not filled:
        raise ValueError(f"{path} is empty")
    # A cover sheet has a single row or column.
    tables = (sheet for sheet in map(load, filled) if min(sheet.height, sheet.width) > 1)
    chosen = next(tables, None) or load(filled[0])
    if others := [other for other in filled if other != chosen.name]:
        note(f"the sheet {chosen.name!r} of {path} is read, not {others}; --sheet chooses one")
    return chosen


def _merges_are_known(path: Path) -> bool:
    return path.suffix.lower() != ".ods"


def _rows(sheet: CalamineSheet, skip_rows: int, merged: bool) -> dict[int, list[Any]]:
    """Return the rows that have a value, by their positions."""
    cells: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = {i: row for i, row in enumerate(cells) if i >= skip_rows and row.count("") < len(row)}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merged else ():
        for i in range(top + 1, min(bottom + 1, len(cells))):  # It stands for each row it spans.
            if i in rows and left < len(rows[i]):
                rows[i][left] = cells[top][left]
    return rows


def _as_text(cell: object, decimal: str) -> str:
    """Write a cell without losing a digit. Dates come out year first."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):  # Excel stores whole numbers, such as ids, as floats too.
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)
