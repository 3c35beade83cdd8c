"""Whether two samples differ, and in which columns."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...data.arrays import Rows
from ...data.weights import WeightPair
from ...solvers.run import progress_bar
from ...tables.encoding import Encoding
from ...tables.samples import Reading, Samples
from ..arguments import check_level
from ..outliers import Outliers
from .differences import Aspect, Scores, Term, column_statistics, figures
from .one_sided import far_value_changes, new_levels
from .resampling import MAX_LEVEL, Resampler, RowBlocks, adjusted_p_values
from .result import DATE, ColumnChange, SampleComparison


def compare_samples(
    numerator: Rows,
    denominator: Rows,
    level: float = 0.95,
    *,
    sample_weight: WeightPair | None = None,
    weight_type: str = "design",
    random_state: int | None = 0,
    progress: bool = False,
) -> SampleComparison:
    """Test whether anything differs between two samples, and in which columns.

    The test sees changes of location, spread, category shares, missing shares and correlation.
    It takes the largest standardised difference among them all, and finds its p-value by
    permuting the samples' labels, or under design weights by a multiplier bootstrap.

    Outliers are set aside first, as by `RobustDensityRatio`, and reported apart. But setting aside
    over a tenth of a sample is a change, and a level that only one sample has is never an outlier.

    Parameters
    ----------
    numerator, denominator : array-likes or data frames of shapes (n_p, d) and (n_q, d)
        As in `RobustDensityRatio.fit_samples`. The rows must be independent of each other.
    level : float in (0, 0.999]
        A column is called changed if its p-value is at most 1 − level.
    sample_weight : pair of array-likes of shapes (n_p,) and (n_q,), optional
    weight_type : {"design", "counts"}
        As in `RobustDensityRatio`.
    random_state : int or None
        For the permutations.
    progress : bool
        Show a progress bar over the columns.
    """
    samples = Reading.of(weight_type).pair(numerator, denominator, sample_weight)
    return compare_encoded(samples, level, random_state, progress)


def compare_encoded(
    samples: Samples, level: float, random_state: int | None = 0, progress: bool = False
) -> SampleComparison:
    """Do the work of `compare_samples` on samples that are already encoded."""
    level, random = check_level(level), np.random.default_rng(random_state)
    if level > MAX_LEVEL:
        raise ValueError(
            f"level must be at most {MAX_LEVEL}, the most that the permutations resolve"
        )
    encoding, outliers = samples.encoding, Outliers.find(samples)
    p, q = samples.tables([~rows for rows in outliers.rows])

    resampler = Resampler.of(RowBlocks.of(p, q, random), level, random)
    changes = list(_largest_changes(encoding, resampler, progress))
    levels = list(new_levels(encoding, p, q))
    candidates = [(j, x.as_change()) for j, x in levels]
    for j, change in (*candidates, *far_value_changes(samples, outliers)):
        if change.p_value < changes[j].p_value:
            changes[j] = change
    return SampleComparison(
        p_value=min(change.p_value for change in changes),
        level=level,
        changes=tuple(changes),
        new_levels=tuple(x for _, x in levels),
        set_aside=outliers.counts(samples),
        numerator_rows=int(np.count_nonzero(samples.weights[0])),
        denominator_rows=int(np.count_nonzero(samples.weights[1])),
        numerator_outliers=outliers.rows[0],
        denominator_outliers=outliers.rows[1],
    )


def _largest_changes(
    encoding: Encoding, resampler: Resampler, progress: bool
) -> Iterator[ColumnChange]:
    """Yield each column's largest difference, with a p-value adjusted for all differences."""
    d, blocks = len(encoding.columns), resampler.blocks
    scores = Scores.of(encoding, blocks)
    aspects = [Aspect("missing share", (Term(j),)) for j in range(d)]
    observed, largest = np.zeros(d), np.zeros(len(resampler.draws))
    with progress_bar("Comparing", "column", d, progress) as bar:
        for column in range(d):
            for statistics in column_statistics(encoding, blocks, scores, column):
                sizes, drawn = resampler.standardised(statistics.sums)
                largest = np.maximum(largest, drawn)
                for aspect, size in zip(statistics.aspects, sizes.tolist(), strict=True):
                    for j, _ in aspect.terms:
                        if size > observed[j]:
                            observed[j], aspects[j] = size, aspect
            bar.update()
    for j, p_value in enumerate(adjusted_p_values(observed, largest).tolist()):
        aspect, (own, other) = aspects[j], figures(aspects[j], blocks, scores)
        detail = _detail(encoding, aspect, j)
        yield ColumnChange(encoding.columns[j].name, p_value, aspect.kind, detail, own, other)


def _detail(encoding: Encoding, aspect: Aspect, column: int) -> str | None:
    """Name the level whose share it is, or the terms whose correlation, this column's first."""
    if aspect.kind == "location" and encoding.columns[column].kind == "date":
        return DATE
    if aspect.kind not in ("share", "correlation"):
        return None
    terms = sorted(aspect.terms, key=lambda term: term.column != column)
    return " and ".join(term.name(encoding) for term in terms)
