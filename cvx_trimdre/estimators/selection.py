"""The ridge that `RobustDensityRatio` chooses for standardised features."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..core.sample import softmax
from ..data.arrays import Floats
from ..penalties import SquaredL2
from ..problem import Problem
from ..solvers.path.solver import solve_path

#: With fewer rows per feature in the smaller sample, the default ridge overfits.
ROWS_PER_FEATURE = 20
FOLDS = 5
#: Multiples of the default ridge that cross-validation tries.
MULTIPLES = 3.0 ** np.arange(12, -1, -1)
#: Ranking the candidates needs less accuracy than the final fit.
TOL = 1e-5


def default_ridge(n_p: int, n_q: int) -> SquaredL2:
    """Return a ridge as strong as a standard normal prior on each coefficient."""
    return SquaredL2((1 / n_p + 1 / n_q) / 2)


def would_overfit(p: Floats, q: Floats) -> bool:
    return FOLDS <= min(len(p), len(q)) < ROWS_PER_FEATURE * p.shape[1]


def cross_validated_ridge(
    p: Floats, q: Floats, random_state: Any
) -> tuple[SquaredL2, tuple[Floats, Floats]]:
    """Return the ridge of best held-out likelihood, and each row's held-out log ratio under it.

    The best mean wins. The one-standard-error rule would shrink more, and spoil the balance.
    """
    random = check_random_state(random_state)
    p_folds, q_folds = (random.permutation(len(x)) % FOLDS for x in (p, q))
    ridge = default_ridge(len(p), len(q))
    lams = ridge.lam * MULTIPLES
    p_scores, q_scores = np.empty((len(lams), len(p))), np.empty((len(lams), len(q)))
    for fold in range(FOLDS):
        p_out, q_out = p_folds == fold, q_folds == fold
        path = solve_path(Problem(p[~p_out], q[~q_out], 1, ridge), lams, tol=TOL)
        normalizers = np.array([[solution.log_normalizer] for solution in path])
        p_scores[:, p_out] = path.deltas @ p[p_out].T - normalizers
        q_scores[:, q_out] = path.deltas @ q[q_out].T - normalizers
    # Normalising over all folds at once avoids the optimism of a log-mean of few rows.
    best = int(
        np.argmax(p_scores.mean(axis=1) - [softmax(row, np.ones(len(q)))[1] for row in q_scores])
    )
    return SquaredL2(lams[best]), (p_scores[best], q_scores[best])
