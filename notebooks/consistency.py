"""The estimation error in the settings of the paper's section 5."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cvx_trimdre import L1, TrimmedDensityRatio
from cvx_trimdre.datasets import Dataset


def median_error(estimator: Any, draw: Callable[..., Dataset], seeds: int = 9) -> float:
    """Return the median ‖δ̂ − δ*‖ over samples from ``draw(random_state=seed)``."""
    samples = (draw(random_state=seed) for seed in range(seeds))
    return float(
        np.median([np.linalg.norm(estimator.fit_samples(*s[:2]).coef_ - s.delta) for s in samples])
    )


def rate(n: int, d: int) -> float:
    """Return √(log d / n), the order of λ and of the error in Theorems 2 and 3."""
    return float(np.sqrt(np.log(d) / n))


def theorem_estimator(n: int, d: int, nu: float) -> TrimmedDensityRatio:
    """Return the estimator that the theorems are about: ℓ1 at that rate, inside a ball."""
    return TrimmedDensityRatio(nu, L1(rate(n, d), radius=10))
