import pickle

import numpy as np
import pytest

from cvx_trimdre import estimate_effect, estimate_mean
from cvx_trimdre.inference.effects.codes import far_codes

RANDOM = np.random.default_rng(0)
WAGES = RANDOM.lognormal(6, 0.7, 1000).round()
SCALE = RANDOM.integers(1, 6, 1000)


def found(*parts):
    y = np.concatenate(parts).astype(float)
    return [value for value, _ in far_codes(y, np.ones(len(y)))]


@pytest.mark.parametrize(
    ("honest", "codes"),
    [
        (WAGES, [99_999] * 10),
        (WAGES, [99_999]),
        (WAGES, [99_999] * 1500),
        (WAGES, [-999] * 2),
        (WAGES, [-9] * 5),
        (WAGES, [1e6] * 3),
        ([*WAGES, 18_777], [9999] * 10),
        (WAGES, [99_998] * 4 + [99_999] * 9),
        (WAGES / 100, [np.float32(999.9)] * 5),
        (SCALE, [9] * 5),
        (SCALE % 2, [77] * 4 + [99] * 3),
    ],
)
def test_a_code_is_found(honest, codes):
    assert found(honest, codes) == sorted(set(codes))


@pytest.mark.parametrize(
    "draw",
    [
        lambda r: r.lognormal(4, 2, 2000).round(),
        lambda r: r.pareto(1.2, 20_000).round(),
        lambda r: r.choice(r.lognormal(6, 1, 500), 1500),
        lambda r: r.standard_t(2, 5000).round(),
        lambda r: r.normal(70, 30, 500).clip(0, 99).round(),
        lambda r: r.binomial(9, 0.8, 500),
        lambda r: 99 * r.integers(2, size=500),
        lambda r: r.integers(2, size=500) * r.normal(1000, 5, 500),
    ],
)
def test_a_tail_a_ceiling_or_a_zero_is_no_code(draw):
    assert not any(found(draw(np.random.default_rng(seed))) for seed in range(20))


def test_a_code_is_refused_by_its_value_unless_it_is_said_to_be_real():
    x, y = np.ones(1000), np.where(np.arange(1000) < 20, 99_999, WAGES)
    with pytest.raises(ValueError, match=r"is 99999 in 20 rows.*real_values=\[99999\]") as error:
        estimate_effect(x, x, y, WAGES)
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)
    assert estimate_mean(x, x, y, real_values=[99_999]).estimate == pytest.approx(y.mean())
    unseen = estimate_mean(x, x, y, sample_weight=(None, y < 99_999))
    assert unseen.estimate == pytest.approx(WAGES[20:].mean())
