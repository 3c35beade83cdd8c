"""Numbers per row that stay on a device, behind NumPy's interface.

NumPy hands its functions to such an object (NEP 13 and 18), which runs them in the array's own
library. So each solver is written once, and costs nothing more on the host. What comes to the host
is a reduction, the entries that it asks for by number, or all of them under `np.asarray`.
"""

from __future__ import annotations

import math
import operator
from functools import partialmethod
from typing import Any

import array_api_compat
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from .foreign import to_host

#: The array API standard's names for the functions that NumPy calls otherwise.
STANDARD_NAMES = {"absolute": "abs", "invert": "bitwise_invert", "power": "pow"}
#: Every library's operators take a plain number, which saves making an array of it. Division is
#: left out, since PyTorch would multiply by a rounded reciprocal.
OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "matmul": operator.matmul,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
FLOAT, WHOLE, TRUTH = np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.bool_)
#: The standard's name for each type. NumPy takes as long to find it as a GPU to start a kernel.
TYPE_NAMES = {FLOAT: "float64", WHOLE: "int64", TRUTH: "bool"}


class DeviceVector(NDArrayOperatorsMixin):
    """An array of doubles, whole numbers or truth values. Assignment replaces it, as JAX needs."""

    def __init__(self, array: Any, xp: Any) -> None:
        self.array, self.xp = array, xp
        own = array.dtype
        self.dtype: np.dtype[Any] = (
            FLOAT if own == xp.float64 else TRUTH if own == xp.bool else WHOLE
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(to_host(self.array), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        given = [x.dtype if hasattr(x, "dtype") else np.result_type(x) for x in inputs]
        dtypes = ufunc.resolve_dtypes((*given, None))
        if (name := ufunc.__name__) in OPERATORS:
            result = OPERATORS[name](*map(self._operand, inputs, dtypes))
        else:
            function = getattr(self.xp, STANDARD_NAMES.get(name, name))
            result = function(*map(self._sent, inputs, dtypes))
        return self._into(out and out[0], result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        """Run the method of that name, or for one that no solver needs, NumPy's on a copy."""
        if name := {"zeros": "_zeros", "where": "_where"}.get(function.__name__):
            return getattr(self, name)(*args, **options)
        if function in (np.concatenate, np.stack):
            parts = [self._sent(x, self.dtype) for x in args[0]]
            return self._like((self.xp.stack if function is np.stack else self.xp.concat)(parts))
        if function is np.partition:
            return self._like(self.xp.sort(self.array, stable=False))
        if args[0] is self and hasattr(self, function.__name__):
            return getattr(self, function.__name__)(*args[1:], **options)
        return function(
            *(np.asarray(x) if isinstance(x, DeviceVector) else x for x in args), **options
        )

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._like(self.array[slice(*key.indices(len(self))), ...])
        if isinstance(key, int | np.integer):
            return self._into(None, self.array[int(key), ...])
        taken = self._like(self.xp.take(self.array, self._positions(key), axis=0))
        return taken if isinstance(key, DeviceVector) else np.asarray(taken)

    def __setitem__(self, key: Any, values: Any) -> None:
        """The standard cannot scatter, so each row looks itself up among the chosen ones."""
        xp, rows = self.xp, self.xp.arange(len(self), dtype=self.xp.int64, device=self.device)
        if isinstance(key, int | np.integer):
            self.array = xp.where(rows == int(key), self._sent(values, self.dtype), self.array)
        elif count := (chosen := self._positions(key)).shape[0]:
            values = xp.broadcast_to(self._sent(values, self.dtype), (count,))
            order = xp.argsort(chosen, stable=False)
            ranks = xp.searchsorted(xp.take(chosen, order), rows)
            places = xp.take(order, xp.clip(ranks, max=count - 1))
            is_chosen = xp.take(chosen, places) == rows
            self.array = xp.where(is_chosen, xp.take(values, places), self.array)

    def _reduced(self, name: str, axis: int | None = None, initial: float | None = None) -> Any:
        if initial is not None:  # Only a maximum has one.
            return np.maximum(self._reduced(name), initial) if math.prod(self.shape) else initial
        counts = name == "sum" and self.dtype == bool
        array = self._sent(self, np.int64) if counts else self.array
        return self._into(None, getattr(self.xp, name)(array, axis=axis))

    def _mapped(self, name: str) -> DeviceVector:
        return self._like(getattr(self.xp, name)(self.array))

    sum = partialmethod(_reduced, "sum")
    max = partialmethod(_reduced, "max")
    min = partialmethod(_reduced, "min")
    any = partialmethod(_reduced, "any")
    all = partialmethod(_reduced, "all")
    argmax = partialmethod(_reduced, "argmax")
    argmin = partialmethod(_reduced, "argmin")
    count_nonzero = partialmethod(_reduced, "count_nonzero")
    argsort = partialmethod(_mapped, "argsort")
    zeros_like = partialmethod(_mapped, "zeros_like")

    def astype(self, dtype: DTypeLike) -> DeviceVector:
        return self._like(self._sent(self, dtype))

    def copy(self) -> DeviceVector:
        return self._like(self.array)

    def clip(self, low: float, out: DeviceVector | None = None) -> Any:
        return self._into(out, self.xp.clip(self.array, float(low)))

    def cumsum(self, dtype: DTypeLike | None = None) -> DeviceVector:
        """A device adds in a tree, which needs no longer type to keep its digits."""
        return self._mapped("cumulative_sum")

    def dot(self, other: Any) -> Any:
        return self @ other

    def diagonal(self) -> DeviceVector:
        return self._like(self.xp.reshape(self.array, (-1,))[:: len(self) + 1])

    def vdot(self, other: DeviceVector) -> Any:
        return (self * other).sum()

    def nonzero(self) -> tuple[DeviceVector]:
        return (self._like(self.xp.nonzero(self.array)[0]),)

    def flatnonzero(self) -> DeviceVector:
        return self.nonzero()[0]

    def partition(self, rank: int) -> None:
        self.array = self.xp.sort(self.array, stable=False)

    def searchsorted(self, values: Any) -> Any:
        found = self.xp.searchsorted(self.array, self._sent(np.atleast_1d(values), self.dtype))
        return to_host(found).reshape(np.shape(values))[()]

    def _zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike = float) -> DeviceVector:
        own = getattr(self.xp, TYPE_NAMES[np.dtype(dtype)])
        return self._like(self.xp.zeros(shape, dtype=own, device=self.device))

    def _where(self, condition: Any, *choices: Any) -> DeviceVector:
        dtype = np.result_type(*(getattr(x, "dtype", x) for x in choices))
        yes, no = (self._sent(x, dtype) for x in choices)
        return self._like(self.xp.where(self._sent(condition, bool), yes, no))

    @property
    def device(self) -> Any:
        return array_api_compat.device(self.array)

    def _positions(self, key: Any) -> Any:
        key = key if isinstance(key, DeviceVector) else np.atleast_1d(key)
        return self._sent(key.nonzero()[0] if key.dtype == bool else key, np.int64)

    def _operand(self, values: Any, dtype: np.dtype[Any]) -> Any:
        if isinstance(values, (float, int, np.generic)):
            return dtype.type(values).item()
        return self._sent(values, dtype)

    def _sent(self, values: Any, dtype: DTypeLike) -> Any:
        """Return any values as an array on this one's device."""
        if isinstance(values, DeviceVector) and values.dtype is dtype:
            return values.array
        own = getattr(self.xp, TYPE_NAMES[np.dtype(dtype)])
        if isinstance(values, DeviceVector):
            return self.xp.astype(values.array, own, copy=False)
        values = np.array(values, dtype)
        if values.ndim:
            return self.xp.asarray(values, device=self.device)
        return self.xp.full((), values.item(), dtype=own, device=self.device)

    def _into(self, out: DeviceVector | NDArray[Any] | None, result: Any) -> Any:
        """Return a result as a number, or as a vector, which is `out` if that is on the device."""
        if isinstance(out, DeviceVector):
            out.array = result
            return out
        vector = self._like(result)
        if result.ndim:
            return vector
        return (
            np.float64(float(result)) if vector.dtype == FLOAT else vector.dtype.type(int(result))
        )

    def _like(self, array: Any) -> DeviceVector:
        return DeviceVector(array, self.xp)


def for_reading(values: Any) -> Any:
    """Return a result as users get it: a vector is NumPy's, and read-only."""
    if not isinstance(values, DeviceVector | np.ndarray):
        return values
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view
