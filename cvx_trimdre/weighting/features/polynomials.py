"""Linear and quadratic features."""

from __future__ import annotations

import numpy as np

from ...data.arrays import Floats, Indices, Rows
from ...data.matrices.quadratic import QuadraticFeatures
from .base import FeatureMap, require_room_for_features


class Linear(FeatureMap):
    """The inputs themselves."""

    degree = 1

    def __call__(self, x: Rows) -> Rows:
        return x

    @property
    def names(self) -> list[str]:
        return list(self.inputs)

    def origins(self) -> Indices:
        return np.tile(np.arange(len(self.inputs)), (2, 1))


class Products(FeatureMap):
    """The paper's products x_i·x_j, i ≤ j, which stay implicit."""

    degree = 2

    def __call__(self, x: Rows) -> Rows:
        return QuadraticFeatures(x)

    @property
    def names(self) -> list[str]:
        pairs = zip(*np.triu_indices(len(self.inputs)), strict=True)
        return [f"{self.inputs[i]}*{self.inputs[j]}" for i, j in pairs]

    def origins(self) -> Indices:
        return np.array(np.triu_indices(len(self.inputs)))

    def change_matrix(self, coef: Floats) -> Floats:
        """Return the symmetric Δ of the products' coefficients, in the paper's sign."""
        d = len(self.inputs)
        i, j = np.triu_indices(d)
        matrix = np.zeros((d, d))
        matrix[i, j] = matrix[j, i] = 0.0 - coef[-len(i) :]
        return matrix


class Quadratic(Products):
    """The standardised inputs, and then their products."""

    @classmethod
    def width(cls, n_inputs: int, n_numerator: int) -> int:
        return n_inputs * (n_inputs + 3) // 2

    def __call__(self, x: Rows) -> Rows:
        require_room_for_features(len(x), self.width(len(self.inputs), len(x)))
        z = self.standardised(x)
        return np.hstack([z, *(z[:, [j]] * z[:, j:] for j in range(z.shape[1]))])

    @property
    def names(self) -> list[str]:
        return [*self.inputs, *super().names]

    def origins(self) -> Indices:
        return np.hstack([Linear(self.inputs).origins(), super().origins()])

    def in_input_units(self, delta: Floats) -> Floats:
        """Expand the polynomial in standardised columns into one in the columns as given."""
        d = len(self.inputs)
        centre, scale = self.units or (np.zeros(d), np.ones(d))
        i, j = np.triu_indices(d)
        upper = np.zeros((d, d))
        upper[i, j] = delta[d:] / (scale[i] * scale[j])
        return np.concatenate([delta[:d] / scale - (upper + upper.T) @ centre, upper[i, j]])
