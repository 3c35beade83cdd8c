"""The fit of `RobustDensityRatio`: screen the rows, find the terms, and balance them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import NamedTuple

import numpy as np

from ..certificate import DEFAULT_TOL
from ..data.arrays import Floats
from ..data.weights import normalised
from ..errors import UnboundedProblemError
from ..penalties import SquaredL2
from ..problem import Problem
from ..reporting.documents import listed
from ..tables.samples import Samples
from ..tables.table import Table
from .balancing import SLACK, CapTooLowError, balance_under
from .design import Design
from .diagnostics.overlap import MAX_UNCOVERED, share_beyond
from .diagnostics.summary import BALANCED
from .features.options import wants_terms
from .fit import Fit
from .influence import Influence
from .projection import Projection
from .ratios import HEADROOM, ScreenedRatio
from .ridge import cross_validated_ridge, default_ridge, would_overfit
from .screened import ScreenedSamples
from .settings import RobustSettings
from .terms.questions import DRAWN_ROWS
from .terms.search import Found
from .terms.term import Term

#: Terms may not bring the effective sample size under this many rows.
LEAST_ROWS = 20
#: Where the samples separate, ‖δ‖ is held near this. The log ratios then span tens, not thousands.
LARGEST_DELTA = 5.0
#: The share of the terms that is tried next, if they cannot all be balanced.
KEPT_TERMS = 0.8
#: An estimate searches more rows of each sample, since a term that it misses is a bias.
ESTIMATE_ROWS = 60_000
#: A gap leaves an imbalance of about its root, and margins are to be matched to five or six digits.
MARGINS_TOL = 1e-11


class Searched(NamedTuple):
    """A fit, and the ratio's and the outcome's terms, of which it may balance only some."""

    fit: Fit
    of_ratio: Found
    of_outcome: Found

    @property
    def terms(self) -> list[Term]:
        return self.of_ratio.terms + self.of_outcome.terms


def fit_robust(samples: Samples, settings: RobustSettings) -> Fit:
    """Set the outliers aside, and solve (8) on the other rows with no trimming."""
    check_settings(settings, samples)
    screened = ScreenedSamples.of(samples, settings)
    return _fit_drawn(screened, settings, DRAWN_ROWS, None)[0]


def check_settings(settings: RobustSettings, samples: Samples) -> None:
    if isinstance(settings.penalty, str) and settings.penalty != "auto":
        raise ValueError(f"penalty must be 'auto', None or a penalty, not {settings.penalty!r}")
    if samples.exact and settings.features not in ("auto", "linear"):
        raise ValueError("Margins hold only shares and means, so the features must be linear")
    cap = settings.max_weight
    if cap is not None and (not isinstance(cap, Real) or math.isnan(cap)):
        raise ValueError(f"max_weight must be a number over 1, or None, not {cap!r}")


def fit_for_outcome(
    screened: ScreenedSamples, settings: RobustSettings, outcome: Floats
) -> Searched:
    """Also balance the terms that predict the outcome of the denominator's kept rows."""
    return _fit_drawn(screened, settings, ESTIMATE_ROWS, outcome)


def _fit_drawn(
    screened: ScreenedSamples, settings: RobustSettings, size: int, outcome: Floats | None
) -> Searched:
    """Find terms in a draw, balance as many as can be, and test the draw for what is left."""
    of_ratio = of_outcome = Found([], np.zeros(0))
    if (draw := screened.draw(size)) is None:
        return Searched(_with_most_terms(screened, settings, []), of_ratio, of_outcome)
    is_linear = screened.design.features.degree == 1
    features = draw.regressors(screened.matrices) if is_linear else None
    if features is not None and wants_terms(settings.features):
        of_ratio = draw.ratio_terms(features)
        if outcome is not None:
            wider = features
            if of_ratio.terms:
                wider = draw.regressors(screened.with_terms(of_ratio.terms).matrices)
            of_outcome = draw.outcome_terms(wider, outcome)
    terms = of_ratio.terms + of_outcome.terms
    fit = _with_most_terms(screened, settings, terms)
    assert isinstance(fit.ratio, ScreenedRatio)
    if len(fit.ratio.design.terms) < len(terms):
        # The search's own fit shows whether the samples overlap in what was left out.
        scores = np.split(of_ratio.fitted, [len(draw.tables[0])])
        fit = replace(fit, overlap_scores=_as_tables(draw.tables, scores))
    if screened.gaps.hidden:  # The values present make up for the hidden ones, and so must differ.
        draw = draw.without(screened.gaps.hidden)
    misfit = draw.misfit(fit.log_ratios[1][screened.kept[1]], features)
    return Searched(replace(fit, misfit=misfit), of_ratio, of_outcome)


def _with_most_terms(
    screened: ScreenedSamples, settings: RobustSettings, terms: Sequence[Term]
) -> Fit:
    """Leave out the terms that are furthest from balance, until the fit does not run away."""

    @cache
    def without_terms() -> Fit:
        try:
            return _reined_in(screened.completed(), settings)
        except CapTooLowError as error:
            raise ValueError(_cap_message(settings, screened.design, error.imbalance)) from None

    while terms:
        try:
            wider = screened.with_terms(terms).completed()
            fit = _fit(wider, settings)
        except CapTooLowError as error:
            blame = error.imbalance
        except UnboundedProblemError as error:
            blame = error.direction
        else:
            assert fit.influence is not None
            is_balanced = _leftover(fit) <= SLACK or _leftover(fit) <= SLACK + _leftover(
                without_terms()
            )
            if is_balanced and fit.influence.denominator.size >= LEAST_ROWS:
                return _judged_on_folds(fit, wider, settings)
            blame = fit.solution.delta
        order = np.argsort(np.abs(blame[-len(terms) :]), kind="stable")
        terms = [terms[i] for i in np.sort(order[: int(KEPT_TERMS * len(terms))])]
    return without_terms()


def _reined_in(screened: ScreenedSamples, settings: RobustSettings) -> Fit:
    """Fit with a ridge that keeps δ in bounds, if the samples separate and so nothing balances."""
    fit = _judged_on_folds(_fit(screened, settings), screened, settings)
    if screened.samples.exact:  # Margins that are missed are reported, which a ridge would excuse.
        return fit
    assert fit.overlap_scores is not None
    size = float(np.linalg.norm(fit.solution.delta))
    if settings.penalty != "auto" or _leftover(fit) <= BALANCED or size <= LARGEST_DELTA:
        return fit
    if share_beyond(*fit.overlap_scores) <= MAX_UNCOVERED:
        return fit
    # What is left unbalanced is 2λδ, and hardly depends on λ.
    ridge = SquaredL2(fit.solution.lam * size / LARGEST_DELTA)
    return replace(
        _fit(screened, replace(settings, penalty=ridge)), overlap_scores=fit.overlap_scores
    )


def _judged_on_folds(fit: Fit, screened: ScreenedSamples, settings: RobustSettings) -> Fit:
    """Judge the overlap by held-out scores, if the fit may have separated few rows by chance."""
    assert fit.overlap_scores is not None
    (p, q), (f_p, f_q) = screened.tables, screened.matrices
    is_held_out = settings.penalty == "auto" and screened.design.features.degree != 1
    is_separated = share_beyond(*fit.overlap_scores) > MAX_UNCOVERED
    if is_held_out or not (is_separated and would_overfit(p, q, f_p.shape[1])):
        return fit
    held_out = cross_validated_ridge(p, q, f_p, f_q, settings.random_state)[1]
    return replace(fit, overlap_scores=_as_tables(screened.tables, held_out))


def _leftover(fit: Fit) -> float:
    """Return the largest imbalance, unless a strong penalty was chosen to leave one."""
    assert fit.influence is not None
    return 0.0 if fit.influence.shrunk else float(np.abs(fit.influence.imbalance).max())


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
    tol = MARGINS_TOL if samples.exact else DEFAULT_TOL
    balanced = balance_under(problem, cap, tol, settings.progress)
    solution, scores = balanced.solution, balanced.scores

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
        overlap_scores=_as_tables(screened.tables, held_out or scores),
        influence=influence,
        projection=projection,
        completions=screened.completions,
    )


def _as_tables(tables: Sequence[Table], scores: Sequence[Floats]) -> list[Table]:
    return [replace(table, values=own) for table, own in zip(tables, scores, strict=True)]


def _cap_message(settings: RobustSettings, design: Design, imbalance: Floats) -> str:
    order = np.argsort(-np.abs(imbalance), kind="stable")
    worst = order[np.abs(imbalance[order]) >= np.abs(imbalance).max() / 2]
    names = listed(repr(design.names[j]) for j in worst)
    return (
        f"max_weight={settings.max_weight:g} is too low: no weights under it can balance {names}. "
        "The weights have a mean of 1, so raise it well over that, or leave those columns out"
    )
