"""``compare``: whether two tables differ, and in which columns."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ...inference.clusters import Labels
from ...inference.drift.compare import compare_encoded
from ...tables.samples import Reading
from ..printing import shows_progress
from ..reading.options import add_counts, add_pair, read_pair
from ..writing.findings import add_json, add_report, print_findings, sample_names, write_page
from ..writing.paths import check_outputs

#: Cells, or columns with all their pairs, from which comparing takes long enough for a bar.
LONG, WIDE = 2_000_000, 100


def add_options(command: ArgumentParser) -> None:
    command.description = (
        "Test for changes of location, spread, shape, category shares, missing shares and "
        "dependence. Far values in up to 1% of a table are reported apart, and are no change."
    )
    command.epilog = "Exit status: 0 whether or not anything changed; 2 on bad input."
    command.add_argument(
        "--level",
        type=float,
        default=0.95,
        help="a column has changed if its p-value is at most 1 - LEVEL (default: 0.95)",
    )
    command.add_argument(
        "--min-size",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="count only changes that move more than this share of the rows, such as 0.05",
    )
    command.add_argument("--cluster", metavar="COLUMN", help="the rows come in these clusters")
    add_counts(command)
    add_report(command)
    add_json(command)
    add_pair(command)


def run(args: Namespace) -> int:
    """Print what differs between two tables."""
    check_outputs({"--report": args.report}, [args.numerator, args.denominator])
    inputs = read_pair(args, Reading(counted=args.counts), keep_emptied=True)
    is_long = inputs.n_cells > LONG or len(inputs.samples.encoding.columns) > WIDE
    progress = shows_progress(args.progress, is_long)
    samples, (p, q) = inputs
    clusters = Labels.read("--cluster", (p.clusters, q.clusters), samples.values)
    limits, names = (args.level, args.min_size), sample_names(args)
    comparison = compare_encoded(samples, clusters, *limits, names, progress=progress)
    if args.report is not None:
        write_page(args, "What changed", inputs, [comparison.section()])
    print_findings(args, comparison, inputs)
    return 0
