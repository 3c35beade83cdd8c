"""Text columns: which spellings are one level, and which columns are no categories at all."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import normalize

#: Digits with any marks that group or divide them, and perhaps a sign, a currency or a percent.
NUMBER = re.compile(r"[-+−(]?\s*[$€£¥]?\s*[-+−]?[.,]?\d+([.,'’\s]\d+)*\.?(e[-+]?\d+)?\s*[%$€£¥)]?")
_TIME = r"([ t]\d{1,2}:\d\d.*)?"
#: Year, month and day, in the one order that cannot be misread.
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d" + _TIME)
#: Other dates, such as 01/02/2024, 1 Feb 2024 and Feb 1, 2024.
OTHER_DATE = re.compile(
    r"(\d{1,4}([./-])\d{1,2}\2\d{1,4}|\d{1,2}[ .-]+[^\W\d]{3,9}[ .-]+\d{2,4}"
    r"|[^\W\d]{3,9}\.? \d{1,2},? \d{4})" + _TIME
)
#: Up to this many levels are categories however few rows each has, as in a table of totals.
FEW_LEVELS = 10


def spelling_key(value: Any) -> str:
    """Return what spellings share if they differ only in letter case, Unicode form or padding."""
    return normalize("NFD", normalize("NFD", str(value)).casefold()).strip()


def merge_spellings(counts: Sequence[Mapping[Any, float]]) -> dict[Any, list[Any]]:
    """Group each sample's values into levels, named as the first sample most often spells them."""
    groups: dict[str, list[Any]] = {}
    for value in {value for sample in counts for value in sample}:
        groups.setdefault(spelling_key(value), []).append(value)
    for spellings in groups.values():
        spellings.sort(key=lambda x: (*(-sample.get(x, 0) for sample in counts), str(x)))
    return {spellings[0]: spellings[1:] for spellings in groups.values()}


def mostly(pattern: re.Pattern[str], counts: Sequence[Mapping[Any, float]]) -> Any:
    """Return a value that matches, if over half of all cells do."""
    pooled = _pooled(counts)
    matching = [value for value in pooled if pattern.fullmatch(spelling_key(value))]
    if 2 * sum(pooled[value] for value in matching) > pooled.total():
        return max(matching, key=lambda value: (isinstance(value, str), len(str(value))))
    return None


def text_fault(counts: Sequence[Mapping[Any, float]]) -> str | None:
    """Say why a column with these counts of each value in each sample holds no categories."""
    if example := mostly(OTHER_DATE, counts):
        return f"holds dates such as {example!r}, which need converting or the form 2024-01-31"
    pooled = _pooled(counts)
    if (example := mostly(NUMBER, counts)) is not None:
        words = [value for value in pooled if not NUMBER.fullmatch(spelling_key(value))]
        beside = f", beside {words[0]!r}" if words else ""
        return f"is text that is mostly numbers, such as {example!r}{beside}"
    largest = max(counts, key=lambda sample: sum(sample.values()))
    seldom_repeated = len(largest) > max(FEW_LEVELS, sum(largest.values()) / 2)
    never_repeated = sum(count == 1 for count in pooled.values()) > max(1, pooled.total() / 2)
    if seldom_repeated or never_repeated:
        return (
            f"looks like an id or free text, with {len(pooled):,} different values "
            f"in {pooled.total():,.0f} cells"
        )
    return None


def _pooled(counts: Sequence[Mapping[Any, float]]) -> Counter[Any]:
    pooled: Counter[Any] = Counter()
    for sample in counts:
        pooled.update(sample)
    return pooled
