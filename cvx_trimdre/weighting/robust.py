"""The fit of `RobustDensityRatio`, and of the weights behind every estimate.

One set of coefficients balances the fitted rows. Another, which is shrunk, predicts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..certificate import DEFAULT_TOL
from ..data.arrays import Floats, Mask
from ..data.rounding import RESIDUAL_ROUNDING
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
from .plan import Plan
from .prepared import Prepared
from .projection import Projection
from .separation import Separation, weighted_size
from .settings import RobustSettings
from .terms.questions import Draw
from .terms.term import Term
from .thresholds import SHAPE_ROWS

#: The weights keep this share of the effective size that the predicted ratio's would have. Exact
#: balance seldom costs more, unless most of what it balances is noise.
KEPT_SIZE = 0.5


def fit_robust(samples: Samples, settings: RobustSettings, to_both: bool = False) -> list[Fit]:
    """Weight the denominator to the numerator, or with `to_both` each sample to both together.

    Only rows with their outcomes get weights. If the numerator has others, it is weighted too.
    """
    _check_settings(settings, samples)
    if not to_both:
        p, q = samples.weights
        samples = samples._replace(weights=(p, q * samples.answered(1)))
    weights_both = to_both or samples.weights[0][~samples.answered(0)].any()

    def weightings(rows: Prepared) -> list[Prepared]:
        return list(rows.towards([0, 1] if to_both else [0])) if weights_both else [rows]

    prepared = Prepared.of(samples, settings, to_both)
    draws = [x.draw() for x in weightings(prepared)]
    prepared = prepared.with_terms(_terms(prepared, settings, draws)).with_imputation()
    fits = [_fit(x, settings) for x in weightings(prepared)]
    return [_checked(*pair, settings) for pair in zip(fits, draws, strict=True)]


def _check_settings(settings: RobustSettings, samples: Samples) -> None:
    if isinstance(settings.penalty, str) and settings.penalty != "auto":
        raise ValueError(f"penalty must be 'auto', None or a penalty, not {settings.penalty!r}")
    if not isinstance(plan := settings.plan, Plan | None):
        raise TypeError(f"plan must be a Plan, such as Plan(codes={{'age': [99]}}), not {plan!r}")
    is_linear = settings.features in ("auto", "linear") and not (plan and plan.terms)
    if samples.margins is not None and not is_linear:
        raise ValueError(
            "Margins hold only shares and means, so the features must be linear, with no terms"
        )
    cap = settings.max_weight
    if cap is not None and (not isinstance(cap, Real) or math.isnan(cap)):
        raise ValueError(f"max_weight must be a number over 1, or None, not {cap!r}")


def _terms(rows: Prepared, settings: RobustSettings, draws: Sequence[Draw | None]) -> list[Term]:
    """Return the plan's terms, or else those that any draw shows, with the ratio's first."""
    if settings.plan is not None and settings.plan.terms is not None:
        return [term.of_encoding(rows.samples.encoding) for term in settings.plan.terms]
    found: dict[object, Term] = {}
    for draw in filter(None, draws) if wants_terms(settings.features) else ():
        for term in draw.terms(rows.one_sided):
            found.setdefault(term.factors, term)
    return sorted(found.values(), key=lambda term: term.role != "ratio")


def _fit(rows: Prepared, settings: RobustSettings) -> Fit:
    """Find the weights, and the ratio that is predicted."""
    samples, design, tables = rows.samples, rows.design, rows.tables
    (f_p, f_q), classifier, predicted, anchor = rows.matrices, None, None, None
    if samples.margins is None:
        if design.imputation is not None:  # A ratio treats all rows alike, as it will new ones.
            f_p = design.imputation(tables[0].values, f_p)
        classifier = Classifier.of(tables, (f_p, f_q), _is_ratio_term(design))
    # A penalty of the user's, or a numerator of means, keeps one set of coefficients.
    if classifier is not None and settings.penalty == "auto" and rows.profile.means is None:
        predicted = Line.predicted(classifier, design.encoding)
        least_size = KEPT_SIZE * weighted_size(predicted.scores[1])
        if samples.outcomes[1] is not None:  # Noise in a covariate's mean is an estimate's error.
            least_size = min(least_size, SHAPE_ROWS)
        anchor = Anchor(predicted.delta, _is_ratio_term(design), least_size, tables[1].counts)
    cap = _cap(rows, settings)
    balanced = _balanced(rows, settings, cap, anchor)
    if predicted is not None and classifier is not None:
        classifier.require_proof(balanced.solution)
    penalty = balanced.penalty if settings.penalty == "auto" else settings.penalty
    assert not isinstance(penalty, str)
    influence = Influence.of(
        tables, rows.matrices, balanced.probabilities, balanced.capped, penalty
    )
    line = predicted or Line.balancing(balanced, influence, tables, f_p)
    projection = Projection.of(influence, line.unshrunk, len(design.terms))
    ratio = line.as_ratio(design, cap, projection)
    log_ratios = [x.values.clip(ratio.low, ratio.high) for x in line.scores]
    return Fit(
        samples,
        balanced.solution,
        ratio,
        penalty,
        ratio.effects,
        log_ratios=samples.completed(log_ratios, rows.kept, ratio),
        reasons=rows.reasons,
        log_weights=with_absent_rows(balanced.scores.clip(None, math.log(cap)), rows.kept[1]),
        threshold=float(log_ratios[0].max()),
        prepared=rows,
        separation=None if classifier is None else classifier.separation(),
        influence=influence,
        sensitivity=line.sensitivity,
        projection=projection,
        relaxed=balanced.is_anchored,
    )


def _checked(fit: Fit, draw: Draw | None, settings: RobustSettings) -> Fit:
    """Test the drawn rows for what the weights leave unmatched."""
    if draw is None or fit.prepared is None or fit.separation is None:
        return fit
    # The values present make up for the imputed ones, and so must differ.
    misfit = draw.without(fit.imputed).misfit(fit.log_weights[fit.prepared.kept[1]])
    separation, is_linear = fit.separation, fit.ratio.features.degree == 1
    if not wants_terms(settings.features) and (misfit or not is_linear):
        separation = _separation_by_terms(fit.prepared, draw)._replace(auc=separation.auc)
    return replace(fit, misfit=misfit, separation=separation)


def _separation_by_terms(rows: Prepared, draw: Draw) -> Separation:
    """Judge the overlap as the default features do, since others may miss a lack of it."""
    screen, subgroups, tables = rows.design.screen, rows.design.subgroups, rows.tables
    design, *matrices = Design.fit(rows.samples, screen, subgroups, tables, RobustSettings())
    terms = replace(draw, matrices=matrices, outcome=None).terms(rows.one_sided)
    design, *matrices = design.with_terms(terms, tables, matrices)
    classifier = Classifier.of(tables, matrices, _is_ratio_term(design))
    sources = np.append(design.encoding.sources, design.term_columns).astype(np.intp)
    effects = np.bincount(sources, classifier.best.fit.coefficients[1:] ** 2)
    return classifier.separation()._replace(effects=np.sqrt(effects))


def _is_ratio_term(design: Design) -> Mask:
    others = len(design.names) - len(design.terms)
    return np.array([False] * others + [term.role == "ratio" for term in design.terms])


def _cap(rows: Prepared, settings: RobustSettings) -> float:
    """Return the cap on the kept rows. The weights' mean of 1 counts the outliers' zeros too."""
    if settings.max_weight is None:
        return math.inf
    return settings.max_weight * float(normalised(rows.samples.weights[1]) @ rows.kept[1])


def _balanced(
    rows: Prepared, settings: RobustSettings, cap: float, anchor: Anchor | None
) -> Balanced:
    """Find the weights. Under a cap or with no ridge, the later terms give way if they must."""
    design, (p, q) = rows.design, rows.tables
    penalty = default_ridge(p, q) if isinstance(settings.penalty, str) else settings.penalty
    # A gap leaves an imbalance of about its root, and margins are to be matched to five digits.
    tol = DEFAULT_TOL if rows.samples.margins is None else RESIDUAL_ROUNDING
    while True:
        m = len(design.names)
        anchor = anchor and anchor._replace(delta=anchor.delta[:m], is_term=anchor.is_term[:m])
        f_p, f_q = (f if f.shape[1] == m else f[:, :m] for f in rows.matrices)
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
