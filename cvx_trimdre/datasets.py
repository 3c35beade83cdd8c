"""Samples from the settings of the paper's sections 5 and 6.1, with their true parameters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .data.arrays import Floats, Mask
from .data.validation import check_count, check_number

#: The precision matrices of the authors' demo are ``DIAGONAL·I + EDGE·adjacency``.
DIAGONAL, EDGE = 2.0, 0.45
#: Graphs are drawn again until both precision matrices have no eigenvalue below this.
LEAST_EIGENVALUE, MAX_DRAWS = 0.05, 100

__all__ = ["make_markov_networks", "make_outlier_setting", "make_truncation_setting"]


class Dataset(NamedTuple):
    """Two samples, the true δ of linear features, and the numerator rows that should be trimmed."""

    numerator: Floats
    denominator: Floats
    delta: Floats
    outliers: Mask


class Networks(NamedTuple):
    """Samples of two Gaussian Markov networks, and the difference Θ_p − Θ_q of their precisions."""

    numerator: Floats
    denominator: Floats
    change: Floats


def make_outlier_setting(
    n: int = 1000,
    d: int = 5,
    *,
    shift: float = 1.0,
    share: float = 0.1,
    distance: float = 8.0,
    random_state: int | None = 0,
) -> Dataset:
    """Section 5.2: N(δ, I) over N(0, I), with outliers put into the numerator.

    Parameters
    ----------
    n, d : int
        The shape of each sample.
    shift : float
        The length of δ, which is spread evenly over the first four columns.
    share : float
        The share of numerator rows that are outliers. They come first.
    distance : float
        How many standard deviations further along δ they lie. Negative values give outliers of
        low ratio, which trimming misses.
    random_state : int or None

    Returns
    -------
    Dataset
        `numerator`, `denominator`, the true `delta`, and which rows are `outliers`.

    Raises
    ------
    ValueError, TypeError
        If a size or a share is out of its range, or is no number.
    """
    random, shape = np.random.default_rng(random_state), (check_count("n", n), check_count("d", d))
    direction = (np.arange(d) < 4) / np.sqrt(min(d, 4))
    outliers = np.arange(n) < round(check_number("share", share, at_most=1) * n)
    p, q = random.standard_normal(shape), random.standard_normal(shape)
    p += shift * direction
    p[outliers] += distance * direction
    return Dataset(p, q, shift * direction, outliers)


def make_truncation_setting(
    n: int = 1000, d: int = 5, *, nu: float = 0.9, random_state: int | None = 0
) -> Dataset:
    """Section 5.3: independent rows, of which a volatile part has a very large ratio.

    The denominator is N(0, I), cut off above x₁ = 2. With probability `nu` a numerator row is
    N(e₁, I) cut off at the same place, so that the ratio there is proportional to exp(x₁).
    Otherwise it comes from a second mode around x₁ = 4, beyond the cut.

    Parameters
    ----------
    n, d, random_state
        As in `make_outlier_setting`.
    nu : float

    Returns
    -------
    Dataset

    Raises
    ------
    ValueError, TypeError
        If a size or a share is out of its range, or is no number.
    """
    from scipy.stats import truncnorm

    random, shape = np.random.default_rng(random_state), (check_count("n", n), check_count("d", d))
    p, q = random.standard_normal(shape), random.standard_normal(shape)
    volatile = random.random(n) >= check_number("nu", nu, positive=True, at_most=1)
    q[:, 0] = truncnorm.ppf(random.random(n), -np.inf, 2)
    healthy = truncnorm.ppf(random.random(n), -np.inf, 1, loc=1)
    p[:, 0] = np.where(volatile, truncnorm.ppf(random.random(n), -4, np.inf, 4, 0.5), healthy)
    return Dataset(p, q, np.eye(1, d)[0], volatile)


def make_markov_networks(
    n: int = 500,
    d: int = 20,
    *,
    edge_probabilities: tuple[float, float] = (0.1, 0.02),
    random_state: int | None = 0,
) -> Networks:
    """Section 6.1: two Gaussian Markov networks with precision ``2·I + 0.45·adjacency``.

    There is no outlier; the paper appends the row [10, …, 10] to the numerator.

    Parameters
    ----------
    n, d, random_state
        As in `make_outlier_setting`.
    edge_probabilities : pair of floats
        For the numerator's graph and the denominator's. The sparser is a subgraph of the other.

    Returns
    -------
    Networks
        `numerator`, `denominator`, and the `change` between their precision matrices.

    Raises
    ------
    ValueError
        If graphs so dense give no valid precision matrix.
    """
    random, shape = np.random.default_rng(random_state), (check_count("n", n), check_count("d", d))
    chances = [check_number("edge_probabilities", x, at_most=1) for x in edge_probabilities]
    for _ in range(MAX_DRAWS):
        draws = random.random((d, d))
        graphs = [np.triu(draws < chance, 1) for chance in chances]
        precisions = [DIAGONAL * np.eye(d) + EDGE * (graph + graph.T) for graph in graphs]
        if min(np.linalg.eigvalsh(theta)[0] for theta in precisions) > LEAST_EIGENVALUE:
            roots = [np.linalg.inv(np.linalg.cholesky(theta)) for theta in precisions]
            p, q = (random.standard_normal(shape) @ root for root in roots)
            return Networks(p, q, precisions[0] - precisions[1])
    raise ValueError(
        f"graphs this dense on {d} variables give no valid precision matrix; "
        "lower edge_probabilities to about 3/d"
    )
