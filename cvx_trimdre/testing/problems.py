"""The problems on which `assert_solves` tries a solver, from easy to nasty."""

from __future__ import annotations

import numpy as np

from ..data.arrays import Floats
from ..penalties import L1, SquaredL2
from ..problem import Problem


def standard_problems() -> dict[str, Problem]:
    """Return small problems by name, the same on every call.

    All are bounded, have dense rows of equal weight, and have the paper's penalties: none, `L1`
    or `SquaredL2`. The first few each add one thing, so that a slip shows by itself.

    Returns
    -------
    dict of str to Problem
    """
    p, q = _shifted(0, 200, 260, 4)
    ridge, lasso = SquaredL2(0.1), L1(0.1)
    outlying = p.copy()
    outlying[:10, 0] += 10
    far = p.copy()
    far[:5, 0] = 1e4  # exp overflows here unless the largest score is taken out first.
    units = np.array([100, 0.01, 1, 10])
    return {
        "untrimmed": Problem(p, q, 1),
        "trimmed": Problem(p, q, 0.8),
        "ridge": Problem(p, q, 0.8, ridge),
        "lasso": Problem(p, q, 0.8, lasso),
        "outliers": Problem(outlying, q, 0.9, ridge),
        "fractional row": Problem(*_shifted(1, 25, 60, 2), 0.82, ridge),
        "half trimmed": Problem(*_shifted(2, 150, 150, 2, shift=1.5), 0.5, ridge),
        "optimum at zero": Problem(*_shifted(3, 150, 150, 3, shift=0), 0.8, lasso),
        "tied rows": Problem(np.sign(p), np.sign(q), 0.9, ridge),
        "repeated column": Problem(p[:, [0, 1, 2, 0]], q[:, [0, 1, 2, 0]], 0.9, lasso),
        "sparse": Problem(*_shifted(4, 150, 150, 30), 0.9, lasso),
        "more columns than rows": Problem(*_shifted(5, 20, 25, 40), 0.9, SquaredL2(0.5)),
        "large offset": Problem(p + 1e4, q + 1e4, 0.9, ridge),
        "mixed units": Problem(p * units, q * units, 0.9, ridge),
        "far outliers": Problem(far, q, 0.9, ridge),
    }


def telling_problem() -> Problem:
    """Return an easy problem whose optimum is far from 0 under every slip that trims more.

    On most problems such a slip gives δ = 0, just as a solver does that never moves.
    """
    return Problem(*_shifted(6, 45, 60, 2, shift=2), 0.7, SquaredL2(0.5))


def _shifted(seed: int, n_p: int, n_q: int, m: int, shift: float = 0.8) -> tuple[Floats, Floats]:
    """Return Gaussian samples whose means differ in the first two columns."""
    random = np.random.default_rng(seed)
    p, q = random.standard_normal((n_p, m)), random.standard_normal((n_q, m))
    p[:, :2] += shift
    return p, q
