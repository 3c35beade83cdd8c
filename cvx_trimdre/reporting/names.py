"""Calling the two samples by the names that their reader knows."""

from __future__ import annotations

import re
from typing import TypeAlias

#: The numerator's name and the denominator's. One that starts with "the" is a common noun.
SampleNames: TypeAlias = tuple[str, str]

#: Either sample as a word of our own. Users' names are quoted, or joined to a level.
SAMPLE = re.compile(
    r"(?<![\w'\"=])(?P<article>[Tt]he )?(?P<adjective>weighted |whole )?"
    r"(?:(?P<first>[Nn]umerator)|[Dd]enominator)(?![\w\"=]|'(?!s))(?P<possessive>'s)?"
)


def check_names(names: object) -> SampleNames | None:
    if names is None:
        return None
    match names:
        case (str(numerator), str(denominator)):
            return numerator, denominator
    raise TypeError(f"names must be two words, such as ('March', 'January'), not {names!r}")


def named(text: str, names: SampleNames | None) -> str:
    """Put the samples' names in the place of "numerator" and "denominator"."""
    if names is None:
        return text

    def replaced(match: re.Match[str]) -> str:
        name, before = names[0 if match["first"] else 1], match["adjective"] or ""
        if name.startswith("the "):
            name, before = name.removeprefix("the "), (match["article"] or "") + before
        if match["possessive"]:
            name += "'" if name.endswith("s") else "'s"
        return (before.capitalize() if match[0][0].isupper() else before) + name

    return SAMPLE.sub(replaced, text)
