"""A small neural network as the log ratio, on a curved ratio with outliers."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import norm

Floats = NDArray[np.float64]

#: The standard deviations of the numerator's two modes, at ±1, and of the denominator.
NARROW, WIDE = 0.6, 1.3
OUTLIER_SHARE, OUTLIER_PLACE = 0.05, 3.5


def draw(seed: int, n: int = 2000) -> tuple[torch.Tensor, torch.Tensor]:
    """Return both samples as single columns. The numerator's first rows are its outliers."""
    random = np.random.default_rng(seed)
    p, q = random.normal(random.choice([-1, 1], n), NARROW), random.normal(0, WIDE, n)
    outliers = round(OUTLIER_SHARE * n)
    p[:outliers] = random.normal(OUTLIER_PLACE, 0.15, outliers)
    return torch.tensor(p[:, None]).float(), torch.tensor(q[:, None]).float()


def true_ratio(x: torch.Tensor) -> Floats:
    """Return the ratio of the densities without the outliers."""
    values = x.numpy()[:, 0]
    modes = norm.pdf(values, -1, NARROW) + norm.pdf(values, 1, NARROW)
    return modes / 2 / norm.pdf(values, 0, WIDE)


@torch.no_grad()
def fitted_ratio(network: torch.nn.Module, x: torch.Tensor, q: torch.Tensor) -> Floats:
    """Return a network's ratio at x, scaled to a mean of 1 on the denominator."""
    return (network(x).exp() / network(q).exp().mean()).numpy()[:, 0]
