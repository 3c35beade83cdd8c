"""The CSV file of results, with a line for every input row."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Floats, Mask
from ..reporting.files import replacing
from .files import Dialect
from .samples import Sample

#: A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA = re.compile(r"\s*[=+@-].", re.DOTALL)
NUMBER = re.compile(Dialect().number_pattern)


def sample_rows(
    name: str, sample: Sample, log_ratios: Floats, weights: Floats, outliers: Mask
) -> Any:
    """Return a frame of a sample's lines, given the results of the rows that were used."""
    results = {"log_ratio": log_ratios, "weight": weights, "outlier": pd.array(outliers, "Int64")}
    rows = pd.DataFrame(results, index=np.flatnonzero(sample.used) + 1)
    rows = rows.reindex(pd.RangeIndex(1, len(sample.used) + 1, name="row"))
    rows = rows.fillna({"weight": 0.0}).reset_index()
    rows.insert(0, "sample", name)
    if sample.ids is not None:
        rows["id"] = np.asarray(sample.ids.map(_as_text, na_action="ignore"), dtype=object)
    return rows


def write_rows(path: Path, parts: Sequence[Any], id_name: str | None) -> None:
    """Write the samples' lines. The ids keep their column's name, unless a result has it."""
    rows = pd.concat(parts)
    if id_name is not None and id_name.lower() not in rows.columns.drop("id"):
        rows = rows.rename(columns={"id": _as_text(id_name)})
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    with replacing(path) as draft:
        rows.to_csv(draft, index=False, compression=compression)


def _as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    is_formula = FORMULA.match(cell) and not NUMBER.fullmatch(cell.strip())
    return f"'{cell}" if is_formula else cell
