"""A category's levels: which spellings are one level, and which text is no category at all."""

from __future__ import annotations

import re
from ast import literal_eval
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..data.arrays import Floats, Mask
from .cells import CROSS, Cells
from .text import ANSWERS, MISSING

Counts: TypeAlias = Mapping[str, float]

#: The code of a level that no fitted row had.
UNSEEN = -1.0
#: Up to this many levels are categories however few rows each has, as in a table of totals.
FEW_LEVELS = 10
FREE_TEXT = "column {!r} looks like an id or free text, with {:,} different values in {:,.0f} cells"
#: What programs add to a whole number that they hold as a float, and to a date.
PADDED = re.compile(r"([+-]?\d+)\.0+|([\d-]{10})[ t]00:00:00")
CODE = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)
#: A duration as Python or pandas writes it, within the range of pandas: 1 day, 0:05:00.
CLOCK = re.compile(r"(-?\d{1,4} days?,? )?\+?\d\d?:[0-5]\d:[0-5]\d(\.\d{1,9})?", re.ASCII)
#: Bytes as Python shows them, which is how saved models and CSV files may have them: b'AS'.
BYTES = re.compile(r"b'((?:[ -&(-\[\]-~]|\\x[0-9a-f]{2})*)'")
_MISSING = {word.casefold() for word in MISSING}


def tidy(text: str) -> str:
    """Return text without padding, and with one form of space and of each accent."""
    return normalize("NFC", " ".join(text.split()))


def folded(text: str) -> str:
    """Return what spellings share if they differ only in letter case, Unicode form or spacing."""
    return tidy(normalize("NFD", text).casefold())


def unpadded(text: str) -> str:
    """Return 1 for 1.0, and a date without the time of midnight."""
    padded = PADDED.fullmatch(text)
    return padded[1] or padded[2] if padded else text


def spelling(text: str) -> str:
    """Return what all spellings of one level share."""
    return unpadded(folded(text))


def _value(text: str) -> object:
    """Return what a code still is after a program has read it: 007 is 7, and true is 1.

    A fraction has the digits that a spreadsheet keeps, or fewer if it is one of single precision.
    """
    if BYTES.fullmatch(text):
        text = literal_eval(text).decode(errors="backslashreplace")
    key = spelling(text)
    if CLOCK.fullmatch(key):
        return pd.Timedelta(key)
    if not CODE.fullmatch(key):
        return ANSWERS.get(key, key)
    if not float(key) % 1 > 0:
        return Decimal(key)
    single = np.float32(key)
    return Decimal(str(single) if float(single) == float(key) else f"{float(key):.15g}")


def positions(words: Iterable[str | None], levels: Sequence[object]) -> Floats:
    """Return the position of the one level that each word fits best.

    A word that fits none is NaN if it stands for a missing value, and otherwise `UNSEEN`.
    """
    found: dict[object, float] = {}
    for i, level in enumerate(levels):
        for key in _keys(str(level)):
            found[key] = UNSEEN if key in found else i

    def position(word: str) -> float:
        for key in _keys(word):
            if key in found:
                return found[key]
        return UNSEEN if _MISSING.isdisjoint(map(folded, word.split(CROSS))) else np.nan

    return np.array([np.nan if word is None else position(word) for word in words], dtype=float)


def _keys(word: str) -> Iterator[object]:
    """Yield what a word is compared by, from the strictest. Crossed levels go part by part."""
    for key in (str, spelling, _value):
        yield key, *map(key, word.split(CROSS))


def has_code(cells: Cells, codes: Collection[Any]) -> Mask:
    """Mark the cells that hold any of the codes, in any spelling."""
    if cells.is_typed and all(isinstance(x, Real) for x in codes):  # This is far quicker.
        _, values = cells.infer() or ("", np.zeros(0))
        return np.isin(values, np.array(list(codes), values.dtype))
    places = positions(cells.words.distinct.to_pylist(), [str(x) for x in dict.fromkeys(codes)])
    return np.asarray((places >= 0)[cells.words.codes])


def find_levels(cells: Sequence[Cells], repeats: Sequence[Floats]) -> dict[str, list[str]]:
    """Return each level with its other spellings. It is named as the first sample mostly is.

    A row counts as often as `repeats` says. Text that is not declared a category may be refused.
    """
    is_category = any(x.is_category for x in cells)
    totals = [_totals(x, n) for x, n in zip(cells, repeats, strict=True)]
    largest = max(totals, key=np.sum)
    n_values, n_cells = np.count_nonzero(largest), largest.sum()
    if not is_category and n_values > max(FEW_LEVELS, n_cells / 2):
        raise cells[0].error(FREE_TEXT.format(cells[0].label, n_values, n_cells), "category")
    counts = [_counts(x, n) for x, n in zip(cells, totals, strict=True)]
    pooled: Counter[str] = sum(counts, Counter())
    if not is_category and list(pooled.values()).count(1) > max(1, pooled.total() / 2):
        problem = FREE_TEXT.format(cells[0].label, len(pooled), pooled.total())
        raise cells[0].error(problem, "category")

    levels = {}
    for group in _groups(pooled, _value):
        for spellings in _told_apart(group, cells, counts):
            spellings.sort(key=lambda x: (*(-sample[x] for sample in counts), x))
            levels[spellings[0]] = spellings[1:]
    return levels


def _told_apart(
    group: list[str], cells: Sequence[Cells], counts: Sequence[Counts]
) -> list[list[str]]:
    """Split words of one value where a sample has both: 3.1 and 3.10, or any two of a dtype."""
    if len(group) == 1:
        return [group]
    used = [[word for word in group if word in sample] for sample in counts]
    if any(x.has_category_type and len(words) > 1 for x, words in zip(cells, used, strict=True)):
        return _groups(group, str)
    if any(len(_groups(words, spelling)) > 1 for words in used):
        return _groups(group, spelling)
    return [group]


def _groups(words: Iterable[str], key: Callable[[str], object]) -> list[list[str]]:
    groups: dict[object, list[str]] = {}
    for word in words:
        groups.setdefault(key(word), []).append(word)
    return list(groups.values())


def _totals(cells: Cells, repeats: Floats) -> Floats:
    """Count the rows of each of a column's words, with none for those that are missing values."""
    totals = np.bincount(cells.words.codes, repeats, len(cells.words.distinct))
    return np.where(cells.missing_words, 0.0, totals)


def _counts(cells: Cells, totals: Floats) -> Counter[str]:
    counts: Counter[str] = Counter()
    for word, total in zip(cells.words.distinct.to_pylist(), totals.tolist(), strict=True):
        if total:
            counts[word if cells.has_category_type else tidy(word)] += total
    return counts
