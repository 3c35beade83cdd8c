"""A sample as the estimators work on it: encoded rows, their weights, and their effective size."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..data.arrays import Floats, Indices, Mask
from ..data.rounding import SHARE_ROUNDING, SOLVED_ROUNDING, TINY
from ..data.threads import Output, map_threads
from ..data.weights import effective_size, normalised

#: A block has at least this many rows, so that steps for each column cost little beside its own.
BLOCK_ROWS = 2048
#: Cells in a block, 2 MB. With fewer, threads spend their time waiting for the interpreter.
BLOCK_CELLS = 2**18
#: NumPy starts a loop for each row of an array that is stored by rows. So many share one.
ROWS_IN_LINE = 64
#: A draw takes its row this far along each stretch: the golden ratio's part, which is on no border.
DRAWN_AT = 0.618033988749895


@dataclass(frozen=True)
class Table:
    """Encoded rows, with positive weights that sum to 1.

    `size` is their effective sample size: Kish's for design weights, and the sum for counts.
    Draws go through the rows in this `order`.
    """

    values: NDArray[Any]
    weights: Floats
    size: float
    counted: bool = False
    order: Indices | None = None

    @classmethod
    def of(
        cls,
        values: NDArray[Any],
        weights: Floats,
        counted: bool = False,
        order: Indices | None = None,
    ) -> Table:
        """Return the table of the rows whose weight is not 0."""
        if not (present := weights > 0).all():
            values, weights = _rows_where(present, values), weights[present]
            if order is not None:
                places = (present.cumsum() * present).take(order)  # From 1, and 0 if absent.
                order = places[places > 0] - 1
        size = float(weights.sum()) if counted else effective_size(weights)
        return cls(values, normalised(weights), size, counted, order)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_rows(self) -> float:
        """The number of rows, with those that are counted repeated."""
        return self.size if self.counted else len(self)

    @property
    def counts(self) -> Floats:
        """How many rows each row counts as."""
        return self.weights * self.size if self.counted else np.ones(len(self))

    def select(self, rows: Mask | Indices) -> Table:
        if rows.dtype == bool and rows.all():
            return self
        return Table.of(self.values[rows], self.weights[rows] * self.size, self.counted)

    def draw(self, size: int) -> Table:
        """Return at most `size` people who stand for all: one from each stretch of equal weight."""
        if self.n_rows <= size:
            return self
        order = np.arange(len(self)) if self.order is None else self.order
        positions = (np.arange(size) + DRAWN_AT) / size
        if np.ptp(self.weights):
            drawn = order[self.weights.take(order).cumsum().searchsorted(positions)]
        else:
            drawn = order[(positions * len(self)).astype(np.intp)]
        places = np.flatnonzero(np.diff(drawn, prepend=-1))
        weights = np.diff(places, append=size) / size
        return Table(self.values[drawn[places]], weights, min(self.size, size), self.counted)

    def numbered(self) -> Table:
        """Return the table with each row's position as its value."""
        return replace(self, values=np.arange(len(self)))


def _rows_where(mask: Mask, x: NDArray[Any]) -> NDArray[Any]:
    """Return ``x[mask]``, stored by rows or by columns as x is."""
    return x.T.compress(mask, axis=-1).T if x.flags.f_contiguous else x.compress(mask, axis=0)


def row_blocks(x: Floats) -> Iterator[slice]:
    """Yield the blocks of rows that fit the cache."""
    step = max(BLOCK_ROWS, BLOCK_CELLS // x.shape[1] // ROWS_IN_LINE * ROWS_IN_LINE)
    return (slice(start, start + step) for start in range(0, len(x), step))


def map_blocks(function: Callable[[slice], Output], x: Floats) -> Iterator[Output]:
    """Yield the function of each block of rows."""
    return map_threads(function, row_blocks(x), x.size)


def by_blocks(function: Callable[[Floats], Floats], x: Floats, width: int) -> Floats:
    """Return a function of each row that has `width` columns, with no other array of that size."""
    result = np.empty((len(x), width), order="F")  # Along short rows, work takes twice as long.

    def write(rows: slice) -> None:
        result[rows] = function(x[rows])

    list(map_blocks(write, x))
    return result


def in_lines(block: Floats) -> Floats:
    """Return a block with several rows in each line, if that needs no copy."""
    n_rows = math.gcd(len(block), ROWS_IN_LINE) if block.flags.c_contiguous else 1
    return block.reshape(-1, n_rows * block.shape[1])


def with_row(operation: np.ufunc, block: Floats, row: Floats) -> Any:
    """Return ``operation(block, row)``, in half the time if the rows are short."""
    lines = in_lines(block)
    return operation(lines, np.tile(row, lines.shape[1] // len(row))).reshape(block.shape)


def extremes(x: Floats) -> Floats:
    """Return a row of each column's least value and one of its largest, missing cells aside."""

    def ends(rows: slice) -> list[Floats]:
        lines, d = in_lines(x[rows]), x.shape[1]
        return [end.reduce(end.reduce(lines).reshape(-1, d)) for end in (np.fmin, np.fmax)]

    least, most = np.array(list(map_blocks(ends, x))).swapaxes(0, 1)
    return np.array([np.fmin.reduce(least), np.fmax.reduce(most)])


def present_order(x: Floats) -> Indices:
    """Return the positions that sort the values which are not NaN."""
    is_missing = np.isnan(x)
    if not is_missing.any():
        return np.argsort(x)
    present = np.flatnonzero(~is_missing)  # A NaN would make the sort several times slower.
    return present[np.argsort(x[present])]


def zero_for_missing(x: Floats) -> Floats:
    """Replace NaN with 0, in place."""
    x[np.isnan(x)] = 0
    return x


class Moments(NamedTuple):
    """Each column's weighted mean and variance, over the cells that are present."""

    mean: Floats
    variance: Floats


def moments(x: Any, weights: Floats, through: Callable[[Floats], Floats] = np.asarray) -> Moments:
    """Return the moments of an array, which may have NaN, or of a sparse one, which may not.

    An array's rows are first passed `through` a function, a block at a time. Several rows of
    weights give a row of moments for each, in one pass.
    """
    if sparse.issparse(x):
        mean = weights @ x / weights.sum()
        x = sparse.csr_array(x)

        def column_sums(entries: Floats) -> Floats:
            return np.asarray(weights @ sparse.csr_array((entries, x.indices, x.indptr), x.shape))

        zeros = weights.sum() - column_sums(np.ones(x.nnz))
        total = column_sums(np.square(x.data - mean.take(x.indices))) + zeros.clip(0) * mean**2
        return Moments(mean, total / weights.sum())
    # Sums about a typical row keep their digits.
    origin = through(x[[np.atleast_2d(weights)[0].argmax()]])[0]
    for start in range(0, len(x), BLOCK_ROWS):
        if not (lacking := np.flatnonzero(np.isnan(origin))).size:
            break
        block = through(x[start : start + BLOCK_ROWS])[:, lacking]
        origin[lacking] = block[np.isnan(block).argmin(axis=0), np.arange(len(lacking))]

    def sums(rows: slice) -> Floats:
        block, w = with_row(np.subtract, through(x[rows]), origin), weights[..., rows]
        total, present = w.dot(block), np.multiply.outer(w.sum(axis=-1), np.ones(len(origin)))
        if np.isnan(total).any():
            present = w @ ~np.isnan(block)
            total = w @ zero_for_missing(block)
        return np.array([present, total, w.dot(np.square(block, out=block))])

    shape = *weights.shape[:-1], len(origin)
    mass, first, second = sum(map_blocks(sums, x), np.zeros((3, *shape)))
    mass[mass == 0] = np.nan
    return Moments(origin + first / mass, (second / mass - (first / mass) ** 2).clip(0))


def pooled(p: Moments, q: Moments) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of both samples, each counting equally.

    A column that is constant up to rounding gets an infinite deviation, which scales it to 0.
    """
    mean = np.nan_to_num((p.mean + q.mean) / 2)
    deviation = np.sqrt((p.variance + q.variance) / 2 + ((p.mean - q.mean) / 2) ** 2)
    return mean, np.where(deviation > SHARE_ROUNDING * np.abs(mean), deviation, np.inf)


def standardised(x: Floats, weights: Floats) -> Floats:
    """Return each cell's distance from its column's mean in deviations, and 0 if it is missing."""
    own = moments(x, weights)
    centre, scale = pooled(own, own)
    return zero_for_missing((x - centre) / scale)


class Distribution(NamedTuple):
    """A sample's values in order, without the missing ones, and the weight up to each."""

    values: Floats
    running: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Distribution:
        """Take a weight for each value, or a row of those for each of several weightings."""
        order = present_order(values)
        return cls(values[order], weights.take(order, axis=-1).cumsum(axis=-1))

    def __bool__(self) -> bool:
        return len(self.values) > 0

    @property
    def weights(self) -> Floats:
        return np.diff(self.running, prepend=0.0)

    def central(self, share: float) -> tuple[float, float]:
        """Return the two values with `share` of the weight beyond each."""
        total = self.running[-1]
        beyond = total * (share - SOLVED_ROUNDING)
        ranks = self.running.searchsorted([beyond, total - beyond])
        return float(self.values[ranks[0]]), float(self.values[ranks[1]])

    def within(self, low: float, high: float) -> Distribution:
        rows = (self.values >= low) & (self.values <= high)
        return Distribution(self.values[rows], np.cumsum(self.weights[rows]))

    def distinct(self) -> Distribution:
        """Return each value once, with the share of the weight up to it."""
        is_last = np.diff(self.values, append=np.inf) > 0
        running = self.running.compress(is_last, axis=-1)
        return Distribution(self.values[is_last], running / running[..., -1:].clip(TINY))

    def ranks(self, x: Floats) -> Floats:
        """Return the share of the weight below each value, and half of that at it."""
        running = np.append(0, self.running) / self.running[-1]
        below, up_to = self.values.searchsorted(x), self.values.searchsorted(x, "right")
        return np.asarray((running[below] + running[up_to]) / 2)
