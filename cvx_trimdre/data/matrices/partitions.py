"""Passes over a Dask array's partitions, which are read where they are by the active scheduler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Floats
from ..threads import Output
from .blocks import OTHER_ROWS, Block
from .lazy import unmasked
from .matrix import Dense

#: Results that one task merges. The merging stays on the workers, and the driver gets one result.
FAN_IN = 8


@dataclass(frozen=True)
class LazyBlocks:
    """A Dask array less a centre, and its rows' weights over their total."""

    name: str
    array: Any
    weights: Any
    total: float = 1.0
    centre: Floats | None = None
    entry_bound: Floats | float = np.inf
    #: The checksums that passes have found, of which there must be only one.
    checksums: set[int] = field(default_factory=set)

    def reduce(
        self,
        function: Callable[[Block], Output],
        merge: Callable[[Sequence[Output]], Output],
        whole: bool = False,
    ) -> Output:
        """Apply the function to every block, and merge the results in the rows' order.

        With `whole`, each block has the same rows in every pass, though maybe in another order.
        """
        work = partial(_reduced, function, merge, whole)
        results = self._mapped(work, np.dtype(object), 1).to_delayed().tolist()
        while len(results) > 1:
            groups = (results[i : i + FAN_IN] for i in range(0, len(results), FAN_IN))
            results = [dask.delayed(_merged)(merge, *group) for group in groups]
        result: Output
        result, checksum = results[0].compute()[0]
        self.checksums.add(checksum % 2**64)
        if len(self.checksums) > 1:
            raise ValueError(OTHER_ROWS.format(name=self.name))
        return result

    def per_row(self, function: Callable[[Block], NDArray[Any]], dtype: type = float) -> Any:
        """Return a Dask array with the function's value for every row."""
        work = partial(_rowwise, function, dtype)
        return self._mapped(work, np.dtype(dtype), self.array.chunks[0])

    def _mapped(self, work: Callable[..., NDArray[Any]], dtype: Any, chunks: Any) -> Any:
        """Apply work to each partition, in one task with whatever produces its rows."""
        starts = da.from_array(np.cumsum((0, *self.array.chunks[0][:-1])), chunks=1)
        # As a task of its own, the work travels to each worker once, and not with every partition.
        shared = dask.delayed(_Partition(self.name, work, self.total, self.centre), traverse=False)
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


@dataclass(frozen=True)
class _Partition:
    name: str
    work: Callable[..., NDArray[Any]]
    total: float
    centre: Floats | None


@np.errstate(all="ignore")  # Trial points may overflow, and the first pass may meet NaN.
def _apply(rows: Any, weights: Floats, start: Any, partition: _Partition) -> NDArray[Any]:
    if len(rows) != len(weights):
        raise ValueError(OTHER_ROWS.format(name=partition.name))
    block = Block(Dense(unmasked(rows), partition.centre), weights / partition.total, int(start[0]))
    return partition.work(block, partial(_checksum, unmasked(rows), weights))


def _checksum(rows: NDArray[Any], weights: Floats) -> int:
    """Return a number that any change in a row or its weight changes, and their order does not."""
    of_rows = np.einsum("ij->i", rows.view(f"u{rows.itemsize}"), dtype=np.uint64)
    return int(of_rows @ pd.util.hash_array(weights + 1.0))


def _reduced(function: Any, merge: Any, whole: bool, block: Block, checksum: Any) -> Any:
    """Box the function's merged result with the checksum."""
    if not len(block.weights):
        return _boxed(None)
    pieces = [block] if whole else map(block.piece, block.cuts())
    return _boxed((merge([function(piece) for piece in pieces]), checksum()))


def _rowwise(function: Any, dtype: type, block: Block, _: Any) -> Any:
    return function(block) if len(block.weights) else np.empty(0, dtype)


def _merged(merge: Callable[[Sequence[Any]], Any], *boxes: NDArray[Any]) -> NDArray[Any]:
    """Merge boxed results. An empty partition's box holds None."""
    if not (filled := [box[0] for box in boxes if box[0] is not None]):
        return _boxed(None)
    results, sums = zip(*filled, strict=True)
    return _boxed((merge(results), sum(sums)))


def _boxed(result: Any) -> NDArray[Any]:
    box = np.empty(1, dtype=object)
    box[0] = result
    return box
