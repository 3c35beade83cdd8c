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
    UnboundedProblemError,
    certify,
    solve,
    solve_path,
    solve_subgradient,
)
from cvx_trimdre.data import vectors
from cvx_trimdre.data.matrices import device, reading
from cvx_trimdre.solvers.newton.tall import on_device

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


@pytest.fixture
def as_if_large(monkeypatch, on_a_device):
    """Read tens of thousands of rows as a GPU does millions: in blocks, and after a draw."""
    monkeypatch.setattr(device, "DEVICE_BLOCK", 2**16)
    monkeypatch.setattr(on_device, "DRAWN_ENTRIES", 2**15)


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


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("ties", [False, True])
def test_each_librarys_tall_rows_are_stepped_in_single_precision_and_proved_in_double(
    library, ties
):
    p, q = ((x > 0.3 if ties else x).astype("f4") for x in gaussians(n=61_000, m=3))
    weights = np.arange(len(p)) % 3, None
    with arrays_of(library) as array:
        solution = solve(Problem(array(p), array(q), 0.9, L1(0.01), sample_weight=weights))
        assert_optimal(Problem(p, q, 0.9, L1(0.01), sample_weight=weights), solution)


def with_entry(x, value, row=1):
    """Row 1 is in no draw."""
    x = x.copy()
    x[row, 0] = value
    return x


TALL = {
    "offset": lambda p, q: (p + 1000, q + 1000, 0.9, SquaredL2(0.01)),
    "large": lambda p, q: (p * 1e11, q * 1e11, 0.9, None),
    "too large for single precision": lambda p, q: (p * 1e25, q * 1e25, 0.9, None),
    "small": lambda p, q: (p * 1e-11, q * 1e-11, 0.9, None),
    "too small for single precision": lambda p, q: (p * 1e-25, q * 1e-25, 0.9, None),
    "fill value": lambda p, q: (with_entry(p, 1e36), q, 0.9, SquaredL2(0.01)),
    "far denominator row": lambda p, q: (p, with_entry(q, 1e3), 0.9, L1(0.01)),
    "unbounded on the draw": lambda p, q: (p + 20 * np.eye(4)[0], with_entry(q, 30), 1, L1(1)),
    "equal columns": lambda p, q: (p[:, [0, 0, 1, 2]], q[:, [0, 0, 1, 2]], 0.9, None),
    "optimum at 0": lambda p, q: (q[::-1], q, 0.9, SquaredL2(0.01)),
    "every coefficient 0": lambda p, q: (p, q, 0.9, L1(5)),
    "ball": lambda p, q: (p, q, 0.9, L1(0.01, radius=0.5)),
}


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("name", TALL)
def test_tall_rows_of_every_kind_are_solved(name):
    p, q, *model = TALL[name](*gaussians(n=51_000))
    p, q = p.astype("f4"), q.astype("f4")
    assert_optimal(Problem(p, q, *model), solve(Problem(on(p), on(q), *model)))


@pytest.mark.usefixtures("as_if_large")
def test_a_centre_with_more_digits_than_the_rows_is_not_rounded():
    p, q = (x + 1e6 for x in gaussians(n=51_000))
    p = p.astype("f4")
    solution = solve(Problem(on(p), on(q)))
    assert_optimal(Problem(p, q), solution)
    assert min(x.objective for x in solution.history) > solution.lower_bound - 1e-6


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("solver", [solve, solve_subgradient])
def test_torchs_autocast_changes_no_answer(solver):
    torch = pytest.importorskip("torch")
    p, q = (x.astype("f4") for x in gaussians(n=51_000))
    with torch.autocast("cpu", torch.bfloat16):
        solution = solver(Problem(torch.tensor(p), torch.tensor(q)))
    assert_optimal(Problem(p, q), solution)
    assert solution.history[-1].objective >= solution.lower_bound


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("seed", range(8))
def test_steps_that_end_at_zero_prove_it_at_once(seed):
    p, q = gaussians(seed, n=60_000, shift=0.3)
    lam = 1.002 * np.abs(p.mean(axis=0) - q.mean(axis=0)).max()
    solution = solve(Problem(on(p), on(q), 1, L1(lam)))
    assert not solution.delta.any()
    assert solution.n_iter <= 2


def test_a_pickled_problem_has_no_second_copy_of_the_rows():
    problem = Problem(on(P), on(Q))
    size = len(pickle.dumps(problem))
    solve(problem)
    assert len(pickle.dumps(problem)) < size + P.nbytes


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("solver", [solve, solve_subgradient])
def test_tall_rows_that_are_apart_are_unbounded(solver):
    p, q = (x.astype("f4") for x in gaussians(n=51_000))
    p[:, 2] += 20
    with pytest.raises(UnboundedProblemError, match=r"along column.* 2"):
        solver(Problem(on(p), on(q), 0.9, L1(0.01)))


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("penalty", [SquaredL2(0.01), L1(0.01)])
def test_a_draws_hessian_saves_steps_among_correlated_columns(penalty):
    p, q = (x.cumsum(axis=1).astype("f4") for x in gaussians(n=100_000, m=10))
    problem, on_host = Problem(on(p), on(q), 0.9, penalty), Problem(p, q, 0.9, penalty)
    with_hessian, without = solve(problem), solve_subgradient(problem)
    assert_optimal(on_host, with_hessian)
    assert_optimal(on_host, without)
    assert with_hessian.n_iter < without.n_iter


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("library", [x for x in LIBRARIES if x != "jax"])
def test_wide_rows_are_solved_with_the_hessian_on_their_device(library):
    p, q = (x.astype("f4") for x in gaussians(n=600, m=410))
    with arrays_of(library) as array:
        solution = solve(Problem(array(p), array(q), 0.9, SquaredL2(0.5)))
    assert_optimal(Problem(p, q, 0.9, SquaredL2(0.5)), solution)


@pytest.mark.parametrize("library", LIBRARIES)
def test_sums_in_single_precision_keep_five_digits_over_many_rows(library, monkeypatch):
    monkeypatch.setattr(device, "DEVICE_BLOCK", 2**20)
    x = (np.random.default_rng(0).random((2**19 + 7, 4)) < 0.7).astype("f4")
    with arrays_of(library) as array:
        matrix = device.OnDevice.checked("x", array(x))
        means = matrix.rough.transposed_times(matrix.filled(1 / len(x)))
    np.testing.assert_allclose(means, x.mean(axis=0, dtype=float), rtol=2e-5)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("value", "fault"), [(np.nan, "NaN"), (-np.inf, "Inf")])
def test_a_bad_value_in_a_later_block_is_named(library, value, fault):
    p = with_entry(np.ones((40_000, 4), "f4"), value, row=39_000)
    with arrays_of(library) as array, pytest.raises(ValueError, match=f"{fault}.*row 39000"):
        Problem(array(p), array(p))


@pytest.mark.usefixtures("on_a_device")
@pytest.mark.parametrize("library", ["strict", "torch", "torch on CUDA", "cupy"])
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
