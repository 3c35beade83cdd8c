"""The options that choose a model: its features and penalty, and the plan of a robust fit."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from ...penalties import L1, ElasticNet, GroupLasso, Penalty, SquaredL2
from ...tables.encoding import Encoding
from ...tables.levels import folded
from ...weighting.plan import KINDS, Plan
from ..reading.options import by_column, split_names

#: Each penalty, and the option that only it takes.
PENALTIES: dict[str, tuple[Callable[..., Penalty], str | None]] = {
    "l1": (L1, "radius"),
    "ridge": (SquaredL2, None),
    "elastic-net": (ElasticNet, "l1_ratio"),
    "group-lasso": (GroupLasso, "groups"),
}


def add_model(
    command: ArgumentParser, features: list[str], defaults: list[str], units: str
) -> None:
    """Add the options. --penalty also takes the `defaults`, and acts on `features` in `units`."""
    add = command.add_argument_group("model").add_argument
    add("--nu", type=float, default=0.9, help="share of numerator rows kept (default: 0.9)")
    add("--features", choices=features, default=features[0], help="(default: %(default)s)")
    add(
        "--penalty",
        choices=[*defaults, *PENALTIES],
        help=f"on the {units} (default: {defaults[0]})",
    )
    add(
        "--lam",
        type=float,
        help="the penalty's strength; the ridge is LAM times the sum of squares",
    )
    add("--radius", type=float, help="for l1: also keep the l1 norm within this")
    add("--l1-ratio", type=float, help="for elastic-net (default: 0.5)")
    add("--groups", type=split_names, metavar="LABELS", help="for group-lasso: a label per feature")


def chosen_penalty(args: Namespace) -> Penalty | None:
    """Build the chosen penalty. An option that it would ignore is an error."""
    for name, (_, option) in PENALTIES.items():
        if option and getattr(args, option) is not None and args.penalty != name:
            raise ValueError(f"--{option.replace('_', '-')} needs --penalty {name}")
    if args.penalty not in PENALTIES:
        if args.lam is not None:
            raise ValueError(f"--lam needs --penalty, one of {', '.join(PENALTIES)}")
        return None
    if args.lam is None:
        raise ValueError(f"--penalty {args.penalty} needs --lam")
    if args.penalty == "group-lasso" and args.groups is None:
        raise ValueError("--penalty group-lasso needs --groups")
    kind, option = PENALTIES[args.penalty]
    value = option and getattr(args, option)
    return kind(args.lam) if option is None or value is None else kind(args.lam, **{option: value})


def add_plan(command: ArgumentParser) -> None:
    add = command.add_argument_group("decisions about the data, one for each use").add_argument
    add(
        "--code",
        action="append",
        metavar="COLUMN=VALUE",
        help='a value that stands for "unknown"; COLUMN= says that there is none',
    )
    add(
        "--missing",
        action="append",
        metavar="COLUMN=KIND",
        help=f"what the column's blanks are: {', '.join(x.replace(' ', '-') for x in KINDS)}",
    )


def chosen_plan(args: Namespace, encoding: Encoding) -> Plan | None:
    """Return the decisions given. As in other options, a name may differ in letter case."""
    labels = {folded(column.name): column.label for column in encoding.columns}
    codes, kinds = (
        {labels.get(folded(name), name): values for name, values in by_column(args, x).items()}
        for x in ("code", "missing")
    )
    missing = {k: " and ".join(sorted(set(x))).replace("-", " ") for k, x in kinds.items()}
    return Plan(codes, missing) if codes or missing else None
