"""What ``apply`` does: weight a table's rows by a saved model."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from ..core.sample import softmax
from ..data.weights import effective_size
from ..model_file.saving import load_model
from ..tables.encoding import Encoding
from ..weighting.model import FittedModel
from ..weighting.prediction import predict
from .columns import read_fitted
from .files import TableFile, read_table
from .inputs import dialect
from .notes import note
from .rows import sample_rows, write_rows
from .samples import Missing, Sample, as_sample
from .selection import Selection, require_columns
from .writing import check_outputs


def apply(args: Namespace) -> int:
    """Write the weights of a table's rows, unless too many are unlike the fitted ones."""
    check_outputs({"--out": args.out}, [args.model, args.table])
    if not args.model.is_file():
        raise ValueError(f"{args.model} is not a file; MODEL is one that fit --save wrote")
    model = load_model(args.model)
    try:
        sample = _read_sample(args, model)
    except duckdb.OutOfMemoryException:
        raise MemoryError(f"{args.table} does not fit in memory") from None
    log_ratios, outliers, doubt = predict(
        model, model.encode("X", sample.frame), sample.weights > 0
    )
    if doubt:
        raise ValueError(f"no weights were written. {doubt}, or fit again")
    kept = ~outliers & (sample.weights > 0)
    weights = np.zeros(len(kept))
    weights[kept] = len(kept) * softmax(log_ratios[kept], sample.weights[kept])[0]
    write_rows(
        args.out, [sample_rows("denominator", sample, log_ratios, weights, outliers)], args.id
    )
    print(
        f"Weighted {len(kept):,} rows, with {outliers.sum():,} set aside as outliers. Their "
        f"effective sample size is {effective_size(weights):,.0f}."
    )
    return 0


def _read_sample(args: Namespace, model: FittedModel) -> Sample:
    table, selection = (
        read_table(args.table, dialect(args, 0)),
        Selection(weight=args.weight, id=args.id),
    )
    require_columns(table, selection.special.values())
    missing: Missing = "refuse" if model.settings.reading.complete else "keep"
    frame = _features(table, model.encoding, selection)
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
