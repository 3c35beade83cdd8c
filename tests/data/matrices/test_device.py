"""Arrays of the array API standard, on a device that NumPy cannot read."""

import array_api_strict as xp
import numpy as np
import pytest

from cvx_trimdre import (
    L1,
    Problem,
    RobustDensityRatio,
    SquaredL2,
    solve,
    solve_algorithm1,
    solve_subgradient,
)
from cvx_trimdre.data.matrices import device

from instances import assert_optimal, gaussians, penalties

P, Q = gaussians()


def on(x, name="device1"):
    return xp.asarray(x, device=xp.Device(name))


@pytest.mark.parametrize("solver", [solve, solve_subgradient])
@pytest.mark.parametrize("name", penalties(4))
def test_the_proof_is_in_double_precision(solver, name):
    p, q = (x.astype("f4") + np.float32(100) for x in (P, Q))
    a = np.arange(len(P)) % 3
    solution = solver(Problem(on(p), on(q), 0.9, penalties(4)[name], sample_weight=(on(a), None)))
    assert_optimal(Problem(p, q, 0.9, penalties(4)[name], sample_weight=(a, None)), solution)
    np.testing.assert_allclose(solution.log_ratio(on(p)), solution.log_ratio(p), atol=1e-12)


def test_algorithm_1_takes_the_same_steps():
    pairs = (on(P), on(Q)), (P, Q)
    deltas = (solve_algorithm1(Problem(*x, 0.9, SquaredL2(0.1)), max_iter=20).delta for x in pairs)
    np.testing.assert_allclose(*deltas, atol=1e-12)


@pytest.mark.parametrize("solver", [solve, solve_subgradient])
@pytest.mark.parametrize(("n", "m"), [(120_000, 20), (3000, 300)])
def test_large_data_stays_on_its_device(solver, n, m, monkeypatch):
    (p, q), sizes, to_host = gaussians(n=n, m=m), [], device.to_host
    monkeypatch.setattr(device, "to_host", lambda x: sizes.append(x.size) or to_host(x))
    assert_optimal(Problem(p, q, 0.9, L1(0.1)), solver(Problem(on(p), on(q), 0.9, L1(0.1))))
    assert max(sizes) <= p.size / 10


@pytest.mark.parametrize(
    ("p", "q", "message"),
    [
        (on(np.where(P[17, 2] == P, np.nan, P)), on(Q), "numerator has NaN in column 2 .*row 17"),
        (on(P), on(Q, "device2"), "put both on the same device"),
        (on(P), Q, "denominator is on the host"),
        (on(P + 0j), on(Q), "pass real numbers"),
        (on(P[:0]), on(Q), "numerator is empty"),
    ],
)
def test_bad_input_is_named(p, q, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Problem(p, q)


def test_the_estimators_do_not_copy_from_a_device():
    with pytest.raises(TypeError, match="numerator is on a device"):
        RobustDensityRatio().fit_samples(on(P), on(Q))


def test_bfloat16_weights_are_read_and_sparse_tensors_are_refused():
    torch = pytest.importorskip("torch")
    a = np.arange(len(P)) % 3
    problem = Problem(P, Q, sample_weight=(torch.tensor(a).bfloat16(), None))
    np.testing.assert_allclose(problem.sample_weight[0], a / a.sum())
    with pytest.raises(TypeError, match="numerator is a sparse tensor"):
        Problem(torch.tensor(P).to_sparse(), torch.tensor(Q))
