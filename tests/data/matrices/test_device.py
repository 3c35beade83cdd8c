"""Arrays of the array API standard, on a device that NumPy cannot read."""

import os
import subprocess
import sys

import array_api_strict as xp
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from cvx_trimdre import (
    L1,
    Problem,
    RobustDensityRatio,
    SquaredL2,
    solve,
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


@pytest.mark.parametrize("solver", [solve, solve_subgradient])
@pytest.mark.parametrize(("n", "m"), [(120_000, 20), (3000, 300)])
def test_large_data_stays_on_its_device(solver, n, m, monkeypatch):
    (p, q), sizes, to_host = gaussians(n=n, m=m), [], device.to_host
    monkeypatch.setattr(device, "to_host", lambda x: sizes.append(x.size) or to_host(x))
    assert_optimal(Problem(p, q, 0.9, L1(0.1)), solver(Problem(on(p), on(q), 0.9, L1(0.1))))
    assert max(sizes) <= p.size / 10


def test_a_rough_pass_copies_no_rows_to_the_host(monkeypatch):
    (p, q), shapes, to_host = gaussians(n=400_000, m=5), [], device.to_host
    monkeypatch.setattr(device, "to_host", lambda x: shapes.append(x.shape) or to_host(x))
    assert_optimal(Problem(p, q, 1), solve(Problem(on(p), on(q), 1)))
    assert sum(shape[0] for shape in shapes if len(shape) == 2) < (len(p) + len(q)) / 10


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


def test_torch_bfloat16_weights_are_read_and_sparse_tensors_are_refused():
    torch = pytest.importorskip("torch")
    a = np.arange(len(P)) % 3
    problem = Problem(P, Q, sample_weight=(torch.tensor(a).bfloat16(), None))
    np.testing.assert_allclose(problem.sample_weight[0], a / a.sum())
    with pytest.raises(TypeError, match="numerator is a sparse tensor"):
        Problem(torch.tensor(P).to_sparse(), torch.tensor(Q))


def test_no_thread_lets_jax_fall_back_to_single_precision():
    jax = pytest.importorskip("jax")
    p, q = (x + 1e5 for x in gaussians(n=60_000, m=3))
    weights = np.arange(len(p)) % 9, None
    with jax.enable_x64(True), threadpool_limits(2):  # JAX's setting holds for this thread alone.
        rows = jax.numpy.asarray(p), jax.numpy.asarray(q)
        solution = solve(Problem(*rows, 0.9, SquaredL2(0.05), sample_weight=weights))
    assert_optimal(Problem(p, q, 0.9, SquaredL2(0.05), sample_weight=weights), solution)


def test_jax_that_loses_double_precision_is_refused():
    jax = pytest.importorskip("jax")
    refusal = pytest.raises(TypeError, match="numerator is on a device with no double precision")
    with jax.enable_x64(True):
        problem = Problem(jax.numpy.asarray(P), jax.numpy.asarray(Q))
        with jax.default_matmul_precision("F32_F32_F32"), refusal:  # Its results are float64.
            problem.objective(np.ones(4))
    with refusal:
        problem.objective(np.ones(4))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_in_single_precision_is_solved_on_the_host(dtype):
    jax = pytest.importorskip("jax")
    rows = [jax.numpy.asarray(x, dtype=dtype, device=jax.devices("cpu")[0]) for x in (P, Q)]
    assert_optimal(Problem(*(np.asarray(x, dtype=float) for x in rows)), solve(Problem(*rows)))


def test_a_gpu_without_double_precision_is_refused(monkeypatch):
    rows = on(P.astype("f4"), "no_float64")
    monkeypatch.setattr(type(rows), "__dlpack_device__", lambda _: (8, 0))  # Apple's.
    with pytest.raises(TypeError, match="numerator is on a device with no double precision"):
        Problem(rows, rows)


def test_sharded_and_traced_jax_arrays_are_refused_by_name_but_have_a_loss():
    pytest.importorskip("jax")
    script = """
import jax, numpy as np, pytest, cvx_trimdre as dre
from jax.sharding import Mesh, NamedSharding, PartitionSpec
sharding = NamedSharding(Mesh(np.array(jax.devices()), ("i",)), PartitionSpec("i"))
plain = np.arange(1.0, 5)
x = jax.device_put(plain, sharding)
with pytest.raises(TypeError, match="denominator is sharded"):
    dre.Problem(plain, x)
with pytest.raises(TypeError, match="sample_weight for the numerator is sharded"):
    dre.Problem(plain, plain, sample_weight=(x, None))
with pytest.raises(TypeError, match="numerator is being traced"):
    jax.jit(dre.Problem)(plain, plain)
expected = dre.trimmed_loss(plain, plain, sample_weight=(plain, plain))
assert dre.trimmed_loss(x, x, sample_weight=(x, plain)) == pytest.approx(expected, abs=1e-6)
"""
    devices = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | devices, check=True)
