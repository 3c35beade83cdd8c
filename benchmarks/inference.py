"""What the answers cost, each as a ratio to a fit in the same run."""

from __future__ import annotations

import timeit
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import cvx_trimdre as dre
from cvx_trimdre.datasets import make_markov_networks, make_outlier_setting
from cvx_trimdre.tables.samples import Reading
from cvx_trimdre.weighting.robust import fit_robust
from cvx_trimdre.weighting.settings import RobustSettings


def inference() -> None:
    """Print the time of standard errors and of both comparisons, and the networks' memory."""
    for n in (1000, 100_000, 1_000_000):
        _standard_errors(f"{n:,} × 20", *make_outlier_setting(n, 20, share=0)[:2])
    p, q = map(pd.DataFrame, make_outlier_setting(100_000, 20, share=0)[:2])
    p["place"], q["place"] = map(
        pd.Categorical, np.random.default_rng(0).integers(1500, size=(2, len(p)))
    )
    _standard_errors("100,000 × 20 and 1,500 levels", p, q)

    p, q = make_outlier_setting(100_000, 20, share=0)[:2]
    seconds = _seconds(lambda: dre.compare_samples(p, q))
    print(
        f"compare_samples, 100,000 × 20: {seconds:.2f} s, {seconds / _fit_seconds(p, q):.1f} fits"
    )

    p, q, _ = make_markov_networks(2000, 100, edge_probabilities=(0.02, 0.005))
    seconds = _seconds(lambda: dre.compare_networks(p, q))
    tracemalloc.start()
    dre.compare_networks(p, q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"compare_networks, 2,000 × 100: {seconds:.2f} s, {seconds / _fit_seconds(p, q):.1f} "
        f"fits, {peak / 1e6:.0f} MB"
    )


def _standard_errors(size: str, p: Any, q: Any) -> None:
    (fit,) = fit_robust(Reading().pair(p, q), RobustSettings(features="linear"))
    seconds = _seconds(fit.std_errors)
    share = seconds / (_fit_seconds(p, q) - seconds)
    print(f"standard errors, {size}: {seconds:.3f} s, {share:.2f} of the rest of the fit")


def _fit_seconds(p: Any, q: Any) -> float:
    return _seconds(lambda: dre.RobustDensityRatio().fit_samples(p, q))


def _seconds(work: Callable[[], Any]) -> float:
    return float(np.median(timeit.repeat(work, number=1, repeat=3)))


if __name__ == "__main__":
    inference()
