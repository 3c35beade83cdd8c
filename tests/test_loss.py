"""`trimmed_loss`, against the tests' own objective and its slopes."""

import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import L1, Problem, SquaredL2, cross_validate_solvers, trimmed_loss

from instances import gaussians, objective, random_weights
from libraries import LIBRARIES, arrays_of

P, Q = gaussians()
DELTA = np.array([0.3, -0.2, 0.5, 0.1])
WEIGHTS = tuple(np.random.default_rng(1).integers(0, 4, len(x)) * 0.1 for x in (P, Q))
FRAMEWORKS = ("torch", "jax")


def expected(p, q, nu, weights=None):
    return objective(Problem(p, q, nu, sample_weight=weights), np.ones(1))


def differentiated(framework, function):
    """Return a function from a NumPy vector to the gradient there. JAX compiles it."""
    library = pytest.importorskip(framework)
    if framework == "jax":
        gradient = library.jit(library.grad(function))
        return lambda x: np.asarray(gradient(x))
    return lambda x: library.func.grad(function)(library.tensor(x)).numpy()


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("nu", [0.003, 0.07, 0.5, 0.8731, 1])
def test_it_is_the_objective_with_ties_weights_and_far_rows(library, nu):
    rng = np.random.default_rng(0)
    with arrays_of(library) as there:
        for decimals in (0, 9):
            p, q = (1e4 + (x @ DELTA).round(decimals) for x in (P, Q))
            p[:3] = 1e9
            a, b = random_weights(rng, len(p)), random_weights(rng, len(q))
            for weights, given in [(None, None), ((a, b), (there(a), b.tolist()))]:
                value = pytest.approx(expected(p, q, nu, weights), rel=1e-11, abs=1e-11)
                assert trimmed_loss(p, q, nu, sample_weight=weights) == value
                assert float(trimmed_loss(there(p), there(q), nu, sample_weight=given)) == value


@pytest.mark.parametrize("library", ["numpy", *FRAMEWORKS])
def test_single_precision_keeps_its_digits_on_many_rows(library):
    rng = np.random.default_rng(0)
    p, q = rng.normal([[1001], [1000]], size=(2, 300_000)).astype("f4")
    p[:30_000], weights = 1e30, (None, rng.lognormal(size=len(q)))
    with arrays_of(library) as there:
        loss = trimmed_loss(there(p), there(q), 0.9, sample_weight=weights)
    assert str(loss.dtype).endswith("float32")
    assert float(loss) == pytest.approx(
        expected(p.astype(float), q.astype(float), 0.9, weights), abs=2e-6
    )


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("nu", [0.8731, 1])
def test_the_gradient_is_the_objectives_slope(framework, nu):
    problem = Problem(P, Q, nu, sample_weight=WEIGHTS)
    rises = [
        objective(problem, DELTA + h) - objective(problem, DELTA - h) for h in 1e-7 * np.eye(4)
    ]
    with arrays_of(framework) as there:
        p, q, weights = there(P), there(Q), tuple(map(there, WEIGHTS))
        gradient = differentiated(
            framework, lambda d: trimmed_loss(p @ d, q @ d, nu, sample_weight=weights)
        )
        np.testing.assert_allclose(gradient(DELTA), np.array(rises) / 2e-7, atol=1e-7)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_tied_rows_share_the_gradient_and_trimmed_or_absent_rows_get_none(framework):
    scores = np.array([0, 0, 0, np.inf, np.nan, 5, 5, np.inf])
    weights = [1, 1, 2, 1, 0], [1, 3, 0]
    with arrays_of(framework):
        gradient = differentiated(
            framework, lambda s: trimmed_loss(s[:5], s[5:], 0.4, sample_weight=weights)
        )(scores)
    np.testing.assert_allclose(gradient, [-0.1, -0.1, -0.2, 0, 0, 0.1, 0.3, 0], atol=1e-15)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("penalty", [None, SquaredL2(0.05), L1(0.05)], ids=str)
def test_gradient_descent_in_single_precision_passes_the_cross_check(framework, penalty):
    def descend(problem):
        p, q = (there(x.astype("f4")) for x in (problem.numerator, problem.denominator))
        lam, power = penalty.lam if penalty else 0, 1 if isinstance(penalty, L1) else 2
        gradient = differentiated(
            framework, lambda d: trimmed_loss(p @ d, q @ d, 0.9) + lam * (abs(d) ** power).sum()
        )
        delta = np.zeros(4, dtype="f4")
        for step in np.geomspace(0.5, 1e-4, 200, dtype="f4"):
            delta -= step * gradient(delta)
        return delta

    with arrays_of(framework) as there:
        report = cross_validate_solvers(Problem(P, Q, 0.9, penalty), {"mine": descend}, tol=1e-4)
    assert report.agree


@pytest.mark.parametrize("direction", [-np.inf, np.inf])
@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("nu", [0.9, 0.8731])
def test_a_compiler_may_round_the_threshold_unlike_the_scores(direction, decimals, nu, monkeypatch):
    p, q = ((x @ DELTA).round(decimals) for x in (P, Q))
    monkeypatch.setattr("array_api_compat.numpy.min", lambda x: np.nextafter(x.min(), direction))
    assert trimmed_loss(p, q, nu) == pytest.approx(expected(p, q, nu), abs=1e-12)


# That is about the caches in array-api-compat.
@pytest.mark.filterwarnings("ignore:Dynamo detected a call to a `functools.lru_cache`")
def test_pytorch_reads_no_values_and_compiles_one_graph():
    torch = pytest.importorskip("torch")
    p, q, weights = torch.tensor(P @ DELTA), torch.tensor(Q @ DELTA), torch.tensor(WEIGHTS[0])

    def loss(p, q, a, nu=0.8):
        return trimmed_loss(p, q, nu, sample_weight=(a, None))

    assert loss(*(x.to("meta") for x in (p, q, weights))).is_meta  # These have no values.
    compiled = torch.compile(loss, fullgraph=True, backend="eager")
    for nu in (0.8, 0.5, 1.0):  # From the second on, ν is a symbol.
        assert float(compiled(p, q, weights, nu)) == pytest.approx(float(loss(p, q, weights, nu)))
    assert compiled(p, q, -weights).isnan()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")  # PyTorch's own.
@pytest.mark.parametrize("nu", [0.9, 1])
def test_pytorch_compiles_the_same_gradient_on_a_gpu(nu):
    with arrays_of("torch on CUDA") as there:
        p, q = there(P).float(), there(Q).float()
    torch = pytest.importorskip("torch")

    def loss(delta):
        return trimmed_loss((p * delta).sum(1), (q * delta).sum(1), nu)

    losses = loss, torch.compile(loss, fullgraph=True)
    for start in np.random.default_rng(0).normal(size=(30, 4)):
        delta = there(start).float().requires_grad_()
        torch.testing.assert_close(*(torch.autograd.grad(f(delta), delta) for f in losses))


def test_a_torch_networks_column_in_half_precision_is_taken():
    torch = pytest.importorskip("torch")
    p, q = (torch.tensor(np.tile(x @ DELTA, 50)).bfloat16() for x in (P, Q))
    value = expected(p.double().numpy(), q.double().numpy(), 0.9)
    assert float(trimmed_loss(p[:, None], q[:, None])) == pytest.approx(value, abs=1e-6)


def test_under_jax_jit_faults_that_cannot_be_raised_give_nan():
    jax = pytest.importorskip("jax")
    loss = jax.jit(lambda p, a: trimmed_loss(p, p[:2], 0.5, sample_weight=(a, None)))
    p, a = np.arange(4.0), np.ones(4)
    assert np.isfinite(loss(p, a))
    assert np.isnan(loss(np.array([0, 1, 2, np.nan]), a))
    for weights in (0 * a, p - 1, a * np.inf):
        assert np.isnan(loss(p, weights))


@pytest.mark.parametrize("library", ["numpy", *LIBRARIES])
@pytest.mark.parametrize(
    ("nu", "weights"),
    [
        (0, None),
        (1.1, None),
        ("0.9", None),
        (0.9, [1, -1, 1]),
        (0.9, [1, np.nan, 1]),
        (0.9, [1, np.inf, 1]),
        (0.9, [0, 0, 0]),
        (0.9, [1, 1]),
    ],
)
def test_bad_nu_and_weights_get_the_errors_of_problem(library, nu, weights):
    with arrays_of(library) as there:
        scores, pair = there(np.arange(3.0)), (weights and there(np.array(weights)), None)
        with pytest.raises((TypeError, ValueError), match=r"nu must|sample_weight for") as wanted:
            Problem(scores, scores, nu, sample_weight=pair)
        with pytest.raises(wanted.type) as raised:
            trimmed_loss(scores, scores, nu, sample_weight=pair)
    assert str(raised.value) == str(wanted.value)


@pytest.mark.parametrize("library", ["numpy", *LIBRARIES])
@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (np.ones((3, 2)), r"must be one-dimensional, not of shape \(3, 2\)"),
        (np.ones((3, 1, 1)), "must be .* one or two dimensions, not 3"),
        (np.ones(()), "must be .* one or two dimensions, not 0"),
        (np.ones(0), "is empty"),
        (np.ones(3, complex), "has .*complex"),
    ],
)
def test_bad_scores_are_named(library, scores, message):
    refusal = pytest.raises((TypeError, ValueError), match=f"denominator_scores {message}")
    with arrays_of(library) as there, refusal:
        trimmed_loss(there(np.ones(3)), there(scores))


def test_scores_that_do_not_go_together_are_refused():
    with arrays_of("strict") as there, pytest.raises(ValueError, match="the same library"):
        trimmed_loss(there(P[:, 0]), Q[:, 0])
    scores = pd.Series([1.0, 2, 3])
    with pytest.raises(ValueError, match="the index of sample_weight for the numerator differs"):
        trimmed_loss(scores, scores, sample_weight=(scores[::-1], None))


def test_a_small_case_by_hand():
    assert trimmed_loss([1.0, 2.0, 3.0, 900.0], [0.0, 0.0], nu=0.75) == -1.5
