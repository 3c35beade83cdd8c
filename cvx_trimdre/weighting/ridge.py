"""The ridge that `RobustDensityRatio` chooses for standardised features."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.sample import softmax
from ..data.arrays import Floats
from ..penalties import SquaredL2
from ..problem import Problem
from ..solvers.path.solver import solve_path
from ..tables.table import Table

#: A ridge λ leaves an imbalance of 2λδ, so small samples get that of this many rows.
LEAST_ROWS = 1000
#: With fewer rows per kernel or product in the smaller sample, the default ridge overfits.
ROWS_PER_FEATURE = 20
FOLDS = 5
#: Multiples of the default ridge that cross-validation tries.
MULTIPLES = 3.0 ** np.arange(12, -1, -1)
#: Ranking the candidates needs less accuracy than the final fit.
TOL = 1e-5


def default_ridge(p: Table, q: Table) -> SquaredL2:
    """Return a ridge like a standard normal prior on each coefficient, or a weaker one.

    The larger sample sets it, since a target of a few weighted cells must be matched too.
    """
    return SquaredL2(1 / max(p.n_rows, q.n_rows, LEAST_ROWS))


def would_overfit(p: Table, q: Table, n_features: int) -> bool:
    """Whether there are few rows for each feature, yet enough for folds. Margins have none."""
    has_folds = not p.exact and min(len(p), len(q)) >= FOLDS
    return has_folds and min(p.size, q.size) < ROWS_PER_FEATURE * n_features


def cross_validated_ridge(
    p: Table, q: Table, f_p: Floats, f_q: Floats, random_state: Any
) -> tuple[SquaredL2, tuple[Floats, Floats]]:
    """Return the ridge of best held-out likelihood, and each row's held-out log ratio under it.

    The best mean wins. The one-standard-error rule would shrink more, and spoil the balance.
    """
    from sklearn.utils import check_random_state

    random = check_random_state(random_state)
    p_folds, q_folds = (random.permutation(len(x)) % FOLDS for x in (p, q))
    ridge = default_ridge(p, q)
    lams = ridge.lam * MULTIPLES
    p_scores, q_scores = np.empty((len(lams), len(p))), np.empty((len(lams), len(q)))
    for fold in range(FOLDS):
        p_out, q_out = p_folds == fold, q_folds == fold
        weights = p.weights[~p_out], q.weights[~q_out]
        problem = Problem(f_p[~p_out], f_q[~q_out], 1, ridge, sample_weight=weights)
        path = solve_path(problem, lams, tol=TOL)
        normalizers = np.array([[solution.log_normalizer] for solution in path])
        p_scores[:, p_out] = path.deltas @ f_p[p_out].T - normalizers
        q_scores[:, q_out] = path.deltas @ f_q[q_out].T - normalizers
    # Normalising over all folds at once avoids the optimism of a log-mean of few rows.
    best = int(np.argmax(p_scores @ p.weights - [softmax(row, q.weights)[1] for row in q_scores]))
    return SquaredL2(lams[best]), (p_scores[best], q_scores[best])
