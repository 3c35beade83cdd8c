"""Linear systems in the samples' weighted scatter, for Newton steps and for dual repair."""

from __future__ import annotations

import numpy as np

from ..data.arrays import Floats
from ..data.matrices import Matrix
from ..regularizer import BlockHessian

#: Up to this many columns the matrix is formed. Beyond, nothing of size m × m exists.
DIRECT_COLUMNS = 1000
#: Up to this many, forming it is always the quicker way.
ALWAYS_DIRECT = 250
#: Relative to the diagonal: enough to make a singular matrix solvable, and no more.
JITTER = 1e-14
MAX_CG_STEPS = 1000


def deviations(matrix: Matrix, weights: Floats, x: Floats) -> Floats:
    """Return ``F @ x`` less its weighted mean."""
    scores = matrix.times(x)
    scores -= weights @ scores / (weights.sum() or 1.0)
    return scores


def solve_scatter(
    terms: list[tuple[Matrix, Floats]], extra: BlockHessian, rhs: Floats, rtol: float
) -> Floats:
    """Solve ``(Σ matrix.scatter(weights) + extra) x = rhs``, to at least `rtol`."""
    m = len(rhs)
    if m > ALWAYS_DIRECT:
        # While the matrix is an option, iterate only for as long as forming it would take.
        budget = MAX_CG_STEPS if m > DIRECT_COLUMNS else m // 10
        x, converged = _conjugate_gradients(terms, extra, rhs, rtol, budget)
        if converged or m > DIRECT_COLUMNS:
            return x
    system = terms[0][0].scatter(terms[0][1])
    for matrix, weights in terms[1:]:
        system += matrix.scatter(weights)
    extra.add_to(system)
    diagonal = system.diagonal()
    unit = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    system *= unit
    system *= unit[:, None]
    system.flat[:: len(rhs) + 1] = 1 + JITTER
    try:
        return np.asarray(unit * np.linalg.solve(system, unit * rhs))
    except np.linalg.LinAlgError:
        return np.zeros(len(rhs))


def _conjugate_gradients(
    terms: list[tuple[Matrix, Floats]], extra: BlockHessian, rhs: Floats, rtol: float, budget: int
) -> tuple[Floats, bool]:
    from scipy.sparse.linalg import LinearOperator, cg

    terms = [matrix.weighted_rows(weights) for matrix, weights in terms if weights.any()]

    def times(x: Floats) -> Floats:
        total = extra.times(x)
        for matrix, weights in terms:
            total += matrix.transposed_times(weights * deviations(matrix, weights, x))
        return total

    diagonal = extra.diagonal + sum(f.transposed_times(w, np.square) for f, w in terms)
    unit = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    scaled = LinearOperator((len(rhs),) * 2, lambda x: unit * times(unit * x), dtype=float)
    x, unfinished = cg(scaled, unit * rhs, rtol=rtol, maxiter=budget)
    return unit * x, not unfinished
