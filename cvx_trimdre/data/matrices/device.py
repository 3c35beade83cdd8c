"""Feature rows in an array of the array API standard, such as PyTorch's, CuPy's or JAX's.

Every product with the rows runs on their device, and a result with a number per row stays there.
The host gets sums, and the few rows that are asked for by number.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property, reduce
from operator import add
from typing import Any

import array_api_compat
import numpy as np

from ..arrays import Floats, Indices
from ..foreign import has_double_precision, to_host
from ..rounding import SINGLE_RANGE
from ..validation import LARGEST_VALUE, check_column, check_real_type, check_shape
from ..vectors import DeviceVector
from .matrix import ALL, Entrywise, Matrix, RowView, Subset

#: Doubles that are read at a time. A GPU needs 256 MB, or it waits for the host between them.
DEVICE_BLOCK = 2**25
#: A library may add terms one by one. In single precision, so many leave six digits of their sum.
RUN = 1024

NO_DOUBLE_PRECISION = (
    "{name} is on a device with no double precision, which the proof needs; move it to another, "
    "or in JAX keep jax_enable_x64 on for as long as the problem is in use"
)


class OnDevice(Matrix):
    """An array of any real type, converted and centred a block at a time, or once if it is one."""

    def __init__(
        self,
        name: str,
        array: Any,
        centre: Floats | None = None,
        bound: float = math.inf,
        is_rough: bool = False,
    ) -> None:
        self.name, self.array, self.centre, self.entry_bound = name, array, centre, bound
        self.shape, self.device = (array.shape[0], array.shape[1]), array_api_compat.device(array)
        self._is_one_block = math.prod(self.shape) <= DEVICE_BLOCK
        self._is_rough = is_rough and not self._is_one_block
        self._dtype = self.xp.float32 if self._is_rough else self.xp.float64

    @classmethod
    def of(cls, name: str, array: Any) -> OnDevice:
        """Take an array of real numbers. A vector is n rows of one feature."""
        array = array.detach() if hasattr(array, "detach") else array
        array = array[:, None] if array.ndim == 1 else array
        check_shape(name, tuple(array.shape))
        check_real_type(name, array)
        _check_precision(name, array)
        return cls(name, array)

    @classmethod
    def checked(cls, name: str, array: Any) -> OnDevice:
        """Take an array, and check its values where it is."""
        matrix = cls.of(name, array)
        xp = matrix.xp
        with np.errstate(over="ignore"):
            norms = [xp.linalg.vector_norm(block) for _, block in matrix.rough._parts(None)]
        bound = math.hypot(*map(float, norms))
        if not 1 / SINGLE_RANGE < bound < SINGLE_RANGE:  # Overflow, underflow or NaN.
            squares = matrix.transposed_times(matrix.filled(1.0), np.square)
            for j in np.flatnonzero(~(squares <= LARGEST_VALUE**2)).tolist():
                check_column(name, j, to_host(xp.astype(matrix.array[:, j], xp.float64)))
            bound = math.sqrt(squares.max())
        return cls(name, matrix.array, bound=bound)

    @property
    def xp(self) -> Any:
        return array_api_compat.array_namespace(self.array)

    @property
    def rough(self) -> OnDevice:
        if self._is_one_block or self.array.dtype != self.xp.float32:
            return self
        # A centre is made of the denominator's entries, which may have more digits than these.
        with np.errstate(over="ignore"):
            if self.centre is not None and np.any(self.centre != self.centre.astype(np.float32)):
                return self
        return OnDevice(self.name, self.array, self.centre, self.entry_bound, is_rough=True)

    def filled(self, value: float) -> Any:
        self._recheck_precision()
        xp = self.xp
        full = xp.full(self.shape[:1], value, dtype=xp.float64, device=self.device)
        return DeviceVector(full, xp)

    def block(self, rows: Subset = ALL, columns: Subset = ALL) -> Floats:
        self._recheck_precision()
        return self._fetched(self._centred(rows))[:, columns]

    def times(self, x: Floats, entrywise: Entrywise = None) -> Any:
        vector, xp = self._floats_of(x), self.xp
        products = [block @ vector for _, block in self._parts(entrywise)]
        joined = products[0] if len(products) == 1 else xp.concat(products)
        return DeviceVector(xp.astype(joined, xp.float64) if self._is_rough else joined, xp)

    def transposed_times(self, w: Floats, entrywise: Entrywise = None) -> Floats:
        return self._fetched(self._total(w, entrywise))

    def scatter(self, weights: Floats) -> Floats:
        return np.asarray(self.resident_scatter(weights))

    def resident_scatter(self, weights: Floats) -> Any:
        xp, present = self.xp, np.flatnonzero(weights)
        if 2 * len(present) < self.shape[0]:
            if not len(present):
                return np.zeros((self.shape[1],) * 2, like=present)
            return self.view_rows(present).resident_scatter(weights[present])
        mean = xp.astype(self._total(weights / weights.sum()), self._dtype, copy=False)
        roots = self._floats_of(np.sqrt(weights))
        scaled = ((block - mean) * roots[rows][:, None] for rows, block in self._parts(None))
        squares = (xp.astype(block.T @ block, xp.float64, copy=False) for block in scaled)
        return DeviceVector(reduce(add, squares), xp)

    def view_rows(self, rows: Indices) -> Matrix:
        if 2 * len(rows) >= self.shape[0]:
            return RowView(self, rows)
        return self._part(self._taken(rows), self.centre)

    def columns(self, columns: Indices) -> Matrix:
        centre = None if self.centre is None else self.centre[columns]
        return self._part(self._taken(columns, axis=1), centre)

    def shifted(self, centre: Floats) -> Matrix:
        bound = self.entry_bound + float(np.abs(centre).max())
        return OnDevice(self.name, self.array, centre, bound)

    def _part(self, array: Any, centre: Floats | None) -> OnDevice:
        return OnDevice(self.name, array, centre, self.entry_bound, self._is_rough)

    def _total(self, w: Floats, entrywise: Entrywise = None) -> Any:
        vector, parts = self._floats_of(w), self._parts(entrywise)
        return reduce(add, (self._block_total(vector[rows], block) for rows, block in parts))

    def _block_total(self, w: Any, block: Any) -> Any:
        """Return ``w @ block``. In single precision that is summed in short runs."""
        if not self._is_rough:
            return w @ block
        xp, (n, m) = self.xp, block.shape
        runs, end = n // RUN, n - n % RUN
        sums = xp.reshape(w[:end], (runs, 1, RUN)) @ xp.reshape(block[:end, :], (runs, RUN, m))
        total = xp.sum(sums, axis=(0, 1), dtype=xp.float64)
        return total if end == n else total + w[end:] @ block[end:, :]

    def _parts(self, entrywise: Entrywise) -> Iterator[tuple[slice, Any]]:
        self._recheck_precision()
        n, m = self.shape
        step = max(1, DEVICE_BLOCK * (2 if self._is_rough else 1) // m)
        for start in range(0, n, step):
            rows = slice(start, min(start + step, n))
            block = self._only_block if self._is_one_block else self._centred(rows)
            if entrywise is not None:
                block = block * block if entrywise is np.square else self.xp.abs(block)
            yield rows, block

    @cached_property
    def _only_block(self) -> Any:
        return self._centred(ALL)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_only_block"}

    def _recheck_precision(self) -> None:
        """Only JAX can lose its double precision later. The test has to wait for the device."""
        if not self._is_rough and array_api_compat.is_jax_array(self.array):
            _check_precision(self.name, self.array)

    def _centred(self, rows: Subset) -> Any:
        block = self.xp.astype(self._taken(rows), self._dtype, copy=False)
        return block if self.centre is None else block - self._floats_of(self.centre)

    def _floats_of(self, values: Any) -> Any:
        if isinstance(values, DeviceVector):
            return values.xp.astype(values.array, self._dtype, copy=False)
        return self._sent(values.astype(np.float32 if self._is_rough else float))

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


def _check_precision(name: str, array: Any) -> None:
    if not has_double_precision(array):
        raise TypeError(NO_DOUBLE_PRECISION.format(name=name))
