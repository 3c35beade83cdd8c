"""From a fit to its summary."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import betainc, betaln, ndtri

from ...data.arrays import Floats, Indices
from ...data.rounding import SHARE_ROUNDING
from ...data.weights import effective_size, normalised
from ...reporting.documents import listed
from ...tables.encoding import Encoding
from ...tables.table import Moments, Table
from ..balancing import SLACK
from ..fit import Fit
from ..plan import SetAside
from ..ratios import PaperRatio, ScreenedRatio
from ..screening.screen import KEPT
from ..separation import Separation
from ..thresholds import FEW_ROWS, NEGLIGIBLE_SHARE, SIGNIFICANCE
from .summary import (
    Balance,
    Coefficient,
    MissingShare,
    Spelling,
    SubgroupTerms,
    Summary,
    TermEffect,
)

#: The effective size is small below this share of the unweighted one.
SMALL_SHARE = 0.25
#: The columns behind it have at least this share of the largest effect.
LEADING_EFFECT = 0.4
#: The share of numerator rows that may lie where the denominator has none.
MAX_UNCOVERED = 0.25


def summarise(fit: Fit, distances: Sequence[float | None]) -> Summary:
    """Describe a fit, after which each column's distributions are so far apart."""
    samples, kept, weights = fit.samples, fit.kept_weights, fit.denominator_weights
    pairs = zip(_balance(fit), distances, strict=True)
    means = tuple(replace(column, distance=distance) for column, distance in pairs)
    leading = _leading_columns(fit, means)
    counts = np.maximum(samples.weights[1], 1) if samples.counted else 1.0
    size, unweighted = effective_size(weights, counts), effective_size(kept[1], counts)
    columns = samples.encoding.columns
    if samples.margins is None:
        overlap = _lack_of_overlap(fit, size, unweighted, leading, means)
    else:
        overlap = _unmatched_margins(fit, size, leading, means)
    return Summary(
        overlap=overlap,
        numerator_rows=int(np.count_nonzero(samples.weights[0])),
        denominator_rows=int(np.count_nonzero(samples.weights[1])),
        effective_sample_size=size,
        costly_columns=leading if size < SMALL_SHARE * unweighted else (),
        coefficients=tuple(_coefficients(fit, has_overlap=not overlap)),
        subgroups=tuple(_subgroups(fit)),
        missing=tuple(_missing(fit)),
        spellings=tuple(Spelling(x.name, *map(str, own)) for x in columns for own in x.spellings),
        set_aside=count_set_aside(fit.reasons, fit.ratio.reason_texts, samples.weights),
        numerator_share_set_aside=float(normalised(samples.weights[0]) @ fit.outliers[0]),
        balance=means,
        objective=fit.solution.objective,
        gap=fit.solution.gap,
        terms=tuple(_terms(fit)),
        misfit=fit.misfit,
        relaxed=fit.relaxed,
        decisions=fit.prepared.decisions if fit.prepared else (),
        auc=fit.separation and fit.separation.auc,
        weight_range=(float(weights[kept[1] > 0].min()), float(weights.max())),
    )


def _terms(fit: Fit) -> Iterator[TermEffect]:
    if isinstance(fit.ratio, ScreenedRatio):
        terms, columns = fit.ratio.design.terms, fit.ratio.encoding.columns
        for term, effect in zip(terms, fit.effects[len(fit.effects) - len(terms) :], strict=True):
            yield TermEffect(term.name, tuple(columns[j].name for j in term.columns), float(effect))


def _subgroups(fit: Fit) -> Iterator[SubgroupTerms]:
    if isinstance(fit.ratio, PaperRatio):
        return
    design = fit.ratio.design
    effects = fit.effects.copy()
    effects[: len(fit.linear_part)] -= fit.linear_part  # That counts towards the features alone.
    coefficients = iter((effects / design.scale)[len(design.features.names) :].tolist())
    for subgroup in design.subgroups:
        samples = zip(fit.samples.values, fit.kept_weights, strict=True)
        p, q = (int(np.count_nonzero(w[subgroup.holds(design.screen, x)])) for x, w in samples)
        offset, columns = next(coefficients), design.encoding.columns
        slopes = {columns[x.column].name: next(coefficients) for x in subgroup.slopes}
        yield SubgroupTerms(subgroup.name, p, q, offset, slopes)


def _coefficients(fit: Fit, has_overlap: bool) -> Iterator[Coefficient]:
    encoding, features = fit.samples.encoding, fit.ratio.features
    values = fit.ratio.coef.tolist()
    if (origins := features.origins()) is None:
        columns = [""] * len(values)
    else:
        names = [column.name for column in encoding.columns]
        pairs = encoding.sources[origins].T
        columns = [names[i] if i == j else f"{names[i]}*{names[j]}" for i, j in pairs]
    errors = np.full(len(values), np.nan)
    if fit.std_errors and has_overlap and all(codes is None for codes in fit.samples.clusters):
        errors = fit.std_errors()
    records = map(Coefficient, features.names, values, fit.effects.tolist(), columns)
    for x, error in zip(records, errors.tolist(), strict=True):
        reach = float(ndtri(0.975)) * error
        low, high = x.value - reach, x.value + reach
        yield x if np.isnan(error) else replace(x, std_error=error, low=low, high=high)


def _leading_columns(fit: Fit, means: Sequence[Balance]) -> tuple[str, ...]:
    """Name the input columns that move the log ratio most, the largest first."""
    m = len(fit.ratio.features.names)
    if (origins := fit.ratio.features.origins()) is None:  # Their differences are the best guide.
        effects = np.abs([column.before for column in means])
    else:
        sources = fit.samples.encoding.sources[origins]
        squares = [np.bincount(x, fit.effects[:m] ** 2, len(means)) for x in sources]
        effects = np.sqrt(np.mean(squares, axis=0))
    if isinstance(fit.ratio, ScreenedRatio):
        for column, effect in zip(fit.ratio.design.term_columns, fit.effects[m:], strict=True):
            effects[column] = np.hypot(effects[column], effect)
    return _largest(effects, means)


def _largest(effects: Floats, means: Sequence[Balance]) -> tuple[str, ...]:
    order = np.argsort(-effects, kind="stable")
    return tuple(means[j].name for j in order if effects[j] >= LEADING_EFFECT * effects.max())


def count_set_aside(
    reasons: Sequence[Indices], texts: Sequence[str], weights: Sequence[Floats]
) -> tuple[SetAside, ...]:
    """Count both samples' rows by their reason, a place in `texts`. Absent rows do not count."""
    counts: dict[str, list[int]] = {text: [0, 0] for text in texts}
    for sample, (own, w) in enumerate(zip(reasons, weights, strict=True)):
        for reason, count in enumerate(np.bincount(own[(own != KEPT) & (w > 0)])):
            counts[texts[reason]][sample] += int(count)
    return tuple(SetAside(text, *rows) for text, rows in counts.items() if any(rows))


def _missing(fit: Fit) -> Iterator[MissingShare]:
    if fit.prepared is None or not fit.prepared.profile.incomplete:
        return
    samples, fitted, imputed = fit.samples, fit.denominator_weights, fit.imputed
    pairs = [*zip(samples.values, samples.weights, strict=True), (samples.values[1], fitted)]
    shares = np.array([normalised(weights) @ np.isnan(x) for x, weights in pairs])
    for j, (p, q, weighted) in enumerate(shares.T.tolist()):
        if p or q:
            yield MissingShare(samples.encoding.columns[j].name, p, q, weighted, j in imputed)


def _balance(fit: Fit) -> Iterator[Balance]:
    """Compare each input column in the rows kept, before and after weighting."""
    samples, encoding = fit.samples, fit.samples.encoding

    def kept_and(side: int, other: Floats) -> Iterator[Moments]:
        weights = np.array([normalised(fit.kept_weights[side]), normalised(other)])
        return map(Moments, *encoding.moments(samples.values[side], weights))

    q, weighted = kept_and(1, fit.denominator_weights)
    if samples.margins is None:
        p, whole = kept_and(0, samples.weights[0])
    else:  # They have no spread.
        p = whole = Moments(samples.margins, q.variance)
    if fit.imputed and fit.ratio.features.degree is not None:
        is_imputed, present = np.isin(encoding.sources, fit.imputed), p.mean
        p, q, weighted = (
            x._replace(mean=np.where(is_imputed, mean, x.mean))
            for x, mean in zip((p, q, weighted), _imputed_means(fit), strict=True)
        )
        whole = whole._replace(mean=whole.mean + p.mean - present)
    return compare(encoding, p, q, weighted, whole)


def _imputed_means(fit: Fit) -> Iterator[Floats]:
    """Yield the inputs' means with their predicted values. A polynomial starts with those."""
    assert fit.influence is not None
    assert isinstance(fit.ratio, ScreenedRatio)
    p, q, design = fit.influence.numerator, fit.influence.denominator, fit.ratio.design
    given = fit.kept_weights[1]
    for mean in (p.mean, normalised(given[given > 0]) @ q.features, q.weights @ q.features):
        features = design.centre + np.nan_to_num(design.scale, posinf=0) * mean
        centre, scale = design.features.units or (0.0, 1.0)
        yield centre + np.nan_to_num(scale, posinf=0) * features[: len(design.features.inputs)]


def compare(
    encoding: Encoding, p: Moments, q: Moments, weighted: Moments, whole: Moments
) -> Iterator[Balance]:
    """Compare the moments of the rows kept, the weighted denominator and the whole numerator."""
    differences = [
        _standardised(p, q, q.mean),
        _standardised(p, q, weighted.mean),
        _standardised(whole, q, weighted.mean),
    ]
    means = np.column_stack([p.mean, q.mean, weighted.mean]).astype(object)
    means[means != means] = None
    figures = np.column_stack([means, *differences]).tolist()
    rows = (Balance(name, *row) for name, row in zip(encoding.names, figures, strict=True))
    for column in encoding.columns:
        parts = tuple(next(rows) for _ in column.outputs)
        yield Balance.of_levels(column.name, parts) if column.kind == "category" else parts[0]


def _standardised(p: Moments, q: Moments, mean: Floats) -> Floats:
    """Return p's mean less another, over the root of the samples' mean variance.

    Two constants that differ have no variance, and are put 2 apart, as in a pooled deviation.
    """
    difference, rounding = p.mean - mean, SHARE_ROUNDING * np.abs(p.mean)
    deviation = np.sqrt((p.variance + q.variance) / 2)
    deviation = np.where(deviation > rounding, deviation, np.abs(difference) / 2)
    return np.divide(difference, deviation, out=np.zeros(len(mean)), where=deviation > rounding)


def _lack_of_overlap(
    fit: Fit, size: float, unweighted: float, leading: Sequence[str], means: Sequence[Balance]
) -> str | None:
    """Explain it if the numerator has rows where the denominator has none, or very few."""
    samples, columns = fit.samples, fit.samples.encoding.columns
    pairs = zip(fit.log_ratios, fit.kept_weights, strict=True)
    tables = (Table.of(x, w, samples.counted) for x, w in pairs)
    separation = fit.separation or Separation.of(list(tables))
    names = leading if separation.effects is None else _largest(separation.effects, means)
    if separation.effects is not None or (fit.influence is not None and fit.influence.shrunk):
        size = min(size, separation.matched_size)  # The weights do not match.
    aside = np.bincount(fit.reasons[0] - KEPT, normalised(samples.weights[0]))[1:]
    if isinstance(fit.ratio, ScreenedRatio) and aside.sum() > MAX_UNCOVERED:
        behind = np.flatnonzero(aside[: len(columns)] > NEGLIGIBLE_SHARE)
        names = tuple(columns[j].name for j in behind) or names
        finding = f"{aside.sum():.0%} of the numerator's rows lie where the denominator has none"
    elif _too_many(share := separation.beyond, *separation.sizes):
        finding = f"{share:.0%} of the numerator's rows lie where the denominator has none"
    elif size < min(FEW_ROWS, unweighted / 10):
        finding = f"only about {size:.0f} of the denominator's rows are like the numerator"
    else:
        return None
    return (
        f"The samples barely overlap: in {listed(map(repr, names))}, {finding}, so no weights "
        "can match them. Leave out columns such as ids and dates, check that both samples code "
        "their values alike, or restrict the numerator to the range that the denominator covers."
    )


def _unmatched_margins(
    fit: Fit, size: float, names: Sequence[str], means: Sequence[Balance]
) -> str | None:
    """Explain margins that no weights can match, or only ones that rest on a few rows.

    Margins may disagree by their rounding. They are checked in the columns as they were given.
    """
    assert fit.influence is not None
    missed = max(abs(column.after) for column in means) > SLACK and not fit.influence.shrunk
    if not (missed or size < FEW_ROWS):
        return None
    return (
        f"The denominator barely overlaps with the margins of {listed(map(repr, names))}, so no "
        "weights can match them all. Check that they agree with each other and are in the "
        "denominator's units, or merge rare levels."
    )


def _too_many(share: float, n_p: float, n_q: float) -> bool:
    """Whether a share of the numerator is clearly over the limit, and more than chance gives."""
    if share <= MAX_UNCOVERED:
        return False
    rest = max(1 - share, 0) * n_p
    is_clear = betainc(share * n_p, rest + 1, MAX_UNCOVERED) < SIGNIFICANCE
    # That so many would head a random order of both samples.
    log_chance = betaln(n_p + 1, n_q) - betaln(rest + 1, n_q)
    return bool(is_clear and log_chance < math.log(SIGNIFICANCE))
