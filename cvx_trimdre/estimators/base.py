"""What both estimators share: scikit-learn's interface, and the fitted attributes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from ..core.sample import softmax
from ..data.arrays import Floats, Mask, Rows
from ..data.frames import as_pandas, row_labels
from ..data.validation import check_table
from ..data.weights import WeightPair, check_weights, normalised, split_pair
from ..solution import Solution
from .encoding import Encoding
from .feature_maps import FeatureMap
from .overlap import overlap_message, separating_columns
from .summary import Coefficient, SetAside, Summary, balance


@dataclass(frozen=True)
class Fit:
    """What an estimator's own method found. Each pair is (numerator, denominator)."""

    solution: Solution
    #: The coefficients of `FeatureMap`'s output, and each times its feature's deviation.
    delta: Floats
    effects: Floats
    log_ratios: tuple[Floats, Floats]
    outliers: tuple[Mask, Mask]
    set_aside: list[SetAside]
    #: The log ratios by which to judge the overlap.
    kept_scores: tuple[Floats, Floats]


class DensityRatioEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """The interface of `TrimmedDensityRatio` and `RobustDensityRatio`."""

    numerator_label: Any
    _feature_map: FeatureMap

    @abstractmethod
    def _fit(self, p: Floats, q: Floats, a: Floats, b: Floats, encoding: Encoding) -> Fit:
        """Fit encoded samples with row weights a and b, and set `_feature_map`."""

    @abstractmethod
    def _log_ratio(self, x: Floats) -> Floats:
        """Return the log ratio of encoded rows."""

    @abstractmethod
    def _score(self, p: Floats, q: Floats) -> float:
        """Return the held-out score of encoded samples."""

    def fit(self, X: Rows, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the ratio from the stacked rows of both samples.

        Parameters
        ----------
        X : array-like or data frame of shape (n, d)
        y : array-like of shape (n,)
            Two labels. The larger marks the numerator, unless `numerator_label` is set, as it
            must be for text.
        sample_weight : array-like of shape (n,), optional
        """
        table = _stacked(X)
        encoding = Encoding.of({"X": table})
        x = encoding.encode("X", table)
        is_numerator = self._is_numerator(y, len(x))
        weights = check_weights("X", sample_weight, len(x), row_labels(table))
        a = check_weights("the numerator", weights[is_numerator], is_numerator.sum(), None)
        b = check_weights("the denominator", weights[~is_numerator], len(x) - len(a), None)
        return self._fit_encoded(encoding, x[is_numerator], x[~is_numerator], a, b)

    def fit_samples(
        self, numerator: Rows, denominator: Rows, sample_weight: WeightPair | None = None
    ) -> Self:
        """Fit the ratio of the numerator's density to the denominator's.

        Parameters
        ----------
        numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
            Frames are matched by column name, and their category and boolean columns are
            encoded. A one-dimensional array is n rows of one column.
        sample_weight : pair of array-likes, optional
        """
        samples = {"numerator": numerator, "denominator": denominator}
        samples = {name: _sample(name, rows) for name, rows in samples.items()}
        encoding = Encoding.of(samples)
        p, q = (encoding.encode(*item) for item in samples.items())
        a, b = (
            check_weights(f"the {name}", weights, len(rows), row_labels(rows))
            for (name, rows), weights in zip(
                samples.items(), split_pair(sample_weight), strict=True
            )
        )
        return self._fit_encoded(encoding, p, q, a, b)

    def predict(self, X: Rows) -> Floats:
        """Return the density ratio at each row."""
        with np.errstate(over="ignore"):
            return np.exp(self.score_samples(X))

    def score_samples(self, X: Rows) -> Floats:
        """Return the log of the density ratio at each row."""
        return self._log_ratio(self._encoded(X))

    def score(self, X: Rows, y: Any) -> float:
        """Return the mean log ratio of held-out numerator rows, outliers aside. Higher is better.

        The ratio is normalised on the held-out denominator rows, so a constant ratio scores 0.
        Scores at different `nu` are not comparable.
        """
        x = self._encoded(X)
        is_numerator = self._is_numerator(y, len(x))
        return self._score(x[is_numerator], x[~is_numerator])

    def summary(self) -> Summary:
        """Return the coefficients, rows set aside, effective sample size and balance."""
        check_is_fitted(self)
        return self._summary

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _encoded(self, X: Rows) -> Floats:
        check_is_fitted(self)
        X = as_pandas("X", X)
        if not isinstance(X, pd.DataFrame) and np.ndim(X) == 1 and self.n_features_in_ == 1:
            X = _sample("X", X)
        table = _stacked(X)
        if not isinstance(X, pd.DataFrame) and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return self._encoding.encode("X", table)

    def _is_numerator(self, y: Any, n: int) -> Mask:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if np.asarray(y).shape[1:2] > (1,):
            raise ValueError("y must hold a label per row; for two samples, call fit_samples")
        labels = column_or_1d(y, warn=True)
        if len(labels) != n:
            raise ValueError(
                f"X has {n} rows and y has {len(labels)}; for two samples, call fit_samples"
            )
        if pd.isna(labels).any():
            raise ValueError(f"y has NaN at row {pd.isna(labels).argmax()}")
        classes = pd.unique(labels).tolist()
        if len(classes) == 1:
            raise ValueError(
                "y has only one class, so a sample is missing; in cross-validation, pass "
                "cv=StratifiedKFold(shuffle=True, random_state=0) to keep both in every fold"
            )
        if len(classes) > 2:
            raise ValueError(
                "Only binary classification is supported: y must have one label for each of "
                f"the two samples, but it is {type_of_target(labels)} with {len(classes)} values"
            )
        chosen = self.numerator_label
        if chosen is None and not any(isinstance(label, str | bytes) for label in classes):
            chosen = max(classes)
        if chosen not in classes:
            raise ValueError(
                f"set numerator_label to the one of {classes} that marks the numerator"
            )
        return np.asarray(labels == chosen)

    def _fit_encoded(self, encoding: Encoding, p: Floats, q: Floats, a: Floats, b: Floats) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # If this fit fails, no part of an earlier one may remain.
        fit = self._fit(p, q, a, b, encoding)
        self._encoding, self.n_features_in_ = encoding, encoding.width
        if encoding.columns is not None:
            self.feature_names_in_ = np.fromiter(encoding.columns, dtype=object)
        features = self._feature_map
        self.solution_, self.threshold_ = fit.solution, fit.solution.threshold
        self.coef_ = features.in_input_units(fit.delta)
        self.coef_names_ = np.array(features.names, dtype=object)
        if features.kind == "quadratic":
            self.change_matrix_ = features.change_matrix(self.coef_)
        self.numerator_log_ratios_, self.denominator_log_ratios_ = fit.log_ratios
        self.numerator_outliers_, self.denominator_outliers_ = fit.outliers
        kept = ~self.denominator_outliers_ & (b > 0)
        self.denominator_weights_ = np.zeros(len(q))
        self.denominator_weights_[kept] = (
            len(q) * softmax(self.denominator_log_ratios_[kept], normalised(b[kept]))[0]
        )
        self._summary = self._summarise(
            fit, p[~self.numerator_outliers_], q[~self.denominator_outliers_]
        )
        return self

    def _summarise(self, fit: Fit, p: Floats, q: Floats) -> Summary:
        features, weights = self._feature_map, self.denominator_weights_
        means = tuple(balance(features.inputs, p, q, weights[~self.denominator_outliers_]))
        effects = dict(zip(features.names, np.abs(fit.effects).tolist(), strict=True))
        if features.kind in ("rbf", "transformer"):  # Their names would not help a user.
            effects = {b.name: abs(b.before) for b in means}
        separating = separating_columns(p, q, self._encoding.sources)
        effective_rows = float(weights.sum() ** 2 / (weights @ weights))
        return Summary(
            overlap=overlap_message(separating, fit.kept_scores, effective_rows, effects),
            numerator_rows=len(self.numerator_outliers_),
            denominator_rows=len(weights),
            effective_sample_size=effective_rows,
            coefficients=tuple(
                map(Coefficient, features.names, self.coef_.tolist(), fit.effects.tolist())
            ),
            set_aside=tuple(s for s in fit.set_aside if s.numerator or s.denominator),
            balance=means,
            objective=fit.solution.objective,
            gap=fit.solution.gap,
        )


def _sample(name: str, rows: Rows) -> Any:
    rows = as_pandas(name, rows)
    if isinstance(rows, pd.Series):
        return rows.to_frame("x0" if rows.name is None else rows.name)
    if sparse.issparse(rows):
        raise TypeError(f"{name} is sparse; pass {name}.toarray(), or use Problem and solve")
    if isinstance(rows, pd.DataFrame) and not rows.empty:
        return rows
    return check_table(name, rows)


def _stacked(X: Rows) -> Any:
    X = as_pandas("X", X)
    if isinstance(X, pd.DataFrame) or np.ma.is_masked(X):
        return _sample("X", X)
    # scikit-learn's checks require its own wording for most faults, but ours name a NaN's cell.
    return check_array(X, ensure_all_finite=False, input_name="X")
