"""How the rows were drawn, and so how their influences on an estimate add up to its error.

A unit is a cluster, or else a row. Its influence is the sum of its rows'. In a stratum of n units
these are centred, and their squares count n / (n − 1) times, as for units drawn with replacement.
A large cluster's influence is enlarged to what leaving it out would do, as in the jackknife.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Indices
from ...data.weights import effective_size
from ...tables.samples import SAMPLES, Samples
from ...weighting.thresholds import MAX_LEVERAGE
from ..arguments import InsufficientDataError
from ..clusters import MISSING, Labels

#: Strata whose shares of two samples are this close, relative to their size, were made to agree.
SAME_SHARE = 1e-3
#: With two clusters, as few as 84% of intervals on real tables held the truth; with three, 95%.
FEWEST_CLUSTERS = 3


class Error(NamedTuple):
    """The sampling distribution of an estimate, and how well its variance is known."""

    variance: float
    skewness: float
    degrees_of_freedom: float


class SampleDesign:
    """The units of one sample or of both, drawn by one design.

    `sizes` and `strata` have an entry for every unit: how many independent ones it counts as,
    which is 0 outside the design, and its stratum.
    """

    def __init__(self, sizes: Floats, strata: Indices) -> None:
        self.sizes, self.strata = sizes, strata
        self.stratum_sizes = n = _sums(strata, sizes)
        #: Each unit's n / (n − 1), which is 1 in a lone stratum.
        self.inflation = (n / (n - 1).clip(1))[strata]
        #: The units less the strata, of which the lone ones share one mean.
        self.degrees_of_freedom = float(n.sum() - np.count_nonzero(n > 1) - np.any(n == 1))

    def centred(self, totals: Floats) -> Floats:
        """Take its stratum's mean from each unit's total. A lone unit keeps all of its own."""
        n = self.stratum_sizes
        means = _sums(self.strata, totals) / np.where(n > 1, n, np.inf)
        return np.asarray(totals - self.sizes * means[self.strata])


class Sampling:
    """Both samples' clusters and strata.

    `counts` says how many rows each row counts as. One of design weight 0 that has its labels was
    drawn, but lies outside the subpopulation.
    `joint` says that one design drew both samples, as when a survey is split by a treatment.
    """

    def __init__(
        self, clusters: Labels, strata: Labels, counts: Sequence[Floats], joint: bool
    ) -> None:
        self.clusters, self.strata, self.counts, self.joint = clusters, strata, counts, joint
        self._units, n_units = [], len(clusters.names)
        for codes, own in zip(clusters.codes, counts, strict=True):
            self._units.append(n_units + np.arange(len(own)) if codes is None else codes.clip(0))
            n_units += len(own) * (codes is None)
        if joint:
            self._designs = dict.fromkeys((0, 1), self._design((0, 1), n_units))
        else:
            self._designs = {i: self._design((i,), n_units) for i in (0, 1) if counts[i].any()}
        self._sizes = np.max([x.sizes for x in self._designs.values()], axis=0).clip(1)

    @classmethod
    def of(cls, samples: Samples, clusters: Labels, strata: Labels, is_effect: bool) -> Sampling:
        """Refuse missing labels."""
        present = [w if samples.counted else np.sign(w) for w in samples.weights]
        for labels in (clusters, strata):
            labels.check_complete(present)
        counts = present if samples.counted else _drawn(clusters, strata, present)
        clusters = _nested(clusters, strata, counts)
        joint = is_effect and _are_one_survey(clusters, strata, present, samples.weights)
        return cls(clusters, strata, counts, joint)

    def take(self, rows: Sequence[Indices]) -> Sampling:
        counts = [own[i] for own, i in zip(self.counts, rows, strict=True)]
        return Sampling(self.clusters.take(rows), self.strata.take(rows), counts, self.joint)

    @property
    def n_lone_strata(self) -> int:
        """The strata in which only one unit was drawn."""
        designs = {x for side, x in self._designs.items() if self.strata.codes[side] is not None}
        return sum(int(np.count_nonzero(x.stratum_sizes == 1)) for x in designs)

    def effective_units(self, side: int, weights: Floats) -> float:
        """Return Kish's number of a sample's clusters, or else of its rows. Refuse too few."""
        if (codes := self.clusters.codes[side]) is None:
            return effective_size(weights, self.counts[side].clip(1))
        totals = _sums(codes[weights > 0], weights[weights > 0])
        if (count := np.count_nonzero(totals)) < FEWEST_CLUSTERS:
            raise InsufficientDataError(
                f"too few clusters: the {SAMPLES[side]} has {count}, and an honest interval needs "
                f"{FEWEST_CLUSTERS}; add clusters"
            )
        return effective_size(totals)

    def error(self, influences: Sequence[Floats], weights: Sequence[Floats]) -> Error:
        """Add up the influences of rows, given the weights that they have in the estimate."""
        units = {side: self.effective_units(side, weights[side]) for side in self._designs}
        # The cubes of a very large outcome would overflow.
        scale = max(float(np.abs(x).max(initial=0)) for x in influences) or 1.0
        parts = {i: self._totals(i, influences[i] / scale, weights[i]) for i in self._designs}
        totals = np.sum(list(parts.values()), axis=0)
        each = totals / self._sizes
        second, third = each @ totals, (each * each) @ totals
        skewness = float(third / second**1.5) if second else 0.0
        return Error(float(second) * scale**2, skewness, self._degrees_of_freedom(parts, units))

    def _totals(self, side: int, influences: Floats, weights: Floats) -> Floats:
        """Return what one sample's rows add to each unit's influence."""
        design, units, n = self._designs[side], self._units[side], len(self._sizes)
        if self.clusters.codes[side] is None and self.strata.codes[side] is None:
            return _sums(units, influences, n)
        # Here n / (n − 1) allows for the mean having been estimated, so no row does that too.
        totals = _sums(units, influences * (1 - weights / self.counts[side].clip(1)), n)
        if self.strata.codes[side] is not None:
            totals = design.centred(totals)
        if self.clusters.codes[side] is not None:
            # Without a cluster, the others of its stratum take on the weight of an average one.
            left = 1 - design.centred(_sums(units, weights, n)) * design.inflation
            totals /= left.clip(1 - MAX_LEVERAGE)
        return np.asarray(totals * np.sqrt(design.inflation))

    def _degrees_of_freedom(self, parts: dict[int, Floats], units: dict[int, float]) -> float:
        """Combine each sample's effective units, less its strata, as Welch's test does."""
        variances, freedoms = [], []
        for side, design in self._designs.items():
            variances.append((parts[side] / self._sizes) @ parts[side])
            share = design.degrees_of_freedom / (design.stratum_sizes.sum() - 1)
            freedoms.append(max((units[side] - 1) * share, 1))
        if not any(variances):
            return math.inf
        shares = np.array(variances) / sum(variances)
        most = sum(design.degrees_of_freedom for design in set(self._designs.values()))
        return float(min(1 / (shares**2 / freedoms).sum(), most))

    def _design(self, sides: tuple[int, ...], n: int) -> SampleDesign:
        sizes, strata = np.zeros(n), np.zeros(n, dtype=np.intp)
        for side in sides:
            rows = np.flatnonzero(self.counts[side])
            units = self._units[side][rows]
            sizes[units] = self.counts[side][rows] if self.clusters.codes[side] is None else 1
            if (codes := self.strata.codes[side]) is not None:
                strata[units] = codes[rows]
        return SampleDesign(sizes, strata)


def _drawn(clusters: Labels, strata: Labels, present: Sequence[Floats]) -> list[Floats]:
    """Add the rows of weight 0 that have their labels, in the strata that have any other row."""
    drawn = []
    for side, own in enumerate(present):
        given = [x.codes[side] for x in (clusters, strata) if x.codes[side] is not None]
        is_drawn = np.all([codes != MISSING for codes in given], axis=0) & bool(given)
        if (codes := strata.codes[side]) is not None:
            is_drawn &= np.isin(codes, codes[own > 0])
        drawn.append(np.maximum(own, is_drawn))
    return drawn


def _sums(codes: Indices, values: Floats, length: int = 0) -> Floats:
    return np.bincount(codes, values, length).astype(float, copy=False)


def _present(labels: Labels, counts: Sequence[Floats]) -> list[Indices]:
    """Return the codes of the rows that count, in each sample that has labels."""
    return [x[own > 0] for x, own in zip(labels.codes, counts, strict=True) if x is not None]


def _nested(clusters: Labels, strata: Labels, counts: Sequence[Floats]) -> Labels:
    """Tell clusters apart by their stratum, if their labels start anew in each, as is common."""
    if not clusters.names or not strata.names:
        return clusters
    n, unstratified = len(clusters.names), len(strata.names)
    places = [unstratified if x is None else x for x in strata.codes]
    keys = [
        None if x is None else n * own + x for x, own in zip(clusters.codes, places, strict=True)
    ]
    found = np.unique(np.concatenate(_present(Labels("", keys), counts)))
    stratified = found[found < n * unstratified]
    if len(np.unique(stratified % n)) == len(stratified):
        return clusters
    codes = [None if own is None else found[:-1].searchsorted(own) for own in keys]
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
