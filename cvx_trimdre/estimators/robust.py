"""The estimator for users' own data: screen the rows, and balance the rest."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np

from ..core.sample import softmax
from ..data.arrays import Mask, Rows
from ..errors import OverlapWarning
from ..penalties import Penalty
from ..tables.samples import Samples
from ..tables.table import Table
from ..weighting.model import FittedModel
from ..weighting.plan import Plan
from ..weighting.prediction import predict
from ..weighting.settings import RobustSettings
from .base import DensityRatioEstimator


class RobustDensityRatio(DensityRatioEstimator):
    """A density ratio for raw tables, which resists outliers in either sample.

    1. Far values that both samples have are a subgroup, with terms of its own. Only what the
       other sample lacks is set aside. Problem (8) supplies the first fit that this is judged by.
    2. The steps, bends and products in which the samples differ beyond chance become terms.
    3. The rows kept are fitted twice, with no trimming, and each fit is certified. One gives the
       weights. The other is shrunk as far as held-out rows call for, and predicts.

    The weights balance every column's mean over the rows kept, and every term's, unless that would
    cost half their effective size; `summary` shows what is left. A missing cell never costs a row.
    No result depends on the columns' units, unless a transformer of your own makes it so.

    Parameters
    ----------
    nu : float in (0, 1]
        The share of the numerator that the first fit keeps.
    penalty : "auto", L1, SquaredL2, ElasticNet, GroupLasso or None
        On the standardised features. "auto" chooses a ridge for each of the two fits. Under any
        other there is one fit, and `predict` is proportional to the weights.
    features : {"auto", "linear", "quadratic", "rbf"} or scikit-learn transformer
        "auto" is the linear features and the terms. The others have no terms, and are as in
        `TrimmedDensityRatio`, but "quadratic" has the linear features first, and "rbf" measures
        distances in standardised columns.
    random_state : int, RandomState or None
        For the RBF centres.
    max_weight : float, optional
        A cap on the ratio, over 1. The means balance as without it, or `fit` raises ValueError.
        The weights leave out terms that cannot be balanced under it, and `misfit` then says so.
    plan : Plan, optional
        Decisions about codes, blanks and terms. What it leaves open is decided from the data.
    weight_type : {"design", "counts"}
        What `sample_weight` means. The scale of design weights never matters, and a sample has
        Kish's effective size. Counts are whole numbers of repeated rows.
    numerator_label : optional
        The label in `fit`'s y that marks the numerator. The default is the larger one.
    progress : bool
        Show a progress bar for the last solve.

    Attributes
    ----------
    denominator_weights_ : ndarray of shape (n_q,)
        Weights that make the denominator resemble the numerator, with mean 1, and 0 for outliers.
        They include `sample_weight`.
    numerator_outliers_, denominator_outliers_ : boolean ndarrays
        The rows set aside. `summary` says why.
    numerator_log_ratios_, denominator_log_ratios_ : ndarrays
        `log_ratios` of the fitted rows.
    threshold_ : float
        The largest log ratio of a numerator row that was kept.
    solution_ : Solution
        The weights' fit, on the rows kept, in standardised features, subgroups and terms. Under a
        cap it is that of the rows below the cap. If the weights are relaxed, its numerator is one
        row, their target, and its terms are scaled down.
    plan_ : Plan
        The complete plan, with the evidence for each decision.
    penalty_ : Penalty or None
        The penalty of that fit.
    coef_, coef_names_, change_matrix_
        As in `TrimmedDensityRatio`, for the rows in no subgroup, and before the predicted ratio is
        shrunk. If there are terms, `coef_` is the least-squares line through the log ratio, over
        the numerator's rows.
    coef_std_errors_ : ndarray of shape (m,)
        The standard errors of `coef_`. All are NaN if a penalty of your own shrinks the fit enough
        to void them, if the samples barely overlap or one has under ten effective rows, or past
        3,000 features. One is NaN if the data leave it to the penalty, as for a constant column.
    n_features_in_, feature_names_in_, record_

    Warns
    -----
    OverlapWarning
        If over a quarter of the numerator lies where the denominator has no rows, or if over a
        quarter of the rows to be predicted are outliers or out of the fitted range.
    """

    def __init__(
        self,
        nu: float = 0.9,
        penalty: Penalty | str | None = "auto",
        features: Any = "auto",
        random_state: Any = 0,
        *,
        max_weight: float | None = None,
        plan: Plan | None = None,
        weight_type: str = "design",
        numerator_label: Any = None,
        progress: bool = False,
    ) -> None:
        self.nu = nu
        self.penalty = penalty
        self.features = features
        self.random_state = random_state
        self.max_weight = max_weight
        self.plan = plan
        self.weight_type = weight_type
        self.numerator_label = numerator_label
        self.progress = progress

    def is_outlier(self, X: Rows) -> Mask:
        """Return which rows the fit sets aside, whether it has seen them or not.

        A value that is detached from all fitted ones is an outlier, as is a new level, unless many
        are rare. `predict` is 0 for these rows, and `score_samples` is −inf.
        """
        x = self._encoded(X)
        return predict(self.record_, x).outliers

    def settings(self) -> RobustSettings:
        parameters = self._parameters_for(RobustSettings)
        parameters["progress"] = bool(self.progress)  # A model file holds only true or false.
        return RobustSettings(**parameters)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, samples: Samples) -> Self:
        self._adopt(FittedModel.robust(self.settings(), samples))
        if overlap := self.record_.summary.overlap:
            warnings.warn(overlap, OverlapWarning, stacklevel=3)
        return self

    def _adopt(self, record: FittedModel) -> Self:
        self.penalty_, self.plan_ = record.penalty, record.plan
        errors = [coefficient.std_error for coefficient in record.summary.coefficients]
        self.coef_std_errors_ = np.array(errors, dtype=float)
        return super()._adopt(record)

    def _score(self, p: Table, q: Table) -> float:
        p_scores, q_scores = self._log_ratio(p.values), self._log_ratio(q.values)
        i, j = np.isfinite(p_scores), np.isfinite(q_scores)
        if not (i.any() and j.any()):
            raise ValueError("every row of one sample in X is an outlier, so there is no score")
        mean = np.average(p_scores[i], weights=p.weights[i])
        return float(mean - softmax(q_scores[j], q.weights[j])[1])
