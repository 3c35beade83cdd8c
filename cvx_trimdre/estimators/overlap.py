"""Whether the denominator has rows wherever the numerator does. If not, no weights match them."""

from __future__ import annotations

import math

import numpy as np

from ..data.arrays import Floats, Mask
from ..data.conditioning import sample_rows

#: The share of numerator rows that may lie where the denominator has none.
MAX_UNCOVERED = 0.25
#: More than that must also be this unlikely for two samples of one distribution.
CHANCE = 1e-3
#: A hole in a column is this many times as wide as the usual space between its values, and has
#: at least this share of the numerator in it.
HOLE, HOLE_SHARE = 10.0, 0.05
#: With fewer distinct values than this, such spaces arise by chance.
HOLE_LEVELS = 50
#: A column with this many rows for each distinct value is discrete: every space is a hole.
ROWS_PER_LEVEL = 10
#: Weights that amount to fewer rows than this, and to under a tenth of all, match nothing.
LEAST_EFFECTIVE_ROWS = 10
#: Rows of a sample beyond which a column is judged on a subset.
MAX_ROWS = 50_000


def uncovered(values: Floats, others: Floats) -> Mask:
    """Mark the values that lie beyond the others' range, or in a hole within it."""
    levels = np.unique(others)
    edges = np.concatenate([[-np.inf], levels, [np.inf]])
    slots = np.searchsorted(levels, values)
    holes = np.ones(len(levels) + 1, dtype=bool)
    discrete = all(ROWS_PER_LEVEL * len(np.unique(x)) <= len(x) for x in (values, others))
    if not discrete and len(levels) < HOLE_LEVELS:
        holes[1:-1] = False
    elif not discrete:
        spaces, counts = np.diff(levels), np.bincount(slots, minlength=len(holes))[1:-1]
        holes[1:-1] = (spaces > HOLE * np.median(spaces)) & (counts >= HOLE_SHARE * len(values))
    # Single precision, or arithmetic on a constant, does not make a value new.
    sizes = np.abs(values)
    rounding = np.minimum(1e-6 * sizes, 1e-3 * np.ptp(levels)) + 1e-14 * sizes
    distances = np.minimum(values - edges[slots], edges[slots + 1] - values)
    return np.asarray(holes[slots] & (distances > rounding))


def separating_columns(p: Floats, q: Floats, sources: list[str]) -> dict[str, float]:
    """Return the input columns that alone separate the samples, with the share uncovered."""
    p, q = (x[sample_rows(len(x), MAX_ROWS)] for x in (p, q))
    found: dict[str, Mask] = {}
    for source, values, others in zip(sources, p.T, q.T, strict=True):
        found[source] = found.get(source, False) | uncovered(values, others)
    return {
        name: float(rows.mean())
        for name, rows in found.items()
        # Chance has every column to work on, and every split of the rows between its two ends.
        if _too_many(rows, len(q), CHANCE / (len(found) * (1 + rows.sum())))
    }


def overlap_message(
    separating: dict[str, float],
    scores: tuple[Floats, Floats],
    effective_rows: float,
    effects: dict[str, float],
) -> str | None:
    """Explain a lack of overlap, in single columns or in the log ratio, if there is one."""
    p_scores, q_scores = scores
    beyond = p_scores > q_scores.max() + 1e-9
    ranked = sorted(effects, key=effects.__getitem__, reverse=True)
    names = list(separating) or [x for x in ranked if effects[x] >= 0.25 * effects[ranked[0]]]
    if separating or _too_many(beyond, len(q_scores), CHANCE):
        share = max(separating.values(), default=beyond.mean())
        finding = f"{share:.0%} of the numerator's rows lie where the denominator has none"
    elif effective_rows < min(LEAST_EFFECTIVE_ROWS, len(q_scores) / 10):
        finding = (
            f"only about {effective_rows:.0f} of the denominator's rows are like the numerator"
        )
    else:
        return None
    listed = ", ".join(map(repr, names[:8])) + (" and others" if len(names) > 8 else "")
    return (
        f"The samples barely overlap: in {listed}, {finding}, so no weights can match them. "
        "Leave out columns such as ids and dates, check that both samples code their values "
        "alike, or restrict the numerator to the range that the denominator covers."
    )


def _too_many(rows: Mask, n_q: int, chance: float) -> bool:
    """Whether the marked rows are too many, and unlikely to head a random order of both samples."""
    n_p, ranks = len(rows), np.arange(rows.sum())
    log_chance = np.log((n_p - ranks) / (n_p + n_q - ranks)).sum()
    return bool(rows.mean() > MAX_UNCOVERED and log_chance < math.log(chance))
