"""``fit``: weights that make one table resemble another, and a mean or an effect."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data.validation import check_nu
from ...inference.effects.estimates import estimate_encoded
from ...inference.effects.outcomes import Outcome
from ...inference.effects.result import Estimate
from ...model_file.saving import save_model
from ...plots.sections import model_section
from ...weighting.model import FittedModel
from ...weighting.robust import fit_robust
from ...weighting.settings import RobustSettings
from ..printing import shows_progress
from ..reading.options import add_counts, add_pair, read_pair
from ..reading.samples import Inputs
from ..writing.findings import add_json, add_report, print_findings, write_page
from ..writing.paths import check_outputs
from ..writing.rows import RowResults, add_rows_file, write_rows
from .model_options import add_model, chosen_penalty

#: Cells from which a linear fit takes long enough for a progress bar.
LONG = 2_000_000


def add_options(command: ArgumentParser) -> None:
    command.description = (
        "Estimate the ratio of NUMERATOR's density to DENOMINATOR's, resisting outliers in both, "
        "and print a summary. The weights make DENOMINATOR resemble NUMERATOR."
    )
    command.epilog = "Exit status: 0 on success; 2 on bad input, or if the samples barely overlap."
    add = command.add_argument
    add(
        "--outcome",
        metavar="COLUMN",
        help="estimate NUMERATOR's mean of this column if only DENOMINATOR has it, or the effect "
        "on it if both do",
    )
    add("--level", type=float, help="the confidence level of that estimate (default: 0.95)")
    add_counts(command)
    add_rows_file(command, required=False)
    add("--save", type=Path, metavar="MODEL", help="write the model, for apply")
    add_report(command)
    add_json(command)
    add_model(command, ["auto", "none"], "standardised features")
    add_pair(command)


def run(args: Namespace) -> int:
    """Print the summary of a robust fit and any estimate, and write the files asked for."""
    nu, penalty = check_nu(args.nu), chosen_penalty(args)
    if args.level is not None and args.outcome is None:
        raise ValueError("--level needs --outcome, whose interval it is for")
    outputs = {"--out": args.out, "--save": args.save, "--report": args.report}
    check_outputs(outputs, [args.numerator, args.denominator])
    settings = RobustSettings(
        nu,
        "auto" if args.penalty in (None, "auto") else penalty,
        args.features,
        weight_type="counts" if args.counts else "design",
    )
    inputs = read_pair(args, settings.reading)
    is_long = inputs.n_cells > LONG or args.features != "linear"
    settings = replace(settings, progress=shows_progress(args.progress, is_long))
    if args.outcome is None:
        estimate, model = None, FittedModel.of(settings, fit_robust(inputs.samples, settings))
    else:
        estimate = _estimate(args, settings, inputs)
        model = estimate.record
    if not (overlap := model.summary.overlap):
        _write(args, model, estimate, inputs)
    print_findings(args, model.summary, inputs, estimate)
    if overlap:
        unwritten = "no weights were written. " if any(outputs.values()) else ""
        raise ValueError(f"{unwritten}{overlap} --exclude leaves columns out.")
    return 0


def _estimate(args: Namespace, settings: RobustSettings, inputs: Inputs) -> Estimate:
    """Estimate the mean if only the denominator has the outcome, and the effect if both do."""
    outcomes = {
        side: Outcome("--outcome", rows.outcome, args.outcome, is_column=False)
        for side, rows in enumerate(inputs.rows)
        if rows.outcome is not None
    }
    if 1 not in outcomes:
        raise ValueError(
            f"{args.denominator} has no values of --outcome {args.outcome!r}; the table that has "
            "them is the one to be weighted, and comes second"
        )
    level = 0.95 if args.level is None else args.level
    return estimate_encoded(inputs.samples, outcomes, level, settings)


def _write(args: Namespace, model: FittedModel, estimate: Estimate | None, inputs: Inputs) -> None:
    if args.report is not None:
        answers = [] if estimate is None else [estimate.section()]
        write_page(args, "Reweighting", inputs, [*answers, model_section(model)])
    if args.save is not None:
        save_model(args.save, model)
    if args.out is not None:
        write_rows(args, _row_results(model, inputs))


def _row_results(model: FittedModel, inputs: Inputs) -> list[RowResults]:
    """Return each sample's lines of output. The numerator keeps its own weights."""
    assert model.rows is not None
    (p, q), log_ratios, outliers = inputs.rows, model.rows.log_ratios, model.rows.outliers
    kept = np.where(outliers[0], 0, p.weights)
    return [
        RowResults("numerator", p, log_ratios[0], kept / kept.mean(), outliers[0]),
        RowResults("denominator", q, log_ratios[1], model.rows.denominator_weights, outliers[1]),
    ]
