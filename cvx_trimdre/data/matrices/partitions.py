"""Passes over a Dask array's partitions, which are read where they are by the active scheduler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..rounding import SOLVED_ROUNDING
from .blocks import OTHER_ROWS, Block, Blocks, Output
from .lazy import unmasked
from .matrix import Dense

#: Results that one task merges. The merging stays on the workers, and the driver gets one result.
FAN_IN = 8


@dataclass(frozen=True)
class LazyBlocks(Blocks):
    """A Dask array less a centre, and its rows' weights over their total."""

    name: str
    array: Any
    weights: Any
    total: float = 1.0
    centre: Floats | None = None
    largest: Floats | float = np.inf
    #: The rows' weighted mean, which every pass must find again.
    mean: Floats | None = None

    @property
    def entry_bound(self) -> Floats | float:
        return self.largest

    def reduce(
        self,
        function: Callable[[Block], Output],
        merge: Callable[[Sequence[Output]], Output],
        whole: bool = False,
    ) -> Output:
        work = partial(_reduced, function, merge, whole)
        results = self._mapped(work, np.dtype(object), 1).to_delayed().tolist()
        while len(results) > 1:
            groups = (results[i : i + FAN_IN] for i in range(0, len(results), FAN_IN))
            results = [dask.delayed(_merged)(merge, *group) for group in groups]
        result: Output
        result, mean = results[0].compute()[0]
        if self.mean is not None and not np.all(
            np.abs(mean - self.mean) <= SOLVED_ROUNDING * self.largest
        ):
            raise ValueError(OTHER_ROWS.format(name=self.name))
        return result

    def per_row(self, function: Callable[[Block], NDArray[Any]], dtype: type = float) -> Any:
        """Return a Dask array with the function's value for every row."""
        work = partial(_rowwise, function, dtype)
        return self._mapped(work, np.dtype(dtype), self.array.chunks[0])

    def _mapped(self, work: Callable[[Block], NDArray[Any]], dtype: Any, chunks: Any) -> Any:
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

    def centred(self, total: float, centre: Floats, largest: Floats, mean: Floats) -> LazyBlocks:
        """Return the blocks less a centre, given what a first pass found in the raw rows."""
        return replace(
            self,
            total=total,
            centre=centre if centre.any() else None,
            largest=largest + np.abs(centre),
            mean=mean - centre,
        )


@dataclass(frozen=True)
class _Partition:
    name: str
    work: Callable[[Block], NDArray[Any]]
    total: float
    centre: Floats | None


@np.errstate(all="ignore")  # Trial points may overflow, and the first pass may meet NaN.
def _apply(rows: Any, weights: Floats, start: Any, partition: _Partition) -> NDArray[Any]:
    if len(rows) != len(weights):
        raise ValueError(OTHER_ROWS.format(name=partition.name))
    return partition.work(
        Block(Dense(unmasked(rows), partition.centre), weights / partition.total, int(start[0]))
    )


def _reduced(function: Callable[[Block], Any], merge: Any, whole: bool, block: Block) -> Any:
    """Box the function's merged result with ``Σ weight·row``."""
    pieces = [block] if whole and len(block.weights) else block.pieces()
    results = (_boxed((function(x), x.rows.transposed_times(x.weights))) for x in pieces)
    return _merged(merge, *results)


def _rowwise(function: Callable[[Block], NDArray[Any]], dtype: type, block: Block) -> NDArray[Any]:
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
