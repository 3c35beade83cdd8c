"""Linear systems in the samples' weighted scatter, for Newton steps and for dual repair."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..data.arrays import Floats
from ..regularizer import BlockHessian
from .sample import Sample

#: Up to this many columns the matrix is formed. Beyond, nothing of size m × m exists.
DIRECT_COLUMNS = 1000
#: Up to this many, forming it is always the quicker way.
ALWAYS_DIRECT = 400
#: Relative to the diagonal: enough to make a singular matrix solvable, and no more.
JITTER = 1e-14
#: Where that is not enough for a Cholesky factor, it grows by this factor until it is.
JITTER_GROWTH = 30.0
MAX_CG_STEPS = 1000


def deviations(sample: Sample, weights: Floats, x: Floats) -> Floats:
    """Return ``F @ x`` less its weighted mean."""
    scores = sample.scores(x)
    scores -= weights @ scores / (weights.sum() or 1.0)
    return scores


def solve_scatter(
    terms: list[tuple[Sample, Floats]], extra: BlockHessian, rhs: Floats, rtol: float
) -> Floats:
    """Solve ``(Σ sample.scatter(weights) + extra) x = rhs``, to at least `rtol`."""
    m = len(rhs)
    if m > ALWAYS_DIRECT:
        # While the matrix is an option, iterate only for as long as forming it would take.
        budget = MAX_CG_STEPS if m > DIRECT_COLUMNS else m // 20
        x, converged = _conjugate_gradients(terms, extra, rhs, rtol, budget)
        if converged or m > DIRECT_COLUMNS:
            return x
    system = terms[0][0].scatter(terms[0][1])
    for sample, weights in terms[1:]:
        system += sample.scatter(weights)
    extra.add_to(system)
    unit = _equilibrate(system)
    try:
        return np.asarray(unit * np.linalg.solve(system, unit * rhs))
    except np.linalg.LinAlgError:
        return np.zeros(len(rhs))


def factorise(system: Floats) -> Callable[[Floats], Floats]:
    """Return a solver for a finite, positive semidefinite matrix, which is overwritten."""
    from scipy.linalg import solve_triangular

    unit, jitter = _equilibrate(system), JITTER
    while True:
        try:
            lower = np.linalg.cholesky(system)
            break
        except np.linalg.LinAlgError:  # Rounding has made it indefinite.
            jitter *= JITTER_GROWTH
            system.flat[:: len(system) + 1] = 1 + jitter

    def solve(rhs: Floats) -> Floats:
        half = solve_triangular(lower, unit * rhs, lower=True, check_finite=False)
        return np.asarray(unit * solve_triangular(lower.T, half, check_finite=False))

    return solve


def _equilibrate(system: Floats) -> Floats:
    """Scale a matrix in place to a diagonal just above 1, and return the scaling."""
    diagonal = system.diagonal()
    unit: Floats = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    system *= unit
    system *= unit[:, None]
    system.flat[:: len(system) + 1] = 1 + JITTER
    return unit


def _conjugate_gradients(
    terms: list[tuple[Sample, Floats]], extra: BlockHessian, rhs: Floats, rtol: float, budget: int
) -> tuple[Floats, bool]:
    from scipy.sparse.linalg import LinearOperator, cg

    terms = [_without_idle_rows(sample, weights) for sample, weights in terms if weights.any()]

    def times(x: Floats) -> Floats:
        total = extra.times(x)
        for sample, weights in terms:
            total += sample.total(weights * deviations(sample, weights, x))
        return total

    diagonal = extra.diagonal + sum(sample.total(w, np.square) for sample, w in terms)
    unit = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    scaled = LinearOperator((len(rhs),) * 2, lambda x: unit * times(unit * x), dtype=float)
    x, unfinished = cg(scaled, unit * rhs, rtol=rtol, maxiter=budget)
    return unit * x, not unfinished


def _without_idle_rows(sample: Sample, weights: Floats) -> tuple[Sample, Floats]:
    """Drop the rows of weight 0, if they are so many that this speeds up repeated products."""
    rows = np.flatnonzero(weights)
    if 2 * len(rows) < len(weights):
        return sample.select(rows), weights[rows]
    return sample, weights
