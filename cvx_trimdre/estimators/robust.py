"""The estimator for users' own data: screen the rows, and balance the rest."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ..core.sample import softmax
from ..data.arrays import Floats, Mask, Rows
from ..data.validation import check_nu
from ..errors import OverlapWarning
from ..penalties import Penalty, SquaredL2
from ..problem import Problem
from ..solvers.automatic import solve
from ..tables.encoding import Encoding
from ..tables.samples import Reading, Samples
from ..tables.table import Table
from ..weighting.design import Design
from ..weighting.diagnostics.overlap import MAX_UNCOVERED
from ..weighting.diagnostics.standard_errors import coefficient_std_errors
from ..weighting.diagnostics.summary import SubgroupTerms, Summary
from ..weighting.features.maps import FeatureMap, feature_kind
from ..weighting.fit import Fit
from ..weighting.footprint import require_room_to_fit
from ..weighting.influence import Influence, WeightedRows
from ..weighting.ridge import cross_validated_ridge, default_ridge, would_overfit
from ..weighting.screening.fitting import find_screen
from ..weighting.screening.screen import KEPT
from .base import DensityRatioEstimator

WEIGHT_TYPES = ("design", "counts")


@dataclass(frozen=True)
class Ratio:
    """The fitted log ratio: linear in the design's matrix, and held between `low` and `high`."""

    design: Design
    delta: Floats
    log_normalizer: float
    low: float
    high: float

    def __call__(self, x: Floats) -> Floats:
        scores: Floats = self.design(x) @ self.delta - self.log_normalizer
        return scores.clip(self.low, self.high)


class RobustDensityRatio(DensityRatioEstimator):
    """A density ratio for raw tables, which resists outliers in either sample.

    1. Far values that both samples have are a subgroup, with terms of its own. Only what the
       other sample lacks is set aside. Problem (8) supplies the first fit that this is judged by.
    2. The ratio is fitted to all other rows with no trimming, and certified.

    With linear features the weights balance every column's mean over the rows kept; `summary`
    shows how well. A missing cell never costs a row. No result depends on the columns' units,
    unless a transformer of your own makes it so.

    Parameters
    ----------
    nu : float in (0, 1]
        The share of the numerator that the first fit keeps.
    penalty : "auto", L1, SquaredL2, ElasticNet, GroupLasso or None
        On the standardised features. "auto" is a ridge of 1/n, for the larger sample's n rows but
        at most 0.001. With under 20 rows for each feature that is not linear, five-fold
        cross-validation may choose a stronger one.
    features : {"linear", "quadratic", "rbf"} or scikit-learn transformer
        As in `TrimmedDensityRatio`, but "quadratic" has the linear terms first, and "rbf"
        measures distances in standardised columns.
    random_state : int, RandomState or None
        For the folds and the RBF centres.
    weight_type : {"design", "counts"}
        What `sample_weight` means. The scale of design weights never matters, and a sample is
        worth Kish's effective size. Counts are whole numbers of repeated rows.
    numerator_label : optional
        The label in `fit`'s y that marks the numerator. The default is the larger one.
    progress : bool
        Show a progress bar for the last solve.

    Attributes
    ----------
    denominator_weights_ : ndarray of shape (n_q,)
        Each row's `sample_weight` times its ratio, with mean 1, and 0 for outliers. They make
        the denominator resemble the numerator.
    numerator_outliers_, denominator_outliers_ : boolean ndarrays
        The rows set aside. `summary` says why.
    numerator_log_ratios_, denominator_log_ratios_ : ndarrays
        Finite for every row. An outlier's is that of its values moved to the fences.
    threshold_ : float
        The largest log ratio of a numerator row that was kept.
    solution_ : Solution
        The last fit, on the rows kept, in standardised features followed by the subgroups' terms.
    penalty_ : Penalty or None
        The penalty of that fit.
    coef_, coef_names_, change_matrix_
        As in `TrimmedDensityRatio`, for the rows in no subgroup.
    coef_std_errors_ : ndarray of shape (m,)
        The standard errors of `coef_`. All are NaN if a penalty stronger than the default ridge
        shrinks the fit enough to void them, if the samples barely overlap or one is worth under
        ten rows, or past 3,000 features. One is NaN if the data leave its coefficient to the
        penalty, as for a constant column.
    n_features_in_, feature_names_in_

    Warns
    -----
    OverlapWarning
        If over a quarter of the numerator lies where the denominator has no rows, or if over a
        quarter of the rows to be predicted are outliers.
    """

    def __init__(
        self,
        nu: float = 0.9,
        penalty: Penalty | str | None = "auto",
        features: Any = "linear",
        random_state: Any = 0,
        *,
        weight_type: str = "design",
        numerator_label: Any = None,
        progress: bool = False,
    ) -> None:
        self.nu = nu
        self.penalty = penalty
        self.features = features
        self.random_state = random_state
        self.weight_type = weight_type
        self.numerator_label = numerator_label
        self.progress = progress

    def is_outlier(self, X: Rows) -> Mask:
        """Return which rows the fit sets aside, whether it has seen them or not.

        A level or a far value that no fitted row had is an outlier. `predict` is 0 for these
        rows, and `score_samples` is −inf.
        """
        x = self._encoded(X)
        return self._ratio.design.screen.is_outlier(x)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _reading(self) -> Reading:
        return reading_of(self.weight_type)

    def _describe(self, encoding: Encoding, features: FeatureMap, summary: Summary) -> None:
        super()._describe(encoding, features, summary)
        self.coef_std_errors_ = np.array([c.std_error for c in summary.coefficients], dtype=float)

    def _finish(self, fit: Fit) -> Self:
        super()._finish(fit)
        if self._summary.overlap:
            warnings.warn(self._summary.overlap, OverlapWarning, stacklevel=3)
        return self

    def _fit(self, samples: Samples) -> Fit:
        nu, encoding = check_nu(self.nu), samples.encoding
        if isinstance(self.penalty, str) and self.penalty != "auto":
            raise ValueError(f"penalty must be 'auto', None or a penalty, not {self.penalty!r}")
        require_room_to_fit(samples, feature_kind(self.features), robust=True)
        screen = find_screen(encoding, *samples.tables(), nu)
        reasons = [screen.reasons(x) for x in samples.values]
        kept = [(why == KEPT) & (w > 0) for why, w in zip(reasons, samples.weights, strict=True)]
        p, q = samples.tables(kept)
        design, f_p, f_q = Design.fit(encoding, screen, p, q, self.features, self.random_state)

        penalty, held_out, few_rows = self.penalty, None, would_overfit(p, q, f_p.shape[1])
        if isinstance(penalty, str):
            penalty = default_ridge(p, q)
            if design.features.kind != "linear" and few_rows:
                penalty, held_out = cross_validated_ridge(p, q, f_p, f_q, self.random_state)
        problem = Problem(
            f_p,
            f_q,
            nu=1,
            penalty=design.extended(penalty),
            sample_weight=(p.weights, q.weights),
            feature_names=design.names,
        )
        solution = solve(problem, progress=self.progress)

        scores = [f @ solution.delta - solution.log_normalizer for f in (f_p, f_q)]
        separated = p.weights @ (scores[0] > scores[1].max()) > MAX_UNCOVERED
        if separated and few_rows and held_out is None:  # The fit may have separated by chance.
            held_out = cross_validated_ridge(p, q, f_p, f_q, self.random_state)[1]
        low, high = _range(scores, p.n_rows + q.n_rows)
        self._ratio = ratio = Ratio(design, solution.delta, solution.log_normalizer, low, high)
        self.penalty_, m = penalty, len(design.features.names)
        influence = _influence((p, q), (f_p, f_q), scores[1], penalty)
        return Fit(
            samples,
            solution,
            design.features,
            delta=(solution.delta / design.scale)[:m],
            effects=solution.delta[:m],
            log_ratios=samples.completed([x.clip(None, ratio.high) for x in scores], kept, ratio),
            reasons=reasons,
            reason_texts=list(screen.describe(encoding)),
            screened=True,
            subgroups=list(_subgroup_terms(ratio, p, q)),
            term_effects=list(zip(design.term_columns, solution.delta[m:].tolist(), strict=True)),
            held_out=held_out,
            influence=influence,
            std_errors=coefficient_std_errors(influence, design, solution.delta),
        )

    def _log_ratio(self, x: Floats) -> Floats:
        screen = self._ratio.design.screen
        reasons = screen.reasons(x)
        outliers = reasons != KEPT
        if outliers.mean() > MAX_UNCOVERED:
            commonest = list(screen.describe(self._encoding))[
                np.bincount(reasons[outliers]).argmax()
            ]
            warnings.warn(
                f"{outliers.mean():.0%} of the rows are outliers to the fitted data (most often: "
                f"{commonest}), and get a ratio of 0. Check that they have its units and levels.",
                OverlapWarning,
                stacklevel=4,
            )
        return np.where(outliers, -np.inf, self._ratio(x))

    def _score(self, p: Table, q: Table) -> float:
        p_scores, q_scores = self._log_ratio(p.values), self._log_ratio(q.values)
        i, j = np.isfinite(p_scores), np.isfinite(q_scores)
        if not (i.any() and j.any()):
            raise ValueError("every row of one sample in X is an outlier, so there is no score")
        mean = np.average(p_scores[i], weights=p.weights[i])
        return float(mean - softmax(q_scores[j], q.weights[j])[1])


def reading_of(weight_type: str) -> Reading:
    """Return how raw tables with weights of this type are read."""
    if weight_type not in WEIGHT_TYPES:
        raise ValueError(f"weight_type must be one of {WEIGHT_TYPES}, not {weight_type!r}")
    return Reading(counted=weight_type == "counts")


def fitted_copy(estimator: RobustDensityRatio, samples: Samples) -> tuple[RobustDensityRatio, Fit]:
    """Fit a copy of the estimator, and also return the fit, whose rows no model holds on to."""
    model: RobustDensityRatio = clone(estimator)
    fit = model._fit(samples)
    return model._finish(fit), fit


def _influence(
    tables: tuple[Table, Table], rows: tuple[Rows, Rows], q_scores: Floats, penalty: Penalty | None
) -> Influence:
    """Return the influence under the default ridge, or under the penalty if it is a weaker one."""
    p, q = tables
    numerator = WeightedRows.of(rows[0], p.weights, p)
    denominator = WeightedRows.of(rows[1], softmax(q_scores, q.weights)[0], q)
    penalty, default = penalty or SquaredL2(0.0), default_ridge(p, q)
    shrunk = type(penalty) is not SquaredL2 or penalty.lam > default.lam
    return Influence(numerator, denominator, default.lam if shrunk else penalty.lam, shrunk)


def _range(scores: list[Floats], n_rows: float) -> tuple[float, float]:
    """Return the range of the fitted log ratios, but none that so many rows could not show."""
    p, q = scores
    high = min(max(p.max(), q.max()), q.max() + np.log(n_rows))
    return float(min(p.min(), q.min())), float(high)


def _subgroup_terms(ratio: Ratio, p: Table, q: Table) -> Iterator[SubgroupTerms]:
    design = ratio.design
    coefficients = iter((ratio.delta / design.scale)[len(design.features.names) :].tolist())
    for subgroup in design.subgroups:
        rows = (int(subgroup.holds(design.screen, x.values).sum()) for x in (p, q))
        offset = next(coefficients)
        slopes = {
            design.encoding.columns[x.column].name: next(coefficients) for x in subgroup.slopes
        }
        yield SubgroupTerms(subgroup.name, next(rows), next(rows), offset, slopes)
