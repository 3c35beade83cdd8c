"""The fit of `RobustDensityRatio`, and of the weights behind every estimate.

One set of coefficients balances the fitted rows. Another, which is shrunk, predicts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np

from ..certificate import DEFAULT_TOL
from ..data.rounding import RESIDUAL_ROUNDING
from ..data.weights import normalised, with_absent_rows
from ..errors import UnboundedProblemError
from ..problem import Problem
from ..reporting.documents import listed
from ..tables.samples import Samples
from ..tables.table import extremes
from .balancing import Anchor, Balanced, CapTooLowError, balance_under, default_ridge
from .classifier import Classifier
from .design import Design
from .features.options import wants_terms
from .fit import Fit
from .influence import Influence
from .plan import Plan
from .prepared import Prepared
from .ratios import ScreenedRatio
from .separation import HEADROOM, Separation, highest_log_ratio, weighted_size
from .settings import RobustSettings
from .standard_errors import Projection, coefficient_std_errors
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
    return [_fit(x, draw, settings) for x, draw in zip(weightings(prepared), draws, strict=True)]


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


def _fit(rows: Prepared, draw: Draw | None, settings: RobustSettings) -> Fit:
    """Find the weights and the ratio that is predicted, and test the drawn rows for a misfit."""
    samples, design, (p, q) = rows.samples, rows.design, rows.tables
    (f_p, f_q), classifier, separation = rows.matrices, None, None
    if samples.margins is None:
        if design.imputation is not None:  # A ratio treats all rows alike, as it will new ones.
            f_p = design.imputation(p.values, f_p)
        classifier = Classifier.of((p, q), (f_p, f_q), design.is_ratio_term)
        separation = classifier.separation()
    if settings.penalty != "auto" or rows.profile.means is not None:
        classifier = None  # The weights' own coefficients predict too.

    cap = math.inf
    if settings.max_weight is not None:  # The weights' mean of 1 counts the outliers' zeros too.
        cap = settings.max_weight * float(normalised(samples.weights[1]) @ rows.kept[1])
    balanced = _balanced(rows, settings, cap, classifier)
    log_weights = balanced.scores.clip(None, math.log(cap))
    penalty = balanced.penalty if isinstance(settings.penalty, str) else settings.penalty
    influence = Influence.of((p, q), rows.matrices, balanced.pi, balanced.capped, penalty)

    if classifier is not None:
        classifier.require_proof(balanced.solution)
        ratio, scores = _predicted_ratio(classifier, design), [x.values for x in classifier.scores]
        sensitivity = classifier.sensitivity
    else:
        delta = np.zeros(f_p.shape[1])  # Terms that gave way keep a coefficient of 0.
        delta[: len(balanced.solution.delta)] = balanced.solution.delta
        high = float(balanced.scores.max()) + math.log(HEADROOM)
        ratio = ScreenedRatio(design, delta, balanced.log_normalizer, -math.inf, high, delta)
        scores = [f_p @ delta - balanced.log_normalizer, balanced.scores]
        sensitivity = partial(influence.sensitivity, delta)
    effects, high = ratio.effects, min(ratio.high, math.log(cap))
    if projection := Projection.of(influence, effects, len(design.terms)):
        effects = effects + np.pad(projection.linear_part, (0, len(design.terms)))
    low = min(high, *(float(x.min()) for x in scores))
    ratio = replace(ratio, low=low, high=high, effects=effects)
    log_ratios = [x.clip(low, high) for x in scores]

    misfit = None
    if draw is not None and separation is not None:
        # The values present make up for the imputed ones, and so must differ.
        misfit = draw.without(rows.imputed_columns).misfit(log_weights)
        if not wants_terms(settings.features) and (misfit or design.features.degree != 1):
            separation = _separation_by_terms(rows, draw)._replace(auc=separation.auc)
    return Fit(
        samples,
        balanced.solution,
        ratio,
        penalty,
        effects,
        log_ratios=samples.completed(log_ratios, rows.kept, ratio),
        reasons=rows.reasons,
        log_weights=with_absent_rows(log_weights, rows.kept[1]),
        threshold=float(log_ratios[0].max()),
        prepared=rows,
        separation=separation,
        influence=influence,
        std_errors=partial(coefficient_std_errors, sensitivity, design, projection),
        linear_part=projection.linear_part.tolist() if projection else (),
        misfit=misfit,
        relaxed=balanced.is_anchored,
    )


def _predicted_ratio(classifier: Classifier, design: Design) -> ScreenedRatio:
    """Return the classifier's ratio, which holds new rows within what the fitted ones bear out."""
    rows, scores, fit = classifier.rows, classifier.scores, classifier.shrunk
    constant, delta = fit.coefficients[0], fit.coefficients[1:]
    log_normalizer = float(rows.centre @ delta - constant)
    high = min(highest_log_ratio(*scores), max(float(x.values.max()) for x in scores))
    bounds = extremes(np.vstack([extremes(x.values) for x in rows.tables]))
    bounds[:, design.encoding.categories] = np.nan
    bounds[:, np.isnan(bounds[0])] = [[-np.inf], [np.inf]]
    effects = classifier.unshrunk[0].coefficients[1:]
    return ScreenedRatio(design, delta, log_normalizer, -math.inf, high, effects, bounds)


def _separation_by_terms(rows: Prepared, draw: Draw) -> Separation:
    """Judge the overlap as the default features do, since others may miss a lack of it."""
    screen, subgroups, tables = rows.design.screen, rows.design.subgroups, rows.tables
    design, *matrices = Design.fit(rows.profile, screen, subgroups, tables, RobustSettings())
    terms = replace(draw, matrices=matrices, outcome=None).terms(rows.one_sided)
    design, *matrices = design.with_terms(terms, tables, matrices)
    classifier = Classifier.of(tables, matrices, design.is_ratio_term)
    sources = np.append(design.encoding.sources, design.term_columns).astype(np.intp)
    effects = np.bincount(sources, classifier.best.fit.coefficients[1:] ** 2)
    return classifier.separation()._replace(effects=np.sqrt(effects))


def _balanced(
    rows: Prepared, settings: RobustSettings, cap: float, classifier: Classifier | None
) -> Balanced:
    """Find the weights. Under a cap or with no ridge, the later terms give way if they must."""
    design, (p, q) = rows.design, rows.tables
    ridge = default_ridge(p, q)
    penalty = ridge if isinstance(settings.penalty, str) else settings.penalty
    # A gap leaves an imbalance of about its root, and margins are to be matched to five digits.
    tol = DEFAULT_TOL if rows.samples.margins is None else RESIDUAL_ROUNDING
    while True:
        m, anchor = len(design.names), None
        if classifier is not None:
            # The scores have no cap here, or the anchor's own weights might not reach the size.
            size = KEPT_SIZE * weighted_size(classifier.scores[1])
            if rows.samples.outcomes[1] is not None:  # Noise in a mean is an estimate's error.
                size = min(size, SHAPE_ROWS)
            delta = classifier.shrunk.coefficients[1 : 1 + m]
            anchor = Anchor(delta, design.is_ratio_term, size, q.counts)
        f_p, f_q = (f if f.shape[1] == m else f[:, :m] for f in rows.matrices)
        own, weights = design.extended(penalty, ridge), (p.weights, q.weights)
        problem = Problem(f_p, f_q, 1, own, sample_weight=weights, feature_names=design.names)
        try:
            return balance_under(problem, cap, anchor, tol, settings.progress)
        except CapTooLowError as error:
            if not design.terms:
                raise ValueError(
                    f"max_weight={settings.max_weight:g} is too low: no weights under it can "
                    f"balance {listed(repr(design.names[j]) for j in error.worst)}. The weights "
                    "have a mean of 1, so raise it well over that, or leave those columns out"
                ) from None
        except UnboundedProblemError:
            if not design.terms:
                raise
        design = replace(design, terms=design.terms[: len(design.terms) // 2])
