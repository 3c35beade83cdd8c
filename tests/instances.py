"""Problems for the tests, and a judge of solutions that shares no code with the package."""

import numpy as np
from scipy.special import logsumexp, rel_entr

from cvx_trimdre import L1, ElasticNet, GroupLasso, Problem, SquaredL2


def gaussians(seed=0, n=200, m=4, shift=1.0):
    """Two samples whose means are `shift` apart along the first two columns."""
    rng = np.random.default_rng(seed)
    p, q = rng.normal(size=(n, m)), rng.normal(size=(n + 17, m))
    p[:, :2] += shift / np.sqrt(min(m, 2))
    return p, q


def penalties(m):
    """One penalty of each kind, for m columns."""
    return {
        "none": None,
        "ridge": SquaredL2(0.02),
        "l1": L1(0.05),
        "weighted": L1(0.04, weights=np.arange(m) % 3),
        "ball": L1(0.01, radius=0.5),
        "elastic": ElasticNet(0.1, 0.7),
        "group": GroupLasso(0.1, np.arange(m) // 2),
    }


def random_weights(rng, n):
    """Counts, survey weights, or weights over eight orders of magnitude, some of them 0."""
    weights = [
        lambda: rng.integers(1, 6, n) * 1.0,
        lambda: rng.lognormal(size=n),
        lambda: 10 ** rng.uniform(-8, 0, n),
    ][rng.integers(3)]()
    weights[:-1] *= rng.random(n - 1) >= rng.choice([0, 0.2])
    return weights


def random_problem(seed, weighted=False):
    """Draw a shape, a distribution, ties, outliers, units, ν, a penalty and row weights."""
    rng = np.random.default_rng(seed)
    n_p, n_q = rng.choice([1, 3, 20, 57, 150, 400], size=2, p=[0.03, 0.04, 0.13, 0.3, 0.3, 0.2])
    m = rng.choice([1, 2, 3, 5, 12, 45])
    n = n_p + n_q
    draw = rng.choice(["normal", "normal", "student", "lognormal", "counts", "binary", "rare"])
    shift = np.outer(np.arange(n) < n_p, rng.normal(size=m) * (rng.random(m) < 3 / m))
    shift *= rng.choice([0.1, 0.5, 0.5, 1, 3])
    x = {
        "normal": lambda: rng.normal(shift),
        "student": lambda: shift + rng.standard_t(2, size=(n, m)),
        "lognormal": lambda: rng.lognormal(shift / 2),
        "counts": lambda: rng.poisson(np.exp(shift / 2)),
        "binary": lambda: rng.normal(shift) > 0,
        "rare": lambda: rng.normal(shift) > 1.7,
    }[draw]().astype(float)
    if m > 2 and rng.random() < 0.2:
        x[:, -1], x[:, -2] = x[:, 0], 3.0
    nu = rng.choice([0.07, 0.5, 0.8, 0.9, 0.9, 0.937, 1.0])
    if rng.random() < 0.3:
        far = rng.choice([1e2, 1e5, 1e9]) * rng.normal(size=m)
        x[: min(int((1 - nu) * n_p / 2), 5)] += far
    if rng.random() < 0.1 and n_q > 20:
        x[-1] += rng.choice([1e2, 1e5, 1e9]) * rng.normal(size=m)
    if rng.random() < 0.3:
        x *= 10.0 ** rng.integers(-4, 5, size=m)
    if rng.random() < 0.2:
        x += 1e6
    lam = rng.choice([0.003, 0.03, 0.3])
    penalty = [
        None,
        SquaredL2(lam),
        L1(lam),
        L1(lam, weights=rng.integers(0, 3, size=m)),
        L1(lam * rng.integers(2), radius=rng.choice([0.3, 3, 30])),
        ElasticNet(lam, rng.choice([0.2, 0.9])),
        GroupLasso(lam, rng.integers(0, m // 2 + 1, size=m)),
    ][rng.integers(7)]
    weights = (random_weights(rng, n_p), random_weights(rng, n_q)) if weighted else None
    return Problem(x[:n_p], x[n_p:], nu, penalty, sample_weight=weights)


def centred(problem):
    """Both samples less a centre, and their weights, without the rows of weight 0."""
    a, b = problem.sample_weight
    p, q = problem.numerator, problem.denominator
    if not (a.all() and b.all()):
        p, q, a, b = p[a > 0], q[b > 0], a[a > 0], b[b > 0]
    some = slice(None, None, 1 + q.size // 10**6)  # Any typical row serves as a centre.
    centre = np.quantile(q[some], 0.5, axis=0, weights=b[some], method="inverted_cdf")
    return p - centre, q - centre, a, b


def trimmed_sum(values, weights, nu):
    """T: the weighted sum of the smallest values, up to the weight ν."""
    order = np.argsort(values)
    limits = weights[order].astype(np.longdouble)
    room = nu - (np.cumsum(limits) - limits)
    room[room < 1e-14] = 0  # 0.07 of 100 rows is 7 rows, whatever the rounding.
    return float((limits if nu == 1 else np.minimum(room, limits)) @ values[order])


def penalty_parts(penalty, m):
    """The weights, groups, ridge and radius in a penalty's documented formula."""
    weights, groups, ridge, radius = np.zeros(m), np.arange(m), 0.0, None
    match penalty:
        case L1():
            weights += penalty.lam * np.array(penalty.weights or 1.0)
            radius = penalty.radius
        case SquaredL2():
            ridge = penalty.lam
        case ElasticNet():
            weights += penalty.lam * penalty.l1_ratio
            ridge = penalty.lam * (1 - penalty.l1_ratio)
        case GroupLasso():
            weights += penalty.lam
            groups = np.array(penalty.groups)
    return weights, [np.flatnonzero(groups == g) for g in set(groups)], ridge, radius


def penalty_value(penalty, delta):
    weights, groups, ridge, radius = penalty_parts(penalty, len(delta))
    assert radius is None or np.abs(delta).sum() <= radius * (1 + 1e-9)
    return sum(weights[g[0]] * np.linalg.norm(delta[g]) for g in groups) + ridge * delta @ delta


def objective(problem, delta):
    p, q, a, b = centred(problem)
    log_ratios = p @ delta - logsumexp(q @ delta, b=b)
    return penalty_value(problem.penalty, delta) - trimmed_sum(log_ratios, a, problem.nu)


def dual_value(problem, w, pi, delta):
    """D(w, π), after asserting that they are feasible, less the residual's worth at δ."""
    p, q, a, b = centred(problem)
    w, pi = (x[weights > 0] for x, weights in zip((w, pi), problem.sample_weight, strict=True))
    assert w.min() >= 0
    assert np.all(w <= (1 + 1e-12) * a)
    assert abs(w.sum() - problem.nu) <= 1e-12
    assert pi.min() >= 0
    assert abs(pi.sum() - 1) <= 1e-12
    v = w @ p - problem.nu * pi @ q
    weights, groups, ridge, radius = penalty_parts(problem.penalty, len(v))
    excess = np.array([max(np.linalg.norm(v[g]) - weights[g[0]], 0) for g in groups])
    value = -problem.nu * rel_entr(pi, b).sum()
    if ridge:
        return value - excess @ excess / (4 * ridge)
    if radius:
        return value - radius * excess.max()
    terms = w @ np.abs(p) + pi @ np.abs(q) + np.subtract(*np.quantile(q, [0.75, 0.25], axis=0))
    assert np.all(excess <= 1e-10 * np.array([terms[g].max() for g in groups]))
    return value - excess @ [np.linalg.norm(delta[g]) for g in groups]


def assert_optimal(problem, solution, tol=1e-7):
    """The solution's δ and dual variables prove its optimality, and its figures are true."""
    value = objective(problem, solution.delta)
    size = max(1, abs(value))
    bound = dual_value(problem, solution.keep_weights, solution.probabilities, solution.delta)
    assert solution.converged
    assert -1e-8 * size <= value - bound <= 1.1 * tol * size
    assert abs(solution.objective - value) <= 1e-8 * size
    assert abs(solution.lower_bound - bound) <= 1e-8 * size


def assert_unbounded(problem, direction):
    p, q, a, _ = centred(problem)
    loss = problem.nu * np.max(q @ direction) - trimmed_sum(p @ direction, a, problem.nu)
    assert loss + penalty_value(problem.penalty, direction) < 0
