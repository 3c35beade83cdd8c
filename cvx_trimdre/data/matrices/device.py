"""Feature rows in an array of the array API standard, such as PyTorch's, CuPy's or JAX's.

Every product with the rows runs on their device. The host gets sums, a number per row, and the few
rows that are asked for by number.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Indices
from ..foreign import has_double_precision, is_in_host_memory, to_host
from ..validation import LARGEST_VALUE, check_column, check_real_type, check_shape
from .matrix import ALL, ColumnView, Entrywise, Matrix, RowView, Subset

#: Entries that are converted to double precision at a time. A GPU needs 256 MB of them, or it waits
#: for the host between blocks. On a processor, 32 MB keep the library's own overhead small.
GPU_BLOCK, CPU_BLOCK = 2**25, 2**22

NO_DOUBLE_PRECISION = (
    "{name} is on a device with no double precision, which the proof needs; move it to another, "
    "or in JAX keep jax_enable_x64 on for as long as the problem is in use"
)


class OnDevice(Matrix):
    """An array of any real type, converted and centred a block at a time."""

    #: JAX's precision and CUDA's stream are settings of the thread that the user called from.
    allows_threads = False

    def __init__(
        self, name: str, array: Any, centre: Floats | None = None, bound: float = math.inf
    ) -> None:
        import array_api_compat

        self.name, self.array, self.centre, self.entry_bound = name, array, centre, bound
        self.shape = (array.shape[0], array.shape[1])
        self.device = array_api_compat.device(array)

    @classmethod
    def checked(cls, name: str, array: Any) -> OnDevice:
        """Validate an array where it is. A vector is n rows of one feature."""
        array = array.detach() if hasattr(array, "detach") else array
        array = array[:, None] if array.ndim == 1 else array
        check_shape(name, tuple(array.shape))
        check_real_type(name, array)
        matrix = cls(name, array)
        xp = matrix.xp
        squares = matrix.transposed_times(np.ones(matrix.shape[0]), np.square)
        for j in np.flatnonzero(~(squares <= LARGEST_VALUE**2)).tolist():
            check_column(name, j, to_host(xp.astype(array[:, j], xp.float64)))
        return cls(name, array, bound=math.sqrt(squares.max()))

    @property
    def xp(self) -> Any:
        import array_api_compat

        return array_api_compat.array_namespace(self.array)

    @property
    def rows_per_block(self) -> int:
        entries = CPU_BLOCK if is_in_host_memory(self.array) else GPU_BLOCK
        return max(1, entries // self.shape[1])

    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        self._check_precision()
        chosen = self._sliced(rows) if isinstance(rows, slice) else self._taken(rows)
        return self._fetched(self._floats(chosen))[:, columns]

    def times(self, x: Floats, entrywise: Entrywise = None) -> Floats:
        vector = self._sent(x)
        products = [self._fetched(block @ vector) for _, block in self._parts(entrywise)]
        return np.concatenate(products)

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        products = (self._sent(w[rows]) @ block for rows, block in self._parts(entrywise))
        return self._fetched(sum(products))

    def scatter(self, weights: Floats) -> Floats:
        mean = self._sent(self.transposed_times(weights) / (weights.sum() or 1.0))
        scaled = (
            (block - mean) * self._sent(np.sqrt(weights[rows]))[:, None]
            for rows, block in self._parts(None)
        )
        return self._fetched(sum(block.T @ block for block in scaled))

    def consecutive(self, rows: slice) -> Matrix:
        self._check_precision()
        return OnDevice(self.name, self._floats(self._sliced(rows)))

    def thinned(self, rows: Indices) -> Matrix:
        return OnDevice(self.name, self._taken(rows), self.centre, self.entry_bound)

    def view_rows(self, rows: Indices) -> Matrix:
        return RowView(self, rows)

    def columns(self, columns: Indices) -> Matrix:
        if 2 * len(columns) > self.shape[1]:
            return ColumnView(self, columns)
        centre = None if self.centre is None else self.centre[columns]
        return OnDevice(self.name, self._taken(columns, axis=1), centre, self.entry_bound)

    def shifted(self, centre: Floats) -> Matrix:
        bound = self.entry_bound + float(np.abs(centre).max())
        return OnDevice(self.name, self.array, centre, bound)

    def _parts(self, entrywise: Entrywise) -> Iterator[tuple[slice, Any]]:
        self._check_precision()
        step = self.rows_per_block
        for start in range(0, self.shape[0], step):
            rows = slice(start, start + step)
            block = self._floats(self._sliced(rows))
            if entrywise is not None:
                block = block * block if entrywise is np.square else self.xp.abs(block)
            yield rows, block

    def _check_precision(self) -> None:
        """This waits for the device, so a product does it once, however many blocks it has."""
        if not has_double_precision(self.array):
            raise TypeError(NO_DOUBLE_PRECISION.format(name=self.name))

    def _floats(self, rows: Any) -> Any:
        """Return rows centred and in double precision."""
        rows = self.xp.astype(rows, self.xp.float64, copy=False)
        return rows if self.centre is None else rows - self._sent(self.centre)

    def _fetched(self, result: Any) -> Floats:
        """Return a result as a NumPy array that may be written to."""
        values = to_host(result)
        if values.dtype != np.float64:
            raise TypeError(NO_DOUBLE_PRECISION.format(name=self.name))
        return values.copy()

    def _sliced(self, rows: slice) -> Any:
        """The standard does not allow a slice to end past the last row."""
        return self.array[slice(*rows.indices(self.shape[0])), :]

    def _taken(self, chosen: Indices, axis: int = 0) -> Any:
        return self.xp.take(self.array, self._sent(chosen), axis=axis)

    def _sent(self, values: NDArray[Any]) -> Any:
        return self.xp.asarray(values.copy(), device=self.device)
