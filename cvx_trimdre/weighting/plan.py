"""The decisions about the data that a robust fit rests on."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..data.arrays import Floats
from ..reporting.documents import Document, Printable
from ..tables.cells import Cells
from ..tables.columns import Column
from ..tables.encoding import Encoding
from ..tables.faults import UnusableColumnError
from ..tables.levels import UNSEEN
from .terms.term import Term

STRUCTURAL, AT_RANDOM, INFORMATIVE = "structural", "at random", "informative"
#: What each kind of missingness says of a column's blanks.
KINDS = {
    STRUCTURAL: "are structural: those rows have no such value, and match each other",
    AT_RANDOM: "are missing at random: the rest of the row and its outcome predict them",
    INFORMATIVE: "are informative: being blank bears on the outcome, so its share is matched",
}
HEADER = ("decision", "choice", "evidence")


class Decision(NamedTuple):
    """A column's codes or its kind of missingness. A guess may have an `alternative`."""

    subject: Literal["codes", "missing"]
    column: Hashable
    choice: tuple[Any, ...] | str
    evidence: str = "given"
    alternative: tuple[Any, ...] | str | None = None

    @property
    def is_guess(self) -> bool:
        return self.evidence != "given"

    @property
    def line(self) -> list[str]:
        if isinstance(self.choice, str):
            return [f"blanks in {self.column}", self.choice, self.evidence]
        return [f"codes in {self.column}", _written(self.choice) or "none", self.evidence]

    @property
    def assumption(self) -> str:
        if isinstance(self.choice, str):
            return f"The blanks in {self.column} {KINDS[self.choice]}."
        meaning = "a code for an unknown value" if self.choice else "real, or a group of its own"
        return f"{self.column} = {_written(self.choice or self.alternative or ())} is {meaning}."

    def reversed(self) -> Decision:
        assert self.alternative is not None
        return self._replace(choice=self.alternative, alternative=self.choice)


@dataclass(frozen=True)
class SetAside:
    """How many rows of each sample were set aside for one reason."""

    reason: str
    numerator: int
    denominator: int


@dataclass(frozen=True, repr=False)
class Plan(Printable):
    """Decisions about the data. What is not given is decided from the data.

    Every estimate has the complete `plan` that it used, and `RobustDensityRatio` has `plan_`. It
    prints as a table, with the evidence for each decision. Passing it back repeats the analysis
    with no search for terms, also on other rows. Outliers are judged anew each time.

    Parameters
    ----------
    codes : mapping, optional
        For a column's name, the values that stand for "unknown". They are read as blanks, in new
        rows too. An empty list says that the column has none.
    missing : mapping, optional
        For a column's name, what its blanks mean. "structural" ones have no value, like the pay of
        someone who does not work, and their share is matched. Those missing "at random" are
        imputed. "informative" ones are imputed, and their share is matched too.
    terms : list, optional
        The `terms` of an earlier plan, some of them, or none.

    Attributes
    ----------
    evidence : tuple of records
        Each decision's `subject`, `column`, `choice` and `evidence`. A guess that may be wrong has
        an `alternative`, which an estimate's interval covers too. A choice of your own has none.
    set_aside : tuple of records
        Each `reason` to set rows aside, and how many of the `numerator` and `denominator` had it.
    is_of_model : bool
        Whether it is a model's `plan_`, whose guesses and terms an estimate makes anew.

    Raises
    ------
    TypeError, ValueError
        If an argument has another form. A fit raises ValueError if the data lack a column that
        the plan names, or a level of one of its terms.

    Examples
    --------
    >>> Plan(codes={"age": [99]}, missing={"pay": "structural"})
    decision       choice      evidence
    codes in age   99          given
    blanks in pay  structural  given
    """

    codes: Mapping[Hashable, Sequence[Any]] | None = None
    missing: Mapping[Hashable, str] | None = None
    terms: Sequence[Term] | None = None
    evidence: tuple[Decision, ...] = field(default=(), kw_only=True)
    set_aside: tuple[SetAside, ...] = field(default=(), kw_only=True)
    is_of_model: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        for name, example in (("codes", {"age": [99]}), ("missing", {"pay": STRUCTURAL})):
            if not isinstance(given := getattr(self, name), Mapping | None):
                raise TypeError(f"{name} must be a dictionary such as {example}, not {given!r}")
        for column, values in (self.codes or {}).items():
            if isinstance(values, str | bytes) or not isinstance(values, Collection):
                raise TypeError(f"the codes of {column!r} must be a list, such as [{values!r}]")
            if not all(
                isinstance(x, str) or (isinstance(x, Real) and math.isfinite(x)) for x in values
            ):
                raise TypeError(f"the codes of {column!r} must be text or finite numbers: {values}")
        for column, kind in (self.missing or {}).items():
            if not isinstance(kind, str) or kind not in KINDS:
                raise ValueError(
                    f"the blanks of {column!r} must be one of {[*KINDS]}, not {kind!r}"
                )
        terms = [] if self.terms is None else self.terms
        if not isinstance(terms, list | tuple) or not all(isinstance(x, Term) for x in terms):
            raise TypeError(f"terms must be a list of an earlier plan's terms, not {terms!r}")

    @classmethod
    def of(
        cls,
        decisions: Sequence[Decision],
        terms: Sequence[Term] | None,
        set_aside: tuple[SetAside, ...] = (),
    ) -> Plan:
        codes = {x.column: list(x.choice) for x in decisions if x.subject == "codes"}
        missing = {x.column: str(x.choice) for x in decisions if x.subject == "missing"}
        terms = None if terms is None else list(terms)
        return cls(codes, missing, terms, evidence=tuple(decisions), set_aside=set_aside)

    @property
    def decisions(self) -> list[Decision]:
        """What the plan fixes. A choice that was changed has lost its evidence."""
        given = [Decision("codes", k, tuple(x)) for k, x in (self.codes or {}).items()]
        given += [Decision("missing", k, x) for k, x in (self.missing or {}).items()]
        known = {(x.subject, x.column, x.choice): x for x in self.evidence}
        return [known.get((x.subject, x.column, x.choice), x) for x in given]

    def for_estimate(self) -> Plan:
        """Return the plan, or of a model's only what the user decided."""
        given = [x for x in self.decisions if not x.is_guess]
        return Plan.of(given, None) if self.is_of_model else self

    def alternatives(self) -> Iterator[tuple[list[Decision], Plan]]:
        """Yield the doubtful decisions of each kind, and the plan that reverses those."""
        doubts: dict[object, list[Decision]] = {}
        for x in self.decisions:
            if x.alternative is not None:
                doubts.setdefault((x.subject, x.alternative == INFORMATIVE), []).append(x)
        for own in doubts.values():
            decisions = [x.reversed() if x in own else x for x in self.decisions]
            yield own, Plan.of(decisions, self.terms)

    @property
    def lines(self) -> list[list[str]]:
        lines = [x.line for x in self.decisions]
        for x in self.set_aside:
            rows = f"{x.numerator:,} of the numerator, {x.denominator:,} of the denominator"
            lines.append(["rows set aside", x.reason, rows])
        return lines + [["term", x.name, x.evidence] for x in self.terms or ()]

    def document(self) -> Document:
        return [[HEADER, *self.lines] if self.lines else "The plan decides nothing."]


def without_codes(x: Floats, encoding: Encoding, decisions: Iterable[Decision]) -> Floats:
    """Return encoded rows with the codes made missing. They are copied only if they have any."""
    result = x
    for decision in (own for own in decisions if own.subject == "codes" and own.choice):
        j = encoding.place(decision.column)
        codes = _encoded(encoding.columns[j], decision.choice)
        # A table may hold 999.9 in single precision.
        if (rows := np.isin(x[:, j], np.append(codes, codes.astype(np.float32)))).any():
            result = x.copy() if result is x else result
            result[rows, j] = np.nan
    return result


def as_codes(column: Column, values: Iterable[float]) -> tuple[float | str, ...]:
    """Return encoded values as a user would give them: a date as its text, if that reads back."""
    texts = {x: column.format_cell(x) for x in values}
    is_date = column.kind == "date"
    return tuple(
        text if is_date and x in _encoded(column, [text]) else x for x, text in texts.items()
    )


def _encoded(column: Column, codes: Iterable[Any]) -> Floats:
    """Return the codes that are values of a column. The others' cells were blanked as text."""
    found = []
    for code in codes:
        if isinstance(code, Real) and column.kind != "category":
            found.append(float(code))
            continue
        with suppress(UnusableColumnError):
            found += [*column.encode(Cells("the plan", column.label, pd.Series([code])))]
    return np.array([x for x in found if x != UNSEEN or column.kind != "category"])


def _written(values: Iterable[Any]) -> str:
    return ", ".join(f"{x:.15g}" if isinstance(x, float) else str(x) for x in values)
