"""Simulated tables of any size, on which the estimators and commands are timed."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit


def tables(rows: int, columns: int, levels: int, bent: bool = True) -> list[pd.DataFrame]:
    """Return two samples of about so many rows: numbers, a third of them skewed, and a category.

    The log ratio is linear in three columns. If `bent`, it also has a step and a product.
    """
    random = np.random.default_rng(0)
    z = random.normal(size=(2 * rows, columns))
    log_odds = 0.3 * z[:, 1] - 0.3 * z[:, 2] + 0.2 * (np.exp(z[:, 0] / 2) - 1)
    if bent:
        log_odds += 0.6 * np.sign(z[:, 1] - 0.5) + 0.5 * z[:, 1] * z[:, 2] + 0.2
    z[:, ::3] = np.exp(z[:, ::3] / 2)
    table = pd.DataFrame(z.round(4)).add_prefix("x")
    in_numerator = random.random(len(z)) < expit(log_odds)
    names = [f"place {i}" for i in range(levels)]
    return [
        own.assign(place=pd.Categorical.from_codes(random.permutation(len(own)) % levels, names))
        for own in (table[in_numerator], table[~in_numerator])
    ]


def outcome(table: pd.DataFrame) -> np.ndarray:
    noise = np.random.default_rng(len(table)).normal(size=len(table))
    return (table.x0 + table.x1.abs() + table.x1 * table.x2).to_numpy() + noise
