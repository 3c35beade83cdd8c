"""Gaussian kernels as features."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ...data.arrays import Floats, Rows
from ...data.foreign import refuse_lazy
from ...data.memory import require_memory
from ...data.validation import check_count, check_number


class RBFFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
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
        rows = validate_data(self, X, dtype=float)
        if y is not None:
            labels = np.asarray(y)
            rows = rows[labels == np.unique(labels)[-1]]
        if len(rows) > check_count("max_centers", self.max_centers):
            random = check_random_state(self.random_state)
            rows = rows[np.sort(random.choice(len(rows), self.max_centers, replace=False))]
        self.centers_ = rows.copy()
        if self.bandwidth is None:
            distances = pdist(rows)
            self.bandwidth_ = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        else:
            self.bandwidth_ = check_number("bandwidth", self.bandwidth, positive=True)
        return self

    def transform(self, X: Rows) -> Floats:
        """Return the kernel of every row with every centre."""
        check_is_fitted(self)
        refuse_lazy("X", X)
        rows = validate_data(self, X, dtype=float, reset=False)
        n, m = len(rows), len(self.centers_)
        require_memory(n * m, f"Computing {m:,} kernels of {n:,} rows", "use fewer of either")
        origin = np.median(self.centers_, axis=0)  # Distances lose their digits far from 0.
        scaled = ((x - origin) / self.bandwidth_ for x in (rows, self.centers_))
        return np.asarray(rbf_kernel(*scaled, gamma=0.5))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return ``rbf0, rbf1, …``."""
        check_is_fitted(self)
        return np.array([f"rbf{j}" for j in range(len(self.centers_))], dtype=object)
