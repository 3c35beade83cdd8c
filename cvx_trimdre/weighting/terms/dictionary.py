"""Every column's basis functions, and a quick guess at the products that deserve a close look.

A candidate's squared score is (Σ residual·t)² / Σ curvature·t². Sums at the knots give it for all
functions at once, and two matrix products for all pairs of coarse ones. Both are rough: they do
not allow for what the model already explains of a candidate.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import chain, product
from typing import TypeAlias

import numpy as np

from ...data.arrays import Floats, Indices
from ...data.memory import require_memory
from ...data.rounding import SINGLE_EPSILON, TINY
from ...data.threads import map_threads
from ...data.weights import normalised
from ...tables.encoding import Encoding
from ..footprint import COPIES
from ..thresholds import MAX_PAIRED, TIE
from .basis import ColumnBasis
from .term import BasisFunction

#: A basis function, as its column's place in the dictionary and its row there.
Factor: TypeAlias = tuple[int, int]
#: A product of basis functions of different columns, in order.
Factors: TypeAlias = tuple[Factor, ...]

MAX_FACTORS = 3
#: Fewer rows than this take one cut in each of these strides, all of which keep the quartiles.
#: Finer ones would differ by a row or two, which would then decide between them.
ROWS_FOR_CUTS, STRIDES = 1000, (1, 2, 5, 10)
#: The shapes resemble each other, so that by chance they gain as much as about this many would.
DISTINCT_SHAPES = 3
#: How many candidates of each origin get a close look in one round.
SINGLES, PRODUCTS, NEIGHBOURS = 40, 12, 6


class Dictionary:
    """The basis functions of some encoded rows, which have these weights."""

    @classmethod
    def of(cls, encoding: Encoding, x: Floats, weights: Floats, seam: int) -> Dictionary:
        """Take two samples' rows, of which the second starts at the `seam`."""
        stride = next((k for k in STRIDES if weights.sum() * k >= ROWS_FOR_CUTS), STRIDES[-1])

        def basis_of(j: int) -> ColumnBasis | None:
            return ColumnBasis.of(encoding, j, x[:, j], weights, seam, stride)

        def place(basis: ColumnBasis) -> tuple[float, str]:
            """The first of equal candidates wins, so the table's order must not decide."""
            mean = float(basis.places[:seam] @ weights[:seam])
            return round(mean, 3), encoding.columns[basis.column].name

        found = map_threads(basis_of, range(x.shape[1]), x.size)
        return cls(encoding, sorted(filter(None, found), key=place), weights)

    def __init__(self, encoding: Encoding, columns: Sequence[ColumnBasis], weights: Floats) -> None:
        self.encoding, self.columns, self.weights = encoding, columns, weights
        self._interpolations = [basis.interpolation().T for basis in self.columns]
        self._masses = [normalised(matrix @ weights) for matrix in self._interpolations]
        self._centred = [
            basis.heights - (basis.heights @ masses)[:, None]
            for basis, masses in zip(self.columns, self._masses, strict=True)
        ]
        self._values: dict[Factor, Floats] = {}
        # If there are too many, each column's first is the last to go.
        coarse = ((i, j, row) for j, x in enumerate(self.columns) for i, row in enumerate(x.coarse))
        self._coarse = sorted((j, row) for _, j, row in sorted(coarse)[:MAX_PAIRED])

    def of_rows(self, rows: slice) -> Dictionary:
        """Return the same functions on some of the rows, for the columns that have values there."""
        parts = (
            replace(x, places=x.places[rows], fractions=x.fractions[rows]) for x in self.columns
        )
        columns = [x for x in parts if x.places.min() < len(x.knots)]
        return Dictionary(self.encoding, columns, self.weights[rows])

    def log_count(self, candidate: Factors) -> float:
        """Return the log of about how many distinct candidates are as simple as this one."""
        columns = math.comb(len(self.columns), len(candidate))
        shapes = (self.columns[j].count_like(row) * DISTINCT_SHAPES for j, row in candidate)
        return math.log(columns * math.prod(shapes))

    def values(self, candidate: Factors) -> Floats:
        """Return a candidate's value in each row, and NaN where one of its columns is missing."""
        for j, row in candidate:
            if (j, row) not in self._values:
                basis = self.columns[j]
                self._values[j, row] = basis.values(basis.heights[row]).astype(np.float32)
        return reduce(np.multiply, (self._values[factor] for factor in candidate))

    def name(self, candidate: Factors) -> str:
        factors = sorted(candidate, key=lambda x: self.columns[x[0]].column)
        alone = len(factors) == 1
        return " × ".join(self.columns[j].name(row, self.encoding, alone) for j, row in factors)

    def functions(self, candidate: Factors) -> tuple[BasisFunction, ...]:
        functions = (self.columns[j].function(row, self.encoding) for j, row in candidate)
        return tuple(sorted(functions, key=lambda x: x.column))

    def shortlist(
        self, chosen: Sequence[Factors], residuals: Floats, curvatures: Floats
    ) -> list[Factors]:
        """Return the chosen candidates, slight changes to them, and the most promising others."""
        if not self.columns:
            return []
        products = self._pairs(residuals, curvatures)
        products += self._extensions(chosen, residuals, curvatures)
        found = [
            *chosen,
            *self._singles(residuals, curvatures),
            *chain.from_iterable(map(self._with_complements, products)),
            *chain.from_iterable(map(self._neighbours, chosen)),
        ]
        return list(dict.fromkeys(found))

    def _singles(self, residuals: Floats, curvatures: Floats) -> list[Factors]:
        """Return the best basis functions, with at most one of each column's of the same shape."""
        found: list[tuple[float, Factors]] = []
        for j, (basis, matrix) in enumerate(zip(self.columns, self._interpolations, strict=True)):
            totals, masses = matrix @ residuals, matrix @ curvatures
            scores = _squared_scores(self._centred[j], totals, masses)
            scores = np.maximum(scores, _squared_scores(self._curved_parts(j), totals, masses))
            order = np.argsort(scores.round(6), kind="stable")
            rows = order[~basis.is_complement[order]].tolist()
            best = {basis.shapes[row].kind: row for row in rows}
            found += [(float(scores[row]), ((j, row),)) for row in best.values()]
        return _top(found, SINGLES)

    def _pairs(self, residuals: Floats, curvatures: Floats) -> list[Factors]:
        """Return the best products of two coarse basis functions, one for each pair of columns."""
        coarse = self._coarse_values
        totals = (coarse * residuals.astype(np.float32)) @ coarse.T
        squares = np.square(coarse)
        squares *= np.sqrt(curvatures, dtype=np.float32)
        scores = totals**2 / (squares @ squares.T + SINGLE_EPSILON)
        owners = np.array([j for j, _ in self._coarse])
        scores[owners[:, None] >= owners] = 0
        best: dict[tuple[int, int], Factors] = {}
        order = np.argsort(-scores, axis=None, kind="stable")[: 10 * PRODUCTS]
        for a, b in zip(*np.unravel_index(order, scores.shape), strict=True):
            if scores[a, b] > 0:
                best.setdefault((owners[a], owners[b]), (self._coarse[a], self._coarse[b]))
        return list(best.values())[:PRODUCTS]

    def _extensions(
        self, chosen: Sequence[Factors], residuals: Floats, curvatures: Floats
    ) -> list[Factors]:
        """Return the best products of a chosen candidate, or a factor of one, with any function."""
        factors = ((factor,) for candidate in chosen for factor in candidate)
        parents = list(dict.fromkeys([*(x for x in chosen if len(x) < MAX_FACTORS), *factors]))
        if not parents:
            return []
        values = self.centred(parents).T.copy()  # Sparse products would copy it for each column.
        sums = np.hstack([values * residuals[:, None], values**2 * curvatures[:, None]])
        found = []
        for j, matrix in enumerate(self._interpolations):
            scores = _squared_scores(self._centred[j], *np.hsplit(matrix @ sums, 2))
            scores[self.columns[j].is_complement] = 0
            rows, best = _first_best(scores).tolist(), scores.max(axis=0).tolist()
            for parent, row, score in zip(parents, rows, best, strict=True):
                if all(j != other for other, _ in parent):
                    found.append((score, tuple(sorted([*parent, (j, row)]))))
        return _top(found, PRODUCTS)

    def _with_complements(self, candidate: Factors) -> Iterator[Factors]:
        """Yield a product with each step and indicator as it is, and turned over."""
        choices = [[factor] for factor in candidate]
        for own, (j, row) in zip(choices, candidate, strict=True):
            if self.columns[j].shapes[row].kind in ("above", "level"):
                own.append((j, row + 1))
        return product(*choices)

    def _neighbours(self, candidate: Factors) -> Iterator[Factors]:
        """Yield a candidate with one factor left out, or exchanged for one that is much like it."""
        for i, (j, row) in enumerate(candidate):
            before, after = candidate[:i], candidate[i + 1 :]
            heights = self._centred[j] if before or after else self._curved_parts(j)
            likeness = _squared_scores(heights, self._masses[j] * heights[row], self._masses[j])
            if before or after:
                yield from [before + after, ((j, row),)]
            else:
                likeness[self.columns[j].is_complement] = 0
            for other in np.argsort(-likeness.round(9), kind="stable")[: NEIGHBOURS + 1].tolist():
                yield (*before, (j, other), *after)

    def centred(self, candidates: Sequence[Factors], weights: Floats | None = None) -> Floats:
        """Return a row of values for each candidate, less their mean, with 0 for missing cells."""
        size = len(candidates) * len(self.weights) / 2  # They are in single precision.
        require_memory(COPIES * size, f"Scoring {len(candidates):,} terms", "use features='linear'")
        values = np.array([self.values(candidate) for candidate in candidates])
        shares = normalised(self.weights if weights is None else weights).astype(np.float32)
        means = values @ shares
        values -= np.nan_to_num(means)[:, None]
        for i in np.flatnonzero(np.isnan(means)):
            present = ~np.isnan(values[i])
            mean = shares[present] @ values[i, present] / (shares @ present or 1)
            values[i] = np.where(present, values[i] - mean, 0)
        return values

    def _curved_parts(self, j: int) -> Floats:
        """Return a column's centred functions, less what its line or its first one explains."""
        heights, masses = self._centred[j], self._masses[j]
        line = heights[0]
        slopes = heights @ (masses * line) / (masses @ line**2 + TINY)
        return np.asarray(heights - np.outer(slopes, line))

    @cached_property
    def _coarse_values(self) -> Floats:
        return self.centred([(factor,) for factor in self._coarse])


def _squared_scores(heights: Floats, totals: Floats, masses: Floats) -> Floats:
    """Return the squared scores, given the sums of residuals and curvatures at the knots."""
    least = SINGLE_EPSILON * masses.sum(axis=0) + TINY  # A constant then scores 0, not rounding.
    return np.asarray((heights @ totals) ** 2 / (heights**2 @ masses + least))


def _first_best(scores: Floats) -> Indices:
    """Return the first of each column's largest scores. Equivalent ones differ by rounding."""
    return np.asarray(np.argmax(scores >= (1 - TIE) * scores.max(axis=0), axis=0))


def _top(scored: Sequence[tuple[float, Factors]], count: int) -> list[Factors]:
    scores, found = np.array([score for score, _ in scored]), []
    for _ in range(min(count, len(scored))):
        found.append(scored[place := int(_first_best(scores))][1])
        scores[place] = -1
    return found
