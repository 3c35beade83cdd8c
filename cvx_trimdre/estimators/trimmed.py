"""The paper's estimator."""

from __future__ import annotations

from typing import Any, Self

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
from ..tables.samples import Samples
from ..tables.table import Table
from ..weighting.model import FittedModel
from ..weighting.ratios import PaperRatio
from ..weighting.settings import TrimmedSettings
from ..weighting.trimmed import fit_trimmed
from .base import DensityRatioEstimator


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
    record_
        The frozen record of the fit, which `save`, the plots and the command work from.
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
        from ..weighting.lazy import fit_lazily, stacked_problem

        self._forget()
        raw = stacked_problem(X, y, sample_weight, self.numerator_label, check_nu(self.nu))
        return self._adopt(fit_lazily(raw, self.settings()))

    def fit_samples(
        self, numerator: Rows, denominator: Rows, sample_weight: WeightPair | None = None
    ) -> Self:
        if not (is_lazy(numerator) or is_lazy(denominator)):
            return super().fit_samples(numerator, denominator, sample_weight)
        from ..weighting.lazy import as_frame, fit_lazily

        self._forget()
        p, q = as_frame(numerator), as_frame(denominator)
        raw = Problem(p, q, self.nu, sample_weight=sample_weight)
        return self._adopt(fit_lazily(raw, self.settings()))

    def score_samples(self, X: Rows) -> Floats:
        if not is_lazy(X):
            return super().score_samples(X)
        from ..weighting.lazy import lazy_features, new_rows

        check_is_fitted(self)
        ratio = self.record_.ratio
        assert isinstance(ratio, PaperRatio)
        return ratio.of_features(lazy_features(ratio.features, new_rows(ratio.encoding, X)))

    def log_ratios(self, X: Rows) -> Floats:
        return self.score_samples(X)

    def settings(self) -> TrimmedSettings:
        return TrimmedSettings(**self._parameters_for(TrimmedSettings))

    def _fit(self, samples: Samples) -> Self:
        settings = self.settings()
        return self._adopt(FittedModel.of(settings, fit_trimmed(samples, settings)))

    def _score(self, p: Table, q: Table) -> float:
        scores = self._log_ratio(p.values) - softmax(self._log_ratio(q.values), q.weights)[1]
        return float(KeepSet(p.weights, self.nu).minimiser(scores) @ scores / self.nu)
