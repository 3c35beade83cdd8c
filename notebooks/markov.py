"""The experiment of the paper's section 6.1: which edges differ between two Markov networks?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cvx_trimdre import L1, Problem, QuadraticFeatures, RobustDensityRatio, solve
from cvx_trimdre.datasets import make_markov_networks

Floats = NDArray[np.float64]

#: The paper's Ball(ρ) at d = 25. Without it, the untrimmed problem is unbounded for small λ.
#: A ball caps how many edges are found, so it grows with the number of pairs.
RADIUS = 30
#: Steps of 5%: coarser ones miss the λ at which the false edges begin.
LAMS = np.geomspace(0.4, 0.02, 60)
#: About three false edges at d = 25, where about 24 of the 300 pairs change.
TNR = 0.99
#: A curve ends below this rate, where false edges are about as many as the true ones.
LEAST_TNR = 0.95
#: The authors' demo trims ten rows.
NEAR_ONE = 1 - 10 / 501


def with_outlier(x: Floats, negative: int = 0) -> Floats:
    """Append the row [10, …, 10], with its first `negative` entries set to −10."""
    return np.vstack([x, np.where(np.arange(x.shape[1]) < negative, -10.0, 10.0)])


def edge_rates(estimates: Iterator[Floats], change: Floats) -> Floats:
    """Return the true negative and true positive rates of ever denser estimates of the pairs."""
    changed, rates = change[np.triu_indices(len(change), 1)] != 0, []
    for estimate in estimates:
        rates.append([np.mean(estimate[~changed] == 0), np.mean(estimate[changed] != 0)])
        if rates[-1][0] < LEAST_TNR:
            break
    return np.transpose(rates)


def penalties(d: int) -> list[L1]:
    """Return the penalty at each λ, for d variables."""
    return [L1(lam, radius=RADIUS * (d / 25) ** 2) for lam in LAMS]


def path_estimates(p: Floats, q: Floats, nu: float) -> Iterator[Floats]:
    """Yield the paper's estimate of the pairs i < j at each λ."""
    problem, solution = Problem(QuadraticFeatures(p), QuadraticFeatures(q), nu), None
    i, j = problem.numerator.pairs
    for penalty in penalties(p.shape[1]):
        solution = solve(problem.with_penalty(penalty), start=solution)
        yield solution.delta[i < j]


def robust_estimates(p: Floats, q: Floats) -> Iterator[Floats]:
    """Yield those of `RobustDensityRatio`."""
    for penalty in penalties(p.shape[1]):
        model = RobustDensityRatio(penalty=penalty, features="quadratic").fit_samples(p, q)
        yield model.change_matrix_[np.triu_indices(p.shape[1], 1)]


def curves(d: int, seed: int) -> dict[str, Floats]:
    """Return the measured points of the TNR–TPR curves: Figure 2c's three, and two more."""
    clean, q, change = make_markov_networks(500, d, random_state=seed)
    p = with_outlier(clean)
    estimates = {
        "untrimmed, clean data": path_estimates(clean, q, 1),
        "untrimmed": path_estimates(p, q, 1),
        "ν = 0.9": path_estimates(p, q, 0.9),
        "ν = 0.98": path_estimates(p, q, NEAR_ONE),
        "RobustDensityRatio": robust_estimates(p, q),
    }
    return {name: edge_rates(x, change) for name, x in estimates.items()}


def detection_rate(tnr: Floats, tpr: Floats, level: float = TNR) -> float:
    """Return the best true positive rate among points that reach a true negative rate."""
    return float(tpr[tnr >= level].max(initial=0))
