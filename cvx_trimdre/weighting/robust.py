"""The fit of `RobustDensityRatio`: screen the rows, find the terms, and fit the ratio twice.

One set of coefficients balances the fitted rows. Another, which is shrunk, predicts.
"""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..certificate import DEFAULT_TOL
from ..data.arrays import Floats, Mask
from ..data.weights import normalised, with_absent_rows
from ..errors import UnboundedProblemError
from ..problem import Problem
from ..reporting.documents import listed
from ..tables.samples import Samples
from .balancing import Anchor, Balanced, CapTooLowError, balance_under, default_ridge
from .classifier import Classifier
from .design import Design
from .features.options import wants_terms
from .fit import Fit
from .influence import Influence
from .lines import Line
from .projection import Projection
from .screened import ScreenedSamples
from .screening.fitting import is_few_cells
from .separation import Separation, weighted_size
from .settings import RobustSettings
from .terms.questions import DRAWN_ROWS, Draw
from .terms.search import Found

#: An estimate searches more rows of each sample, since a term that it misses is a bias.
ESTIMATE_ROWS = 60_000
#: A gap leaves an imbalance of about its root, and margins are to be matched to five or six digits.
MARGINS_TOL = 1e-11
#: The weights keep this share of the effective size that the predicted ratio's would have. Exact
#: balance seldom costs more, unless most of what it balances is noise.
KEPT_SIZE = 0.5
#: Noise in a covariate's mean is an error in an estimate, whose weights need keep only this many
#: rows. With half of them kept, effects on 100 covariates had twice the error.
ESTIMATE_SIZE = 30


class Searched(NamedTuple):
    """A fit, and the ratio's and the outcome's terms in it."""

    fit: Fit
    of_ratio: Found
    of_outcome: Found


def fit_robust(samples: Samples, settings: RobustSettings) -> Fit:
    """Set the outliers aside, and fit the other rows with no trimming."""
    check_settings(settings, samples)
    screened = ScreenedSamples.of(samples, settings, lenient=True)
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
    """Find terms in a draw, fit with them, and test the draw for what is left."""
    of_ratio = of_outcome = Found([], np.zeros(0))
    enough = math.inf if outcome is None else ESTIMATE_SIZE
    if (draw := screened.draw(size)) is None:
        return Searched(_fit(screened.completed(), settings, 0, enough), of_ratio, of_outcome)
    is_linear = screened.design.features.degree == 1
    features = draw.regressors(screened.matrices) if is_linear else None
    if features is not None and wants_terms(settings.features):
        of_ratio = draw.ratio_terms(features)
        if outcome is not None:
            wider = features
            if of_ratio.terms:
                wider = draw.regressors(screened.with_terms(of_ratio.terms).matrices)
            of_outcome = draw.outcome_terms(wider, outcome)
    terms = screened.with_terms(of_ratio.terms + of_outcome.terms)
    fit = _fit(terms.completed(), settings, len(of_ratio.terms), enough)
    if screened.gaps.hidden:  # The values present make up for the hidden ones, and so must differ.
        draw = draw.without(screened.gaps.hidden)
    fit = replace(fit, misfit=draw.misfit(fit.log_weights[screened.kept[1]], features))
    if not wants_terms(settings.features) and (fit.misfit or not is_linear):
        assert fit.separation is not None
        separation = _separation_by_terms(screened, settings, draw)
        fit = replace(fit, separation=separation._replace(auc=fit.separation.auc))
    return Searched(fit, of_ratio, of_outcome)


def _separation_by_terms(
    screened: ScreenedSamples, settings: RobustSettings, draw: Draw
) -> Separation:
    """Judge the overlap as the default features do, since others may miss a lack of it."""
    linear = screened.redesigned(replace(settings, features="linear"), screened.gaps)
    terms = draw.ratio_terms(draw.regressors(linear.matrices)).terms
    wider = linear.with_terms(terms)
    classifier = Classifier.of(wider.tables, wider.matrices, _is_term(wider.design, len(terms)))
    sources = np.append(wider.design.encoding.sources, wider.design.term_columns).astype(np.intp)
    effects = np.bincount(sources, classifier.best.fit.coefficients[1:] ** 2)
    return classifier.separation()._replace(effects=np.sqrt(effects))


def _fit(
    screened: ScreenedSamples, settings: RobustSettings, n_ratio_terms: int, enough: float
) -> Fit:
    """Fit a design, the first of whose terms tell the samples apart.

    Its weights balance exactly if they then keep their share of the effective rows, or `enough`.
    """
    samples, design, tables = screened.samples, screened.design, screened.tables
    is_term = _is_term(design, n_ratio_terms)
    classifier = None if samples.exact else Classifier.of(tables, screened.matrices, is_term)
    # A penalty of the user's, or a numerator of means, keeps one set of coefficients.
    predicted = anchor = None
    if classifier is not None and settings.penalty == "auto" and not is_few_cells(*tables):
        predicted = Line.predicted(classifier, design.encoding)
        least_size = min(KEPT_SIZE * weighted_size(predicted.scores[1]), enough)
        anchor = Anchor(predicted.delta, is_term, least_size, tables[1].counts)
    cap = _cap(screened, settings)
    balanced = _balanced(screened, settings, cap, anchor)
    if predicted is not None and classifier is not None:
        classifier.require_proof(balanced.solution)
    penalty = balanced.penalty if settings.penalty == "auto" else settings.penalty
    assert not isinstance(penalty, str)
    influence = Influence.of(
        tables, screened.matrices, balanced.probabilities, balanced.capped, penalty
    )
    line = predicted or Line.balancing(balanced, influence, tables)
    projection = Projection.of(influence, line.unshrunk, len(design.terms))
    ratio = line.as_ratio(design, cap, projection)
    log_ratios = [x.values.clip(ratio.low, ratio.high) for x in line.scores]
    return Fit(
        samples,
        balanced.solution,
        ratio,
        penalty,
        ratio.effects,
        log_ratios=samples.completed(log_ratios, screened.kept, ratio),
        reasons=screened.reasons,
        log_weights=with_absent_rows(balanced.scores.clip(None, math.log(cap)), screened.kept[1]),
        threshold=float(log_ratios[0].max()),
        separation=None if classifier is None else classifier.separation(),
        influence=influence,
        sensitivity=line.sensitivity,
        projection=projection,
        relaxed=balanced.is_anchored,
        completions=screened.completions,
    )


def _is_term(design: Design, n_ratio_terms: int) -> Mask:
    """Mark the columns of the ratio's terms, which come before the outcome's."""
    m, k = len(design.names), len(design.terms)
    return np.repeat([False, True, False], [m - k, n_ratio_terms, k - n_ratio_terms])


def _cap(screened: ScreenedSamples, settings: RobustSettings) -> float:
    """Return the cap on the kept rows. The weights' mean of 1 counts the outliers' zeros too."""
    if settings.max_weight is None:
        return math.inf
    return settings.max_weight * float(normalised(screened.samples.weights[1]) @ screened.kept[1])


def _balanced(
    screened: ScreenedSamples, settings: RobustSettings, cap: float, anchor: Anchor | None
) -> Balanced:
    """Find the weights. Under a cap or with no ridge, the later terms give way if they must."""
    design, (p, q) = screened.design, screened.tables
    penalty = default_ridge(p, q) if isinstance(settings.penalty, str) else settings.penalty
    tol = MARGINS_TOL if screened.samples.exact else DEFAULT_TOL
    while True:
        m = len(design.names)
        anchor = anchor and anchor._replace(delta=anchor.delta[:m], is_term=anchor.is_term[:m])
        f_p, f_q = (f if f.shape[1] == m else f[:, :m] for f in screened.matrices)
        options: dict[str, Any] = {"sample_weight": (p.weights, q.weights)}
        problem = Problem(
            f_p, f_q, 1, design.extended(penalty), feature_names=design.names, **options
        )
        try:
            return balance_under(problem, cap, anchor, tol, settings.progress)
        except CapTooLowError as error:
            if not design.terms:
                raise ValueError(_cap_message(settings, design, error.imbalance)) from None
        except UnboundedProblemError:
            if not design.terms:
                raise
        design = replace(design, terms=design.terms[: len(design.terms) // 2])


def _cap_message(settings: RobustSettings, design: Design, imbalance: Floats) -> str:
    order = np.argsort(-np.abs(imbalance), kind="stable")
    worst = order[np.abs(imbalance[order]) >= np.abs(imbalance).max() / 2]
    names = listed(repr(design.names[j]) for j in worst)
    return (
        f"max_weight={settings.max_weight:g} is too low: no weights under it can balance {names}. "
        "The weights have a mean of 1, so raise it well over that, or leave those columns out"
    )
