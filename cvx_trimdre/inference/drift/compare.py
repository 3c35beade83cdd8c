"""Whether two samples differ, and in which columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ...data.arrays import Indices, Mask, Rows
from ...data.threads import map_threads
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
from .differences import ColumnTest, PairFactor
from .one_sided import far_value_changes, new_levels
from .pairs import joint_shift, pair_changes, scored_pairs
from .resampling import MAX_LEVEL, Resampler
from .result import JOINT_SHIFT, ColumnChange, SampleComparison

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

    Returns
    -------
    SampleComparison

    Raises
    ------
    InsufficientDataError
        If a sample has too few clusters.
    ValueError
        If a table cannot be read, or an argument is out of its range.
    """
    tables = [as_table(*x) for x in zip(SAMPLES, (numerator, denominator), strict=True)]
    labels = Labels.read("clusters", clusters, tables)
    if labels.columns:
        tables = [without_columns(*x, labels.columns) for x in zip(SAMPLES, tables, strict=True)]
    samples = Reading.of(weight_type).pair(tables[0], tables[1], sample_weight)
    names = check_names(names)
    return compare_encoded(samples, labels, level, min_size, names, random_state, progress)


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
    level, min_size = check_level(level), check_number("min_size", min_size)
    if level > MAX_LEVEL:
        raise ValueError(f"level must be at most {MAX_LEVEL}, the most that permutations resolve")
    if min_size >= 1:
        raise ValueError(
            f"min_size is a share of the rows and must be under 1, such as 0.05, not {min_size:g}"
        )

    samples = samples.in_order()
    clusters, outliers = _clusters(labels, samples), Outliers.find(samples, lenient=True)
    kept = [~rows & (w > 0) for rows, w in zip(outliers.rows, samples.weights, strict=True)]
    ends = outliers.ends(samples)
    far = list(far_value_changes(samples, ends, _numbered(samples), clusters))
    levels = list(new_levels(samples, _numbered(samples, kept), clusters))
    outlier_rows, set_aside = outliers.rows, outliers.counts(samples)
    farthest = Counter(np.sort(ends[ends >= 0] // 2).tolist()).most_common()
    del outliers, ends  # Each takes as much memory as a column.

    columns, random = samples.encoding.columns, np.random.default_rng(random_state)
    blocks = RowBlocks.of(*_numbered(samples, kept), clusters, len(columns) > WIDE, random)
    resampler = Resampler(blocks, level, random)
    binned, found = _tested(samples, kept, blocks, resampler, level, progress)
    for j, change in far:
        found[j].append(change)
    for j, x in levels:
        detail, shares = f"{x.column}={x.level}", (x.numerator, x.denominator)
        size = binned[j].size_with(*shares)
        found[j].append(ColumnChange(x.column, "share", detail, *shares, size, p_value=x.p_value))
    changes = tuple(_reported(found, binned, blocks, level))
    drawn = compress(binned, (is_significant(x.p_value, level) for x in changes))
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
        outlier_columns=tuple(columns[j].name for j, _ in farthest),
        n_clusters=None if clusters is None else labels.count(samples.weights),
        distributions=tuple(x.as_shares() for x in drawn if len(x.grid)),
    )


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
    factors: list[PairFactor] = []
    found: list[list[ColumnChange]] = []
    sizes = np.array([x.size for x in _numbered(samples)])
    parts = zip(samples.values, samples.weights, kept, strict=True)
    both_moments = [moments(x, weights * rows) for x, weights, rows in parts]
    with progress_bar("Comparing", "column", d, progress) as bar:
        in_bins = partial(BinnedColumn.of, samples, kept=kept, blocks=blocks, sizes=sizes)
        binned = list(map_threads(in_bins, range(d), sum(x.size for x in samples.values)))
        for column in binned:
            test = ColumnTest(column, samples.encoding, both_moments, blocks, resampler)
            found.append(test.differences())
            factors.extend(test.factors())
            bar.update()
    pairs = scored_pairs(factors, blocks, resampler, progress)
    joint_shift(factors, found, blocks, resampler)
    alone = np.array([max(x.score for x in own) for own in found])
    changed = is_significant(np.array([resampler.p_value(score) for score in alone]), level)
    for j, change in pair_changes(*pairs, alone, changed, blocks):
        found[j].append(change)
    return binned, [[replace(x, p_value=resampler.p_value(x.score)) for x in own] for own in found]


def _reported(
    found: Sequence[Sequence[ColumnChange]],
    binned: Sequence[BinnedColumn],
    blocks: RowBlocks,
    level: float,
) -> Iterator[ColumnChange]:
    """Yield the largest of each column's significant changes, or if it has none, the clearest.

    The partner of a change in blanks is the first column that lacks much the same rows.
    """
    leaders: dict[str, Mask] = {}
    for changes, column in zip(found, binned, strict=True):
        ordered = sorted(changes, key=lambda x: (x.p_value, -x.score))
        significant = [x for x in ordered if is_significant(x.p_value, level)]
        clearest = next(x for x in ordered if x.kind != JOINT_SHIFT)
        change = max(significant, key=lambda x: (x.kind != JOINT_SHIFT, x.size), default=clearest)
        if change.kind == "missing share" and significant:
            own = (column.codes == len(column.values)) & (blocks.weights > 0)
            overlaps = {x: (own & rows).sum() / (own | rows).sum() for x, rows in leaders.items()}
            shared = (name for name, overlap in overlaps.items() if overlap >= SAME_ROWS)
            change = replace(change, partner=next(shared, None))
            if change.partner is None:
                leaders[change.name] = own
        yield replace(change, p_value=ordered[0].p_value)
