import numpy as np
import pytest
from scipy.optimize import brentq, linprog

from cvx_trimdre.core.trimming import KeepSet

from instances import random_weights


@pytest.mark.parametrize("nu", [0.001, 0.07, 0.5, 0.873, 1])
@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("spread", [0, 0.01, 2])
def test_the_minimiser_solves_the_inner_linear_program(nu, decimals, spread):
    rng = np.random.default_rng(0)
    values, a = rng.normal(size=100).round(decimals), rng.lognormal(0, spread, 100)
    a /= a.sum()
    w = KeepSet(a, nu).minimiser(values)
    program = linprog(values, A_eq=np.ones((1, 100)), b_eq=[nu], bounds=np.c_[0 * a, a])
    assert w @ values == pytest.approx(program.fun, abs=1e-12)
    assert w.sum() == pytest.approx(nu, abs=1e-15)
    assert np.all((w >= 0) & (w <= a))


def test_rounding_does_not_move_the_threshold():
    assert 0.07 * 100 > 7
    assert KeepSet(np.full(100, 0.01), 0.07).threshold(np.arange(1.0, 101)) == 7
    assert KeepSet(np.full(100, 0.01), 0.071).threshold(np.arange(1.0, 101)) == 8


@pytest.mark.parametrize("n", [7, 300_000])
def test_counts_give_the_threshold_of_the_repeated_rows_at_every_boundary(n):
    rng = np.random.default_rng(0)
    values, counts = rng.normal(size=n), rng.integers(1, 4, n)
    repeated = np.sort(np.repeat(values, counts))
    for kept in rng.integers(1, len(repeated) + 1, 20):
        keep_set = KeepSet(counts / counts.sum(), kept / len(repeated))
        assert keep_set.threshold(values) == repeated[kept - 1]


@pytest.mark.parametrize("seed", range(10))
def test_fill_finds_the_level_that_a_root_finder_does(seed):
    rng = np.random.default_rng(seed)
    a = random_weights(rng, 50) + 1e-9
    a /= a.sum()
    rates = a * 10 ** rng.uniform(-2, 4, size=50)
    base = rng.normal(size=50) * rates
    level = brentq(lambda t: (base + rates * t).clip(0, a).sum() - 0.628, -1e3, 1e3, xtol=1e-15)
    w, _ = KeepSet(a, 0.628).fill(base, rates, level=1e6)
    np.testing.assert_allclose(w / a, (base + rates * level).clip(0, a) / a, atol=1e-9)
