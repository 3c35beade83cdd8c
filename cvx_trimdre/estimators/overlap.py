"""Whether the denominator has rows wherever the numerator does. If not, no weights match them."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats
from ..conditioning import sample_rows

#: The share of numerator rows that may lie where the denominator has none.
MAX_UNCOVERED = 0.25
#: A hole in a column is this many times as wide as the usual space between its values.
HOLE = 10.0
#: Numerator rows, and denominator rows, beyond which a column is judged on a sample.
MAX_ROWS = 50_000


def separating_columns(p: Floats, q: Floats, sources: list[str]) -> dict[str, float]:
    """Return the input columns that alone separate the samples, with the share uncovered."""
    p, q = (x[sample_rows(len(x), MAX_ROWS)] for x in (p, q))
    uncovered: dict[str, np.typing.NDArray[np.bool_]] = {}
    for source, values, others in zip(sources, p.T, q.T, strict=True):
        levels = np.unique(others)
        outside = (values < levels[0]) | (values > levels[-1])
        if len(levels) > 2:
            spaces = np.diff(levels)
            left, right = levels[spaces.argmax() :][:2]
            if right - left > HOLE * np.median(spaces):
                outside |= (values > left) & (values < right)
        uncovered[source] = uncovered.get(source, False) | outside
    # Of two samples of one distribution, a share 2/(n_q + 1) is outside by chance.
    limit = MAX_UNCOVERED + 2 / (len(q) + 1)
    return {name: float(rows.mean()) for name, rows in uncovered.items() if rows.mean() > limit}


def overlap_message(
    separating: dict[str, float], p_scores: Floats, q_scores: Floats, effects: dict[str, float]
) -> str | None:
    """Explain a lack of overlap, in single columns or in the log ratio, if there is one."""
    if separating:
        share, names = max(separating.values()), list(separating)
    elif (share := float(np.mean(p_scores > q_scores.max()))) > MAX_UNCOVERED:
        ranked = sorted(effects, key=effects.__getitem__, reverse=True)
        names = [name for name in ranked if effects[name] >= 0.25 * effects[ranked[0]]]
    else:
        return None
    listed = ", ".join(map(repr, names[:8])) + (" and others" if len(names) > 8 else "")
    return (
        f"The samples barely overlap: in {listed}, {share:.0%} of the numerator's rows lie "
        "where the denominator has none, so no weights can match them. Leave out columns such "
        "as ids and dates, or restrict the numerator to the range that the denominator covers."
    )
