"""The experiment of the paper's section 6.1: which edges differ between two Markov networks?"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from cvx_trimdre import L1, Problem, QuadraticFeatures, solve_path
from cvx_trimdre.datasets import make_markov_networks

Floats = NDArray[np.float64]

#: The paper's Ball(ρ) at d = 25. Without it, the untrimmed problem is unbounded for small λ.
#: A ball caps how many edges are found, so by default it grows with the number of pairs.
RADIUS = 30
LAMS = np.geomspace(0.4, 0.004, 25)


def with_outlier(x: Floats, negative: int = 0) -> Floats:
    """Append the row [10, …, 10], with its first `negative` entries set to −10."""
    return np.vstack([x, np.where(np.arange(x.shape[1]) < negative, -10.0, 10.0)])


def edge_rates(
    p: Floats, q: Floats, change: Floats, nu: float, radius: float
) -> tuple[Floats, Floats]:
    """Return the true negative and true positive rates of the edges found, along a λ path."""
    problem = Problem(QuadraticFeatures(p), QuadraticFeatures(q), nu, L1(1, radius=radius))
    i, j = problem.numerator.pairs
    found, changed = solve_path(problem, LAMS).deltas[:, i < j] != 0, change[i, j][i < j] != 0
    return (~found[:, ~changed]).mean(axis=1), found[:, changed].mean(axis=1)


def curves(d: int, seed: int, radius: float | None = None) -> dict[str, tuple[Floats, Floats]]:
    """Return the three TNR–TPR curves of Figure 2c, each closed by (1, 0) and (0, 1)."""
    p, q, change = make_markov_networks(500, d, random_state=seed)
    radius = radius or RADIUS * (d / 25) ** 2
    rates = {
        "trimmed, with outlier": edge_rates(with_outlier(p), q, change, 0.9, radius),
        "untrimmed, with outlier": edge_rates(with_outlier(p), q, change, 1, radius),
        "untrimmed, clean": edge_rates(p, q, change, 1, radius),
    }
    return {name: (np.r_[1, tnr, 0], np.r_[0, tpr, 1]) for name, (tnr, tpr) in rates.items()}


def area(tnr: Floats, tpr: Floats) -> float:
    """Return the area under a curve."""
    order = np.lexsort((-tpr, tnr))
    return float(np.trapezoid(tpr[order], tnr[order]))
