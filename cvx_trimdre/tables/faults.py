"""Columns that cannot be used, described so that Python and the command can each say what to do."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Literal, NamedTuple, TypeAlias

#: What might make a column usable: to declare it categories, or to give the marks in its numbers
#: or the form of its dates.
Remedy: TypeAlias = Literal["category", "marks", "date format"]

IN_PYTHON: dict[Remedy, str] = {
    "category": "one that does hold categories needs astype('category')",
    "marks": "pandas.read_csv takes the decimal and thousands marks of numbers",
    "date format": "pandas.to_datetime takes the format of dates",
}
IN_COMMAND: dict[Remedy, str] = {
    "marks": "--decimal and --thousands give the marks in numbers",
    "date format": "--date-format gives the form of dates such as 01/02/2024",
}


class Fault(NamedTuple):
    """A column's label, a clause that says what is wrong in it, and what might help."""

    label: Hashable
    problem: str
    remedies: tuple[Remedy, ...] = ()


class UnusableColumnError(ValueError):
    """Some columns hold neither numbers, dates, durations nor categories. Takes their faults."""

    @property
    def faults(self) -> tuple[Fault, ...]:
        return self.args

    def worded(self, advice: str, remedies: Mapping[Remedy, str]) -> str:
        """Return the problems, then the advice for any fault, then the remedies for these."""
        wanted = {remedy for fault in self.faults for remedy in fault.remedies}
        clauses = [advice, *(text for remedy, text in remedies.items() if remedy in wanted)]
        return f"{'; '.join(fault.problem for fault in self.faults)}. {'; '.join(clauses)}"

    def __str__(self) -> str:
        return self.worded("Fix the cells, or leave such columns out", IN_PYTHON)
