"""The memory that a fit needs at its peak, estimated before any feature is computed."""

from __future__ import annotations

import numpy as np

from ..data.memory import require_memory
from ..tables.samples import Samples
from .features.base import FeatureMap
from .thresholds import DRAWN_ROWS, MAX_FEATURES

#: Numbers for each row beside its features: weights, scores, reasons, dual variables and a few
#: terms. The memory for more terms is checked once they are found.
PER_ROW = 24
#: The m × m arrays that a solver or the standard errors hold at once.
SQUARES = 8
#: A fit holds its columns this many times: those kept, fenced, filled, and with further ones.
COPIES = 3
#: For each column, the search holds this many numbers for each drawn row, and at least as many
#: as for the second number of rows, since the basis functions' heights take that much.
SEARCHED, LEAST_SEARCHED = 20, 2000


def require_room_to_fit(samples: Samples, kind: type[FeatureMap], robust: bool) -> None:
    """Refuse a fit that the free memory cannot hold. A transformer's width is not known yet."""
    sizes = [len(x) for x in samples.values]
    n, d, inputs = sum(sizes), len(samples.encoding.columns), len(samples.encoding.sources)
    m = kind.width(inputs, sizes[0])
    if kind.degree != 1:
        has_blanks = any(np.isnan(x.sum()) for x in samples.values)
        per_row = inputs + m + robust * (m * (1 + has_blanks) + COPIES * d)
    elif samples.encoding.is_sparse:  # An entry takes two numbers.
        per_row = 2 * COPIES * d
    else:
        per_row = COPIES * inputs if robust or inputs > d else 0
    squares = SQUARES * min(m, MAX_FEATURES) ** 2
    needed = n * (PER_ROW + per_row) + max(_search_floats(samples, DRAWN_ROWS), squares)
    require_memory(needed, f"Fitting {m:,} features of {n:,} rows", "use fewer of either")


def require_room_to_search(samples: Samples, size: int) -> None:
    """Refuse a search for terms in up to `size` rows of each sample that memory cannot hold."""
    purpose = f"Searching {len(samples.encoding.columns):,} columns for terms"
    require_memory(_search_floats(samples, size), purpose, "use fewer columns")


def _search_floats(samples: Samples, size: int) -> int:
    n = max(sum(min(len(x), size) for x in samples.values), LEAST_SEARCHED)
    return n * SEARCHED * (len(samples.encoding.columns) + SQUARES)
