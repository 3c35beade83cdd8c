"""Rows in a Dask array or data frame. They are read where they are, by the active scheduler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
from ..validation import LARGEST_VALUE, check_shape, check_table, faults_in
from ..weights import check_weights
from .blocks import Block, Blocks, Output
from .matrix import Dense

#: Results that one task merges. The merging stays on the workers, and the driver gets one result.
FAN_IN = 8


class LazyRows(NamedTuple):
    """An array in whole rows with known chunks, and the names and index of the frame behind it."""

    array: Any
    names: Names
    index: Any


def read_lazily(name: str, rows: Rows, names: Names = None, source: str = "") -> LazyRows:
    """Return any dense rows as a Dask array. Their values are checked later, in a pass."""
    if sparse.issparse(rows):
        raise TypeError(
            f"{name} is sparse, and cannot be used with rows in Dask; call .toarray() on it, or "
            ".compute() on those"
        )
    if not is_lazy(rows):
        rows = match_columns(name, as_pandas(name, rows), names, source)
        array = da.from_array(check_table(name, rows), chunks=("auto", -1))
        return LazyRows(array, column_names(name, rows), row_labels(rows))
    own, index = None, None
    if not isinstance(rows, da.Array):
        frame = rows.to_frame() if rows.ndim == 1 else rows
        own = column_names(name, match_columns(name, rows._meta, names, source))
        for label, dtype in frame.dtypes.items():
            if dtype.kind not in "biuf":
                raise TypeError(
                    f"{name} has {dtype} values in column {label!r}; a Dask frame must hold "
                    "numbers, so convert it, for example with dask.dataframe.get_dummies"
                )
        index, rows = frame.index, frame[list(own or frame.columns)].astype(float).to_dask_array()
    if rows.dtype.kind not in "biuf" or not isinstance(rows._meta, np.ndarray):
        raise TypeError(f"{name} must be a Dask array of real numbers in NumPy chunks, not {rows}")
    rows = _with_known_chunks(rows)
    rows = rows[:, None] if rows.ndim == 1 else rows
    check_shape(name, rows.shape)
    return LazyRows(rows.rechunk({1: -1}), own, index)


def checked_lazily(name: str, rows: LazyRows) -> Any:
    """Return the array, which names any faulty value once its partition is computed."""
    return rows.array.map_blocks(partial(_checked, name, rows.names), meta=rows.array._meta)


def _checked(name: str, names: Names, rows: Any, block_info: Any = None) -> Any:
    values, start = unmasked(rows), block_info[0]["array-location"][0][0]
    for j in np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE).all(axis=0)).tolist():
        for fault, found in faults_in(values[:, j]):
            if found.any():
                raise ValueError(
                    f"{name} has {fault} in column {names[j] if names else j!r} "
                    f"(at row {start + found.argmax()}); drop or impute them"
                )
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
    if _match_by_partition(index, rows.index):
        return
    labels = (_labels(x, rows.array.chunks[:1]) for x in (index, rows.index))
    differs = da.map_blocks(labels_differ, *labels, meta=np.empty(0, dtype=bool))
    if differs.any().compute():
        raise ValueError(
            f"the index of {name} differs from that of {sample}, first at row "
            f"{differs.argmax().compute()}; reindex it, or match by position with .values"
        )


def _match_by_partition(index: Any, other: Any) -> bool:
    """Whether two of Dask's indexes are equal partition by partition, as in one table's columns.

    Dask's optimiser merges a file's partitions the more, the fewer columns it reads. The labels
    that `reset_index` gives each partition would then differ between columns, so it is left out.
    """
    if not (is_lazy(index) and is_lazy(other) and index.npartitions == other.npartitions):
        return False
    pairs = zip(*(x.to_delayed(optimize_graph=False) for x in (index, other)), strict=True)
    return all(dask.compute(*(own.equals(expected) for own, expected in pairs)))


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


@dataclass(frozen=True)
class LazyBlocks(Blocks):
    """A Dask array less a centre, and its rows' weights over their total."""

    array: Any
    weights: Any
    total: float = 1.0
    centre: Floats | None = None
    largest: Floats | float = np.inf

    @property
    def entry_bound(self) -> Floats | float:
        return self.largest

    def reduce(
        self, function: Callable[[Block], Output], merge: Callable[[Sequence[Output]], Output]
    ) -> Output:
        results = (
            self._mapped(_Reduction(function, merge), np.dtype(object), 1).to_delayed().tolist()
        )
        while len(results) > 1:
            groups = (results[i : i + FAN_IN] for i in range(0, len(results), FAN_IN))
            results = [dask.delayed(_merged)(merge, *group) for group in groups]
        result: Output = results[0].compute()[0]
        return result

    def per_row(self, function: Callable[[Block], NDArray[Any]], dtype: type = float) -> Any:
        """Return a Dask array with the function's value for every row."""
        return self._mapped(_Rowwise(function, dtype), np.dtype(dtype), self.array.chunks[0])

    def _mapped(self, work: Callable[[Block], NDArray[Any]], dtype: Any, chunks: Any) -> Any:
        """Apply work to each partition, in one task with whatever produces its rows."""
        starts = da.from_array(np.cumsum((0, *self.array.chunks[0][:-1])), chunks=1)
        # As a task of its own, the work travels to each worker once, and not with every partition.
        shared = dask.delayed(_Partition(work, self.total, self.centre), traverse=False)
        return da.blockwise(
            _apply,
            "i",
            *(self.array, "ij", self.weights, "i", starts, "i"),
            partition=shared,
            align_arrays=False,
            concatenate=True,
            adjust_chunks={"i": chunks},
            meta=np.empty(0, dtype),
        )

    def centred(self, total: float, centre: Floats, largest: Floats) -> LazyBlocks:
        return replace(self, total=total, centre=centre if centre.any() else None, largest=largest)


@dataclass(frozen=True)
class _Partition:
    work: Callable[[Block], NDArray[Any]]
    total: float
    centre: Floats | None


@np.errstate(all="ignore")  # Trial points may overflow, and the first pass may meet NaN.
def _apply(rows: Any, weights: Floats, start: Any, partition: _Partition) -> NDArray[Any]:
    return partition.work(
        Block(Dense(unmasked(rows), partition.centre), weights / partition.total, int(start[0]))
    )


@dataclass(frozen=True)
class _Reduction:
    function: Callable[[Block], Any]
    merge: Callable[[Sequence[Any]], Any]

    def __call__(self, block: Block) -> NDArray[Any]:
        return _merged(self.merge, *(_boxed(self.function(piece)) for piece in block.pieces()))


@dataclass(frozen=True)
class _Rowwise:
    function: Callable[[Block], NDArray[Any]]
    dtype: type

    def __call__(self, block: Block) -> NDArray[Any]:
        return np.concatenate([np.empty(0, self.dtype), *map(self.function, block.pieces())])


def _merged(merge: Callable[[Sequence[Any]], Any], *boxes: NDArray[Any]) -> NDArray[Any]:
    """Merge boxed results. An empty partition's box holds None."""
    results = [box[0] for box in boxes if box[0] is not None]
    return _boxed(merge(results) if results else None)


def _boxed(result: Any) -> NDArray[Any]:
    box = np.empty(1, dtype=object)
    box[0] = result
    return box
