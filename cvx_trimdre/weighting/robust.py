"""The fit of `RobustDensityRatio`: screen the rows, find the terms, and balance them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..data.arrays import Floats
from ..data.validation import check_number
from ..data.weights import normalised
from ..errors import UnboundedProblemError
from ..problem import Problem
from ..reporting.documents import listed
from ..tables.samples import Samples
from .balancing import SLACK, CapTooLowError, balance_under
from .design import Design
from .diagnostics.overlap import MAX_UNCOVERED
from .features.options import wants_terms
from .fit import Fit
from .influence import Influence
from .projection import Projection
from .ratios import HEADROOM, ScreenedRatio
from .ridge import cross_validated_ridge, default_ridge, would_overfit
from .screened import ScreenedSamples
from .settings import RobustSettings
from .terms.questions import Draw
from .terms.search import Found
from .terms.term import Term

#: Terms may not bring the effective sample size under this many rows.
LEAST_ROWS = 20


def fit_robust(samples: Samples, settings: RobustSettings) -> Fit:
    """Set the outliers aside, and solve (8) on the other rows with no trimming."""
    check_settings(settings, samples)
    screened = ScreenedSamples.of(samples, settings)
    draw, found = screened.draw(), None
    if draw is not None and wants_terms(settings.features):
        found = draw.ratio_terms(screened.matrices)
    return fit_terms(screened, settings, draw, found)


def check_settings(settings: RobustSettings, samples: Samples) -> None:
    if isinstance(settings.penalty, str) and settings.penalty != "auto":
        raise ValueError(f"penalty must be 'auto', None or a penalty, not {settings.penalty!r}")
    if samples.exact and settings.features not in ("auto", "linear"):
        raise ValueError("Margins hold only shares and means, so the features must be linear")
    if settings.max_weight is not None:
        check_number("max_weight", settings.max_weight)


def fit_terms(
    screened: ScreenedSamples, settings: RobustSettings, draw: Draw | None, found: Found | None
) -> Fit:
    """Balance the features and the terms, or as many of the first terms as can be balanced."""
    terms = [] if found is None else found.terms
    fit = _with_most_terms(screened, settings, terms)
    assert isinstance(fit.ratio, ScreenedRatio)
    if draw is None:
        return fit
    if found is not None and len(fit.ratio.design.terms) < len(terms):
        # The search's own fit shows whether the samples overlap in what was left out.
        scores = np.split(found.fitted, [len(draw.tables[0])])
        fit = replace(
            fit,
            overlap_scores=[replace(x, values=s) for x, s in zip(draw.tables, scores, strict=True)],
        )
    balanced = screened.matrices if screened.design.features.degree == 1 else None
    return replace(fit, misfit=draw.misfit(fit.log_ratios[1][screened.kept[1]], balanced))


def _with_most_terms(
    screened: ScreenedSamples, settings: RobustSettings, terms: Sequence[Term]
) -> Fit:
    while terms:
        with suppress(CapTooLowError, UnboundedProblemError):
            fit = _fit(screened.with_terms(terms), settings)
            if not _runs_away(fit):
                return fit
        terms = terms[: 2 * len(terms) // 3]
    try:
        return _fit(screened, settings)
    except CapTooLowError as error:
        raise ValueError(_cap_message(settings, screened.design, error.imbalance)) from None


def _runs_away(fit: Fit) -> bool:
    assert fit.influence is not None
    if fit.influence.denominator.size < LEAST_ROWS:
        return True
    return not fit.influence.shrunk and np.abs(fit.influence.imbalance).max() > SLACK


def _fit(screened: ScreenedSamples, settings: RobustSettings) -> Fit:
    samples, design, (p, q), (f_p, f_q) = (
        screened.samples,
        screened.design,
        screened.tables,
        screened.matrices,
    )
    penalty, held_out, few_rows = settings.penalty, None, would_overfit(p, q, f_p.shape[1])
    if isinstance(penalty, str):
        penalty = default_ridge(p, q)
        if design.features.degree != 1 and few_rows:
            penalty, held_out = cross_validated_ridge(p, q, f_p, f_q, settings.random_state)
    problem = Problem(
        f_p,
        f_q,
        nu=1,
        penalty=design.extended(penalty),
        sample_weight=(p.weights, q.weights),
        feature_names=design.names,
    )
    cap = math.inf
    if settings.max_weight is not None:  # The weights' mean of 1 counts the outliers' zeros too.
        cap = settings.max_weight * float(normalised(samples.weights[1]) @ screened.kept[1])
    balanced = balance_under(problem, cap, settings.progress)
    solution, scores = balanced.solution, balanced.scores

    separated = p.weights @ (scores[0] > scores[1].max()) > MAX_UNCOVERED
    if separated and few_rows and held_out is None:  # The fit may have separated by chance.
        held_out = cross_validated_ridge(p, q, f_p, f_q, settings.random_state)[1]
    influence = Influence.of((p, q), (f_p, f_q), balanced.probabilities, balanced.capped, penalty)
    projection = Projection.of(influence, solution.delta, len(design.terms))
    ratio = ScreenedRatio(
        design,
        solution.delta,
        balanced.log_normalizer,
        low=float(min(x.min() for x in scores)),
        high=min(float(scores[1].max()) + math.log(HEADROOM), math.log(cap)),
        linear_part=None if projection is None else projection.linear_part,
    )
    return Fit(
        samples,
        solution,
        ratio,
        penalty,
        effects=ratio.effects,
        log_ratios=samples.completed(
            [x.clip(None, ratio.high) for x in scores], screened.kept, ratio
        ),
        reasons=screened.reasons,
        overlap_scores=[
            replace(x, values=s) for x, s in zip((p, q), held_out or scores, strict=True)
        ],
        influence=influence,
        projection=projection,
    )


def _cap_message(settings: RobustSettings, design: Design, imbalance: Floats) -> str:
    order = np.argsort(-np.abs(imbalance), kind="stable")
    worst = order[np.abs(imbalance[order]) >= np.abs(imbalance).max() / 2]
    names = listed(repr(design.names[j]) for j in worst)
    return (
        f"max_weight={settings.max_weight:g} is too low: no weights under it can balance {names}. "
        "Raise it, which must be over 1, or leave those columns out"
    )
