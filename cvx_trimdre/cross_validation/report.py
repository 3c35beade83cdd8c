"""The outcome of a cross-check, as data, text and HTML."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from ..data.arrays import Floats
from ..reporting.documents import Document, Printable
from ..reporting.plain import plain
from ..solution import Solution


@dataclass(frozen=True)
class SolverResult:
    """One solver's row of the report. Every figure is recomputed from its δ.

    Attributes
    ----------
    name, seconds
    reasons : tuple of str
        Why it did not pass. Empty if it did.
    unbounded, infeasible : bool
        Whether it proved the problem to be so.
    inconclusive : bool
        Whether it did not pass, yet is not shown to be wrong: it raised, or it says that it has
        not converged, or no bound is near enough to judge it by.
    objective, gap : float or None
        P(δ), and its distance from the best certified lower bound.
    probability_distance : float or None
        ‖π − π_ref‖₁, between its fitted distribution and the reference's.
    delta_distance : float or None
        The largest difference in a coefficient, times that column's spread.
    threshold_distance : float or None
    trimmed_difference : int or None
        Rows that one of the two trims and the other keeps. For a bare δ, ties are left aside.
    delta : ndarray or None
    solution : Solution or None
    """

    name: str
    seconds: float
    reasons: tuple[str, ...] = ()
    unbounded: bool = False
    infeasible: bool = False
    inconclusive: bool = False
    objective: float | None = None
    gap: float | None = None
    probability_distance: float | None = None
    delta_distance: float | None = None
    threshold_distance: float | None = None
    trimmed_difference: int | None = None
    delta: Floats | None = field(default=None, repr=False, compare=False)
    solution: Solution | None = field(default=None, repr=False, compare=False)

    @property
    def passed(self) -> bool:
        return not self.reasons

    def to_dict(self) -> dict[str, Any]:
        """Return the row as plain values, with None for a figure that is not finite."""
        row = {f.name: plain(getattr(self, f.name)) for f in fields(self) if f.repr}
        return row | {"passed": self.passed, "delta": plain(self.delta)}


@dataclass(frozen=True, repr=False)
class CrossValidationReport(Printable):
    """What `cross_validate_solvers` found. Print it, or show it in a notebook.

    Attributes
    ----------
    problem : str
        A description of the problem.
    rows : tuple of SolverResult
        The reference first. ``report[name]`` finds a row by its solver's name.
    lower_bound : float
        The best certified lower bound on the optimum, or −inf.
    notes : tuple of str
        Remarks that are not failures, such as that the optimum is flat.
    allowed_gap : float
        How far above the lower bound an objective may be.
    """

    problem: str
    rows: tuple[SolverResult, ...]
    lower_bound: float
    notes: tuple[str, ...] = ()
    allowed_gap: float = math.nan

    @property
    def verdict(self) -> Literal["agree", "disagree", "inconclusive"]:
        """Whether all solvers passed, one is shown to be wrong, or neither."""
        if self.agree:
            return "agree"
        undecided = all(row.passed or row.inconclusive for row in self.rows)
        return "inconclusive" if undecided else "disagree"

    @property
    def agree(self) -> bool:
        """Whether every solver passed every check."""
        return all(row.passed for row in self.rows)

    def __bool__(self) -> bool:
        return self.agree

    def __getitem__(self, name: str) -> SolverResult:
        return {row.name: row for row in self.rows}[name]

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain values that are valid JSON."""
        return {
            "agree": self.agree,
            "verdict": self.verdict,
            "problem": self.problem,
            "lower_bound": plain(self.lower_bound),
            "allowed_gap": plain(self.allowed_gap),
            "solvers": [row.to_dict() for row in self.rows],
            "notes": list(self.notes),
        }

    def document(self) -> Document:
        header = ["solver", "result", "objective", "gap", "pi", "delta", "t", "trimmed", "seconds"]
        if self.verdict == "disagree":
            verdict = "The solvers DISAGREE."
        elif self.verdict == "inconclusive":
            verdict = "The check is inconclusive: a solver gave up, and none is shown to be wrong."
        elif self.rows[0].infeasible:
            verdict = "The solvers agree: each proves that the problem is infeasible."
        elif self.rows[0].unbounded:
            verdict = "The solvers agree: each proves that the problem is unbounded."
        else:
            verdict = f"The solvers agree. No objective can be below {self.lower_bound:.10g}."
        return [
            self.problem,
            [header, *map(_cells, self.rows)],
            "gap: the objective less the best certified lower bound.\n"
            "pi, delta, t, trimmed: the distance from the reference's answer.",
            *(f"{row.name}: {reason}" for row in self.rows for reason in row.reasons),
            *self.notes,
            verdict,
        ]


def _cells(row: SolverResult) -> list[str]:
    figures = [
        (row.objective, ".10g"),
        (row.gap, ".1e"),
        (row.probability_distance, ".1e"),
        (row.delta_distance, ".1e"),
        (row.threshold_distance, ".1e"),
        (row.trimmed_difference, "d"),
        (row.seconds, ".3f"),
    ]
    cells = ["-" if x is None else format(x, spec) for x, spec in figures]
    return [row.name, _result(row), *cells]


def _result(row: SolverResult) -> str:
    if row.reasons:
        return "inconclusive" if row.inconclusive else "FAILED"
    if row.infeasible:
        return "infeasible"
    return "unbounded" if row.unbounded else "ok"
