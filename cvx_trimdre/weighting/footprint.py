"""The memory that a fit needs at its peak, estimated before any feature is computed."""

from __future__ import annotations

import numpy as np

from ..data.memory import require_memory
from ..tables.samples import Samples
from .diagnostics.standard_errors import MAX_FEATURES
from .features.base import FeatureMap
from .terms.dictionary import MAX_COARSE
from .terms.questions import DRAWN_ROWS

#: Numbers for each row: weights, scores, reasons and dual variables.
PER_ROW = 12
#: The m × m arrays that a solver or the standard errors hold at once.
SQUARES = 8
#: A robust fit copies the columns to select rows, to fence them, to fill gaps and to add subgroups.
#: Linear features need only the first of those. A sparse matrix is built from as many.
COLUMN_COPIES = 4
#: It copies the features once to add columns. Gaps take one copy more.
FEATURE_COPIES = 2
#: Room for this many subgroups and terms. The memory for more is checked once they are found.
FURTHER_COLUMNS = 10
#: For each drawn row a column's atoms take 6 numbers, and its 4 coarse atoms 2 each. A regression
#: holds 3 copies of its columns, and a usual shortlist takes 100 numbers.
PER_COLUMN, COARSE_ATOMS, PER_COARSE_ATOM, REGRESSOR_COPIES, SHORTLIST = 6, 4, 2, 3, 100
#: A column has about 200 atoms, whose heights at 80 knots are held twice.
HEIGHTS = 32_000


def require_room_to_fit(samples: Samples, kind: type[FeatureMap], robust: bool) -> None:
    """Refuse a fit that the free memory cannot hold. A transformer's width is not known yet."""
    sizes = [len(x) for x in samples.values]
    n, d, inputs = sum(sizes), len(samples.encoding.columns), len(samples.encoding.sources)
    m = kind.width(inputs, sizes[0])
    if kind.degree != 1:
        copies = FEATURE_COPIES + _has_gaps(samples) if robust else 1
        per_row = inputs + m * copies + robust * COLUMN_COPIES * d
    elif samples.encoding.is_sparse:
        per_row = COLUMN_COPIES * d + robust * (d + FEATURE_COPIES * FURTHER_COLUMNS)
    elif robust:
        per_row = d + FEATURE_COPIES * (inputs + FURTHER_COLUMNS)
    else:
        per_row = inputs * FEATURE_COPIES if inputs > d else 0
    search = _search_floats(samples, DRAWN_ROWS, regresses=robust and kind.degree == 1)
    require_memory(
        n * (PER_ROW + per_row) + max(search, SQUARES * min(m, MAX_FEATURES) ** 2),
        f"Fitting {m:,} features of {n:,} rows",
        "use fewer of either",
    )


def require_room_to_search(samples: Samples, size: int) -> None:
    """Refuse a search for terms in up to `size` rows of each sample that memory cannot hold."""
    purpose = f"Searching {len(samples.encoding.columns):,} columns for terms"
    require_memory(_search_floats(samples, size, regresses=True), purpose, "use fewer columns")


def _search_floats(samples: Samples, size: int, regresses: bool) -> int:
    d, encoding = len(samples.encoding.columns), samples.encoding
    per_row = PER_COLUMN * d + PER_COARSE_ATOM * min(COARSE_ATOMS * d, MAX_COARSE) + SHORTLIST
    if regresses:  # Rows with gaps have a second set of regressors.
        width = COLUMN_COPIES * d if encoding.is_sparse else len(encoding.sources)
        per_row += REGRESSOR_COPIES * width * (1 + _has_gaps(samples))
    return per_row * sum(min(len(x), size) for x in samples.values) + HEIGHTS * d


def _has_gaps(samples: Samples) -> bool:
    """Whether some of about as many rows as a draw has, evenly spaced, have a missing cell."""
    return any(np.isnan(x[:: len(x) // DRAWN_ROWS + 1].sum()) for x in samples.values)
