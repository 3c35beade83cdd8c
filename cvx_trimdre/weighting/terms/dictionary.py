"""Every column's atoms, and a quick guess at the few of their products that deserve a close look.

A candidate's squared score is (Σ residual·t)² / Σ curvature·t². Sums at the knots give it for all
atoms at once, and two matrix products for all pairs of coarse atoms. Both are rough, since they do
not allow for what the model already explains of a candidate.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import chain, product
from typing import TypeAlias

import numpy as np

from ...data.arrays import Floats
from ...data.memory import require_memory
from ...data.rounding import TINY
from ...data.weights import normalised
from ...tables.encoding import Encoding
from .atoms import ColumnAtoms
from .term import Term

#: An atom, as its column's place in the dictionary and its row there.
Factor: TypeAlias = tuple[int, int]
#: A product of atoms of different columns, in order.
Factors: TypeAlias = tuple[Factor, ...]

MAX_FACTORS = 3
#: The shapes resemble each other, so that by chance they gain as much as about this many would.
DISTINCT_SHAPES = 3
#: Pairs are sought among at most this many coarse atoms, which bounds their cost.
MAX_COARSE = 400
#: How many candidates of each origin get a close look in one round.
SINGLES, PAIRS, EXTENSIONS, NEIGHBOURS = 40, 12, 12, 6
#: Added to a variance, in an atom's range², so that a constant's score is 0 and not rounding.
NEGLIGIBLE = 1e-6
#: Scoring holds a candidate's values three times over, in single precision.
SCORING = 1.5


class Dictionary:
    """The atoms of some encoded rows, which have these weights."""

    @classmethod
    def of(cls, encoding: Encoding, x: Floats, weights: Floats, seam: int) -> Dictionary:
        """Take two samples' rows, of which the second starts at the `seam`."""
        found = (ColumnAtoms.of(encoding, j, x[:, j], weights, seam) for j in range(x.shape[1]))
        return cls(encoding, [atoms for atoms in found if atoms is not None], weights)

    def __init__(self, encoding: Encoding, columns: Sequence[ColumnAtoms], weights: Floats) -> None:
        self.encoding, self.columns, self.weights = encoding, columns, weights
        self._bases = [atoms.basis().T for atoms in self.columns]
        self._masses = [normalised(basis @ weights) for basis in self._bases]
        self._centred = [
            atoms.heights - (atoms.heights @ masses)[:, None]
            for atoms, masses in zip(self.columns, self._masses, strict=True)
        ]
        self._values: dict[Factor, Floats] = {}
        # If there are too many, each column's first is the last to go.
        coarse = ((i, j, row) for j, x in enumerate(self.columns) for i, row in enumerate(x.coarse))
        self._coarse = sorted((j, row) for _, j, row in sorted(coarse)[:MAX_COARSE])

    def log_count(self, candidate: Factors) -> float:
        """Return the log of about how many distinct candidates are as simple as this one."""
        columns = math.comb(len(self.columns), len(candidate))
        shapes = (self.columns[j].count_like(row) * DISTINCT_SHAPES for j, row in candidate)
        return math.log(columns * math.prod(shapes))

    def values(self, candidate: Factors) -> Floats:
        """Return a candidate's value in each row, and NaN where one of its columns is missing."""
        for j, row in candidate:
            if (j, row) not in self._values:
                atoms = self.columns[j]
                self._values[j, row] = atoms.values(atoms.heights[row]).astype(np.float32)
        return reduce(np.multiply, (self._values[factor] for factor in candidate))

    def term(self, candidate: Factors) -> Term:
        alone = len(candidate) == 1
        names = (self.columns[j].name(row, self.encoding, alone) for j, row in candidate)
        return Term(" × ".join(names), tuple(self.columns[j].atom(row) for j, row in candidate))

    def shortlist(
        self, chosen: Sequence[Factors], residuals: Floats, curvatures: Floats
    ) -> list[Factors]:
        """Return the chosen candidates, slight changes to them, and the most promising others."""
        if not self.columns:
            return []
        products = [
            *self._pairs(residuals, curvatures),
            *self._extensions(chosen, residuals, curvatures),
        ]
        found = [
            *chosen,
            *self._singles(residuals, curvatures),
            *chain.from_iterable(map(self._with_complements, products)),
            *chain.from_iterable(map(self._neighbours, chosen)),
        ]
        return list(dict.fromkeys(found))

    def _singles(self, residuals: Floats, curvatures: Floats) -> list[Factors]:
        """Return the best atoms, with at most one of each column's of the same shape."""
        found: list[tuple[float, Factors]] = []
        for j, (atoms, basis) in enumerate(zip(self.columns, self._bases, strict=True)):
            totals, masses = basis @ residuals, basis @ curvatures
            scores = _squared_scores(self._centred[j], totals, masses)
            scores = np.maximum(scores, _squared_scores(self._bends(j), totals, masses))
            order = np.argsort(scores.round(6), kind="stable")
            best = {
                atoms.shapes[row].kind: row for row in order[~atoms.is_complement[order]].tolist()
            }
            found += [(float(scores[row]), ((j, row),)) for row in best.values()]
        return _top(found, SINGLES)

    def _pairs(self, residuals: Floats, curvatures: Floats) -> list[Factors]:
        """Return the best products of two coarse atoms, one for each pair of columns."""
        coarse = self._coarse_values
        totals = (coarse * residuals.astype(np.float32)) @ coarse.T
        squares = np.square(coarse)
        squares *= np.sqrt(curvatures, dtype=np.float32)
        scores = totals**2 / (squares @ squares.T + NEGLIGIBLE)
        owners = np.array([j for j, _ in self._coarse])
        scores[owners[:, None] >= owners] = 0
        best: dict[tuple[int, int], Factors] = {}
        order = np.argsort(-scores, axis=None, kind="stable")[: 10 * PAIRS]
        for a, b in zip(*np.unravel_index(order, scores.shape), strict=True):
            if scores[a, b] > 0:
                best.setdefault((owners[a], owners[b]), (self._coarse[a], self._coarse[b]))
        return list(best.values())[:PAIRS]

    def _extensions(
        self, chosen: Sequence[Factors], residuals: Floats, curvatures: Floats
    ) -> list[Factors]:
        """Return the best products of a chosen candidate, or a factor of one, with any atom."""
        factors = ((factor,) for candidate in chosen for factor in candidate)
        parents = list(dict.fromkeys([*(x for x in chosen if len(x) < MAX_FACTORS), *factors]))
        if not parents:
            return []
        values = self.centred(parents).T
        sums = np.hstack([values * residuals[:, None], values**2 * curvatures[:, None]])
        found = []
        for j, basis in enumerate(self._bases):
            scores = _squared_scores(self._centred[j], *np.hsplit(basis @ sums, 2))
            scores[self.columns[j].is_complement] = 0
            for parent, row, score in zip(
                parents, scores.argmax(axis=0).tolist(), scores.max(axis=0).tolist(), strict=True
            ):
                if all(j != other for other, _ in parent):
                    found.append((score, tuple(sorted([*parent, (j, row)]))))
        return _top(found, EXTENSIONS)

    def _with_complements(self, candidate: Factors) -> Iterator[Factors]:
        """Yield a product with each step and indicator as it is, and turned over."""
        choices = (
            [(j, x) for x in (row, self.columns[j].complement(row)) if x is not None]
            for j, row in candidate
        )
        return product(*choices)

    def _neighbours(self, candidate: Factors) -> Iterator[Factors]:
        """Yield a candidate with one factor left out, or exchanged for one that is much like it."""
        for i, (j, row) in enumerate(candidate):
            before, after = candidate[:i], candidate[i + 1 :]
            heights = self._centred[j] if before or after else self._bends(j)
            likeness = _squared_scores(heights, self._masses[j] * heights[row], self._masses[j])
            if before or after:
                yield from [before + after, ((j, row),)]
            else:
                likeness[self.columns[j].is_complement] = 0
            for other in np.argsort(-likeness.round(9), kind="stable")[: NEIGHBOURS + 1].tolist():
                yield (*before, (j, other), *after)

    def centred(self, candidates: Sequence[Factors], weights: Floats | None = None) -> Floats:
        """Return a row of values for each candidate, less their mean, with 0 for missing cells."""
        size = len(candidates) * len(self.weights)
        require_memory(
            SCORING * size, f"Scoring {len(candidates):,} terms", "use features='linear'"
        )
        values = np.array([self.values(candidate) for candidate in candidates])
        shares = normalised(self.weights if weights is None else weights).astype(np.float32)
        means = values @ shares
        values -= np.nan_to_num(means)[:, None]
        for i in np.flatnonzero(np.isnan(means)):
            present = ~np.isnan(values[i])
            mean = shares[present] @ values[i, present] / (shares @ present or 1)
            values[i] = np.where(present, values[i] - mean, 0)
        return values

    def _bends(self, j: int) -> Floats:
        """Return a column's centred atoms, less what its line or its first atom explains."""
        heights, masses = self._centred[j], self._masses[j]
        line = heights[0]
        slopes = heights @ (masses * line) / (masses @ line**2)
        return np.asarray(heights - np.outer(slopes, line))

    @cached_property
    def _coarse_values(self) -> Floats:
        return self.centred([(factor,) for factor in self._coarse])


def _squared_scores(heights: Floats, totals: Floats, masses: Floats) -> Floats:
    """Return each atom's squared score, given the residuals' and curvatures' sums at the knots."""
    variances = heights**2 @ masses + NEGLIGIBLE * masses.sum(axis=0) + TINY
    return np.asarray((heights @ totals) ** 2 / variances)


def _top(scored: Iterable[tuple[float, Factors]], count: int) -> list[Factors]:
    return [candidate for _, candidate in sorted(scored, key=lambda x: -round(x[0], 3))[:count]]
