"""Arrays that are not NumPy's: those of Dask, and those on a device."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: DLPack's code for the host's memory.
DLPACK_CPU = 1


def is_lazy(values: object) -> bool:
    """Whether this is a Dask array, frame or series."""
    return hasattr(values, "__dask_graph__") and type(values).__module__.startswith("dask")


def refuse_lazy(name: str, values: object) -> None:
    if is_lazy(values):
        raise TypeError(
            f"{name} is a Dask collection, which would have to be gathered into memory here; call "
            ".compute() if it fits. Problem and TrimmedDensityRatio take rows in Dask"
        )


def is_on_device(values: object) -> bool:
    """Whether this is an array of the array API standard, other than NumPy's and Dask's."""
    if isinstance(values, np.ndarray | list | tuple) or not hasattr(values, "__dlpack__"):
        return False
    import array_api_compat

    return bool(array_api_compat.is_array_api_obj(values))


def has_double_precision(array: Any) -> bool:
    """Whether the array's device computes in it. Apple's does not, nor JAX by default."""
    import array_api_compat

    info = array_api_compat.array_namespace(array).__array_namespace_info__()
    return "float64" in info.dtypes(device=array_api_compat.device(array))


def to_host(array: Any) -> NDArray[Any]:
    """Return a device's array as NumPy's."""
    if str(array.dtype) == "torch.bfloat16":  # NumPy has no such type.
        array = array.float()
    return np.from_dlpack(array.detach() if hasattr(array, "detach") else array, device="cpu")
