"""What text spells: a missing value, a number, a date or a duration.

Each parser takes an Arrow array of strings without padding, and returns a float for each, with
`UNREADABLE` for one that spells no such thing.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..data.arrays import Floats, Mask

Quantity: TypeAlias = Literal["number", "date", "duration"]

#: No cell may be infinite, so that value is free to mark those that cannot be read.
UNREADABLE = np.inf
#: How R, pandas, Excel and databases write a missing value. Any letter case will do.
MISSING = ("", "NA", "N/A", "#N/A", "NaN", "NULL", "<NA>", "NaT")
#: How Stata and SAS write a missing number or date. Among other text it is a level.
DOT = "."
ANSWERS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
#: Dates that have one reading, beside ISO 8601. 01/02/2024 has two, and needs a format.
DATE_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y"]
DATE_FORMATS += ["%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%b %d %Y"]
DATE_FORMATS += [form.replace("%b", "%B") for form in DATE_FORMATS if "%b" in form]
#: A month stands for its first day, as a period does.
MONTH_FORMATS = ("%Y-%m", "%b %Y", "%B %Y")
TIME_FORMATS = ["", " %H:%M:%S", "T%H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %H:%M:%S %Z"]
TIME_FORMATS += [" %I:%M:%S %p", " %I:%M %p", " %I:%M:%S%p", " %I:%M%p"]
#: A percent sign, a currency's sign such as ₹ or R$, or the code of a much traded currency. Any
#: three letters would also take in levels such as "Lot 12".
SIGN = (
    r"%|[a-z]{0,2}\p{Sc}|usd|eur|jpy|gbp|cny|aud|cad|chf|hkd|sgd|sek|krw|nok|nzd|inr|mxn|twd|zar"
    r"|brl|dkk|pln|thb|ils|idr|czk|aed|huf|kr|zł"
)
#: The seconds in each unit of time. Single letters have other meanings, as in 1990s and 5 m.
UNITS = {"day": 86_400, "hour": 3600, "hr": 3600, "minute": 60, "min": 60, "second": 1, "sec": 1}
SECONDS_PER_DAY = UNITS["day"]
#: A cast or a parser goes on to the end after it has failed, so it first tries this many cells.
TRIAL = 50

_TIME = r"([ t]\d{1,2}:\d\d.*)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
ISO_DATE = r"\d{4}-\d\d-\d\d" + _TIME
ISO_ZONE = r".*:\d\d(\.\d*)? ?(z|[+-][\d:]+)"
#: As clocks, Excel, R and pandas write them: 9:30 pm, 36:00:05, 2.5 mins, -1 days +23:59:55.
DURATION = (
    rf"(?:(?P<amount>-?\d+(?:\.\d+)?) ?(?P<unit>{'|'.join(UNITS)})s?,? ?)?"
    r"(?:(?P<sign>[+-]?)(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?(?:[\s\pZ]?(?P<half>[ap])\.?m\.?)?)?"
)
#: Text that is meant as each kind, whether or not it can be read: 01/02/2024, 10:00+01, $1,5.
LOOKS_LIKE: dict[Quantity, str] = {
    "date": r"(\d{1,4}(\.\d{1,2}\.|/\d{1,2}/|-\d{1,2}-)\d{1,4}"
    r"|\d{1,2}[ .-]+[^ -@]{3,9}[ .-]+\d{2,4}|[^ -@]{3,9}\.? \d{1,2},? \d{4}"
    rf"|\d\d{_MONTH}\d{{4}}){_TIME}|(19|20)\d\d-(0[1-9]|1[0-2])|{_MONTH} \d{{4}}",
    "duration": r"(-?\d+ days?,? )?[+-]?\d+(:\d\d){1,3}([.,]\d+)? ?([ap]m|z|[+-][\d:]+)?"
    r"|-?p(\d+d)?t([\d.]+[hms])+|\d+\.\d\d:\d\d:[\d.]+|([\d.]+ ?(d|h|min|m|sec|s) ?){2,4}",
    "number": rf"[-+−(]?[\s\pZ]*({SIGN})?[\s\pZ]*[-+−]?[.,]?\d+([.,'’\s\pZ]\d+)*\.?(e[-+]?\d+)?"
    rf"[\s\pZ]*({SIGN})?\)?",
}

_MISSING = pa.array([*MISSING, *(word.lower() for word in MISSING)])


@dataclass(frozen=True)
class Notation:
    """The marks within a table's numbers, and the form of its dates in the codes of `strptime`."""

    decimal: str = "."
    thousands: str | None = None
    date_format: str | None = None

    def is_number(self, words: Any) -> Mask:
        """Mark the words that are numbers. Grouped digits must come in threes."""
        whole = r"\d+"
        if self.thousands:
            whole += rf"|[1-9]\d{{0,2}}(?:{self.thousands_pattern}\d{{3}})+"
        mark = re.escape(self.decimal)
        return matches(words, rf"[+−-]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:e[+-]?\d+)?")

    @property
    def thousands_pattern(self) -> str:
        """Programs group digits with several kinds of space, which look alike."""
        return r"\pZ" if self.thousands == " " else re.escape(self.thousands or "")

    @property
    def has_numeric_dates(self) -> bool:
        """Whether a date is all digits, as 20240131 is, and would pass for a number."""
        return re.fullmatch("(%[YymdjHMS]){2,}", self.date_format or "") is not None

    @property
    def date_formats(self) -> list[str]:
        """The forms that a date may have, with or without a time."""
        if self.date_format is None:
            return [*MONTH_FORMATS, *map("".join, product(DATE_FORMATS, TIME_FORMATS))]
        if re.search("%[HIMSfpXczZ]", self.date_format):  # It has its own time or zone.
            return [self.date_format]
        return [self.date_format + time for time in TIME_FORMATS]


def matches(words: Any, pattern: str) -> Mask:
    """Mark the words that a pattern in lower case matches whole, in any letter case."""
    words = pa.array(words, pa.string()) if isinstance(words, list) else words
    return np.asarray(pc.match_substring_regex(pc.ascii_lower(words), f"^(?:{pattern})$"))


def is_missing(words: Any) -> Mask:
    return np.asarray(pc.is_in(pc.ascii_lower(words), _MISSING))


def is_plain_text(word: str) -> bool:
    """Whether a word can only be a level. This spares Arrow compiling the patterns of each kind."""
    is_known = word.upper() in map(str.upper, (*MISSING, *ANSWERS, DOT))
    return not is_known and not any(map(str.isdigit, word))


def split_units(words: Any) -> tuple[Any, Any]:
    """Return each word without a currency or percent sign at one end, and that sign or ""."""
    lower, space = pc.ascii_lower(words), r"[\s\pZ]*"
    before = rf"^([+−-]?)({SIGN}){space}(.*\d)$"
    sign_last = pc.replace_substring_regex(lower, before, r"\1\3\2")
    parts = pc.extract_regex(sign_last, rf"(?s)^(?P<rest>.*?){space}(?P<unit>{SIGN}|)$")
    return parts.field("rest"), pc.ascii_upper(parts.field("unit"))


def plain_numbers(text: Any, notation: Notation) -> Floats | None:
    """Cast a column of bare numbers and missing cells, which is quick. Return None for others."""
    if notation.decimal != "." or (len(text) > TRIAL and _cast(text[:TRIAL]) is None):
        return None
    numbers = _cast(text)
    return None if numbers is None or np.isinf(numbers).any() else numbers


def _cast(text: Any) -> Floats | None:
    with suppress(pa.ArrowInvalid):
        return np.asarray(text.cast(pa.float64()))
    with suppress(pa.ArrowInvalid):
        present = pc.if_else(pc.is_in(text, _MISSING), None, text)
        return np.asarray(present.cast(pa.float64()))
    return None


def parse(words: Any, kind: Quantity, notation: Notation) -> Floats:
    """Return the words as numbers or days, with NaN for missing values."""
    values = np.full(len(words), np.nan)
    present = ~is_missing(words) & np.asarray(pc.not_equal(words, DOT))
    if present.any():
        values[present] = PARSERS[kind](words.filter(present), notation)
    return values


def _numbers(words: Any, notation: Notation) -> Floats:
    """Read numbers in the unit of the first. Yes and no are 1 and 0, unless among other numbers."""
    values, found = np.full(len(words), UNREADABLE), notation.is_number(words)
    digits = words.filter(found)
    if not found[0] and (unit := split_units(words[:1])[1][0].as_py()):
        bare, units = split_units(words)
        found = notation.is_number(bare) & np.asarray(pc.equal(units, unit))
        digits = bare.filter(found)
    if notation.thousands:
        digits = pc.replace_substring_regex(digits, notation.thousands_pattern, "")
    digits = pc.replace_substring(digits, notation.decimal, ".")
    values[found] = pc.replace_substring(digits, "−", "-").cast(pa.float64())
    if np.isin(values[found], (0, 1)).all():
        lower = np.asarray(pc.ascii_lower(words))
        for answer, value in ANSWERS.items():
            values[lower == answer] = value
    return values


def _dates(words: Any, notation: Notation) -> Floats:
    """Read days since 1970, in UTC, at least as far as the first word that is no date."""
    values, text = np.full(len(words), UNREADABLE), np.asarray(words)
    if notation.date_format is None and not matches(words[:1], LOOKS_LIKE["date"])[0]:
        return values
    if notation.date_format is not None:  # It comes first, since it may be year, day and month.
        _read_dates(text, values, notation.date_formats)
    is_iso = matches(words, ISO_DATE) & np.isinf(values)
    has_zone = matches(words, ISO_ZONE)
    for alike in (is_iso & has_zone, is_iso & ~has_zone):  # pandas 2.2 carries a zone downwards.
        values[alike] = _days(text[alike], "ISO8601")
    _read_dates(text, values, notation.date_formats)
    return values


def _read_dates(text: Any, values: Floats, formats: list[str]) -> None:
    """Fill in the unread values, in the format of the first of them, while it has one."""
    while (unread := np.flatnonzero(np.isinf(values))).size:
        first = text[unread[:1]]
        colons = first[0].count(":")  # Each try costs a millisecond, so likely ones come first.
        likely = sorted(formats, key=lambda form: form.count(":") != colons)
        fitting = next((x for x in likely if np.isfinite(_days(first, x)).all()), None)
        if fitting is None:
            return
        values[unread] = _days(text[unread], fitting)


def _days(text: Any, form: str) -> Floats:
    text = np.where((text == "now") | (text == "today"), "", text)  # pandas reads the clock.
    dates = pd.to_datetime(text, format=form, errors="coerce", utc=True, cache=False)
    return np.nan_to_num(as_days(dates.tz_localize(None).to_numpy()), nan=UNREADABLE)


def as_days(times: Any) -> Floats:
    """Return NumPy's dates or durations, in any unit, as days."""
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "D")
    return np.asarray(times / np.timedelta64(1, "D"))


def _durations(words: Any, _: Notation) -> Floats:
    """Read durations and times of day, as days.

    Two parts are hours and minutes. Beside times of three parts they could also be minutes and
    seconds, and are not read.
    """
    values, found = np.full(len(words), UNREADABLE), matches(words, DURATION)
    if not found.any():
        return values
    parts = pc.extract_regex(pc.ascii_lower(words.filter(found)), f"^{DURATION}$")

    def has(name: str) -> Mask:
        return np.asarray(pc.not_equal(parts.field(name), ""))

    def number(name: str) -> Floats:
        digits = pc.if_else(has(name), pc.replace_substring(parts.field(name), ",", "."), "0")
        return np.asarray(digits.cast(pa.float64()))

    hours, is_afternoon = number("hours"), np.asarray(pc.equal(parts.field("half"), "p"))
    hours = np.where(has("half"), hours % 12 + 12 * is_afternoon, hours)
    seconds = 3600 * hours + 60 * number("minutes") + number("seconds")
    seconds[np.asarray(pc.equal(parts.field("sign"), "-"))] *= -1
    units = pc.take(list(UNITS.values()), pc.index_in(parts.field("unit"), pa.array(list(UNITS))))
    seconds += np.asarray(units.fill_null(0)) * number("amount")
    if has("seconds").any():
        seconds[has("hours") & ~has("seconds") & ~has("half")] = UNREADABLE
    values[found] = seconds / SECONDS_PER_DAY
    return values


#: In the order in which they are tried.
PARSERS: dict[Quantity, Callable[[Any, Notation], Floats]] = {
    "number": _numbers,
    "date": _dates,
    "duration": _durations,
}
