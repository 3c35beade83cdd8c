"""How far a workbook's sheets reach, found without loading them where they are XML.

A loaded sheet takes memory for every cell of the rectangle around its values, filled or not.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

#: Cells in the rectangle from A1 to a sheet's last row and column. They take about 1 GB to load.
MAX_CELLS = 20_000_000
#: Bytes of a workbook's part when unpacked: 100 for each cell, which is twice the usual.
MAX_BYTES = 100 * MAX_CELLS
#: Bytes that are searched at a time.
BLOCK = 2**22
#: The opening tag of a cell that has content, with its column and row if it gives them.
FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c(?=[\s>])(?:[^>]*?\sr=["']([A-Z]+)(\d+))?[^>]*(?<!/)>\s*<(?!/)"""
)


class Extents:
    """The sheets of a workbook. Their extents `are_known` before loading in .xlsx and .xlsm."""

    def __init__(self, data: bytes, path: Path) -> None:
        self._path = path
        self._sheets: dict[str | None, str] = {}
        if not is_zipfile(BytesIO(data)):
            return
        self._archive = ZipFile(BytesIO(data))
        if max((part.file_size for part in self._archive.infolist()), default=0) > MAX_BYTES:
            raise ValueError(f"{path} unpacks to over {MAX_BYTES / 1e9:g} GB; save it as CSV")
        self._parts = {_key(part.filename): part for part in self._archive.infolist()}
        if "_rels/workbook.xml.rels" not in self._parts:
            return
        links, book = (
            ElementTree.fromstring(self._archive.read(self._parts[name]))
            for name in ("_rels/workbook.xml.rels", "xl/workbook.xml")
        )
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in book.iterfind(".//{*}sheet"):
            link = next((x for key, x in sheet.items() if key.endswith("}id")), None)
            self._sheets[sheet.get("name")] = _key("xl/" + targets.get(link, ""))

    @property
    def are_known(self) -> bool:
        return bool(self._sheets)

    def is_filled(self, sheet: str) -> bool:
        return any(self._filled_cells(sheet))

    def check(self, sheet: str) -> None:
        """Refuse a sheet beyond `MAX_CELLS` before it is loaded."""
        lowest = rightmost = (b"A", b"1")
        for cells in self._filled_cells(sheet) if self.are_known else ():
            lowest = max([lowest, *cells], key=lambda x: int(x[1] or 0))
            rightmost = max([rightmost, *cells], key=lambda x: (len(x[0]), x[0]))
            self.check_reach(sheet, [lowest, rightmost])

    def check_reach(self, sheet: str, far: list[tuple[bytes, bytes]]) -> None:
        """Refuse a sheet by the cells that reach farthest: first the lowest, last the rightmost."""
        if int(far[0][1]) * _column_number(far[-1][0]) > MAX_CELLS:
            names = dict.fromkeys(b"".join(cell).decode() for cell in far)
            raise ValueError(
                f"the sheet {sheet!r} of {self._path} reaches to {' and '.join(names)}, past the "
                f"limit of {MAX_CELLS:,} cells; clear any stray cell there, or save it as CSV"
            )

    def _filled_cells(self, sheet: str) -> Iterator[list[tuple[bytes, bytes]]]:
        """Yield the column and row of each filled cell, a block at a time."""
        rest = b""
        with self._archive.open(self._parts[self._sheets[sheet]]) as xml:
            while block := xml.read(BLOCK):
                text = rest + block
                yield FILLED_CELL.findall(text)
                rest = text[-1000:]  # A tag may be cut in two.


def _key(part: str) -> str:
    """Return a part's folder and name. Programs differ in their slashes and letter case."""
    return "/".join(re.split(r"[/\\]+", part.lower())[-2:])


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))


def column_letters(j: int) -> str:
    """Return a spreadsheet's name for the column at a position from 0."""
    return (column_letters(j // 26 - 1) if j >= 26 else "") + chr(ord("A") + j % 26)
