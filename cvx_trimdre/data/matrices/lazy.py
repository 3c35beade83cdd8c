"""Rows in a Dask array or data frame. Their labels and weights stay with them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..arrays import Floats, Names, Rows
from ..foreign import is_lazy
from ..frames import as_pandas, column_names, labels_differ, match_columns, row_labels
from ..validation import check_shape, check_table, first_fault
from ..weights import check_weights


class LazyRows(NamedTuple):
    """An array in whole rows with known chunks, and the names and index of the frame behind it."""

    array: Any
    names: Names
    index: Any
    #: Series of the frame's own table, each with its values as they were read beside the rows.
    joined: Sequence[tuple[Any, Any]] = ()


def read_lazily(
    name: str, rows: Rows, names: Names = None, source: str = "", beside: Sequence[Any] = ()
) -> LazyRows:
    """Return any dense rows as a Dask array. Their values are checked later, in a pass.

    A shuffle orders the rows anew each time that it is computed. So the vectors `beside` the rows
    are read in the same tasks, if they come from the same table.
    """
    if sparse.issparse(rows):
        raise TypeError(
            f"{name} is sparse, and cannot be used with rows in Dask; call .toarray() on it, or "
            ".compute() on those"
        )
    if not is_lazy(rows):
        rows = match_columns(name, as_pandas(name, rows), names, source)
        array = da.from_array(check_table(name, rows), chunks=("auto", -1))
        return LazyRows(array, column_names(name, rows), row_labels(rows))
    own, index, series = None, None, []
    if not isinstance(rows, da.Array):
        frame = rows.to_frame() if rows.ndim == 1 else rows
        own = column_names(name, match_columns(name, rows._meta, names, source))
        for label, dtype in frame.dtypes.items():
            if dtype.kind not in "biuf":
                raise TypeError(
                    f"{name} has {dtype} values in column {label!r}; a Dask frame must hold "
                    "numbers, so convert it, for example with dask.dataframe.get_dummies"
                )
        index, series = frame.index, [x for x in beside if _is_column_of(x, frame)]
        rows = _as_array(frame[list(own or frame.columns)], series)
    if rows.dtype.kind not in "biuf" or not isinstance(rows._meta, np.ndarray):
        raise TypeError(f"{name} must be a Dask array of real numbers in NumPy chunks, not {rows}")
    rows = _with_known_chunks(rows)
    rows = rows[:, None] if rows.ndim == 1 else rows
    m = rows.shape[-1] - len(series)
    check_shape(name, (*rows.shape[:-1], m))
    joined = [(x, rows[:, m + j]) for j, x in enumerate(series)]
    return LazyRows(rows[:, :m].rechunk({1: -1}), own, index, joined)


def _is_column_of(values: Any, frame: Any) -> bool:
    """Whether this is a series of numbers that shares the frame's source, partitions and index.

    Dask's optimiser merges a file's partitions the more, the fewer columns it reads. The labels
    that `reset_index` gives each partition would then differ between columns, so it is left out.
    """
    is_series = is_lazy(values) and values.ndim == 1 and not isinstance(values, da.Array)
    if not (is_series and values.dtype.kind in "biuf" and values.npartitions == frame.npartitions):
        return False
    if set(values.__dask_graph__()).isdisjoint(frame.__dask_graph__()):
        return False
    pairs = zip(*(x.index.to_delayed(optimize_graph=False) for x in (values, frame)), strict=True)
    return all(dask.compute(*(own.equals(expected) for own, expected in pairs)))


def _as_array(frame: Any, series: Sequence[Any]) -> Any:
    """Return a frame's columns, and then the series, as one array."""
    import dask.dataframe as dd

    parts = [x.astype(float) for x in (frame, *series)]
    if not series:
        return parts[0].to_dask_array()
    meta = np.empty((0, len(frame.columns) + len(series)))
    return dd.map_partitions(
        _side_by_side, *parts, meta=meta, align_dataframes=False, enforce_metadata=False
    )


def _side_by_side(*parts: Any) -> Floats:
    return np.column_stack(parts)


def checked_lazily(name: str, rows: LazyRows) -> Any:
    """Return the array, which names any faulty value once its partition is computed."""
    return rows.array.map_blocks(partial(_checked, name, rows.names), meta=rows.array._meta)


def _checked(name: str, names: Names, rows: Any, block_info: Any = None) -> Any:
    if fault := first_fault(name, names, unmasked(rows), block_info[0]["array-location"][0][0]):
        raise ValueError(fault)
    return rows


def unmasked(values: Any) -> Any:
    """Return a partition with NaN for its masked values."""
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values


def lazy_weights(sample: str, weights: Any, rows: LazyRows) -> Any:
    """Return a weight for each row, in the rows' chunks. Lazy ones are checked later, in a pass."""
    n = rows.array.shape[0]
    if weights is None:
        return da.ones(n, chunks=rows.array.chunks[:1])
    if not is_lazy(weights):
        check_weights(sample, weights, n, None)
    return lazy_vector(f"sample_weight for {sample}", weights, sample, rows)


def lazy_vector(name: str, given: Any, sample: str, rows: LazyRows) -> Any:
    """Return a number for each row of a sample, in its chunks. A series must have its index."""
    for series, values in rows.joined:
        if series is given:
            return values
    n, chunks = rows.array.shape[0], rows.array.chunks[:1]
    column = read_lazily(name, given)
    if np.ndim(given) != 1 or len(column.array) != n:
        raise ValueError(
            f"{name} has shape {column.array.shape[: np.ndim(given)]}, but {sample} has {n} rows; "
            "give one number per row"
        )
    if column.index is not None and rows.index is not None:
        _check_index(name, column.index, sample, rows)
    return da.ma.filled(column.array[:, 0].astype(float), np.nan).rechunk(chunks)


def _check_index(name: str, index: Any, sample: str, rows: LazyRows) -> None:
    labels = (_labels(x, rows.array.chunks[:1]) for x in (index, rows.index))
    differs = da.map_blocks(labels_differ, *labels, meta=np.empty(0, dtype=bool))
    if differs.any().compute():
        raise ValueError(
            f"the index of {name} differs from that of {sample}, first at row "
            f"{differs.argmax().compute()}; reindex it, or match by position with .values"
        )


def _labels(index: Any, chunks: Any) -> Any:
    """Return an index as an array in the given chunks."""
    if not is_lazy(index):
        return da.from_array(_plain_labels(index), chunks=chunks)
    labels = index.map_partitions(_plain_labels, meta=_plain_labels(index._meta))
    return _with_known_chunks(labels).rechunk(chunks)


def _plain_labels(index: Any) -> NDArray[Any]:
    """NumPy has no time zones, and no missing whole numbers, so those stay Python objects."""
    return np.asarray(index, dtype=index.dtype if isinstance(index.dtype, np.dtype) else object)


def _with_known_chunks(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array
