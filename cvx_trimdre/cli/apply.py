"""What ``apply`` does: weight a table's rows by a saved model."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from scipy.stats import betabinom

from ..core.sample import softmax
from ..data.arrays import Floats, Mask
from ..data.rounding import SOLVED_ROUNDING
from ..estimators import RobustDensityRatio, load
from ..estimators.base import DensityRatioEstimator
from ..tables.encoding import Encoding
from ..weighting.diagnostics.overlap import MAX_UNCOVERED
from ..weighting.screening.screen import KEPT
from .columns import read_fitted
from .files import TableFile, read_table
from .inputs import dialect
from .notes import note
from .rows import sample_rows, write_rows
from .samples import Missing, Sample, as_sample
from .selection import Selection, require_columns
from .writing import check_outputs

#: Rows outside the fitted range count only if ordinary rows give so many this seldom. A table of
#: a few rows, or a model of a few, would otherwise be refused by chance.
CHANCE = 1e-6


def apply(args: Namespace) -> int:
    """Write the weights of a table's rows, unless too many are unlike the fitted ones."""
    check_outputs({"--out": args.out}, [args.model, args.table])
    if not args.model.is_file():
        raise ValueError(f"{args.model} is not a file; MODEL is one that fit --save wrote")
    model = load(args.model)
    try:
        sample = _read_sample(args, model)
    except duckdb.OutOfMemoryException:
        raise MemoryError(f"{args.table} does not fit in memory") from None
    log_ratios, outliers = _log_ratios(model, sample)
    kept = ~outliers & (sample.weights > 0)
    weights = np.zeros(len(kept))
    weights[kept] = len(kept) * softmax(log_ratios[kept], sample.weights[kept])[0]
    write_rows(
        args.out, [sample_rows("denominator", sample, log_ratios, weights, outliers)], args.id
    )
    print(
        f"Weighted {len(kept):,} rows, with {outliers.sum():,} set aside as outliers. Their "
        f"effective sample size is {weights.sum() ** 2 / (weights @ weights):,.0f}."
    )
    return 0


def _read_sample(args: Namespace, model: DensityRatioEstimator) -> Sample:
    table, selection = (
        read_table(args.table, dialect(args, 0)),
        Selection(weight=args.weight, id=args.id),
    )
    require_columns(table, selection.special.values())
    missing: Missing = "keep" if isinstance(model, RobustDensityRatio) else "refuse"
    frame = _features(table, model._encoding, selection)
    return as_sample(table, frame, selection, "drop" if args.drop_missing else missing, False)


def _features(table: TableFile, encoding: Encoding, selection: Selection) -> Any:
    """Return the model's columns. Those of a model that was fitted to arrays go by position."""
    names = [column.name for column in encoding.columns]
    if not encoding.named and not all(name in table for name in names):
        names = selection.features([table])
        if len(names) != len(encoding.columns):
            raise ValueError(
                f"the model's {len(encoding.columns)} columns have no names and go by position, "
                f"but {table.path} has {len(names)}"
            )
    require_columns(table, names)
    columns = {}
    for name, column in zip(names, encoding.columns, strict=True):
        columns[column.label] = cells = read_fitted(table, name, column)
        if cells.isna().all():
            note(f"column {name!r} is empty in {table.path}, so the weights cannot match it")
    return pd.DataFrame(columns, copy=False)


def _log_ratios(model: DensityRatioEstimator, sample: Sample) -> tuple[Floats, Mask]:
    """Return finite log ratios and the outliers, as `fit` does for its denominator."""
    if not isinstance(model, RobustDensityRatio):
        return model.score_samples(sample.frame), np.zeros(len(sample.frame), dtype=bool)
    x, screen = model._encoded(sample.frame), model._ratio.design.screen
    reasons = screen.reasons(x)
    found = reasons[sample.weights > 0]
    if (share := np.mean(found != KEPT)) > MAX_UNCOVERED:
        commonest = Counter(found[found != KEPT].tolist()).most_common(1)[0][0]
        raise ValueError(
            f"no weights were written. {share:.0%} of the rows are outliers to the model (most "
            f"often: {list(screen.describe(model._encoding))[commonest]}). Check that the table "
            "has the units and levels of the fitted ones, or fit again"
        )
    _check_range(model, x[sample.weights > 0], found != KEPT)
    return model._ratio(x), reasons != KEPT


def _check_range(model: RobustDensityRatio, x: Floats, outliers: Mask) -> None:
    """Refuse rows of which too many are outliers or beyond the fitted log ratios' ends."""
    ratio, summary = model._ratio, model.summary()
    sizes = summary.numerator_rows, summary.denominator_rows
    # A larger upper end may be the fit's cap, which its own rows can pass.
    high = ratio.high if ratio.high < np.log(sum(sizes)) else np.inf
    scores = ratio.design(x) @ ratio.delta - ratio.log_normalizer
    outside = (scores < ratio.low - SOLVED_ROUNDING) | (scores > high + SOLVED_ROUNDING)
    # The share of a distribution beyond both ends of n rows from it is about Beta(2, n).
    chance = betabinom.sf(np.sum(outside & ~outliers) - 1, len(x), 2, min(sizes))
    if (share := np.mean(outside | outliers)) > MAX_UNCOVERED and chance < CHANCE:
        raise ValueError(
            f"no weights were written. {share:.0%} of the rows are outside the model's range of "
            "log ratios, or are outliers. Check that the table has the units and levels of the "
            "fitted ones, or fit again"
        )
