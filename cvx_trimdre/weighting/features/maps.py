"""The feature maps f(x) that the estimators offer."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from ...data.arrays import Floats, Indices, Rows
from ...data.matrices.quadratic import QuadraticFeatures
from ...data.memory import require_memory
from ...data.validation import check_table
from .rbf import RBFFeatures

KINDS = ("linear", "quadratic", "rbf")


def feature_kind(features: Any) -> str:
    """Return one of KINDS, or "transformer"."""
    if hasattr(features, "fit") and hasattr(features, "transform"):
        return "transformer"
    if isinstance(features, str) and features in KINDS:
        return features
    raise ValueError(
        f"features must be one of {KINDS} or a scikit-learn transformer, not {features!r}"
    )


@dataclass(frozen=True)
class FeatureMap:
    """An estimator's `features`, fitted to one-hot encoded rows.

    With `units`, a centre and a scale, it works on standardised columns, and "quadratic" has the
    linear terms too.
    """

    kind: str
    inputs: list[str]
    names: list[str]
    units: tuple[Floats, Floats] | None = None
    transformer: Any = None

    @classmethod
    def fit(
        cls,
        features: Any,
        samples: Sequence[Rows],
        inputs: list[str],
        units: tuple[Floats, Floats] | None = None,
        random_state: Any = 0,
    ) -> tuple[FeatureMap, Rows, Rows]:
        """Return the map, and both samples' features.

        A transformer's come from `fit_transform`, as in a pipeline. One that learns from the
        labels cross-fits there, so that no row's features depend on its own label.
        """
        kind, (p, q) = feature_kind(features), samples
        fitted = cls(kind, inputs, inputs, units)
        if kind == "quadratic":
            pairs = zip(*np.triu_indices(len(inputs)), strict=True)
            products = [f"{inputs[i]}*{inputs[j]}" for i, j in pairs]
            fitted = replace(fitted, names=products if units is None else inputs + products)
        if kind in ("linear", "quadratic"):
            return fitted, fitted(p), fitted(q)
        transformer = RBFFeatures(random_state=random_state) if kind == "rbf" else clone(features)
        labels = np.repeat([1, 0], [len(p), len(q)])
        stacked = fitted._frame(np.vstack([p, q]))
        output = _checked(make_pipeline(transformer).fit_transform(stacked, labels), len(labels))
        names = [f"f{j}" for j in range(output.shape[1])]
        with suppress(AttributeError):  # A pipeline has this method only if each step does.
            names = list(map(str, transformer.get_feature_names_out()))
        fitted = replace(fitted, names=names, transformer=transformer)
        return fitted, output[: len(p)], output[len(p) :]

    def __call__(self, x: Rows) -> Rows:
        """Return f(x). The paper's products stay implicit, and linear features may be sparse."""
        if self.kind == "linear":
            return x
        if self.kind != "quadratic":
            return _checked(self.transformer.transform(self._frame(x)), len(x))
        if self.units is None:
            return QuadraticFeatures(x)
        _require_room(len(x), len(self.names))
        z = self._standardised(x)
        return np.hstack([z, *(z[:, [j]] * z[:, j:] for j in range(z.shape[1]))])

    def in_input_units(self, delta: Floats) -> Floats:
        """Expand a polynomial in standardised columns into one in the columns as given."""
        if self.kind != "quadratic" or self.units is None:
            return delta
        (centre, scale), d = self.units, len(self.inputs)
        i, j = np.triu_indices(d)
        upper = np.zeros((d, d))
        upper[i, j] = delta[d:] / (scale[i] * scale[j])
        return np.concatenate([delta[:d] / scale - (upper + upper.T) @ centre, upper[i, j]])

    def origins(self) -> Indices | None:
        """Return the two inputs behind each feature, or None if features mix them all."""
        if self.transformer is not None:
            return None
        plain = np.tile(np.arange(len(self.inputs)), (2, 1))
        if self.kind == "linear":
            return plain
        products = np.array(np.triu_indices(len(self.inputs)))
        return products if self.units is None else np.hstack([plain, products])

    def change_matrix(self, coef: Floats) -> Floats:
        """Return the symmetric Δ of the quadratic coefficients, in the paper's sign."""
        d = len(self.inputs)
        i, j = np.triu_indices(d)
        matrix = np.zeros((d, d))
        matrix[i, j] = matrix[j, i] = 0.0 - coef[-len(i) :]
        return matrix

    def _standardised(self, x: Floats) -> Floats:
        return x if self.units is None else (x - self.units[0]) / self.units[1]

    def _frame(self, x: Floats) -> Any:
        """Return a copy, which a transformer may overwrite."""
        return pd.DataFrame(self._standardised(x), columns=self.inputs, copy=True)


def _checked(output: Any, n: int) -> Floats:
    if sparse.issparse(output):
        _require_room(*output.shape)
        output = output.toarray()
    features = np.require(check_table("the output of features", output), float, "W")
    if len(features) != n:
        raise ValueError(f"features turned {n} rows into {len(features)}")
    return features


def _require_room(n: int, m: int) -> None:
    require_memory(3 * n * m, f"Computing {m:,} features of {n:,} rows", "use fewer of either")
