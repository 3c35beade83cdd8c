"""Whether two samples differ, and in which columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.arrays import Indices, Mask, Rows
from ...data.validation import check_number
from ...data.weights import WeightPair
from ...reporting.names import SampleNames, check_names
from ...solvers.run import progress_bar
from ...tables.samples import SAMPLES, Reading, Samples, as_table
from ...tables.table import Table, moments
from ..arguments import check_level
from ..clusters import GivenLabels, Labels, require_clusters, without_columns
from ..outliers import Outliers
from ..result import is_significant
from .bins import BinnedColumn
from .blocks import WIDE, RowBlocks
from .differences import ColumnTest, Difference, PairFactor
from .one_sided import far_value_changes, new_levels
from .pairs import PairTest
from .resampling import MAX_LEVEL, Resampler
from .result import JOINT_SHIFT, ColumnChange, SampleComparison
from .shift import joint_shift

#: Two columns lack much the same rows if both lack this share of those that either does.
SAME_ROWS = 2 / 3


def compare_samples(
    numerator: Rows,
    denominator: Rows,
    level: float = 0.95,
    *,
    min_size: float = 0,
    clusters: GivenLabels | None = None,
    sample_weight: WeightPair | None = None,
    weight_type: str = "design",
    random_state: int | None = 0,
    names: SampleNames | None = None,
    progress: bool = False,
) -> SampleComparison:
    """Test whether anything differs between two samples, in which columns, and by how much.

    The test sees changes of location, spread, shape, category shares, missing shares and
    dependence, and a small shift in many columns. It takes the clearest among them all, and finds
    its p-value by permuting the samples' labels, or under design weights or clusters by a wild
    bootstrap.

    Outliers are set aside first, as by `RobustDensityRatio`, and reported apart. They are a change
    if one sample has more than chance explains, in over 1% of its rows. A level that only one
    sample has is never an outlier.

    Parameters
    ----------
    numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
        As in `RobustDensityRatio.fit_samples`.
    level : float in (0, 0.999]
    min_size : float in [0, 1)
        A column is called changed if its p-value is at most 1 − level, and its size is over this.
        A size is a share of the rows: see `SampleComparison.columns`.
    clusters : column name or pair of array-likes, optional
        Rows with one label may depend on each other, in one sample or across both. The column is
        not compared. Other rows must be independent.
    sample_weight : pair of array-likes of shapes (n_p,) and (n_q,), optional
    weight_type : {"design", "counts"}
        As in `RobustDensityRatio`.
    random_state : int or None
        For the permutations.
    names : pair of str, optional
        What the printed result calls the two samples.
    progress : bool
        Show progress bars over the columns and their pairs.

    Raises
    ------
    InsufficientDataError
        If a sample has too few clusters.
    """
    tables = [as_table(*x) for x in zip(SAMPLES, (numerator, denominator), strict=True)]
    labels = Labels.read("clusters", clusters, tables)
    if labels.columns:
        tables = [without_columns(*x, labels.columns) for x in zip(SAMPLES, tables, strict=True)]
    samples = Reading.of(weight_type).pair(tables[0], tables[1], sample_weight)
    return compare_encoded(
        samples, labels, level, min_size, check_names(names), random_state, progress
    )


def compare_encoded(
    samples: Samples,
    labels: Labels,
    level: float,
    min_size: float,
    names: SampleNames | None,
    random_state: int | None = 0,
    progress: bool = False,
) -> SampleComparison:
    """Do the work of `compare_samples` on samples that are already encoded."""
    (level, min_size), samples = _checked(level, min_size), samples.in_order()
    clusters, outliers = _clusters(labels, samples), Outliers.find(samples, lenient=True)
    kept = [~rows & (w > 0) for rows, w in zip(outliers.rows, samples.weights, strict=True)]
    ends = outliers.ends(samples)
    far = list(far_value_changes(samples, ends, _numbered(samples), clusters))
    levels = list(new_levels(samples, _numbered(samples, kept), clusters))
    outlier_rows, set_aside = outliers.rows, outliers.counts(samples)
    outlier_columns = _commonest(samples, ends[ends >= 0] // 2)
    del outliers, ends  # Each takes as much memory as a column.

    random = np.random.default_rng(random_state)
    blocks = RowBlocks.of(
        *_numbered(samples, kept), clusters, len(samples.encoding.columns) > WIDE, random
    )
    resampler = Resampler(blocks, level, random)
    binned, found = _tested(samples, kept, blocks, resampler, level, progress)
    for j, change in (
        *far,
        *((j, x.as_change(binned[j].size_with(x.numerator, x.denominator))) for j, x in levels),
    ):
        found[j].append(change)
    changes = tuple(
        _with_shared_blanks([_reported(own, level) for own in found], binned, blocks, level)
    )
    drawn = (
        x for x, own in zip(binned, changes, strict=True) if is_significant(own.p_value, level)
    )
    return SampleComparison(
        p_value=min(change.p_value for change in changes),
        level=level,
        sample_names=names,
        min_size=min_size,
        changes=changes,
        new_levels=tuple(x for _, x in levels),
        set_aside=set_aside,
        numerator_rows=int(np.count_nonzero(samples.weights[0])),
        denominator_rows=int(np.count_nonzero(samples.weights[1])),
        numerator_outliers=outlier_rows[0],
        denominator_outliers=outlier_rows[1],
        outlier_columns=outlier_columns,
        n_clusters=None if clusters is None else labels.count(samples.weights),
        distributions=tuple(x.as_shares() for x in drawn if len(x.grid)),
    )


def _checked(level: float, min_size: float) -> tuple[float, float]:
    level, min_size = check_level(level), check_number("min_size", min_size)
    if level > MAX_LEVEL:
        raise ValueError(
            f"level must be at most {MAX_LEVEL}, the most that the permutations resolve"
        )
    if min_size >= 1:
        raise ValueError(
            f"min_size is a share of the rows and must be under 1, such as 0.05, not {min_size:g}"
        )
    return level, min_size


def _clusters(labels: Labels, samples: Samples) -> Indices | None:
    """Return the cluster of each of both samples' rows. A row without a label is its own."""
    if all(codes is None for codes in labels.codes):
        return None
    labels.check_complete(samples.weights)
    clusters = []
    for name, codes, weights in zip(SAMPLES, labels.codes, samples.weights, strict=True):
        if codes is None:
            clusters.append(len(labels.names) + np.arange(len(weights)))
        else:
            require_clusters(name, codes, weights)
            clusters.append(codes.clip(0))  # Only rows of weight 0 still lack a label.
    return np.concatenate(clusters)


def _commonest(samples: Samples, columns: Indices) -> tuple[str, ...]:
    places, counts = np.unique(columns, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return tuple(samples.encoding.columns[j].name for j in places[order])


def _numbered(samples: Samples, among: Sequence[Mask] | None = None) -> tuple[Table, Table]:
    """Return tables of the rows' numbers, counted through both samples, so that none is copied."""
    n_p, n_q = map(len, samples.values)
    numbers: list[Any] = [np.arange(n_p), np.arange(n_p, n_p + n_q)]
    return samples._replace(values=numbers).tables(among)


def _tested(
    samples: Samples,
    kept: Sequence[Mask],
    blocks: RowBlocks,
    resampler: Resampler,
    level: float,
    progress: bool,
) -> tuple[list[BinnedColumn], list[list[ColumnChange]]]:
    """Return each column in bins, and its differences, with p-values adjusted for them all."""
    d = len(samples.encoding.columns)
    binned: list[BinnedColumn] = []
    factors: list[PairFactor] = []
    found: list[list[Difference]] = []
    sizes = np.array([x.size for x in _numbered(samples)])
    parts = zip(samples.values, samples.weights, kept, strict=True)
    both_moments = [moments(x, weights * rows) for x, weights, rows in parts]
    with progress_bar("Comparing", "column", d, progress) as bar:
        for j in range(d):
            binned.append(BinnedColumn.of(samples, j, kept, blocks, sizes))
            test = ColumnTest(binned[j], samples.encoding, both_moments, blocks, resampler)
            found.append(test.differences())
            factors.extend(test.factors())
            bar.update()
    pairs = PairTest.of(factors, blocks, resampler, progress)
    joint_shift(factors, found, blocks, resampler)
    scores = np.array([max(x.score for x in own) for own in found])
    has_changed = [is_significant(resampler.p_value(score), level) for score in scores]
    # A pair is of no interest if it is neither significant nor its column's clearest difference.
    limits = np.where(has_changed, scores, -np.inf), np.where(has_changed, -np.inf, scores)
    for j, difference in pairs.differences(*limits):
        found[j].append(difference)
    changes = [
        [x.as_change(column.name, resampler) for x in sorted(own, key=lambda x: -x.score)]
        for column, own in zip(samples.encoding.columns, found, strict=True)
    ]
    return binned, changes


def _with_shared_blanks(
    changes: Sequence[ColumnChange], binned: Sequence[BinnedColumn], blocks: RowBlocks, level: float
) -> Iterator[ColumnChange]:
    """Give each change in blanks, as its partner, the first column that lost much the same rows."""
    leaders: dict[str, Mask] = {}
    for change, column in zip(changes, binned, strict=True):
        if change.kind == "missing share" and is_significant(change.p_value, level):
            own = (column.codes == len(column.values)) & (blocks.weights > 0)
            shared = (
                x
                for x, rows in leaders.items()
                if (own & rows).sum() >= SAME_ROWS * (own | rows).sum()
            )
            change = replace(change, partner=next(shared, None))
            if change.partner is None:
                leaders[change.name] = own
        yield change


def _reported(changes: Sequence[ColumnChange], level: float) -> ColumnChange:
    """Return the largest of a column's significant changes, or if it has none, the clearest."""
    ordered = sorted(changes, key=lambda x: x.p_value)
    significant = [x for x in ordered if is_significant(x.p_value, level)]
    own = [x for x in significant if x.kind != JOINT_SHIFT] or significant
    clearest = next(x for x in ordered if x.kind != JOINT_SHIFT)
    largest = max(own, key=lambda x: x.size, default=clearest)
    return replace(largest, p_value=ordered[0].p_value)
