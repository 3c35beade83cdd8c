"""Checks that turn what users pass into numbers, or say what is wrong with it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .arrays import Floats, Names, Rows
from .foreign import is_on_device, on_host
from .frames import as_pandas, column_names
from .threads import is_tall, map_threads

#: Squares and their sums must not overflow.
LARGEST_VALUE = np.float64(1e150)
#: Entries that are checked at a time, so that a large input is never copied whole.
CHUNK = 2**21


def check_number(
    name: str, value: object, *, positive: bool = False, at_most: float = math.inf
) -> float:
    """Return a finite, non-negative real number as a float."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    number = float(value)
    is_finite = number < math.inf  # torch.compile cannot trace math.isfinite.
    if not (is_finite and 0 <= number <= at_most) or (positive and number == 0):
        lower = "greater than 0" if positive else "at least 0"
        upper = "finite" if at_most == math.inf else f"at most {at_most:g}"
        raise ValueError(f"{name} must be {lower} and {upper}, not {number!r}")
    return number


def check_count(name: str, value: object) -> int:
    """Return a positive whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return int(value)


def check_nu(nu: object) -> float:
    """Return ν in (0, 1]."""
    try:
        return check_number("nu", nu, positive=True, at_most=1)
    except (TypeError, ValueError) as error:
        hint = "it is the share of numerator rows kept, so 0.9 trims a tenth"
        raise type(error)(f"{error}; {hint}") from None


def check_vector(name: str, values: ArrayLike, length: int | None = None) -> Floats:
    """Return a finite one-dimensional array, as a copy."""
    if isinstance(values, Real):
        raise TypeError(f"{name} must be a sequence of numbers, such as [{values}]")
    values = as_pandas(name, on_host(name, values))
    table = check_table(name, values)
    if np.ndim(values) != 1 or length not in (None, len(table)):
        wanted = "one-dimensional" if length is None else f"of shape ({length},)"
        raise ValueError(f"{name} must be {wanted}, not of shape {np.shape(values)}")
    return np.array(table[:, 0], dtype=float)


def check_table(name: str, rows: Rows, missing: bool = False) -> NDArray[Any]:
    """Return a finite, real, two-dimensional array. Arrays are not copied or converted.

    With `missing`, NaN is allowed, and masked values and None become NaN.
    """
    return check_table_and_norm(name, rows, missing)[0]


def check_table_and_norm(
    name: str, rows: Rows, missing: bool = False
) -> tuple[NDArray[Any], float]:
    """Return `check_table`'s array, and its Frobenius norm or inf, which the check yields."""
    table, names = _real_table(name, rows, missing)
    if table.dtype.kind != "f":
        return table, math.inf
    cells = table.ravel(order="K")[:, None] if table.flags.forc else table
    step = max(1, CHUNK // cells.shape[1])
    chunks = (cells[start : start + step] for start in range(0, len(cells), step))
    # Passes over tall rows come next, and BLAS's threads would still be spinning.
    each = partial(map_threads, n_cells=table.size) if is_tall(*table.shape) else map
    squares = sum(each(_squares, chunks))
    if squares < LARGEST_VALUE**2:
        return table, math.sqrt(squares)
    ends = (np.fmax, np.fmin) if missing else (np.maximum, np.minimum)
    largest = np.abs([end.reduce(table, axis=0) for end in ends]).max(axis=0)
    for column in np.flatnonzero(~(largest <= LARGEST_VALUE)).tolist():
        check_column(name, names[column] if names else column, table[:, column], missing)
    return table, math.inf


def check_column(name: str, label: Hashable, values: NDArray[Any], missing: bool = False) -> None:
    """Refuse a column that has NaN, unless that is allowed, or values that are too large."""
    for fault, found in faults_in(values, missing):
        at = np.flatnonzero(found)
        _refuse(name, (label,), fault, at, np.zeros_like(at))


def _real_table(name: str, rows: Rows, missing: bool) -> tuple[NDArray[Any], Names]:
    rows = as_pandas(name, rows)
    names = column_names(name, rows)
    if isinstance(rows, list | tuple) and any(map(np.ma.is_masked, rows)):
        rows = np.ma.stack(rows)
    if missing and np.ma.is_masked(rows):
        rows = rows.astype(float).filled(np.nan)
    # Without a type, one boolean column would turn a whole frame into Python objects.
    dtypes = set(getattr(rows, "dtypes", ()) if names else ())
    mixed = len(dtypes) > 1 and all(isinstance(x, np.dtype) and x.kind in "biuf" for x in dtypes)
    try:
        table = np.asarray(rows, dtype=float if mixed else None)
    except (RuntimeError, TypeError):
        if not is_on_device(rows):
            raise
        raise TypeError(
            f"{name} is on a device, where only Problem and the solvers work; copy it to the host"
        ) from None
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None
    if table.ndim == 1:
        table = table[:, None]
    check_shape(name, table.shape)
    if np.ma.is_masked(rows):
        _refuse(name, names, "masked values", *np.nonzero(rows.mask.reshape(table.shape)))
    if table.dtype.kind not in "biuf":
        # One text cell makes NumPy turn a whole list into text, which would hide the cell.
        cells = table if table.dtype.kind in "OmM" else np.asarray(rows, dtype=object)
        if missing and cells.dtype == object:
            cells = np.where(np.equal(cells, np.array(None)), np.nan, cells)
        table = _real_cells(name, names, cells.reshape(table.shape))
    return table, names


def check_sparse(name: str, rows: Any) -> Any:
    """Return a finite, real CSR or CSC array, which shares the data of one given as such."""
    if rows.ndim == 1:
        rows = rows.reshape(-1, 1)
    check_shape(name, rows.shape)
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"{name} has {rows.dtype} values; pass real numbers")
    table = sparse.csc_array(rows) if rows.format == "csc" else sparse.csr_array(rows)
    if not table.has_canonical_format:
        table = table.copy()  # SciPy would otherwise sort the caller's arrays in place.
        table.sum_duplicates()
    if table.dtype.kind == "f" and not _squares(table.data) < LARGEST_VALUE**2:
        entries = table.tocoo()
        for fault, found in faults_in(entries.data):
            _refuse(name, None, fault, entries.row[found], entries.col[found])
    return table


def check_real_type(name: str, array: Any) -> None:
    """Refuse a device's array of complex numbers."""
    import array_api_compat

    if array_api_compat.array_namespace(array).isdtype(array.dtype, "complex floating"):
        raise TypeError(f"{name} has {array.dtype} values; pass real numbers")


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be a list, array or data frame with one or two dimensions, "
            f"not {len(shape)}"
        )
    if 0 in shape:
        raise ValueError(f"{name} is empty: it has {shape[0]} rows and {shape[1]} columns")


def _squares(values: NDArray[Any]) -> float:
    """Return the sum of squares, the quickest pass that shows NaN, Inf and huge values."""
    flat = values.ravel(order="K")
    with np.errstate(all="ignore"):
        return float(flat.dot(flat))


def faults_in(values: NDArray[Any], missing: bool = False) -> Iterator[tuple[str, NDArray[Any]]]:
    if not missing:
        yield "NaN", np.isnan(values)
    yield "Inf (infinity)", np.isinf(values)
    yield f"values beyond ±{LARGEST_VALUE:g}", np.abs(values) > LARGEST_VALUE


def first_fault(name: str, names: Names, rows: NDArray[Any], start: int) -> str | None:
    """Describe a faulty cell, if there is one, in a partition that begins at the row `start`."""
    for j in np.flatnonzero(~(np.abs(rows).max(axis=0, initial=0) <= LARGEST_VALUE)).tolist():
        for fault, found in faults_in(rows[:, j]):
            if found.any():
                return (
                    f"{name} has {fault} in column {names[j] if names else j!r} "
                    f"(first at row {start + found.argmax()}); drop or impute them"
                )
    return None


def _refuse(name: str, names: Names, fault: str, rows: NDArray[Any], columns: NDArray[Any]) -> None:
    """Raise for the first column among these faulty cells, if there are any."""
    if len(rows):
        column = int(columns.min())
        rows = rows[columns == column]
        count = "1 row" if len(rows) == 1 else f"{len(rows)} rows"
        raise ValueError(
            f"{name} has {fault} in column {names[column] if names else column!r} "
            f"({count}, first at row {rows.min()}); drop or impute them"
        )


def _real_cells(name: str, names: Names, cells: NDArray[Any]) -> Floats:
    """Convert Python objects to floats. Text is refused even where it spells a number."""
    for column, values in enumerate(cells.T):
        foreign = {
            kind
            for kind in set(map(type, values))
            if kind is np.timedelta64 or not issubclass(kind, Real | np.bool_)
        }
        if foreign:
            row = next(i for i, value in enumerate(values) if type(value) in foreign)
            value = values[row]
            what = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__} value"
            raise TypeError(
                f"{name} has {what} in column {names[column] if names else column!r} "
                f"({value!r} at row {row}); every value must be a real number"
            )
    try:
        return cells.astype(float)
    except OverflowError:
        raise ValueError(f"{name} has values beyond ±{LARGEST_VALUE:g}") from None
