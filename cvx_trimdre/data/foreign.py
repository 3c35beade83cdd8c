"""Arrays that are not NumPy's: those of Dask, and those on a device."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .rounding import EPSILON


def is_lazy(values: object) -> bool:
    """Whether this is a Dask array, frame or series."""
    return type(values).__module__.startswith("dask") and hasattr(values, "__dask_graph__")


def refuse_lazy(name: str, values: object) -> None:
    if is_lazy(values):
        raise TypeError(
            f"{name} is a Dask collection, which would have to be gathered into memory here; call "
            ".compute() if it fits. Problem and TrimmedDensityRatio take rows in Dask"
        )


def is_on_device(values: object) -> bool:
    """Whether this is an array of the array API standard, other than NumPy's and Dask's."""
    if isinstance(values, (np.ndarray, list, tuple)):  # torch.compile cannot trace a union.
        return False
    if not (hasattr(values, "__dlpack__") or is_traced(values)):
        return False
    import array_api_compat

    return bool(array_api_compat.is_array_api_obj(values))


def is_in_host_memory(array: Any) -> bool:
    """Whether NumPy can view the array, and so work on it as on its own."""
    import array_api_compat

    return "cpu" in str(array_api_compat.device(array)).lower()


def refuse_unreadable(name: str, array: Any) -> None:
    """Refuse an array that is not dense, in one place, and filled with values."""
    if is_traced(array):
        raise TypeError(f"{name} is being traced, and has no values; only trimmed_loss takes that")
    if "sparse" in str(getattr(array, "layout", "")):
        raise TypeError(f"{name} is a sparse tensor; pass a dense one, or a SciPy sparse array")
    is_on_several = len(getattr(getattr(array, "sharding", None), "device_set", ())) > 1
    if is_on_several or hasattr(array, "device_mesh"):
        raise TypeError(
            f"{name} is sharded over several devices; gather it on one, with jax.device_put or "
            "PyTorch's full_tensor"
        )


def is_traced(array: Any) -> bool:
    """Whether a compiler is recording the array's operations, so that it has no values yet."""
    jax, torch = sys.modules.get("jax"), sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return bool(torch.compiler.is_compiling() or array.is_meta)
    return jax is not None and isinstance(array, jax.core.Tracer)


def has_double_precision(array: Any) -> bool:
    """Whether the array's device multiplies in it, on this thread and at this moment.

    Apple's never does. JAX has settings for the type and for products, which a thread or a block
    of code may change. So a product is tried, which single precision would round.
    """
    import array_api_compat

    xp, device = array_api_compat.array_namespace(array), array_api_compat.device(array)
    if "float64" not in xp.__array_namespace_info__().dtypes(device=device, kind="real floating"):
        return False
    probe = xp.asarray(np.diag([1 + EPSILON, 1]), device=device)
    return float(to_host(probe @ probe)[0, 0]) == 1 + 2 * EPSILON


def on_host(name: str, values: Any) -> Any:
    """Return a user's values as they are, or as NumPy's if they are on a device."""
    if not is_on_device(values):
        return values
    refuse_unreadable(name, values)
    return to_host(values)


def to_host(array: Any) -> NDArray[Any]:
    """Return a device's array as NumPy's, which may be a read-only view."""
    import array_api_compat

    is_tensor = hasattr(array, "detach")
    array = array.detach().cpu() if is_tensor else array
    if str(array.dtype).endswith("bfloat16"):  # NumPy has no such type.
        xp = array_api_compat.array_namespace(array)
        array = xp.astype(array, xp.float32)
    return np.from_dlpack(array, device=None if is_tensor else "cpu")  # PyTorch 2.8 takes none.
