"""One column's basis: the bounded functions of it from which all terms are made.

They depend on the column's values in both samples together, and on the rows' labels only for where
the samples end and the grids that they lie on.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from ...data.arrays import Floats, Indices, Mask
from ...data.rounding import EPSILON, SOLVED_ROUNDING, TINY
from ...data.weights import normalised
from ...tables.encoding import Encoding
from ...tables.table import moments
from .term import BasisFunction

#: The shares of the rows below each place where a function may step or bend. Half as many left
#: estimates on real tables with a tenth more error, from steps that were slightly misplaced.
CUTS = np.array([0.01, *np.linspace(0.025, 0.975, 39), 0.99])
#: A column with no more values, such as age in years, may step at any of them.
FEW_VALUES = 100
#: Values are near within this many deviations. The samples have different grids if this share of
#: all the rows are near the coarser one but not on it, which the rare values of one grid are not.
NEAR, OFF_GRID = 0.25, 0.1
#: A hat reaches this many cuts to each side, which is a quarter of the rows or a half in all.
HAT_REACHES = (5, 10)
#: A category has basis functions for at most this many levels, the commonest.
MAX_LEVELS = 12
#: Normal scores end here, a little beyond the outermost cuts.
MAX_SCORE = 2.5

#: Each shape's words for a column and a value of it.
WORDS = {
    "line": "{}",
    "rank": "rank of {}",
    "square": "{}²",
    "squared rank": "(rank of {})²",
    "above": "{} > {}",
    "at most": "{} ≤ {}",
    "rise": "slope of {} above {}",
    "fall": "slope of {} below {}",
    "hat": "{} near {}",
    "level": "{}={}",
    "other level": "{}≠{}",
}
#: Each of these is 1 less the function just before it, and so differs from that only in a product.
COMPLEMENTS = ("at most", "other level")


class Shape(NamedTuple):
    """A basis function's key in WORDS, the knot that its words name, and a hat's reach."""

    kind: str
    knot: int = 0
    reach: int = 0


@dataclass(frozen=True)
class ColumnBasis:
    """A basis functions as their `heights` at K `knots`, and where each of n rows lies among those.

    A row lies `fractions` of the way from the knot at its `places` to the next. A missing cell
    has the place K. `coarse` lists the few basis functions from which products are first sought.
    """

    column: int
    knots: Floats
    heights: Floats
    shapes: list[Shape]
    coarse: list[int]
    places: Indices
    fractions: Floats
    is_binary: bool

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        column: int,
        x: Floats,
        weights: Floats,
        seam: int = 0,
        stride: int = 1,
        curved: bool = True,
    ) -> ColumnBasis | None:
        """Return the basis functions of a column's encoded cells, or None if it is constant.

        If a second sample starts at the `seam`, a number may also step where either ends, and its
        knots lie on one grid. It takes one cut in each `stride`, and hinges and hats if `curved`.
        """
        present, is_category = ~np.isnan(x), encoding.columns[column].kind == "category"
        samples = [own[~np.isnan(own)] for own in np.split(x, [seam])]
        grid, shared = None, (-np.inf, np.inf)
        if all(map(len, samples)) and not is_category:
            grid = _on_one_grid(x, samples, weights)
            shared = max(map(np.min, samples)), min(map(np.max, samples))
        values, positions = np.unique((x if grid is None else grid)[present], return_inverse=True)
        if len(values) < 2:
            return None
        shares = normalised(np.bincount(positions, weights[present]).astype(float))
        if is_category:
            kept, basis, coarse = _levels(shares)
        else:
            kept, basis, coarse = _numbers(values, shares, shared, stride, curved)
        knots = values[kept]
        along = np.full(len(x), float(len(knots)))
        steps = np.arange(len(knots))
        if grid is None:  # Values in order are several times as quick.
            along[present] = np.interp(values, knots, steps)[positions]
        else:
            along[present] = np.interp(x[present], knots, steps)
        places, shapes, heights = along.astype(np.intp), list(basis), np.array([*basis.values()])
        rows, is_binary = sorted(set(map(shapes.index, coarse))), len(values) == 2
        return cls(column, knots, heights, shapes, rows, places, along - places, is_binary)

    def values(self, heights: Floats) -> Floats:
        """Return the function with these heights in every row, and NaN for missing cells."""
        padded, rises = np.full(len(heights) + 1, np.nan), np.zeros(len(heights) + 1)
        padded[:-1], rises[:-2] = heights, heights[1:] - heights[:-1]
        return np.asarray(padded.take(self.places) + rises.take(self.places) * self.fractions)

    def all_values(self, rows: list[int]) -> Floats:
        """Return some functions' values as columns, with 0 for missing cells."""
        return np.asarray(self.interpolation() @ self.heights[rows].T)

    def interpolation(self) -> sparse.csr_array:
        """Return the n × K matrix that turns heights into values, with 0 for missing cells."""
        k, n, present = len(self.knots), len(self.places), self.places < len(self.knots)
        entries = np.column_stack([present * (1 - self.fractions), self.fractions])
        places = np.minimum(np.column_stack([self.places, self.places + 1]), k - 1)
        starts = np.arange(0, 2 * n + 1, 2, dtype=np.int32)
        return sparse.csr_array((entries.ravel(), places.ravel().astype(np.int32), starts), (n, k))

    @cached_property
    def is_complement(self) -> Mask:
        return np.array([shape.kind in COMPLEMENTS for shape in self.shapes])

    def count_like(self, row: int) -> int:
        """Return how many basis functions have this one's shape."""
        return self._counts[self.shapes[row].kind]

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(shape.kind for shape in self.shapes)

    def function(self, row: int, encoding: Encoding) -> BasisFunction:
        """Return a basis function with only the knots at which it bends."""
        heights, column = self.heights[row], encoding.columns[self.column]
        if column.kind == "category":  # Other rows may have other levels.
            k, own = float(self.knots[self.shapes[row].knot]), float(heights[self.shapes[row].knot])
            shape = (k - 1, k, k + 1), (1 - own, own, 1 - own)
            return BasisFunction(self.column, *shape, column.label, column.levels[int(k)])
        # A knot between two equal slopes changes nothing.
        slopes = np.diff(heights) / (np.diff(self.knots) / np.ptp(self.knots))
        needed = ~np.isclose(np.append(0, slopes), np.append(slopes, 0), rtol=1e-9, atol=0)
        knots, own_heights = tuple(self.knots[needed].tolist()), tuple(heights[needed].tolist())
        return BasisFunction(self.column, knots, own_heights, column.label)

    def name(self, row: int, encoding: Encoding, alone: bool = False) -> str:
        """Return a function's words. A line `alone` differs from the feature only by its ends."""
        column, (kind, knot, _) = encoding.columns[self.column], self.shapes[row]
        if column.kind == "category":
            return WORDS[kind].format(column.name, column.levels[int(self.knots[knot])])
        if self.is_binary:
            value = self.knots[int(kind == "above")]
            return WORDS["level"].format(column.name, column.format_cell(value))
        if kind == "line" and alone:
            low, high = map(column.format_cell, self.knots[[0, -1]])
            return f"slope of {column.name} from {low} to {high}"
        return WORDS[kind].format(column.name, column.format_cell(self.knots[knot]))


def _on_one_grid(x: Floats, samples: list[Floats], weights: Floats) -> Floats | None:
    """Move a number's cells to the few values that one of two samples has, where those are near.

    Otherwise steps between two such grids, as between incomes in brackets before and after
    inflation, would tell every row's sample. Return None if no cell needs to move.
    """
    if all(len(np.unique(own[: 3 * FEW_VALUES])) > FEW_VALUES for own in samples):
        return None
    grid = min(map(np.unique, samples), key=len)
    if not 1 < len(grid) <= FEW_VALUES:
        return None
    nearest = grid[((grid[:-1] + grid[1:]) / 2).searchsorted(x)]
    distances, deviation = np.abs(x - nearest), np.sqrt(moments(x[:, None], weights).variance[0])
    moves = (distances > 0) & (distances < NEAR * deviation)
    return np.where(moves, nearest, x) if weights @ moves > OFF_GRID * weights.sum() else None


#: The positions of the knots among a column's values, each shape's heights, and the coarse shapes.
Shapes: TypeAlias = tuple[Indices, dict[Shape, Floats], list[Shape]]


def _levels(shares: Floats) -> Shapes:
    commonest = np.argsort(-shares.round(9), kind="stable")[:MAX_LEVELS]
    if len(shares) == 2:  # One level says all.
        commonest = np.array([1])
    positions, basis = np.arange(len(shares)), {}
    for level in np.sort(commonest).tolist():
        basis[Shape("level", level)] = 1.0 * (positions == level)
        basis[Shape("other level", level)] = 1.0 * (positions != level)
    return positions, basis, list(basis)[::2]


def _numbers(
    values: Floats, shares: Floats, shared: tuple[float, float], stride: int, curved: bool
) -> Shapes:
    running = shares.cumsum()
    middles = (running[:-2] + running[1:-1]) / 2
    levels = CUTS[::stride]
    cuts = middles.searchsorted(levels + SOLVED_ROUNDING)  # Each is just above the value there.
    has_few = len(values) * stride <= FEW_VALUES
    ends = np.array([values.searchsorted(shared[0]), values.searchsorted(shared[1], "right")]) - 1
    steps = np.arange(cuts[0], cuts[-1] + 1)
    if not has_few:
        steps = np.union1d(cuts, ends.clip(cuts[0], cuts[-1]))
    kept = np.union1d(steps, steps + 1)
    cuts, positions = kept.searchsorted(cuts), np.arange(len(kept))
    quartiles = cuts[levels.searchsorted(np.array([0.25, 0.5, 0.75]) - SOLVED_ROUNDING)].tolist()
    coarse = [Shape("above", knot) for knot in quartiles]
    knots, basis = np.unique(cuts), {}
    if len(kept) > 2:
        line = (values[kept] - values[kept[0]]) / (values[kept[-1]] - values[kept[0]])
        below = (running - shares / 2)[kept]
        rank = ndtri(below.clip(EPSILON, 1 - EPSILON))
        rank = rank.clip(-MAX_SCORE, MAX_SCORE)
        rank /= np.ptp(rank) or 1.0
        masses = np.add.reduceat(shares, np.append(0, (kept[:-1] + kept[1:] + 1) // 2))
        for kinds, scale in ((("line", "square"), line), (("rank", "squared rank"), rank)):
            centred = scale - masses @ scale
            basis[Shape(kinds[0])] = centred
            basis[Shape(kinds[1])] = centred**2 / (np.max(centred**2) or 1.0)
        coarse.append(Shape("rank"))
    if len(kept) > 2 and curved:
        at = line[knots[knots > 0], None]
        rises, falls = np.maximum(line - at, 0) / (1 - at), np.minimum(line - at, 0) / at
        basis |= _in_pairs(("rise", "fall"), knots[knots > 0], rises, falls)
        for reach in HAT_REACHES:
            basis |= _hats(below, knots, max(reach // stride, 1))
    knots = kept.searchsorted(steps)
    above = (positions > knots[:, None]).astype(float)
    basis |= _in_pairs(("above", "at most"), knots, above, 1 - above)
    return kept, basis, coarse


def _hats(below: Floats, knots: Indices, reach: int) -> dict[Shape, Floats]:
    """Return the hats that are linear in the share of the rows `below` each value."""
    peaks = knots[reach:-reach]
    left, peak, right = (below[x, None] for x in (knots[: len(peaks)], peaks, knots[2 * reach :]))
    up = (below - left) / np.maximum(peak - left, TINY)
    down = (right - below) / np.maximum(right - peak, TINY)
    hats = np.maximum(np.minimum(up, down), 0)
    return {Shape("hat", knot, reach): x for knot, x in zip(peaks.tolist(), hats, strict=True)}


def _in_pairs(
    kinds: tuple[str, str], knots: Indices, first: Floats, second: Floats
) -> dict[Shape, Floats]:
    basis = {}
    for knot, one, other in zip(knots.tolist(), first, second, strict=True):
        basis[Shape(kinds[0], knot)], basis[Shape(kinds[1], knot)] = one, other
    return basis
