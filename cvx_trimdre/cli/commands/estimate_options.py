"""The options of ``fit`` that ask for a mean or an effect."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ...inference.clusters import Labels
from ...inference.effects.codes import FarCodeError
from ...inference.effects.method import TARGETS, estimate
from ...inference.effects.result import Estimate, Estimates
from ...inference.effects.study import Study
from ...tables.levels import folded
from ...weighting.settings import RobustSettings
from ..reading.samples import FileSamples
from ..writing.findings import sample_names


def add_estimate(command: ArgumentParser) -> None:
    add = command.add_argument_group("a mean or an effect").add_argument
    add(
        "--outcome",
        action="append",
        metavar="COLUMN",
        help="estimate NUMERATOR's mean of this column if only DENOMINATOR has it, or the effect "
        "on it if both do; repeat it for several",
    )
    add(
        "--treatment",
        metavar="COLUMN[=LEVEL]",
        help="with one table: the rows with yes, 1 or LEVEL here are NUMERATOR, and the others "
        "DENOMINATOR",
    )
    add("--level", type=float, help="the confidence level (default: 0.95)")
    add("--cluster", metavar="COLUMN", help="the rows were drawn in these clusters")
    add("--strata", metavar="COLUMN", help="the rows or clusters were drawn within these strata")
    add("--by", metavar="COLUMN", help="estimate it for each level of this column too")
    add("--on", choices=TARGETS, help="whose average effect it is (default: treated, NUMERATOR)")
    add(
        "--real-value",
        type=float,
        action="append",
        metavar="NUMBER",
        help="a value of the outcome that is real, though it looks like a code such as 99999",
    )


def check_estimate(args: Namespace) -> None:
    """Refuse an option that would be ignored."""
    for name in ("level", "cluster", "strata", "by", "on", "real_value"):
        if args.outcome is None and getattr(args, name) is not None:
            raise ValueError(
                f"--{name.replace('_', '-')} needs --outcome, whose estimate it is for"
            )
    if args.by is not None and folded(args.by) in map(folded, args.outcome):
        raise ValueError(f"--by and --outcome both name {args.by!r}; choose one")
    if (args.treatment is None) == (args.denominator is None):
        raise ValueError("give two tables, or one with --treatment, which parts its rows")
    if args.treatment and args.margins:
        raise ValueError("--margins needs two tables, and no --treatment")


def chosen_estimate(
    args: Namespace, settings: RobustSettings, inputs: FileSamples
) -> Estimate | Estimates:
    """Estimate means if only the denominator has the outcomes, and effects if both do."""
    samples, (p, q) = inputs
    outcomes = {side: rows.outcomes for side, rows in enumerate(inputs.rows) if rows.outcomes}
    for side in {1, *outcomes}:
        found = [cells.label for cells in inputs.rows[side].outcomes]
        if lacking := [name for name in args.outcome if name not in found]:
            raise ValueError(
                f"{sample_names(args)[side]} has no values of --outcome {lacking[0]!r}; for a mean "
                "the second table has them all, and for an effect both do"
            )
    if args.on is not None and 0 not in outcomes:
        raise ValueError(f"--on is for an effect, but {args.numerator} has no --outcome")
    cells = {side: rows.by for side, rows in enumerate(inputs.rows) if rows.by is not None}
    if args.by is not None and (sides := [side for side in outcomes if side not in cells]):
        raise ValueError(f"{sample_names(args)[sides[0]]} has no column {args.by!r} for --by")
    clusters = Labels.read("--cluster", (p.clusters, q.clusters), samples.values)
    strata = Labels.read("--strata", (p.strata, q.strata), samples.values)
    weighted = [bool((rows.weights != 1).any()) for rows in inputs.rows]
    study = Study.of(samples, outcomes, (clusters, strata), cells, weighted)
    names, real = sample_names(args), args.real_value or ()
    level, on = 0.95 if args.level is None else args.level, args.on or "treated"
    try:
        return estimate(study, settings, level=level, real_values=real, names=names, on=on)
    except FarCodeError as error:
        options = " ".join(f"--real-value={code}" for code in error.codes)
        raise ValueError(f"{error.problem}. If it is real, pass {options}") from None
