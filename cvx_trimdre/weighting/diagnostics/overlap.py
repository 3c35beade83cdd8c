"""Whether the denominator has rows wherever the numerator does. If not, no weights match them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import betainc, betaln

from ...data.arrays import Floats, Indices, Mask
from ...data.rounding import SHARE_ROUNDING, SOLVED_ROUNDING
from ...data.weights import normalised
from ...reporting.documents import listed
from ...tables.table import Table
from ..fit import Fit
from ..ratios import ScreenedRatio
from ..screening.screen import KEPT

#: The share of numerator rows that may lie where the denominator has none.
MAX_UNCOVERED = 0.25
#: More than that must also be this unlikely, both for that share and for one distribution.
CHANCE = 1e-3
#: A hole in a column is this many times as wide as the usual space between its values, and has
#: at least this share of the numerator in it.
HOLE, HOLE_SHARE = 10.0, 0.05
#: With fewer distinct values than this, such spaces arise by chance.
HOLE_LEVELS = 50
#: A column with this many rows for each distinct value is discrete: every space is a hole.
ROWS_PER_LEVEL = 10
#: A value is not new if it is within single precision of another, and this share of the range.
SINGLE_PRECISION, NEARBY = 1e-6, 1e-3
#: Weights that amount to fewer rows than this, and to under a tenth of all, match nothing.
LEAST_EFFECTIVE_ROWS = 10
#: Margins that can be matched are missed by far less than this many standard deviations.
MARGIN_MISSED = 1e-4
#: A value's few rows might by chance have been this many more.
SPARE_ROWS = 3
#: Rows of a sample beyond which a column is judged on a draw.
DRAWN_ROWS = 10_000


def overlap_message(
    fit: Fit, effective_rows: float, unweighted_rows: float, leading: Sequence[str]
) -> str | None:
    """Explain a lack of overlap: in the rows set aside, in single columns or in the log ratio."""
    samples, names = fit.samples, list(leading)
    if samples.exact:
        return _unmatched_margins(fit, effective_rows, names)
    pairs = zip(fit.log_ratios, fit.kept_weights, strict=True)
    p, q = fit.overlap_scores or (Table.of(x, w, samples.counted) for x, w in pairs)
    beyond = share_beyond(p, q)
    if fit.influence is not None and fit.influence.shrunk:  # It spares the weights by not matching.
        effective_rows = min([effective_rows, *_sizes_if_matched(fit)])
    shares = normalised(samples.weights[0])
    aside = np.bincount(fit.reasons[0] - KEPT, shares)[1:]
    if isinstance(fit.ratio, ScreenedRatio) and aside.sum() > MAX_UNCOVERED:
        columns = samples.encoding.columns
        names = [c.name for c, x in zip(columns, aside, strict=False) if x > HOLE_SHARE] or names
        finding = f"{aside.sum():.0%} of the numerator's rows lie where the denominator has none"
    elif separating := _separating_columns(fit):
        names, share = list(separating), max(separating.values())
        finding = f"{share:.0%} of the numerator's rows lie where the denominator has none"
    elif _too_many(beyond, p.size, q.size, CHANCE):
        finding = f"{beyond:.0%} of the numerator's rows lie where the denominator has none"
    elif effective_rows < min(LEAST_EFFECTIVE_ROWS, unweighted_rows / 10):
        finding = (
            f"only about {effective_rows:.0f} of the denominator's rows are like the numerator"
        )
    else:
        return None
    return (
        f"The samples barely overlap: in {listed(map(repr, names))}, {finding}, so no weights "
        "can match them. Leave out columns such as ids and dates, check that both samples code "
        "their values alike, or restrict the numerator to the range that the denominator covers."
    )


def _unmatched_margins(fit: Fit, effective_rows: float, names: list[str]) -> str | None:
    """Explain margins that no weights can match, or only ones that rest on a few rows."""
    assert fit.influence is not None
    missed = np.abs(fit.influence.imbalance).max() > MARGIN_MISSED and not fit.influence.shrunk
    if not (missed or fit.outliers[0].any() or effective_rows < LEAST_EFFECTIVE_ROWS):
        return None
    return (
        f"The denominator barely overlaps with the margins of {listed(map(repr, names))}, so no "
        "weights can match them all. Check that they agree with each other and are in the "
        "denominator's units, or merge rare levels."
    )


def share_beyond(p: Table, q: Table) -> float:
    """Return the share of the numerator's scores that exceed all of the denominator's."""
    return float(p.weights @ (p.values > q.values.max() + SOLVED_ROUNDING))


def _sizes_if_matched(fit: Fit) -> Iterator[float]:
    """Yield, for each column of few values, the most effective rows of weights that match it.

    If a value's n denominator rows must carry the share s, that is 1 / Σ s²/n.
    """
    p, q = (
        Table.of(x, w, fit.samples.counted).draw(DRAWN_ROWS)
        for x, w in zip(fit.samples.values, fit.kept_weights, strict=True)
    )
    for x_p, x_q in zip(p.values.T, q.values.T, strict=True):
        values, places = np.unique(np.append(x_p, x_q), return_inverse=True)
        if ROWS_PER_LEVEL * len(values) <= len(q):
            shares = np.bincount(places[: len(p)], p.weights, len(values))
            rows = np.bincount(places[len(p) :], q.weights * q.size, len(values))
            yield float(1 / np.sum(shares**2 / (rows + SPARE_ROWS)))


def _separating_columns(fit: Fit) -> dict[str, float]:
    """Return the input columns that alone separate the samples, with the share uncovered."""
    samples, found = fit.samples, {}
    p, q = (
        Table.of(np.arange(len(w)), w, samples.counted).draw(DRAWN_ROWS) for w in fit.kept_weights
    )
    x_p, x_q = samples.values[0][p.values], samples.values[1][q.values]
    for j, column in enumerate(samples.encoding.columns):
        present, others = ~np.isnan(x_p[:, j]), _independent(x_q[:, j], samples.clusters[1], q)
        size = p.size
        if samples.clusters[0] is not None:
            size = min(size, len(_independent(x_p[:, j], samples.clusters[0], p)))
        if column.kind == "category":
            rows = ~np.isin(x_p[present, j], samples.values[1][:, j])
        elif present.any() and len(others):
            rows = _uncovered(x_p[present, j], others)
        else:
            continue
        share = float(p.weights[present] @ rows)
        # Chance has every column to work on, and every split of the rows between its two ends.
        if _too_many(share, size, len(others), CHANCE / (x_p.shape[1] * (1 + rows.sum()))):
            found[column.name] = share
    return found


def _independent(values: Floats, clusters: Indices | None, drawn: Table) -> Floats:
    """Return the values that are present, each once in a cluster. A school's size is one value."""
    if clusters is None:
        return values[~np.isnan(values)]
    pairs = pd.DataFrame({"cluster": clusters[drawn.values], "value": values})
    return np.asarray(pairs.dropna().drop_duplicates().value)


def _uncovered(values: Floats, others: Floats) -> Mask:
    """Mark the values that lie beyond the others' range, or in a hole within it."""
    levels = np.unique(others)
    edges = np.concatenate([[-np.inf], levels, [np.inf]])
    slots = np.searchsorted(levels, values)
    holes = np.ones(len(levels) + 1, dtype=bool)
    discrete = ROWS_PER_LEVEL * len(levels) <= len(others)
    discrete = discrete and ROWS_PER_LEVEL * len(np.unique(values)) <= len(values)
    if not discrete and len(levels) < HOLE_LEVELS:
        holes[1:-1] = False
    elif not discrete:
        spaces, counts = np.diff(levels), np.bincount(slots, minlength=len(holes))[1:-1]
        holes[1:-1] = (spaces > HOLE * np.median(spaces)) & (counts >= HOLE_SHARE * len(values))
    sizes = np.abs(values)
    rounding = (
        np.minimum(SINGLE_PRECISION * sizes, NEARBY * np.ptp(levels)) + SHARE_ROUNDING * sizes
    )
    distances = np.minimum(values - edges[slots], edges[slots + 1] - values)
    return np.asarray(holes[slots] & (distances > rounding))


def _too_many(share: float, n_p: float, n_q: float, chance: float) -> bool:
    """Whether a share of the numerator is clearly over the limit, and more than chance gives."""
    if share <= MAX_UNCOVERED:
        return False
    rest = max(1 - share, 0) * n_p
    is_clear = betainc(share * n_p, rest + 1, MAX_UNCOVERED) < CHANCE
    # That so many would head a random order of both samples.
    log_chance = betaln(n_p + 1, n_q) - betaln(rest + 1, n_q)
    return bool(is_clear and log_chance < math.log(chance))
