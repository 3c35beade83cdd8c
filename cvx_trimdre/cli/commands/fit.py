"""``fit``: weights that make one table resemble another, and a mean or an effect."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.validation import check_nu
from ...inference.effects.result import Estimate, Estimates
from ...model_file.saving import model_file
from ...plots.sections import model_section
from ...reporting.documents import listed
from ...reporting.files import write_files
from ...reporting.names import named
from ...weighting.features.options import FEATURE_MAPS
from ...weighting.model import FittedModel
from ...weighting.settings import RobustSettings
from ..printing import shows_progress
from ..reading.options import add_counts, add_pair, read_pair
from ..reading.samples import FileSamples
from ..writing.findings import add_findings, print_findings, report, sample_names
from ..writing.paths import check_outputs
from ..writing.rows import add_rows_file, row_results, rows_file
from .estimate_options import add_estimate, check_estimate, chosen_estimate
from .model_options import add_model, add_plan, chosen_penalty, chosen_plan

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
        "--margins",
        action="store_true",
        help="NUMERATOR has a row for each column and level, with its share or count, and a row "
        "without a level for each mean",
    )
    add_counts(command)
    add_rows_file(command, required=False)
    add("--save", type=Path, metavar="MODEL", help="write the model, for apply")
    add_findings(command)
    add_estimate(command)
    add_plan(command)
    add("--max-weight", type=float, metavar="CAP", help="cap the weights, and keep the balance")
    add_model(command, ["auto", *FEATURE_MAPS], ["auto", "none"], "standardised features")
    add_pair(command, optional=["denominator"])


def run(args: Namespace) -> int:
    """Print the summary of a robust fit and any estimate, and write the files asked for."""
    nu, penalty = check_nu(args.nu), chosen_penalty(args)
    check_estimate(args)
    check_outputs(args)
    settings = RobustSettings(
        nu,
        "auto" if args.penalty in (None, "auto") else penalty,
        args.features,
        weight_type="counts" if args.counts else "design",
        max_weight=args.max_weight,
    )
    inputs = read_pair(args, settings.reading)
    is_long = inputs.n_cells > LONG or args.features not in ("auto", "linear")
    plan = chosen_plan(args, inputs.samples.encoding)
    settings = replace(settings, plan=plan, progress=shows_progress(args.progress, is_long))
    if args.outcome is None:
        estimate, model = None, FittedModel.robust(settings, inputs.samples)
    else:
        estimate = chosen_estimate(args, settings, inputs)
        model = estimate.record
    overlap = model.summary.overlap
    files: dict[Path, Iterable[bytes]] = {}
    if args.report and not overlap:
        files[args.report] = [_report(args, model, estimate, inputs)]
    if args.save and not overlap:
        files[args.save] = [model_file(model)]
    if args.out and not overlap:
        files[args.out] = rows_file(args, _lines(model, estimate, inputs))
    write_files(files)
    print_findings(args, model.summary, inputs, estimate)
    if overlap:
        unwritten = "no weights were written. " if args.out or args.save or args.report else ""
        overlap = named(overlap, sample_names(args))
        raise ValueError(f"{unwritten}{overlap} --exclude leaves columns out.")
    return 0


def _report(
    args: Namespace, model: FittedModel, estimate: Estimate | Estimates | None, inputs: FileSamples
) -> bytes:
    if estimate is None:
        return report(args, "Reweighting", inputs, [model_section(model)])
    sections = [
        model_section(own)._replace(heading="The weights of the denominator", names=names)
        for own, names in estimate.fits
    ]
    title = f"The {'mean of' if estimate.kind == 'mean' else 'effect on'} {listed(args.outcome)}"
    return report(args, title, inputs, [estimate.section(), *sections])


def _lines(
    model: FittedModel, estimate: Estimate | Estimates | None, inputs: FileSamples
) -> list[Any]:
    """Return each sample's lines of output, with the weights behind any estimate.

    The numerator keeps its own weights, unless it was weighted too. Margins have no lines.
    """
    assert model.rows is not None
    (p, q), log_ratios, outliers = inputs.rows, model.rows.log_ratios, model.rows.outliers
    weights = model.rows.denominator_weights if estimate is None else estimate.weights
    lines = [row_results("denominator", q, log_ratios[1], weights, outliers[1])]
    if inputs.samples.margins is not None:
        return lines
    if estimate is not None and estimate.numerator_record is not None:
        own = estimate.numerator_record.rows
        assert own is not None
        results = own.log_ratios[1], own.denominator_weights, own.outliers[1]
    else:
        kept = np.where(outliers[0], 0, p.weights)
        results = log_ratios[0], kept / kept.mean(), outliers[0]
    return [row_results("numerator", p, *results), *lines]
