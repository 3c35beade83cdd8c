"""Gaussian kernels as a scikit-learn transformer."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data.arrays import Floats, Rows
from ..data.foreign import refuse_lazy
from ..weighting.features.kernels import KernelOptions, gaussian_kernels
from .arguments import CHECKING


class RBFFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Gaussian kernels ``exp(−‖x − c‖² / (2·bandwidth²))``, centred on numerator rows c.

    ``features="rbf"`` means this transformer with its defaults.

    Parameters
    ----------
    max_centers : int
        Every numerator row is a centre up to this number, and a seeded subset beyond.
    bandwidth : float or None
        The default is the median distance between distinct centres.
    random_state : int, RandomState or None

    Attributes
    ----------
    centers_ : ndarray of shape (n_centers, d)
    bandwidth_ : float

    Raises
    ------
    ValueError, TypeError
        From `fit`, unless `max_centers` and any `bandwidth` are positive numbers.
    """

    def __init__(
        self, max_centers: int = 1000, bandwidth: float | None = None, random_state: Any = 0
    ) -> None:
        self.max_centers = max_centers
        self.bandwidth = bandwidth
        self.random_state = random_state

    def fit(self, X: Rows, y: Any = None) -> Self:
        """Choose the centres among the rows with the largest label in y, or among all rows."""
        refuse_lazy("X", X)
        refuse_lazy("y", y)
        with CHECKING:
            rows = validate_data(self, X, dtype=float)
        if y is not None:
            labels = np.asarray(y)
            rows = rows[labels == np.unique(labels)[-1]]
        options = KernelOptions(**self.get_params())
        self.centers_ = options.centers(rows)
        self.bandwidth_ = options.bandwidth_for(self.centers_)
        return self

    def transform(self, X: Rows) -> Floats:
        """Return the kernel of every row with every centre."""
        check_is_fitted(self)
        refuse_lazy("X", X)
        with CHECKING:
            rows = validate_data(self, X, dtype=float, reset=False)
        return gaussian_kernels(rows, self.centers_, self.bandwidth_)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return ``rbf0, rbf1, …``."""
        names = super().get_feature_names_out(input_features)  # It checks the input's names.
        return np.array([f"rbf{j}" for j in range(len(names))], dtype=object)

    @property
    def _n_features_out(self) -> int:
        return len(self.centers_)
