import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import RobustDensityRatio, compare_samples
from cvx_trimdre.tables.samples import Reading

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"rate": RANDOM.choice([0.1, 0.2, 1 / 3], 3000), "edition": 3.4})
ROUNDED = {
    "single": lambda x: x.astype("float32"),
    "single, widened": lambda x: x.astype("float32").astype(float),
    "single, printed": lambda x: x.map(lambda v: str(np.float32(v))),
    "15 digits": lambda x: x.map("{:.15g}".format),
    "arithmetic": lambda x: x * 3 / 3,
    "arithmetic in some rows": lambda x: x.where(x.rate.cumsum() < 99, x * 3 / 3, axis=0),
}


@pytest.mark.parametrize("form", ROUNDED)
def test_rounding_makes_no_difference(form):
    rounded = ROUNDED[form](X)
    np.testing.assert_array_equal(*Reading().pair(X, rounded).values)
    for fitted, new in ((X, rounded), (rounded, X)):
        ratios = RobustDensityRatio().fit_samples(fitted, fitted).predict(new)
        np.testing.assert_allclose(ratios, 1, atol=1e-3)


def test_arrays_are_equalised_and_left_as_they_were():
    for q in (X.to_numpy() * 3 / 3, X.to_numpy("float32")):
        before = q.copy()
        assert compare_samples(X.to_numpy(), q).changed == ()
        np.testing.assert_array_equal(q, before)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        1.7e9 + RANDOM.normal([[3], [0]], 10, (2, 500)),
        1.7e9 + RANDOM.uniform([[0], [2e-4]], [[4e-4], [6e-4]], (2, 500)),
        1.7e15 + RANDOM.integers([[0], [1]], [[2], [3]], (2, 500)),
        19783 + RANDOM.integers(0, 500_000, (2, 2000)) / 86_400,
        np.full((2, 500), [[1.7e9], [1.7e9 + 3]]),
        np.full((2, 500), [[47.12345671], [47.12345672]]),
    ],
)
def test_close_values_that_really_differ_are_kept(p, q):
    np.testing.assert_array_equal(np.hstack(Reading().pair(p, q).values), np.c_[p, q])
