"""The paper's estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..core.sample import softmax
from ..core.trimming import KeepSet
from ..data.arrays import Floats, Rows
from ..data.foreign import is_lazy
from ..data.validation import check_nu
from ..data.weights import WeightPair
from ..penalties import Penalty
from ..problem import Constraints, Problem
from ..solution import Solution
from ..solvers.automatic import solve
from ..solvers.newton.solver import solve_newton
from ..solvers.subgradient.solver import solve_subgradient
from ..tables.encoding import Encoding
from ..tables.samples import Reading, Samples
from ..tables.table import Table
from ..weighting.features.maps import FeatureMap, feature_kind
from ..weighting.fit import Fit
from ..weighting.footprint import require_room_to_fit
from ..weighting.screening.screen import KEPT
from .base import DensityRatioEstimator

TRIMMED = "log ratio above the threshold"


class TrimmedDensityRatio(DensityRatioEstimator):
    """Exactly the estimator of Liu, Takeda, Suzuki and Fukumizu (2017): problem (8).

    It is the one to verify and to cite. It resists only numerator outliers of high ratio, and
    is biased on clean data, so `RobustDensityRatio` is the better default for your own data.
    It refuses missing cells and unseen levels. Whole-number row weights equal repeated rows,
    except to a transformer or RBF features, which see each row once. Dask arrays and frames of
    numbers are fitted where they are, and the attributes with an entry per row are then lazy.

    Parameters
    ----------
    nu : float in (0, 1]
        The share of the numerator's weight that is kept. 1 gives log-linear KLIEP.
    penalty : L1, SquaredL2, ElasticNet, GroupLasso, another Penalty or None
        On the features in their own units. Without one, `fit` may raise
        `UnboundedProblemError`.
    features : {"linear", "quadratic", "rbf"} or scikit-learn transformer
        "quadratic" is the products x_i·x_j, i ≤ j, alone, and "rbf" is `RBFFeatures()`. A
        transformer is fitted on both samples' encoded columns, with y = 1 for the numerator.
    solver : {"auto", "newton", "subgradient", "reference"}
    constraints : callable, optional
        Maps δ, in the order of `coef_names_`, to a list of CVXPY constraints.
    numerator_label : optional
        The label in `fit`'s y that marks the numerator. The default is the larger one.

    Attributes
    ----------
    coef_, coef_names_ : ndarrays of shape (m,)
        δ, in the units of the input, and the name of each feature.
    change_matrix_ : ndarray of shape (d, d)
        For quadratic features only: the symmetric Δ, such that the ratio is proportional to
        ``exp(−Σ_{i ≤ j} Δ_ij·x_i·x_j)``. There are no linear terms, so it is the change in
        two Gaussians' precisions only if both have mean 0.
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
        constraints: Constraints | None = None,
        numerator_label: Any = None,
    ) -> None:
        self.nu = nu
        self.penalty = penalty
        self.features = features
        self.solver = solver
        self.constraints = constraints
        self.numerator_label = numerator_label

    def fit(self, X: Rows, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        if not is_lazy(X):
            return super().fit(X, y, sample_weight)
        from ..weighting.lazy import stacked_problem

        self._forget()
        raw = stacked_problem(X, y, sample_weight, self.numerator_label, check_nu(self.nu))
        return self._fit_lazily(raw)

    def fit_samples(
        self, numerator: Rows, denominator: Rows, sample_weight: WeightPair | None = None
    ) -> Self:
        if not (is_lazy(numerator) or is_lazy(denominator)):
            return super().fit_samples(numerator, denominator, sample_weight)
        from ..weighting.lazy import as_frame

        self._forget()
        return self._fit_lazily(
            Problem(
                as_frame(numerator), as_frame(denominator), self.nu, sample_weight=sample_weight
            )
        )

    def score_samples(self, X: Rows) -> Floats:
        if not is_lazy(X):
            return super().score_samples(X)
        from ..weighting.lazy import lazy_features, new_rows

        check_is_fitted(self)
        return self.solution_.log_ratio(lazy_features(self._features, new_rows(self._encoding, X)))

    def _reading(self) -> Reading:
        return Reading(complete=True)

    def _fit(self, samples: Samples) -> Fit:
        solver, encoding, tables = _solver(self.solver), samples.encoding, samples.tables()
        require_room_to_fit(samples, kind := feature_kind(self.features), robust=False)
        inputs = [_inputs(encoding, kind, x.values) for x in tables]
        self._features, *rows = FeatureMap.fit(self.features, inputs, encoding.names)
        problem = Problem(
            rows[0],
            rows[1],
            nu=self.nu,
            penalty=self.penalty,
            sample_weight=(tables[0].weights, tables[1].weights),
            constraints=self.constraints,
            feature_names=self._features.names if encoding.named else None,
        )
        solution = solver(problem)

        def log_ratio(x: Floats) -> Floats:
            return solution.log_ratio(self._features(_inputs(encoding, self._features.kind, x)))

        present = [weights > 0 for weights in samples.weights]
        reasons = [np.full(len(x), KEPT) for x in samples.values]
        reasons[0][present[0]] = np.where(solution.trimmed, 0, KEPT)
        return Fit(
            samples,
            solution,
            self._features,
            delta=solution.delta.copy(),
            effects=solution.delta * problem.spread,
            log_ratios=samples.completed(list(map(solution.log_ratio, rows)), present, log_ratio),
            reasons=reasons,
            reason_texts=[TRIMMED],
        )

    def _fit_lazily(self, raw: Problem) -> Self:
        """Fit rows in Dask. The drawn rows give the features and the findings that are words."""
        from ..weighting.lazy import LazyFit, drawn_samples, lazy_features

        solver, drawn = _solver(self.solver), drawn_samples(raw, self.features)
        features, *rows = FeatureMap.fit(self.features, drawn.values, drawn.encoding.names)
        if features.kind == "linear" and self.constraints is None:
            problem = raw.with_penalty(self.penalty)
        else:
            problem = Problem(
                lazy_features(features, raw.numerator),
                lazy_features(features, raw.denominator),
                self.nu,
                self.penalty,
                sample_weight=raw.sample_weight,
                constraints=self.constraints,
                feature_names=features.names if drawn.encoding.named else None,
            )
        solution = solver(problem)
        log_ratios = list(map(solution.log_ratio, rows))
        reasons = [
            np.where(log_ratios[0] > solution.threshold, 0, KEPT),
            np.full(len(log_ratios[1]), KEPT),
        ]
        effects = solution.delta * problem.spread
        self._features = features
        self._finish(
            Fit(
                drawn,
                solution,
                features,
                solution.delta.copy(),
                effects,
                log_ratios,
                reasons,
                [TRIMMED],
            )
        )

        fit, (a, b) = LazyFit(raw, features, solution), raw.sample_weight
        self._summary = fit.summary(self._summary, drawn.encoding, TRIMMED)
        self.threshold_ = solution.threshold
        self.numerator_log_ratios_ = fit.log_ratios(raw.numerator)
        self.denominator_log_ratios_ = fit.log_ratios(raw.denominator)
        self.numerator_outliers_, self.denominator_outliers_ = solution.trimmed & (a > 0), b < 0
        self.denominator_weights_ = len(b) * solution.probabilities
        return self

    def _log_ratio(self, x: Floats) -> Floats:
        inputs = _inputs(self._encoding, self._features.kind, x)
        return self.solution_.log_ratio(self._features(inputs))

    def _score(self, p: Table, q: Table) -> float:
        scores = self._log_ratio(p.values) - softmax(self._log_ratio(q.values), q.weights)[1]
        return float(KeepSet(p.weights, self.nu).minimiser(scores) @ scores / self.nu)


def _inputs(encoding: Encoding, kind: str, x: Floats) -> Rows:
    return encoding.one_hot(x, dense=kind != "linear")


def _solver(name: object) -> Callable[[Problem], Solution]:
    if name == "reference":
        from ..solvers.reference.solver import solve_reference

        return solve_reference
    solvers = {"auto": solve, "newton": solve_newton, "subgradient": solve_subgradient}
    if not isinstance(name, str) or name not in solvers:
        raise ValueError(f"solver must be one of {[*solvers, 'reference']}, not {name!r}")
    return solvers[name]
