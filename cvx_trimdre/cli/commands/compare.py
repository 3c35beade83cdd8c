"""``compare``: whether two tables differ, and in which columns."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ...inference.clusters import Labels
from ...inference.drift.compare import compare_encoded
from ...reporting.files import write_files
from ...tables.samples import Reading
from ..printing import shows_progress
from ..reading.options import add_counts, add_pair, read_pair
from ..writing.findings import add_findings, print_findings, report, sample_names
from ..writing.paths import check_outputs

#: Cells, or columns with all their pairs, from which comparing takes long enough for a bar.
LONG, WIDE = 2_000_000, 100


def add_options(command: ArgumentParser) -> None:
    command.description = (
        "Test for changes of location, spread, shape, category shares, missing shares and "
        "dependence. Far values in up to 1% of a table are reported apart, and are no change."
    )
    command.epilog = "Exit status: 0 whether or not anything changed; 2 on bad input."
    add = command.add_argument
    add(
        "--level",
        type=float,
        default=0.95,
        help="a column has changed if its p-value is at most 1 - LEVEL (default: 0.95)",
    )
    add(
        "--min-size",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="count only changes that move more than this share of the rows, such as 0.05",
    )
    add("--cluster", metavar="COLUMN", help="the rows come in these clusters")
    add_counts(command)
    add_findings(command)
    add_pair(command)


def run(args: Namespace) -> int:
    """Print what differs between two tables."""
    check_outputs(args)
    inputs = read_pair(args, Reading(counted=args.counts), keep_emptied=True)
    is_long = inputs.n_cells > LONG or len(inputs.samples.encoding.columns) > WIDE
    progress = shows_progress(args.progress, is_long)
    samples, (p, q) = inputs
    clusters = Labels.read("--cluster", (p.clusters, q.clusters), samples.values)
    limits, names = (args.level, args.min_size), sample_names(args)
    comparison = compare_encoded(samples, clusters, *limits, names, progress=progress)
    if args.report is not None:
        write_files({args.report: [report(args, "What changed", inputs, [comparison.section()])]})
    print_findings(args, comparison, inputs)
    return 0
