"""The memory that a fit needs at its peak, estimated before any feature is computed."""

from __future__ import annotations

import numpy as np

from ..data.memory import require_memory
from ..tables.encoding import SPARSE_WIDTH
from ..tables.samples import Samples
from .diagnostics.standard_errors import MAX_FEATURES
from .features.base import FeatureMap
from .ridge import ROWS_PER_FEATURE

#: Numbers for each row: weights, scores, reasons and dual variables.
PER_ROW = 12
#: The m × m arrays that a solver or the standard errors hold at once.
SQUARES = 8
#: A robust fit copies the columns to select rows, to fence them, to fill gaps and to add terms.
COLUMN_COPIES = 4
#: It copies the features once to add terms. Gaps, and the folds of few rows, take one copy more.
FEATURE_COPIES = 2


def require_room_to_fit(samples: Samples, kind: type[FeatureMap], robust: bool) -> None:
    """Refuse a fit that the free memory cannot hold. A transformer's width is not known yet."""
    sizes = [len(x) for x in samples.values]
    n, d, inputs = sum(sizes), len(samples.encoding.columns), len(samples.encoding.sources)
    m = kind.width(inputs, sizes[0])
    if kind.degree != 1:
        per_row = inputs + m * _feature_copies(samples, m, robust)
    elif inputs > SPARSE_WIDTH * d:
        per_row = COLUMN_COPIES * d
    else:
        per_row = inputs * FEATURE_COPIES if inputs > d else 0
    per_row += PER_ROW + (COLUMN_COPIES * d if robust else 0)
    require_memory(
        n * per_row + SQUARES * min(m, MAX_FEATURES) ** 2,
        f"Fitting {m:,} features of {n:,} rows",
        "use fewer of either",
    )


def _feature_copies(samples: Samples, m: int, robust: bool) -> int:
    if not robust:
        return 1
    few_rows = min(map(len, samples.values)) < ROWS_PER_FEATURE * m
    return FEATURE_COPIES + int(few_rows or any(np.isnan(x.sum()) for x in samples.values))
