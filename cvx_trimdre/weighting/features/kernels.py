"""Gaussian kernels as features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data.arrays import Floats, Rows
from ...data.memory import require_memory
from ...data.validation import check_count, check_number
from .base import FeatureMap, Inputs


@dataclass(frozen=True)
class KernelOptions:
    """The parameters of `RBFFeatures`."""

    max_centers: int = 1000
    bandwidth: float | None = None
    random_state: int | None = 0

    def centers(self, rows: Floats) -> Floats:
        """Return a copy of the rows, or of a random subset."""
        from sklearn.utils import check_random_state

        if len(rows) <= check_count("max_centers", self.max_centers):
            return rows.copy()
        random = check_random_state(self.random_state)
        chosen = random.choice(len(rows), self.max_centers, replace=False)
        return np.asarray(rows[np.sort(chosen)])

    def bandwidth_for(self, centers: Floats) -> float:
        """Return the bandwidth that was given, or the median distance between distinct centres."""
        from scipy.spatial.distance import pdist

        if self.bandwidth is not None:
            return check_number("bandwidth", self.bandwidth, positive=True)
        distances = pdist(centers)
        return float(np.median(distances[distances > 0])) if distances.any() else 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernels(FeatureMap):
    """``exp(−‖x − c‖² / (2·bandwidth²))`` for some numerator rows c."""

    centers: Floats
    bandwidth: float

    @classmethod
    def learn(cls, inputs: Inputs) -> Self:
        options = inputs.option
        if not isinstance(options, KernelOptions):
            options = KernelOptions(random_state=inputs.random_state)
        centers = options.centers(inputs.numerator)
        if inputs.units is not None:
            centers = (centers - inputs.units[0]) / inputs.units[1]
        bandwidth = options.bandwidth_for(centers)
        return cls(inputs.names, inputs.units, centers=centers, bandwidth=bandwidth)

    @classmethod
    def width(cls, n_inputs: int, n_numerator: int) -> int:
        return min(n_numerator, KernelOptions.max_centers)

    def __call__(self, x: Rows) -> Floats:
        return gaussian_kernels(self.standardised(x), self.centers, self.bandwidth)

    @property
    def names(self) -> list[str]:
        return [f"rbf{j}" for j in range(len(self.centers))]


def gaussian_kernels(rows: Floats, centers: Floats, bandwidth: float) -> Floats:
    n, m = len(rows), len(centers)
    require_memory(n * m, f"Computing {m:,} kernels of {n:,} rows", "use fewer of either")
    origin = np.median(centers, axis=0)  # Distances lose their digits far from 0.
    x, c = (rows - origin) / bandwidth, (centers - origin) / bandwidth
    exponents = x @ c.T
    exponents -= np.vecdot(x, x)[:, None] / 2
    exponents -= np.vecdot(c, c) / 2
    return np.exp(exponents.clip(None, 0, out=exponents), out=exponents)
