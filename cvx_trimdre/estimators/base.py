"""What both estimators share: scikit-learn's interface, and the fitted attributes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import fields, replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_is_fitted

from ..data.arrays import Floats, Rows
from ..data.frames import as_pandas
from ..data.weights import WeightPair, normalised
from ..model_file.envelope import write_model_file
from ..model_file.saving import describe_model
from ..penalties import Penalty, SquaredL2
from ..tables.encoding import Encoding
from ..tables.samples import Reading, Samples, as_stacked, as_table
from ..tables.table import Table
from ..weighting.diagnostics.summarise import summarise
from ..weighting.diagnostics.summary import Summary
from ..weighting.features.maps import FeatureMap
from ..weighting.fit import Fit

#: What scikit-learn puts before the name of a parameter of the penalty.
NESTED = "penalty__"


class DensityRatioEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """The interface of `TrimmedDensityRatio` and `RobustDensityRatio`."""

    numerator_label: Any
    penalty: Any

    @abstractmethod
    def _reading(self) -> Reading:
        """Say how tables and weights are to be read."""

    @abstractmethod
    def _fit(self, samples: Samples) -> Fit:
        """Fit encoded samples."""

    @abstractmethod
    def _log_ratio(self, x: Floats) -> Floats:
        """Return the log ratio of encoded rows."""

    @abstractmethod
    def _score(self, p: Table, q: Table) -> float:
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
            As in `fit_samples`.
        """
        self._forget()
        samples = self._reading().stacked(X, y, sample_weight, self.numerator_label)
        return self._finish(self._fit(samples))

    def fit_samples(
        self, numerator: Rows, denominator: Rows, sample_weight: WeightPair | None = None
    ) -> Self:
        """Fit the ratio of the numerator's density to the denominator's.

        Parameters
        ----------
        numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
            Frames (pandas, Polars or Arrow) are matched by column name. Their text and category
            columns are one-hot encoded, and dates count days. A one-dimensional array is n rows
            of one column.
        sample_weight : pair of array-likes of shapes (n_p,) and (n_q,), optional
            Either may be None. A row of weight 0 has no part in the fit.
        """
        self._forget()
        samples = self._reading().pair(numerator, denominator, sample_weight)
        return self._finish(self._fit(samples))

    def predict(self, X: Rows) -> Floats:
        """Return the density ratio at each row. Columns that the fit did not have are ignored."""
        with np.errstate(over="ignore"):
            return np.exp(self.score_samples(X))

    def score_samples(self, X: Rows) -> Floats:
        """Return the log of the density ratio at each row."""
        return self._log_ratio(self._encoded(X))

    def score(self, X: Rows, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log ratio of held-out numerator rows, outliers aside. Higher is better.

        The ratio is normalised on the held-out denominator rows, so a constant ratio scores 0.
        Scores at different `nu` are not comparable.
        """
        table, reading = self._table(X), self._reading()
        samples = reading.stacked(table, y, sample_weight, self.numerator_label, self._encoding)
        return self._score(*samples.tables())

    def summary(self) -> Summary:
        """Return the coefficients, subgroups, rows set aside, effective size and balance."""
        check_is_fitted(self)
        return self._summary

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model as JSON, whole or not at all, for `load` to read.

        The file holds what predictions and `summary` need, and no figure for each row. RBF centres
        are rows of your data, though, and are in it.

        Raises
        ------
        ValueError
            If the model has a transformer, a penalty or constraints of your own, which are code.
        """
        check_is_fitted(self)
        write_model_file(path, describe_model(self))

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``penalty__lam`` and the like replace the penalty with a changed copy."""
        super().set_params(**{k: v for k, v in params.items() if not k.startswith(NESTED)})
        if changes := {
            k.removeprefix(NESTED): v for k, v in params.items() if k.startswith(NESTED)
        }:
            penalty = SquaredL2(0.0) if self.penalty == "auto" else self.penalty
            if unknown := set(changes) - set(_parameters(penalty)):
                raise ValueError(f"penalty={self.penalty!r} has no parameter {unknown.pop()!r}")
            only_lam = set(changes) == {"lam"}
            self.penalty = penalty.with_lam(**changes) if only_lam else replace(penalty, **changes)
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and if `deep`, those of the features and the penalty too."""
        nested = _parameters(self.penalty) if deep else {}
        return {**super().get_params(deep), **{NESTED + k: v for k, v in nested.items()}}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _table(self, X: Rows) -> Any:
        check_is_fitted(self)
        X = as_pandas("X", X)
        if self.n_features_in_ == 1 and not isinstance(X, pd.DataFrame) and np.ndim(X) == 1:
            X = as_table(
                "X", X.rename(self._encoding.columns[0].label) if isinstance(X, pd.Series) else X
            )
        table = as_stacked(X)
        if not isinstance(table, pd.DataFrame) and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table

    def _encoded(self, X: Rows) -> Floats:
        table = self._table(X)
        return self._reading().encode(self._encoding, "X", table)

    def _forget(self) -> None:
        """If a fit fails, no part of an earlier one may remain."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _describe(self, encoding: Encoding, features: FeatureMap, summary: Summary) -> None:
        """Set the attributes that a loaded model has too."""
        self._encoding, self._summary = encoding, summary
        self.n_features_in_ = len(encoding.columns)
        if encoding.named:
            self.feature_names_in_ = np.fromiter((c.label for c in encoding.columns), dtype=object)
        self.coef_ = np.array([coefficient.value for coefficient in summary.coefficients])
        self.coef_names_ = np.array(features.names, dtype=object)
        if features.kind == "quadratic":
            self.change_matrix_ = features.change_matrix(self.coef_)

    def _finish(self, fit: Fit) -> Self:
        weights = fit.denominator_weights()
        self._describe(fit.samples.encoding, fit.features, summarise(fit, weights))
        self._row_shares = [normalised(w) for w in fit.samples.weights]
        self.solution_, self.denominator_weights_ = fit.solution, weights
        self.numerator_log_ratios_, self.denominator_log_ratios_ = fit.log_ratios
        self.numerator_outliers_, self.denominator_outliers_ = fit.outliers
        self.threshold_ = min(fit.solution.threshold, float(self.numerator_log_ratios_.max()))
        return self


def _parameters(penalty: object) -> dict[str, Any]:
    if not isinstance(penalty, Penalty):
        return {}
    return {field.name: getattr(penalty, field.name) for field in fields(penalty) if field.init}
