"""Feature rows in an array of the array API standard, such as PyTorch's, CuPy's or JAX's.

Every product with the rows runs on their device, and a result with a number per row stays there.
The host gets sums, and the few rows that are asked for by number.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import copy
from typing import Any

import array_api_compat
import numpy as np

from ..arrays import Floats, Indices
from ..foreign import has_double_precision, to_host
from ..validation import LARGEST_VALUE, check_column, check_real_type, check_shape
from ..vectors import DeviceVector
from .matrix import ALL, Entrywise, Matrix, RowView, Subset

#: Entries that are converted at a time. A GPU needs 256 MB, or it waits for the host between them.
DEVICE_BLOCK = 2**25

NO_DOUBLE_PRECISION = (
    "{name} is on a device with no double precision, which the proof needs; move it to another, "
    "or in JAX keep jax_enable_x64 on for as long as the problem is in use"
)


class OnDevice(Matrix):
    """An array of any real type, converted and centred a block at a time."""

    def __init__(
        self, name: str, array: Any, centre: Floats | None = None, bound: float = math.inf
    ) -> None:
        self.name, self.array, self.centre, self.entry_bound = name, array, centre, bound
        self.shape = (array.shape[0], array.shape[1])
        self.device, self._is_rough = array_api_compat.device(array), False

    @classmethod
    def of(cls, name: str, array: Any) -> OnDevice:
        """Take an array of real numbers. A vector is n rows of one feature."""
        array = array.detach() if hasattr(array, "detach") else array
        array = array[:, None] if array.ndim == 1 else array
        check_shape(name, tuple(array.shape))
        check_real_type(name, array)
        return cls(name, array)

    @classmethod
    def checked(cls, name: str, array: Any) -> OnDevice:
        """Take an array, and check its values where it is."""
        matrix = cls.of(name, array)
        array = matrix.array
        squares = matrix.transposed_times(matrix.filled(1.0), np.square)
        for j in np.flatnonzero(~(squares <= LARGEST_VALUE**2)).tolist():
            check_column(name, j, to_host(matrix.xp.astype(array[:, j], matrix.xp.float64)))
        return cls(name, array, bound=math.sqrt(squares.max()))

    @property
    def xp(self) -> Any:
        return array_api_compat.array_namespace(self.array)

    @property
    def rough(self) -> Matrix:
        if self.centre is not None or self.array.dtype != self.xp.float32:
            return self
        rough = copy(self)
        rough._is_rough = True
        return rough

    def filled(self, value: float) -> Any:
        self._check_precision()
        xp = self.xp
        return DeviceVector(xp.full(self.shape[:1], value, dtype=xp.float64, device=self.device))

    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        self._check_precision()
        return self._fetched(self._centred(rows))[:, columns]

    def times(self, x: Floats, entrywise: Entrywise = None) -> Any:
        self._check_precision()
        vector, xp = self._floats_of(x), self.xp
        products = xp.concat([block @ vector for _, block in self._parts(entrywise)])
        return DeviceVector(xp.astype(products, xp.float64, copy=False))

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        self._check_precision()
        vector = self._floats_of(w)
        return self._fetched(sum(vector[rows] @ block for rows, block in self._parts(entrywise)))

    def scatter(self, weights: Floats) -> Floats:
        present = np.flatnonzero(weights)
        if not len(present):
            return np.zeros((self.shape[1], self.shape[1]))
        if 2 * len(present) < self.shape[0]:
            return self.view_rows(present).scatter(weights[present])
        mean = self._floats_of(self.transposed_times(weights) / weights.sum())
        roots = self._floats_of(np.sqrt(weights))
        scaled = ((block - mean) * roots[rows][:, None] for rows, block in self._parts(None))
        return self._fetched(sum(block.T @ block for block in scaled))

    def view_rows(self, rows: Indices) -> Matrix:
        if 2 * len(rows) >= self.shape[0]:
            return RowView(self, rows)
        return OnDevice(self.name, self._taken(rows), self.centre, self.entry_bound)

    def columns(self, columns: Indices) -> Matrix:
        centre = None if self.centre is None else self.centre[columns]
        part = OnDevice(self.name, self._taken(columns, axis=1), centre, self.entry_bound)
        return part.rough if self._is_rough else part

    def shifted(self, centre: Floats) -> Matrix:
        bound = self.entry_bound + float(np.abs(centre).max())
        return OnDevice(self.name, self.array, centre, bound)

    def _parts(self, entrywise: Entrywise) -> Iterator[tuple[slice, Any]]:
        n, step = self.shape[0], max(1, DEVICE_BLOCK // self.shape[1])
        for start in range(0, n, step):
            rows = slice(start, min(start + step, n))
            block = self._centred(rows)
            if entrywise is not None:
                block = block * block if entrywise is np.square else self.xp.abs(block)
            yield rows, block

    def _check_precision(self) -> None:
        """This waits for the device, so a product does it once, however many blocks it has."""
        if not (self._is_rough or has_double_precision(self.array)):
            raise TypeError(NO_DOUBLE_PRECISION.format(name=self.name))

    def _centred(self, rows: Subset) -> Any:
        block = self._floats_of(DeviceVector(self._taken(rows)))
        return block if self.centre is None else block - self._sent(self.centre)

    def _floats_of(self, values: Any) -> Any:
        dtype = self.xp.float32 if self._is_rough else self.xp.float64
        return self.xp.astype(self._sent(values), dtype, copy=False)

    def _fetched(self, result: Any) -> Floats:
        """Return a result as a NumPy array that may be written to."""
        return np.array(to_host(result), dtype=float)

    def _taken(self, chosen: Subset, axis: int = 0) -> Any:
        if isinstance(chosen, slice):  # The standard does not allow it to end past the last row.
            return self.array[slice(*chosen.indices(self.shape[0])), :]
        return self.xp.take(self.array, self._sent(chosen), axis=axis)

    def _sent(self, values: Any) -> Any:
        if isinstance(values, DeviceVector):
            return values.array
        return self.xp.asarray(values.copy(), device=self.device)
