"""Reports: paragraphs and small tables, as text or HTML."""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from html import escape
from typing import TypeAlias

from .names import SampleNames, named

#: A header, then the rows.
Grid: TypeAlias = Sequence[Sequence[str]]
#: Paragraphs and tables, in order.
Document: TypeAlias = Sequence[str | Grid]

#: Longer tables show only their largest entries.
MAX_LINES = 30
#: A sentence names at most this many things.
MAX_NAMED = 8
#: The signs in our own words, as ASCII spells them.
SIGNS = {"≤": "<=", "≠": "!=", "×": "*", "χ": "chi", "²": "^2", "′": "'"}


class Printable(ABC):
    """A result that prints as text, and shows as HTML in a notebook."""

    @abstractmethod
    def document(self) -> Document:
        """Return the paragraphs and tables of both forms."""

    def __repr__(self) -> str:
        return printable(as_text(self.document(), getattr(self, "sample_names", None)))

    def _repr_html_(self) -> str:
        return as_html(self.document(), getattr(self, "sample_names", None))


def printable(text: str) -> str:
    """Return text that standard output can write. On Windows, a redirected one is not UTF-8."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for sign, spelt in SIGNS.items():
        if not sign.encode(encoding, "ignore"):
            text = text.replace(sign, spelt)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def listed(items: Iterable[str], most: int = MAX_NAMED) -> str:
    """Join the first few items with commas, and count the others."""
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def shortened(header: list[str], rows: Sequence[tuple[list[str], float]]) -> Grid:
    """Return a table of the rows of the largest size, in their order."""
    largest = sorted(range(len(rows)), key=lambda i: -rows[i][1])[:MAX_LINES]
    table = [header, *(rows[i][0] for i in sorted(largest))]
    if len(rows) > MAX_LINES:
        table.append([f"({len(rows) - MAX_LINES:,} smaller)"] + [""] * (len(header) - 1))
    return table


def as_text(document: Document, names: SampleNames | None = None) -> str:
    """Lay a document out for a terminal."""
    parts = (_with_names(part, names) for part in document)
    return "\n\n".join(part if isinstance(part, str) else _aligned(part) for part in parts)


def as_html(document: Document, names: SampleNames | None = None) -> str:
    """Lay a document out for a notebook or a page. Every character of it is escaped."""
    parts = (_with_names(part, names) for part in document)
    return "\n".join(f"<p>{escape(x)}</p>" if isinstance(x, str) else _html_table(x) for x in parts)


def _with_names(part: str | Grid, names: SampleNames | None) -> str | Grid:
    """Name the samples in a paragraph or a table. Its first column has users' words, which stay."""
    if isinstance(part, str):
        return named(part, names)
    return [[first, *(named(cell, names) for cell in others)] for first, *others in part]


def _have_words(table: Grid) -> list[bool]:
    """Whether each column is set to the left, as the first is and others that have words."""
    _, *others = zip(*table, strict=True)
    return [True, *(any(re.search("[a-z]{4}", cell) for cell in x[1:]) for x in others)]


def _aligned(table: Grid) -> str:
    columns = []
    for cells, has_words in zip(zip(*table, strict=True), _have_words(table), strict=True):
        width, justified = max(map(len, cells)), str.ljust if has_words else str.rjust
        columns.append([justified(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _html_table(table: Grid) -> str:
    styles = [' style="text-align: left"' * has_words for has_words in _have_words(table)]

    def line(tag: str, cells: Sequence[str]) -> str:
        styled = zip(styles, map(escape, cells), strict=True)
        return "<tr>" + "".join(f"<{tag}{style}>{cell}</{tag}>" for style, cell in styled) + "</tr>"

    body = "".join(line("td", row) for row in table[1:])
    return f"<table><thead>{line('th', table[0])}</thead><tbody>{body}</tbody></table>"
