"""The paper's estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.sample import softmax
from ..core.trimming import KeepSet
from ..data.arrays import Floats
from ..penalties import Penalty
from ..problem import Problem
from ..solution import Solution
from ..solvers.automatic import solve
from ..solvers.newton.solver import solve_newton
from ..solvers.subgradient.solver import solve_subgradient
from .base import DensityRatioEstimator, Fit
from .encoding import Encoding
from .feature_maps import FeatureMap
from .summary import SetAside


class TrimmedDensityRatio(DensityRatioEstimator):
    """Exactly the estimator of Liu, Takeda, Suzuki and Fukumizu (2017): problem (8).

    It is the one to verify and to cite. It resists only numerator outliers of high ratio, and
    is biased on clean data, so `RobustDensityRatio` is the better default for your own data.

    Parameters
    ----------
    nu : float in (0, 1]
        The share of numerator rows that is kept. 1 gives log-linear KLIEP.
    penalty : L1, SquaredL2, ElasticNet, GroupLasso or None
        On the features in their own units. Without one, `fit` may raise
        `UnboundedProblemError`.
    features : {"linear", "quadratic", "rbf"} or scikit-learn transformer
        "quadratic" is the products x_i·x_j, i ≤ j, alone, and "rbf" is `RBFFeatures()`. A
        transformer is fitted on both samples' encoded columns, with y = 1 for the numerator.
    solver : {"auto", "newton", "subgradient", "reference"}
    numerator_label : optional
        The label in `fit`'s y that marks the numerator. The default is the larger one.

    Attributes
    ----------
    coef_, coef_names_ : ndarrays of shape (m,)
        δ, in the units of the input, and the name of each feature.
    change_matrix_ : ndarray of shape (d, d)
        For quadratic features only: the symmetric Δ, such that the ratio is proportional to
        ``exp(−Σ_{i ≤ j} Δ_ij·x_i·x_j)``.
    threshold_ : float
        t, the log ratio above which numerator rows are trimmed.
    solution_ : Solution
        The certified solution.
    denominator_weights_ : ndarray of shape (n_q,)
        Weights of mean 1 that make the denominator resemble the numerator.
    numerator_outliers_, denominator_outliers_ : boolean ndarrays
        The trimmed rows, and none.
    numerator_log_ratios_, denominator_log_ratios_ : ndarrays
    n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        nu: float = 0.9,
        penalty: Penalty | None = None,
        features: Any = "linear",
        solver: str = "auto",
        *,
        numerator_label: Any = None,
    ) -> None:
        self.nu = nu
        self.penalty = penalty
        self.features = features
        self.solver = solver
        self.numerator_label = numerator_label

    def _fit(self, p: Floats, q: Floats, a: Floats, b: Floats, encoding: Encoding) -> Fit:
        solver = _solver(self.solver)
        self._feature_map = features = FeatureMap(self.features, p[a > 0], q[b > 0], encoding.names)
        problem = Problem(
            features(p),
            features(q),
            self.nu,
            self.penalty,
            sample_weight=(a, b),
            feature_names=features.names,
        )
        solution = solver(problem)
        scores = solution.log_ratio(problem.numerator), solution.log_ratio(problem.denominator)
        return Fit(
            solution,
            delta=solution.delta.copy(),
            effects=solution.delta * problem.centred.spread,
            log_ratios=scores,
            outliers=(solution.trimmed.copy(), np.zeros(len(q), dtype=bool)),
            set_aside=[SetAside("log ratio above the threshold", int(solution.trimmed.sum()), 0)],
            kept_scores=(scores[0][~solution.trimmed], scores[1]),
        )

    def _log_ratio(self, x: Floats) -> Floats:
        return self.solution_.log_ratio(self._feature_map(x))

    def _score(self, p: Floats, q: Floats) -> float:
        scores = self._log_ratio(p) - softmax(self._log_ratio(q), np.ones(len(q)))[1]
        return float(
            KeepSet(np.full(len(p), 1 / len(p)), self.nu).minimiser(scores) @ scores / self.nu
        )


def _solver(name: object) -> Callable[[Problem], Solution]:
    if name == "reference":
        from ..solvers.reference.solver import solve_reference

        return solve_reference
    solvers = {"auto": solve, "newton": solve_newton, "subgradient": solve_subgradient}
    if not isinstance(name, str) or name not in solvers:
        raise ValueError(f"solver must be one of {[*solvers, 'reference']}, not {name!r}")
    return solvers[name]
