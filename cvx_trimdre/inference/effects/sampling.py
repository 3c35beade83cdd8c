"""How the rows were drawn, and so how their influences on an estimate add up to its error.

A unit is a cluster, or else a row. Its influence is the sum of its rows'. In a stratum of n units
these are centred, and their squares count n / (n − 1) times, as for units drawn with replacement.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Indices
from ...data.weights import effective_size
from ...tables.samples import SAMPLES, Samples
from ..arguments import InsufficientDataError
from ..clusters import Labels, require_clusters

#: Strata whose shares of two samples are this close, relative to their size, were made to agree.
SAME_SHARE = 1e-3


class Error(NamedTuple):
    """The sampling distribution of an estimate, and how well its variance is known."""

    variance: float
    skewness: float
    degrees_of_freedom: float


class SampleDesign(NamedTuple):
    """The rows of one sample or of both, drawn by one design.

    `rows` are places among the rows of both samples. `sizes` and `strata` have an entry for every
    unit: how many independent ones it counts as, which is 0 outside the design, and its stratum.
    """

    sides: tuple[int, ...]
    rows: Indices
    sizes: Floats
    strata: Indices

    @property
    def stratum_sizes(self) -> Floats:
        return _sums(self.strata, self.sizes)

    @property
    def degrees_of_freedom(self) -> float:
        return float(self.sizes.sum() - np.count_nonzero(self.stratum_sizes))


@dataclass(frozen=True)
class Sampling:
    """Both samples' clusters and strata.

    `counts` says how many rows each row counts as: none if it has weight 0.
    `joint` says that one design drew both samples, as when a survey is split by a treatment.
    """

    clusters: Labels
    strata: Labels
    counts: Sequence[Floats]
    joint: bool

    @classmethod
    def of(cls, samples: Samples, clusters: Labels, strata: Labels, is_effect: bool) -> Sampling:
        """Refuse missing labels, and a stratum with one cluster."""
        counts = [w if samples.counted else np.sign(w) for w in samples.weights]
        for labels in (clusters, strata):
            labels.check_complete(counts)
        clusters = _nested(clusters, strata, counts)
        joint = is_effect and _are_one_survey(clusters, strata, counts, samples.weights)
        sampling = cls(clusters, strata, counts, joint)
        sampling._require_two_in_each_stratum()
        return sampling

    def take(self, rows: Sequence[Indices]) -> Sampling:
        counts = [own[i] for own, i in zip(self.counts, rows, strict=True)]
        return Sampling(self.clusters.take(rows), self.strata.take(rows), counts, self.joint)

    def count(self, labels: Labels) -> int:
        """Return the number of clusters or of strata."""
        return len(np.unique(np.concatenate([[], *_present(labels, self.counts)])))

    def error(self, influences: Sequence[Floats], weights: Sequence[Floats]) -> Error:
        """Add up the influences of rows, given the weights that they have in the estimate."""
        moves = np.concatenate([self._moves(i, influences[i], weights[i]) for i in (0, 1)])
        totals, sizes = np.zeros(self._n_units), np.ones(self._n_units)
        for design in self._designs:
            totals += self._totals(design, moves)
            sizes = np.maximum(sizes, design.sizes)
        # The cubes of a very large outcome would overflow.
        scale = float(np.abs(totals).max()) or 1.0
        totals /= scale
        second, third = totals**2 @ (1 / sizes), totals**3 @ sizes**-2
        skewness = float(third / second**1.5) if second else 0.0
        freedom = self._degrees_of_freedom(moves / scale, weights)
        return Error(float(second) * scale**2, skewness, freedom)

    def _is_simple(self, side: int) -> bool:
        return self.clusters.codes[side] is None and self.strata.codes[side] is None

    def _moves(self, side: int, influences: Floats, weights: Floats) -> Floats:
        """Where n / (n − 1) allows for the mean having been estimated, let no row do so too."""
        if self._is_simple(side):
            return influences
        return np.asarray(influences * (1 - weights / self.counts[side].clip(1)))

    def _totals(self, design: SampleDesign, moves: Floats) -> Floats:
        totals = _sums(self._units[design.rows], moves[design.rows], self._n_units)
        if self._is_simple(design.sides[0]):
            return totals
        n = design.stratum_sizes.clip(2)
        if self.strata.codes[design.sides[0]] is not None:
            totals -= design.sizes * (_sums(design.strata, totals) / n)[design.strata]
        return np.asarray(totals * np.sqrt(n / (n - 1))[design.strata])

    def _degrees_of_freedom(self, moves: Floats, weights: Sequence[Floats]) -> float:
        """Combine each sample's effective units, less its strata, as Welch's test does."""
        variances, freedoms = [], []
        for design in self._designs:
            for side in design.sides:
                if (codes := self.clusters.codes[side]) is None:
                    size = effective_size(weights[side], self.counts[side].clip(1))
                else:
                    size = _effective_clusters(SAMPLES[side], codes, weights[side])
                own = self._design((side,)) if self.joint else design
                variances.append(self._totals(own, moves) ** 2 @ (1 / own.sizes.clip(1)))
                freedoms.append((size - 1) * design.degrees_of_freedom / (design.sizes.sum() - 1))
        if not any(variances):
            return math.inf
        shares = np.array(variances) / sum(variances)
        most = sum(design.degrees_of_freedom for design in self._designs)
        return float(min(1 / (shares**2 / freedoms).sum(), most))

    @cached_property
    def _n_units(self) -> int:
        return int(self._units.max()) + 1

    @cached_property
    def _units(self) -> Indices:
        """Each row's unit. A cluster that both samples have is one unit."""
        units, first = [], len(self.clusters.names)
        for codes, counts in zip(self.clusters.codes, self.counts, strict=True):
            units.append(first + np.arange(len(counts)) if codes is None else codes)
            first += len(counts) * (codes is None)
        return np.concatenate(units)

    @cached_property
    def _designs(self) -> list[SampleDesign]:
        parts = [(0, 1)] if self.joint else [(i,) for i in (0, 1) if self.counts[i].any()]
        return [self._design(sides) for sides in parts]

    def _design(self, sides: tuple[int, ...]) -> SampleDesign:
        counts = np.concatenate([own * (i in sides) for i, own in enumerate(self.counts)])
        rows = np.flatnonzero(counts)
        units = self._units[rows]
        sizes, strata = np.zeros(self._n_units), np.zeros(self._n_units, dtype=np.intp)
        sizes[units] = counts[rows] if self.clusters.codes[sides[0]] is None else 1
        if self.strata.codes[sides[0]] is not None:
            strata[units] = np.concatenate(_filled(self.strata, self.counts))[rows]
        return SampleDesign(sides, rows, sizes, strata)

    def _require_two_in_each_stratum(self) -> None:
        for design in self._designs:
            side = design.sides[0]
            lonely = np.flatnonzero(design.stratum_sizes == 1)
            if self.strata.codes[side] is not None and len(lonely):
                whose = "" if self.joint else f" of the {SAMPLES[side]}"
                unit = "row" if self.clusters.codes[side] is None else "cluster"
                others = f", as have {len(lonely) - 1:,} more" if len(lonely) > 1 else ""
                raise InsufficientDataError(
                    f"the stratum {self.strata.names[lonely[0]]!r}{whose} has only one "
                    f"{unit}{others}, and a variance needs two; merge it with a similar stratum"
                )


def _effective_clusters(sample: str, codes: Indices, weights: Floats) -> float:
    """Return how many equal clusters would show a variance as well as these do, or refuse too few.

    Among clusters of very uneven weight, Kish's size of the weights gave 93% coverage, and that of
    their squares 98%. Their geometric mean gave 95.5%.
    """
    of_weights = require_clusters(sample, codes, weights)
    of_squares = effective_size(_sums(codes[weights > 0], weights[weights > 0]) ** 2)
    return math.sqrt(of_weights * of_squares)


def _sums(codes: Indices, values: Floats, length: int = 0) -> Floats:
    return np.bincount(codes, values, length).astype(float, copy=False)


def _present(labels: Labels, counts: Sequence[Floats]) -> list[Indices]:
    """Return the codes of the rows that count, in each sample that has labels."""
    return [x[own > 0] for x, own in zip(labels.codes, counts, strict=True) if x is not None]


def _filled(labels: Labels, counts: Sequence[Floats]) -> list[Indices]:
    """Return every row's code. A sample without labels gets a code of its own."""
    pairs = zip(labels.codes, counts, strict=True)
    return [np.full(len(own), len(labels.names)) if x is None else x for x, own in pairs]


def _nested(clusters: Labels, strata: Labels, counts: Sequence[Floats]) -> Labels:
    """Tell clusters apart by their stratum, if their labels start anew in each, as is common."""
    if not clusters.names or not strata.names:
        return clusters
    n = len(clusters.names)
    keys = [
        None if own is None else np.where(count > 0, stratum * n + own, 0)
        for own, stratum, count in zip(clusters.codes, _filled(strata, counts), counts, strict=True)
    ]
    found = np.unique(np.concatenate(_present(Labels("", keys), counts)))
    stratified = found[found < n * len(strata.names)]
    if len(np.unique(stratified % n)) == len(stratified):
        return clusters
    codes = [None if own is None else found.searchsorted(own) for own in keys]
    return Labels(clusters.argument, codes, tuple(clusters.names[i] for i in found % n))


def _are_one_survey(
    clusters: Labels, strata: Labels, counts: Sequence[Floats], weights: Sequence[Floats]
) -> bool:
    """Whether the samples share a cluster, or strata that chance has divided between them.

    Strata with the same share of both samples' rows or weight, such as the blocks of an
    experiment, were filled for each sample apart.
    """
    own_clusters, own_strata = _present(clusters, counts), _present(strata, counts)
    if 1 in (len(own_clusters), len(own_strata)):
        return False
    if own_clusters and np.isin(own_clusters[0], own_clusters[1]).any():
        return True
    if not own_strata or not np.isin(own_strata[0], own_strata[1]).any():
        return False
    for measure in (counts, weights):
        pairs = zip(own_strata, measure, strict=True)
        p, q = (_sums(codes, x[x > 0] / x.sum(), len(strata.names)) for codes, x in pairs)
        if np.allclose(p, q, rtol=SAME_SHARE, atol=0):
            return False
    return True
