"""From feature rows as users give them to a validated `Matrix`."""

from __future__ import annotations

from typing import Any, NamedTuple

import array_api_compat
import numpy as np
from scipy import sparse

from ..arrays import Floats, Names, Rows
from ..foreign import (
    is_in_host_memory,
    is_on_device,
    is_traced,
    refuse_unreadable,
    to_host,
)
from ..frames import as_pandas, column_names, match_columns, row_labels
from ..memory import require_memory
from ..validation import check_sparse, check_table_and_norm
from ..weights import check_weights, check_weights_shape, checked_weight_values, normalised
from .device import OnDevice
from .matrix import Dense, Matrix, read_only
from .quadratic import QuadraticFeatures
from .sparse import Sparse

#: Vectors, of one number per row or per column, that a fast solver holds at its peak.
VECTORS_PER_ROW, VECTORS_PER_COLUMN = 20, 80


class Labelled(NamedTuple):
    """A matrix, with the column names and the index of the frame behind it, if there is one."""

    matrix: Matrix
    names: Names
    row_labels: Any

    def shares(self, sample: str, weights: Any) -> Floats:
        """Return each row's share of the sample's weight, on the rows' device."""
        n = self.matrix.shape[0]
        if weights is None:
            return self.matrix.filled(1 / n)
        if isinstance(self.matrix, OnDevice) and _place(weights) == _place(self.matrix.array):
            check_weights_shape(sample, tuple(weights.shape), n)
            name = f"sample_weight for {sample}"
            column = OnDevice.of(name, weights).times(np.ones(1))
            return normalised(checked_weight_values(name, column))
        checked = check_weights(sample, weights, n, self.row_labels)
        return normalised(checked + self.matrix.filled(0.0))


def read_rows(name: str, rows: Rows, names: Names = None, source: str = "") -> Labelled:
    """Validate feature rows. Named columns are put in the order of `names`, from `source`."""
    if isinstance(rows, QuadraticFeatures):
        _require_room(name, rows)
        rows = _matched_products(name, rows, names, source)
        return Labelled(rows, rows.names, rows.row_labels)
    if sparse.issparse(rows):
        _require_room(name, rows)
        return Labelled(Sparse(check_sparse(name, rows)), None, None)
    if is_on_device(rows):
        refuse_unreadable(name, rows)
        if not is_in_host_memory(rows):
            _require_room(name, rows, vectors_per_row=0)  # Those stay on the device.
            return Labelled(OnDevice.checked(name, rows), None, None)
        rows = to_host(rows)  # It is there already, so this is a view.
    rows = match_columns(name, as_pandas(name, rows), names, source)
    _require_room(name, rows)
    table, norm = check_table_and_norm(name, rows)
    return Labelled(Dense(read_only(table), bound=norm), column_names(name, rows), row_labels(rows))


def check_same_device(p: Matrix, q: Matrix) -> None:
    """Refuse samples that lie on different devices, or in different libraries' arrays on one."""
    places = [_place(x.array) if isinstance(x, OnDevice) else _place(None) for x in (p, q)]
    if places[0] != places[1]:
        raise ValueError(
            f"numerator is {places[0]} and denominator is {places[1]}; put both on the same device"
        )


def _place(array: Any) -> str:
    if not is_on_device(array) or is_traced(array):
        return "on the host"
    return f"on {array_api_compat.device(array)} in a {type(array).__name__}"


def as_given(matrix: Matrix) -> Rows:
    """Return the array that a matrix wraps, or the matrix if users know it as it is."""
    return matrix.array if isinstance(matrix, Dense | Sparse | OnDevice) else matrix


def _require_room(name: str, rows: Rows, vectors_per_row: int = VECTORS_PER_ROW) -> None:
    shape = tuple(getattr(rows, "shape", ()))
    if len(shape) in (1, 2):
        require_memory(
            vectors_per_row * shape[0] + VECTORS_PER_COLUMN * sum(shape[1:]),
            f"Working on {name}, of shape {shape},",
            "use fewer rows or columns",
        )


def _matched_products(
    name: str, products: QuadraticFeatures, names: Names, source: str
) -> QuadraticFeatures:
    if products.names is None or names is None or products.names == names:
        return products
    import pandas as pd

    frame = pd.DataFrame(products.x, columns=list(products.names))
    matched = QuadraticFeatures(match_columns(name, frame, names, source))
    matched.row_labels = products.row_labels
    return matched
