"""What both estimators share: scikit-learn's interface, and the fitted attributes."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_is_fitted

from ..data.arrays import Floats, Rows
from ..data.frames import as_pandas
from ..data.weights import WeightPair
from ..errors import OverlapWarning
from ..model_file.saving import is_code, model_file
from ..penalties import Penalty, SquaredL2
from ..reporting.files import write_files
from ..tables.samples import Samples, as_table
from ..tables.table import Table
from ..weighting.diagnostics.summary import Summary
from ..weighting.features.kernels import KernelOptions
from ..weighting.model import FittedModel
from ..weighting.prediction import Prediction, predict
from ..weighting.settings import RobustSettings, TrimmedSettings
from .arguments import as_stacked, numerator_rows
from .rbf import RBFFeatures

#: What scikit-learn puts before the name of a parameter of the penalty.
NESTED = "penalty__"


class DensityRatioEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """The interface of `TrimmedDensityRatio` and `RobustDensityRatio`."""

    numerator_label: Any
    penalty: Any
    features: Any

    #: The record of the fit, from which the other fitted attributes are copied.
    record_: FittedModel

    @abstractmethod
    def settings(self) -> RobustSettings | TrimmedSettings:
        """Return the parameters as a frozen record."""

    @abstractmethod
    def _fit(self, samples: Samples) -> Self:
        """Fit encoded samples."""

    @abstractmethod
    def _score(self, p: Table, q: Table) -> float:
        """Return the held-out score of encoded samples."""

    @classmethod
    def from_record(cls, record: FittedModel) -> Self:
        """Return the fitted estimator whose `record_` this is."""
        parameters = dict(vars(record.settings))
        if isinstance(features := record.settings.features, KernelOptions):
            parameters["features"] = RBFFeatures(**vars(features))
        return cls(**parameters)._adopt(record)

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

        Returns
        -------
        self
        """
        self._forget()
        table = as_stacked(X)
        is_numerator = numerator_rows(y, len(table), self.numerator_label)
        return self._fit(self.settings().reading.stacked(table, is_numerator, sample_weight))

    def fit_samples(
        self, numerator: Rows, denominator: Rows, sample_weight: WeightPair | None = None
    ) -> Self:
        """Fit the ratio of the numerator's density to the denominator's.

        Parameters
        ----------
        numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
            Frames (pandas, Polars or Arrow) are matched by column name. Their text and category
            columns are one-hot encoded, and dates count days. A one-dimensional array is n rows
            of one column. For `RobustDensityRatio` the numerator may be `Margins`.
        sample_weight : pair of array-likes of shapes (n_p,) and (n_q,), optional
            Either may be None. A row of weight 0 has no part in the fit.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If a column cannot be used, rows hold totals, or a parameter is out of its range. The
            message names them. `fit` raises the same errors.
        UnboundedProblemError, ConvergenceError, ProblemTooLargeError
            As `solve` does.
        """
        self._forget()
        return self._fit(self.settings().reading.pair(numerator, denominator, sample_weight))

    def predict(self, X: Rows) -> Floats:
        """Return the density ratio at each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n, d)
            Columns that the fit did not have are ignored.

        Returns
        -------
        ndarray of shape (n,)

        Raises
        ------
        ValueError
            If X lacks a fitted column, or a cell cannot be read as that column's were.
        """
        with np.errstate(over="ignore"):
            return np.exp(self.score_samples(X))

    def score_samples(self, X: Rows) -> Floats:
        """Return the log of `predict`, with the same argument and errors."""
        return self._log_ratio(self._encoded(X))

    def log_ratios(self, X: Rows) -> Floats:
        """Return a finite log ratio for every row, which serves as a score of its novelty.

        It is `score_samples`, except for `RobustDensityRatio`'s outliers. Those like the
        denominator's own score below all other rows, and any others above them.
        """
        return self._prediction(self._encoded(X)).log_ratios

    def score(self, X: Rows, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log ratio of held-out numerator rows, outliers aside. Higher is better.

        The ratio is normalised on the held-out denominator rows, so a constant ratio scores 0.
        Scores at different `nu` are not comparable. The arguments are those of `fit`.
        """
        table, reading = self._table(X), self.settings().reading
        is_numerator = numerator_rows(y, len(table), self.numerator_label)
        samples = reading.stacked(table, is_numerator, sample_weight, self.record_.encoding)
        return self._score(*samples.tables())

    def summary(self) -> Summary:
        """Return the `Summary`: coefficients, rows set aside, effective size and balance."""
        check_is_fitted(self)
        return self.record_.summary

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
        if not type(self).__module__.startswith(f"{__package__}."):
            raise is_code(f"the subclass {type(self).__name__}", "fit one of our own estimators")
        write_files({Path(path): [model_file(self.record_)]})

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``penalty__lam`` and the like replace the penalty with a changed copy."""
        super().set_params(**{k: v for k, v in params.items() if not k.startswith(NESTED)})
        changes = {k.removeprefix(NESTED): v for k, v in params.items() if k.startswith(NESTED)}
        if changes:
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
            label = self.record_.encoding.columns[0].label
            X = as_table("X", X.rename(label) if isinstance(X, pd.Series) else X)
        table = as_stacked(X)
        if not isinstance(table, pd.DataFrame) and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table

    def _encoded(self, X: Rows) -> Floats:
        table = self._table(X)
        return self.record_.encode("X", table)

    def _prediction(self, x: Floats) -> Prediction:
        prediction = predict(self.record_, x)
        if prediction.doubt:
            warnings.warn(f"{prediction.doubt}.", OverlapWarning, stacklevel=4)
        return prediction

    def _log_ratio(self, x: Floats) -> Floats:
        log_ratios, outliers, _ = self._prediction(x)
        return np.where(outliers, -np.inf, log_ratios)

    def _parameters_for(self, settings: type[RobustSettings | TrimmedSettings]) -> dict[str, Any]:
        """Return the parameters as the settings take them."""
        parameters = {x.name: getattr(self, x.name) for x in fields(settings)}
        if type(self.features) is RBFFeatures:
            parameters["features"] = KernelOptions(**self.features.get_params())
        return parameters

    def _forget(self) -> None:
        """If a fit fails, no part of an earlier one may remain."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _adopt(self, record: FittedModel) -> Self:
        """Set the fitted attributes."""
        self.record_, columns = record, record.encoding.columns
        self.n_features_in_ = len(columns)
        if record.encoding.named:
            self.feature_names_in_ = np.fromiter((c.label for c in columns), dtype=object)
        self.coef_ = record.ratio.coef
        self.coef_names_ = np.array(record.ratio.features.names, dtype=object)
        self.solution_, self.threshold_ = record.solution, record.threshold
        if (change_matrix := record.change_matrix) is not None:
            self.change_matrix_ = change_matrix
        if (rows := record.rows) is not None:
            self.denominator_weights_ = rows.denominator_weights
            self.numerator_log_ratios_, self.denominator_log_ratios_ = rows.log_ratios
            self.numerator_outliers_, self.denominator_outliers_ = rows.outliers
        return self


def _parameters(penalty: object) -> dict[str, Any]:
    if not isinstance(penalty, Penalty):
        return {}
    return {field.name: getattr(penalty, field.name) for field in fields(penalty) if field.init}
