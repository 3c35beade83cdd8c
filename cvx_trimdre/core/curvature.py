"""Linear systems in the samples' weighted scatter, for Newton steps and for dual repair."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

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
#: Weights within this factor of each other give scatters within it, so either serves Newton's step.
SIMILAR = 1.5


def deviations(sample: Sample, weights: Floats, x: Floats) -> Floats:
    """Return ``F @ x`` less its weighted mean."""
    scores = sample.scores(x)
    scores -= weights @ scores / (weights.sum() or 1.0)
    return scores


@dataclass(frozen=True)
class Scatter:
    """A sample's scatter under some weights. Each form of it is computed once, if it is needed."""

    sample: Sample
    weights: Floats

    def updated(self, sample: Sample, weights: Floats) -> Scatter:
        """Return the scatter under other weights, or this one if it is much the same."""
        is_similar = (
            sample is self.sample
            and (weights <= SIMILAR * self.weights).all()
            and (self.weights <= SIMILAR * weights).all()
        )
        return self if is_similar else Scatter(sample, weights)

    @cached_property
    def matrix(self) -> Floats:
        """This stays on the rows' device."""
        return self.sample.rows.resident_scatter(self.weights)

    @cached_property
    def squares(self) -> Floats:
        """Each column's weighted sum of squares, which is about the diagonal."""
        sample, weights = self._without_idle_rows
        return sample.total(weights, np.square)

    def times(self, x: Floats) -> Floats:
        sample, weights = self._without_idle_rows
        return sample.total(weights * deviations(sample, weights, x))

    @cached_property
    def _without_idle_rows(self) -> tuple[Sample, Floats]:
        """Drop the rows of weight 0, if they are so many that this speeds up repeated products."""
        rows = (self.weights != 0).nonzero()[0]
        if 2 * len(rows) < len(self.weights):
            return self.sample.select(rows), self.weights[rows]
        return self.sample, self.weights


@dataclass(frozen=True)
class _Formed:
    """A scatter on a GPU, which forms it in the time of a few products with the rows."""

    matrix: Floats

    @property
    def squares(self) -> Floats:
        return np.asarray(self.matrix.diagonal())

    def times(self, x: Floats) -> Floats:
        return np.asarray(self.matrix @ x)


def solve_scatter(
    terms: Sequence[Scatter], extra: BlockHessian, rhs: Floats, rtol: float
) -> Floats:
    """Solve ``(Σ terms + extra) x = rhs``, to at least `rtol`."""
    m = len(rhs)
    if m > ALWAYS_DIRECT:
        # While the matrix is an option, iterate only for as long as forming it would take.
        budget = MAX_CG_STEPS if m > DIRECT_COLUMNS else m // 20
        x, converged = _conjugate_gradients(terms, extra, rhs, rtol, budget)
        if converged or m > DIRECT_COLUMNS:
            return x
    system = np.zeros((m, m))
    for term in terms:
        system += np.asarray(term.matrix)
    extra.add_to(system)
    unit = _equilibrate(system)
    try:
        return np.asarray(unit * np.linalg.solve(system, unit * rhs))
    except np.linalg.LinAlgError:
        return np.zeros(len(rhs))


def factorise(system: Floats) -> Callable[[Floats], Floats]:
    """Return a solver for a finite, positive semidefinite matrix, which is overwritten."""
    from scipy.linalg.blas import dtrsv

    unit, jitter = _equilibrate(system), JITTER
    while True:
        try:
            upper = np.linalg.cholesky(system).T
            break
        except np.linalg.LinAlgError:  # Rounding has made it indefinite.
            jitter *= JITTER_GROWTH
            system.flat[:: len(system) + 1] = 1 + jitter

    def solve(rhs: Floats) -> Floats:
        half = dtrsv(upper, unit * rhs, trans=1)
        return np.asarray(unit * dtrsv(upper, half))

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
    terms: Sequence[Scatter], extra: BlockHessian, rhs: Floats, rtol: float, budget: int
) -> tuple[Floats, bool]:
    from scipy.sparse.linalg import LinearOperator, cg

    parts: Sequence[Scatter | _Formed]
    if terms[0].sample.is_on_device and len(rhs) <= DIRECT_COLUMNS:
        parts = [_Formed(reduce(add, (term.matrix for term in terms)))]
    else:
        parts = [term for term in terms if term.weights.any()]

    def times(x: Floats) -> Floats:
        total = extra.times(x)
        for part in parts:
            total += part.times(x)
        return total

    diagonal = extra.diagonal + sum(part.squares for part in parts)
    unit = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    scaled = LinearOperator((len(rhs),) * 2, lambda x: unit * times(unit * x), dtype=float)
    x, unfinished = cg(scaled, unit * rhs, rtol=rtol, maxiter=budget)
    return unit * x, not unfinished
