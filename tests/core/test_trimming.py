import numpy as np
import pytest
from scipy.optimize import brentq, linprog

from cvx_trimdre.core.trimming import fill, keep_weights, threshold


@pytest.mark.parametrize("nu", [0.001, 0.07, 0.5, 0.873, 1])
@pytest.mark.parametrize("decimals", [0, 9])
def test_keep_weights_solve_the_inner_linear_program(nu, decimals):
    values = np.random.default_rng(0).normal(size=100).round(decimals)
    w = keep_weights(values, nu)
    program = linprog(values, A_eq=np.ones((1, 100)), b_eq=[nu], bounds=(0, 0.01))
    assert w @ values == pytest.approx(program.fun, abs=1e-12)
    assert w.sum() == pytest.approx(nu, abs=1e-15)
    assert 0 <= w.min() <= w.max() <= 0.01


def test_rounding_does_not_move_the_threshold():
    assert 0.07 * 100 > 7
    assert threshold(np.arange(1.0, 101), 0.07) == 7
    assert threshold(np.arange(1.0, 101), 0.071) == 8


@pytest.mark.parametrize("seed", range(10))
def test_fill_finds_the_level_that_a_root_finder_does(seed):
    rng = np.random.default_rng(seed)
    rates = 10 ** rng.uniform(-2, 4, size=50)
    base = rng.normal(size=50) * rates
    level = brentq(lambda t: (base + rates * t).clip(0, 1).sum() - 31.4, -1e3, 1e3, xtol=1e-15)
    shares, _ = fill(base, rates, 31.4, level=1e6)
    np.testing.assert_allclose(shares, (base + rates * level).clip(0, 1), atol=1e-9)
