"""``apply``: a table's weights under a saved model."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...data.weights import effective_size
from ...model_file.saving import load_model
from ...reporting.files import write_files
from ...weighting.prediction import predict, weights_of
from ..printing import say
from ..reading.options import TABLE, add_dialect, read_tables, selection
from ..reading.samples import read_new_rows
from ..writing.paths import check_outputs
from ..writing.rows import add_rows_file, row_results, rows_file


def add_options(command: ArgumentParser) -> None:
    command.description = (
        "Weight TABLE's rows, as those of a denominator, by a model that fit --save wrote. "
        "Columns that the model does not have are ignored."
    )
    command.epilog = (
        "Exit status: 0 on success; 2 on bad input, or if over a quarter of the rows are outliers "
        "to the model."
    )
    command.add_argument("model", type=Path, metavar="MODEL", help="a saved model")
    command.add_argument("table", type=Path, metavar="TABLE", help=TABLE)
    command.add_argument("--weight", metavar="COLUMN", help="the rows' own weights")
    add_rows_file(command, required=True)
    add_dialect(command.add_argument_group("table"))


def run(args: Namespace) -> int:
    """Write the weights of a table's rows, unless too many are unlike the fitted ones."""
    check_outputs(args)
    if not args.model.is_file():
        raise ValueError(f"{args.model} is not a file; MODEL is one that fit --save wrote")
    model = load_model(args.model)
    [table] = read_tables(args, [args.table])
    for label, codes in (model.settings.reading.codes or {}).items():
        table.blank(str(label), codes)
    complete = model.settings.reading.complete
    values, rows = read_new_rows(table, selection(args), model.encoding, complete)
    log_ratios, outliers, doubt = prediction = predict(model, values, rows.weights > 0)
    if doubt:
        raise ValueError(f"no weights were written. {doubt}, or fit again")
    weights = weights_of(model, prediction, rows.weights)
    lines = row_results("denominator", rows, log_ratios, weights, outliers)
    write_files({args.out: rows_file(args, [lines])})
    say(
        f"Weighted {len(weights):,} rows, with {outliers.sum():,} set aside as outliers. Their "
        f"effective sample size is {effective_size(weights):,.0f}."
    )
    return 0
