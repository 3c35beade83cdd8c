"""The estimator for users' own data: screen, trim, refit."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np

from ..core.sample import softmax
from ..data.arrays import Floats, Mask
from ..data.validation import check_nu
from ..errors import OverlapWarning
from ..penalties import Penalty
from ..problem import Problem
from ..solution import Solution
from ..solvers.automatic import solve
from .base import DensityRatioEstimator, Fit
from .encoding import Encoding
from .feature_maps import FeatureMap, moments
from .overlap import MAX_UNCOVERED
from .screening import ScoreScreen, Tails, column_fence, padded
from .selection import cross_validated_ridge, default_ridge, would_overfit
from .summary import SetAside

#: The first refit's direction is freer of outliers than the trimmed fit's, so it screens again.
REFITS = 2
#: If the columns' fences exclude more of a sample than this, what is left does not represent it.
MAX_FAR = 0.5


class RobustDensityRatio(DensityRatioEstimator):
    """A density ratio that resists outliers of any kind, in either sample.

    1. Rows with a far value in any column are set aside, and so is a detached cluster of up to
       a quarter of one sample.
    2. Problem (8) is solved on the rest, in standardised features.
    3. Rows whose log ratio is far from both samples' are set aside, and the ratio is refitted
       to all others with no trimming. This is done twice.

    The last fit is certified. As far as its penalty allows, its weights balance the features'
    means over the rows kept; `summary` shows how far that is. No result depends on the
    columns' units, unless a transformer of your own makes it so.

    Parameters
    ----------
    nu : float in (0, 1]
        The share of numerator rows kept in step 2.
    penalty : "auto", L1, SquaredL2, ElasticNet, GroupLasso or None
        On the standardised features. "auto" is a ridge of ``(1/n_p + 1/n_q)/2``; with under 20
        rows per feature, five-fold cross-validation may choose a stronger one for the last fit.
    features : {"linear", "quadratic", "rbf"} or scikit-learn transformer
        As in `TrimmedDensityRatio`, but "quadratic" has the linear terms first, and "rbf"
        measures distances in standardised columns.
    random_state : int, RandomState or None
        For the folds and the RBF centres.
    numerator_label : optional
        The label in `fit`'s y that marks the numerator. The default is the larger one.
    progress : bool
        Show a progress bar for each solve.

    Attributes
    ----------
    denominator_weights_ : ndarray of shape (n_q,)
        Weights of mean 1 that make the denominator resemble the numerator: 0 for outliers.
    numerator_outliers_, denominator_outliers_ : boolean ndarrays
        The rows set aside. `summary` says why.
    threshold_ : float
        The largest log ratio of a numerator row that was kept.
    solution_ : Solution
        The last fit, on the rows kept and in standardised features.
    penalty_ : Penalty or None
        The penalty of that fit.
    coef_, coef_names_, change_matrix_, numerator_log_ratios_, denominator_log_ratios_
        As in `TrimmedDensityRatio`.
    n_features_in_, feature_names_in_

    Warns
    -----
    OverlapWarning
        If over a quarter of the numerator lies where the denominator has no rows.
    """

    def __init__(
        self,
        nu: float = 0.9,
        penalty: Penalty | str | None = "auto",
        features: Any = "linear",
        random_state: Any = 0,
        *,
        numerator_label: Any = None,
        progress: bool = False,
    ) -> None:
        self.nu = nu
        self.penalty = penalty
        self.features = features
        self.random_state = random_state
        self.numerator_label = numerator_label
        self.progress = progress

    def _fit_encoded(self, encoding: Encoding, p: Floats, q: Floats, a: Floats, b: Floats) -> Self:
        super()._fit_encoded(encoding, p, q, a, b)
        if self._summary.overlap:
            warnings.warn(self._summary.overlap, OverlapWarning, stacklevel=3)
        return self

    def _fit(self, p: Floats, q: Floats, a: Floats, b: Floats, encoding: Encoding) -> Fit:
        names = encoding.names
        nu = check_nu(self.nu)
        if isinstance(self.penalty, str) and self.penalty != "auto":
            raise ValueError(f"penalty must be 'auto', None or a penalty, not {self.penalty!r}")
        (p_far, q_far), set_aside = self._screen_columns(p, q, names)
        f_p, f_q = self._fit_features(p[~p_far], q[~q_far], names)
        tails = Tails.of(f_p, f_q)
        self._screens = [screen := ScoreScreen.of_clusters(f_p, f_q, tails)]
        p_out, q_out = screen.excludes(f_p), screen.excludes(f_q)
        core = (f_p[~p_out], f_q[~q_out]) if p_out.any() or q_out.any() else (f_p, f_q)
        penalty = default_ridge(len(f_p), len(f_q)) if self.penalty == "auto" else self.penalty

        solution = self._solve(*core, nu, penalty)
        if not solution.delta.any():  # Trimming hides small shifts.
            solution = self._solve(*core, 1, penalty)
        held_out = None
        for refit in range(1, REFITS + 1):
            # A row stays out once it is out: a fit without it may no longer show what it was.
            self._screens.append(screen := ScoreScreen.of(*core, solution.delta, tails))
            p_out, q_out = p_out | screen.excludes(f_p), q_out | screen.excludes(f_q)
            kept = f_p[~p_out], f_q[~q_out]
            if refit == REFITS and self.penalty == "auto" and would_overfit(*kept):
                penalty, held_out = cross_validated_ridge(*kept, self.random_state)
            solution = self._solve(*kept, 1, penalty, solution.delta)

        set_aside.append(
            SetAside("log ratio far from the rest", int(p_out.sum()), int(q_out.sum()))
        )
        p_far[~p_far], q_far[~q_far] = p_out, q_out
        self.penalty_, self.solution_ = penalty, solution
        scores = self._log_ratio(p), self._log_ratio(q)
        return Fit(
            solution,
            delta=solution.delta / self._scale,
            effects=solution.delta,
            log_ratios=scores,
            outliers=(p_far, q_far),
            set_aside=set_aside,
            kept_scores=held_out or (scores[0][~p_far], scores[1][~q_far]),
        )

    def _screen_columns(
        self, p: Floats, q: Floats, names: list[str]
    ) -> tuple[tuple[Mask, Mask], list[SetAside]]:
        """Fence each column, and count each far row under the first column that shows it."""
        p_far, q_far = np.zeros(len(p), dtype=bool), np.zeros(len(q), dtype=bool)
        columns = list(zip(p.T.copy(), q.T.copy(), strict=True))
        self._fences = [column_fence(*map(np.sort, pair)) for pair in columns]
        reasons = [
            f"{name} outside [{fence.low:.4g}, {fence.high:.4g}]"
            for name, fence in zip(names, self._fences, strict=True)
        ]
        # Where the denominator is constant, any other value has an infinite ratio. A few such
        # rows are outliers; more are a lack of overlap, which is reported as that.
        constant = {j: padded(x[0], x[0]) for j, (_, x) in enumerate(columns) if not np.ptp(x)}
        unmatched = np.any([fence.excludes(p[:, j]) for j, fence in constant.items()], axis=0)
        if unmatched.mean() <= MAX_UNCOVERED:
            for j, fence in constant.items():
                self._fences[j], reasons[j] = fence, f"{names[j]} unseen in the denominator"
        set_aside = []
        for reason, fence, (p_column, q_column) in zip(reasons, self._fences, columns, strict=True):
            p_new, q_new = fence.excludes(p_column) & ~p_far, fence.excludes(q_column) & ~q_far
            set_aside.append(SetAside(reason, int(p_new.sum()), int(q_new.sum())))
            p_far, q_far = p_far | p_new, q_far | q_new
        for sample, far in (("numerator", p_far), ("denominator", q_far)):
            if far.mean() > MAX_FAR:
                worst = max(set_aside, key=lambda s: getattr(s, sample))
                raise ValueError(
                    f"{far.mean():.0%} of the {sample}'s rows have a far value in some column "
                    f"(most often {worst.reason}), too many to be outliers; transform "
                    "heavy-tailed columns first, with a logarithm or QuantileTransformer"
                )
        return (p_far, q_far), set_aside

    def _fit_features(self, p: Floats, q: Floats, names: list[str]) -> tuple[Floats, Floats]:
        self._feature_map = FeatureMap(self.features, p, q, names, True, self.random_state)
        f_p, f_q = self._feature_map(p), self._feature_map(q)
        self._centre, self._scale = moments(f_p, f_q)
        return self._standardised(f_p), self._standardised(f_q)

    def _standardised(self, features: Floats) -> Floats:
        centred = features - self._centre
        centred /= self._scale
        return centred

    def _solve(
        self, p: Floats, q: Floats, nu: float, penalty: Any, start: Floats | None = None
    ) -> Solution:
        problem = Problem(p, q, nu, penalty, feature_names=self._feature_map.names)
        return solve(problem, start=start, progress=self.progress)

    def _log_ratio(self, x: Floats) -> Floats:
        return self.solution_.log_ratio(self._standardised(self._feature_map(x)))

    def _score(self, p: Floats, q: Floats) -> float:
        p_scores, q_scores = (self._log_ratio(x)[~self._is_outlier(x)] for x in (p, q))
        if not (len(p_scores) and len(q_scores)):
            raise ValueError("every row of one sample in X is an outlier, so there is no score")
        return float(p_scores.mean() - softmax(q_scores, np.ones(len(q_scores)))[1])

    def _is_outlier(self, x: Floats) -> Mask:
        far = [fence.excludes(column) for fence, column in zip(self._fences, x.T, strict=True)]
        features = self._standardised(self._feature_map(x))
        return np.asarray(np.any(far + [s.excludes(features) for s in self._screens], axis=0))
