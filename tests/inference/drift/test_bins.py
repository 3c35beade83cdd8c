import numpy as np
import pytest

from cvx_trimdre.inference.drift.bins import _codes

NORMAL = np.random.default_rng(0).normal(size=40_000)


@pytest.mark.parametrize(
    "x", [NORMAL, NORMAL.round(1), np.exp(30 * NORMAL), 1e-310 * NORMAL, 1e15 + NORMAL, 0 * NORMAL]
)
def test_cells_fall_in_the_bins_that_a_search_finds(x):
    ends, cells = np.unique(x[:200]), np.append(x, np.nan)
    assert np.array_equal(_codes(cells, ends), ends.searchsorted(cells))
