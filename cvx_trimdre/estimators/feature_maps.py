"""The feature maps f(x) that the estimators offer."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data.arrays import Floats, Rows
from ..data.memory import require_memory
from ..data.quadratic import QuadraticFeatures
from ..data.validation import check_count, check_number, check_table

KINDS = ("linear", "quadratic", "rbf")
#: Rows that are centred at a time, which keeps them in the processor's cache.
BLOCK_ROWS = 4096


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
        rows = validate_data(self, X, dtype=float, reset=False)
        _require_room(len(rows), len(self.centers_))
        origin = np.median(self.centers_, axis=0)  # Distances lose their digits far from 0.
        scaled = ((x - origin) / self.bandwidth_ for x in (rows, self.centers_))
        return np.asarray(rbf_kernel(*scaled, gamma=0.5))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return ``rbf0, rbf1, …``."""
        check_is_fitted(self)
        return np.array([f"rbf{j}" for j in range(len(self.centers_))], dtype=object)


class FeatureMap:
    """An estimator's `features`, fitted to the encoded rows p and q.

    With `standard`, the built-in maps work on ``(x − centre) / scale``, so that units play no
    part, and "quadratic" has the linear terms too. A transformer always gets x as it is.
    """

    def __init__(
        self,
        features: Any,
        p: Floats,
        q: Floats,
        names: list[str],
        standard: bool = False,
        random_state: Any = 0,
    ) -> None:
        is_transformer = hasattr(features, "fit") and hasattr(features, "transform")
        if not is_transformer and not (isinstance(features, str) and features in KINDS):
            raise ValueError(
                f"features must be one of {KINDS} or a scikit-learn transformer, not {features!r}"
            )
        self.kind = "transformer" if is_transformer else features
        self.inputs, self.names = names, names
        self.standard = standard and self.kind in ("quadratic", "rbf")
        if self.standard:
            self.centre, self.scale = moments(p, q)
        if self.kind == "quadratic":
            pairs = zip(*np.triu_indices(len(names)), strict=True)
            self.names = names * self.standard + [f"{names[i]}*{names[j]}" for i, j in pairs]
        elif self.kind != "linear":
            self.transformer = (
                clone(features) if is_transformer else RBFFeatures(random_state=random_state)
            )
            labels = np.repeat([1, 0], [len(p), len(q)])
            self.transformer.fit(self._frame(np.vstack([p, q])), labels)
            self.names = [f"f{j}" for j in range(self(p[:1]).shape[1])]
            if hasattr(self.transformer, "get_feature_names_out"):
                with suppress(AttributeError):  # A pipeline has it only if each step does.
                    self.names = list(map(str, self.transformer.get_feature_names_out()))

    def __call__(self, x: Floats) -> Rows:
        """Return f(x): an array, except for the paper's products, which stay implicit."""
        if self.kind == "linear":
            return x
        if self.kind == "quadratic":
            if not self.standard:
                return QuadraticFeatures(x)
            _require_room(len(x), len(self.names))
            z = (x - self.centre) / self.scale
            return np.hstack([z, QuadraticFeatures(z).block()])
        features: Any = self.transformer.transform(self._frame(x))
        if sparse.issparse(features):
            _require_room(*features.shape)
            features = features.toarray()
        return check_table("the output of features", features).astype(float, copy=False)

    def in_input_units(self, delta: Floats) -> Floats:
        """Expand a polynomial in standardised columns into one in the columns as given."""
        if self.kind != "quadratic" or not self.standard:
            return delta
        d = len(self.inputs)
        i, j = np.triu_indices(d)
        upper = np.zeros((d, d))
        upper[i, j] = delta[d:] / (self.scale[i] * self.scale[j])
        return np.concatenate(
            [delta[:d] / self.scale - (upper + upper.T) @ self.centre, upper[i, j]]
        )

    def change_matrix(self, coef: Floats) -> Floats:
        """Return the symmetric Δ of the quadratic coefficients, in the paper's sign."""
        d = len(self.inputs)
        i, j = np.triu_indices(d)
        matrix = np.zeros((d, d))
        matrix[i, j] = matrix[j, i] = 0.0 - coef[-len(i) :]
        return matrix

    def _frame(self, x: Floats) -> Any:
        z = (x - self.centre) / self.scale if self.standard else x
        return pd.DataFrame(z, columns=self.inputs, copy=False)


def moments(p: Floats, q: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation, both samples counting equally.

    A column that is constant up to rounding gets an infinite deviation, which scales it to 0.
    """
    origin = q[0]
    means, squares = np.zeros((2, p.shape[1]))
    for sample in (p, q):
        for start in range(0, len(sample), BLOCK_ROWS):
            block = sample[start : start + BLOCK_ROWS] - origin
            means += block.sum(axis=0) / (2 * len(sample))
            squares += np.einsum("ij,ij->j", block, block) / (2 * len(sample))
    deviations = np.sqrt(np.maximum(squares - means**2, 0))
    return origin + means, np.where(deviations > 1e-14 * np.abs(origin), deviations, np.inf)


def _require_room(n: int, m: int) -> None:
    require_memory(3 * n * m, f"Computing {m:,} features of {n:,} rows", "use fewer of either")
