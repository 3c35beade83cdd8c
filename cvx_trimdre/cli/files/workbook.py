"""An Excel workbook. One sheet is written out as text, and then read like any CSV file."""

from __future__ import annotations

import csv
from dataclasses import replace
from io import StringIO
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ..notes import note
from .delimited import parse
from .dialect import Dialect
from .table import TableFile


def read_workbook(path: Path, dialect: Dialect) -> TableFile:
    """Read the chosen sheet, or the first visible one that holds a table."""
    try:
        with path.open("rb") as file:
            sheet = _sheet(CalamineWorkbook.from_filelike(file), path, dialect.sheet)
    except CalamineError as error:
        raise ValueError(f"{path} cannot be read as an Excel workbook ({error})") from None
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[_as_text(cell, dialect.decimal) for cell in row] for row in cells]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:  # A merged cell stands for each row that it spans.
            if left < len(row) and any(row):
                row[left] = rows[top][left]
    text = StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    text.seek(0)
    return parse(text, path, replace(dialect, sep=","))


def _sheet(workbook: CalamineWorkbook, path: Path, name: str | None) -> CalamineSheet:
    if name is not None:
        if name not in workbook.sheet_names:
            raise ValueError(f"--sheet names {name!r}, but {path} has {workbook.sheet_names}")
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in visible]
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise ValueError(f"{path} is empty")
    # A cover sheet has a single row or column.
    chosen = next((sheet for sheet in filled if min(sheet.height, sheet.width) > 1), filled[0])
    if others := [sheet.name for sheet in filled if sheet is not chosen]:
        note(f"the sheet {chosen.name!r} of {path} is read, not {others}; --sheet chooses one")
    return chosen


def _as_text(cell: object, decimal: str) -> str:
    """Write a cell without losing a digit. Dates come out year first."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):  # Excel stores whole numbers, such as ids, as floats too.
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)
