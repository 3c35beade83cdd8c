"""Other libraries' arrays. A test that needs a library is skipped where it is not installed."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

LIBRARIES = ("strict", "torch", "torch on CUDA", "cupy", "jax")


@contextmanager
def arrays_of(library):
    """Yield the function that makes the library's arrays, in which double precision is on."""
    if library == "numpy":
        yield np.asarray
    elif library == "strict":
        xp = pytest.importorskip("array_api_strict")
        yield lambda x: xp.asarray(x, device=xp.Device("device1"))  # NumPy cannot read that one.
    elif library == "torch":
        yield pytest.importorskip("torch").tensor
    elif library == "torch on CUDA":
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("there is no CUDA device")
        yield partial(torch.tensor, device="cuda")
    elif library == "cupy":
        yield pytest.importorskip("cupy").asarray
    else:
        jax = pytest.importorskip("jax")
        with jax.enable_x64(True):
            yield jax.numpy.asarray
