"""Arrays of the array API standard, on a device that NumPy cannot read."""

import os
import pickle
import subprocess
import sys

import array_api_strict as xp
import numpy as np
import pytest

from cvx_trimdre import (
    L1,
    Problem,
    RobustDensityRatio,
    SquaredL2,
    certify,
    solve,
    solve_path,
    solve_subgradient,
)
from cvx_trimdre.data import vectors
from cvx_trimdre.data.matrices import device, reading

from instances import assert_optimal, gaussians, penalties, random_weights
from libraries import LIBRARIES, arrays_of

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


@pytest.fixture
def crossings(monkeypatch):
    """The size of each array that reaches the host, or is sent from it."""
    sizes, to_host, send = [], device.to_host, xp.asarray
    for module in (device, vectors):
        monkeypatch.setattr(module, "to_host", lambda x: sizes.append(x.size) or to_host(x))
    monkeypatch.setattr(xp, "asarray", lambda x, **k: sizes.append(np.size(x)) or send(x, **k))
    return sizes


@pytest.fixture
def on_a_device(monkeypatch):
    """Work on the processor's arrays as on a GPU's."""
    monkeypatch.setattr(reading, "is_in_host_memory", lambda _: False)


WORK = {
    "ridge": lambda rows: solve(Problem(*rows, 0.9, SquaredL2(0.01))),
    "l1": lambda rows: solve(Problem(*rows, 0.9, L1(0.1))),
    "subgradient": lambda rows: solve_subgradient(Problem(*rows, 0.9, L1(0.1))),
    "model": lambda rows: solve(Problem(*rows, constraints=lambda d: [d[0] + d[1] <= 1])),
    "path": lambda rows: solve_path(Problem(*rows, 0.9, L1(1)), [0.1, 0.09])[-1],
    "certify": lambda rows: certify(Problem(*rows), np.zeros(3), tol=1),
    "weights": lambda rows: solve(Problem(*rows, sample_weight=(rows[0][:, 2] > -1, None))),
}


@pytest.mark.parametrize("name", WORK)
def test_what_crosses_to_the_host_does_not_grow_with_the_rows(name, crossings):
    """The largest is the draw that gives a start, of 2,000 rows at most."""
    totals = []
    for n in (60_000, 180_000):
        rows = [on(x) for x in gaussians(n=n, m=3)]
        crossings.clear()
        solution = WORK[name](rows)
        assert solution.converged
        assert max(crossings) <= 2000 * 3
        totals.append(sum(crossings))
        assert solution.keep_weights.shape == (n,)
        assert crossings[-1] == n
    assert totals[1] <= 1.1 * totals[0]


@pytest.mark.usefixtures("on_a_device")
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_librarys_tall_rows_are_stepped_in_single_precision_and_proved_in_double(library):
    p, q = ((x > 0.3).astype("f4") for x in gaussians(n=51_000, m=3))
    weights = np.arange(len(p)) % 3, None
    with arrays_of(library) as array:
        solution = solve(Problem(array(p), array(q), 0.9, L1(0.01), sample_weight=weights))
        assert_optimal(Problem(p, q, 0.9, L1(0.01), sample_weight=weights), solution)


@pytest.mark.usefixtures("on_a_device")
@pytest.mark.parametrize("library", ["strict", "torch"])
def test_interior_points_and_working_sets_run_on_a_device(library):
    rng = np.random.default_rng(0)
    p, q = (np.exp(-((x - np.linspace(-2, 2, 40)) ** 2)) for x in gaussians(n=100, m=1))
    weights = random_weights(rng, len(p)), random_weights(rng, len(q))
    with arrays_of(library) as array:
        solution = solve(Problem(array(p), array(q), 0.9, L1(1e-3), sample_weight=weights))
    assert_optimal(
        Problem(p, q, 0.9, L1(1e-3), sample_weight=weights), pickle.loads(pickle.dumps(solution))
    )


def test_a_start_may_come_from_another_device():
    start = solve(Problem(on(P), on(Q)))
    assert_optimal(Problem(P, Q), solve(Problem(on(P, "device2"), on(Q, "device2")), start=start))


def test_bad_weights_on_a_device_are_named():
    with pytest.raises(ValueError, match=r"the numerator is negative at row 3 \(1 of 200"):
        Problem(on(P), on(Q), sample_weight=(on(1 - 2.0 * (np.arange(200) == 3)), None))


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


@pytest.mark.usefixtures("on_a_device")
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


def test_a_gpu_without_double_precision_is_refused():
    rows = on(P.astype("f4"), "no_float64")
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
