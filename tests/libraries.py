"""Other libraries' arrays. A test that needs a library is skipped where it is not installed."""

from contextlib import contextmanager

import numpy as np
import pytest

LIBRARIES = ("strict", "torch", "jax")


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
    else:
        jax = pytest.importorskip("jax")
        with jax.enable_x64(True):
            yield jax.numpy.asarray
