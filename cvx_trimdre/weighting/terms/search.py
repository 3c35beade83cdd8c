"""Stepwise regression in the dictionary.

Each round draws up a shortlist, and then adds, drops and exchanges terms under a quadratic model of
the loss, while that lowers the deviance by more than the terms cost. A term costs 2·log(N), which
is about what the best of N useless ones would gain by chance.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...data.arrays import Floats
from ..thresholds import LEAST_GAIN, TIE
from .dictionary import Dictionary, Factors
from .scores import COLLINEAR, FEATURE_RIDGE, TERM_RIDGE, Loss, Scores
from .term import Term

#: Most searches end after three or four rounds, whose quadratic models hold for few new terms.
MAX_ROUNDS, ADDED_PER_ROUND = 8, 8
#: No term costs less than one that was named beforehand would, at the 5% level.
LEAST_COST = 4.0
#: An outcome's terms cost this much less: a missed one is a bias, and a needless one only noise.
#: A ratio that is to predict pays as much more for its first, so that a linear one seldom gets any.
CAUTION = 5.0


def search(
    dictionary: Dictionary, features: Floats, loss: Loss, most: int, predicts: bool = False
) -> list[Term]:
    """Return the terms that improve on the features, of which one must be a constant."""
    m, chosen = features.shape[1], list[Factors]()
    ridge = np.repeat([FEATURE_RIDGE, TERM_RIDGE], [m, most])
    fit, terms = loss.fit(features, ridge[:m], np.zeros(m)), []
    # Scores are in single precision, where the order of a sum can decide between close candidates.
    order = np.argsort(fit.coefficients)
    features, fit = features[:, order], fit._replace(coefficients=fit.coefficients[order])
    for _ in range(MAX_ROUNDS):
        if not (pool := dictionary.shortlist(chosen, fit.residuals, fit.curvatures)):
            break
        scores = Scores.of(dictionary.centred(pool, fit.curvatures), features, fit, loss.clusters)
        costs = chance_gains(dictionary, pool, scores, CAUTION * (loss.role == "outcome"))
        fitted = fit.coefficients[m:]
        gains = _stepwise(scores, costs, fitted, most)
        places = list(gains)
        if not places or sorted(places) == list(range(len(chosen))):
            break
        proposal = [pool[i] for i in places]
        wider = np.hstack([features, dictionary.centred(proposal, fit.curvatures).T])
        known = [fitted[i] if i < len(chosen) else 0 for i in places]
        start = np.append(fit.coefficients[:m], known)
        better = loss.fit(wider, ridge[: len(start)], start)
        first = CAUTION * predicts * scores.inflations[places[0]]
        paid = costs[: len(chosen)].sum() if chosen else -first
        if fit.deviance - better.deviance < costs[places].sum() - paid:
            break
        chosen, fit = proposal, better
        inflations = scores.inflations[places].clip(1).tolist()
        terms = [
            Term(dictionary.name(x), dictionary.functions(x), 0.0, loss.role, gain, inflation)
            for x, gain, inflation in zip(chosen, gains.values(), inflations, strict=True)
        ]
    return terms


def chance_gains(
    dictionary: Dictionary, pool: Sequence[Factors], scores: Scores, discount: float = 0.0
) -> Floats:
    """Return about the most that chance gives any candidate as simple as each of these.

    A needless term adds noise as its variance is inflated, so the discount does not grow with that.
    Each costs a little more than the one before it, so that rounding decides no tie.
    """
    log_counts = np.array([dictionary.log_count(candidate) for candidate in pool])
    gains = (2 * log_counts - discount / scores.inflations.clip(1)).clip(LEAST_COST)
    return np.asarray(gains * scores.inflations + TIE * np.arange(len(pool)))


def _stepwise(candidates: Scores, costs: Floats, fitted: Floats, most: int) -> dict[int, float]:
    """Return the best places in a shortlist, and their gains. Its first few have been `fitted`."""
    places = list(range(len(fitted)))
    most = min(len(places) + ADDED_PER_ROUND, most)
    covariances = candidates.covariances(places)
    scores = candidates.scores + fitted @ covariances  # As they would be with no term in the model.
    scores[places] -= TERM_RIDGE * fitted
    visited = set()
    while True:
        dropped, added = _deviance_changes(candidates, scores, covariances, places)
        added -= costs
        if len(places) >= most:
            added[-1] = -np.inf
        gains = np.append(costs[places] - dropped, 0) + added.max(axis=1).clip(0)
        if gains.max() < LEAST_GAIN or frozenset(places) in visited:
            return {places[i]: float(dropped[i]) for i in np.argsort(-dropped, kind="stable")}
        old = int(gains.argmax())
        new = [int(added[old].argmax())] if added[old].max() > 0 else []
        visited.add(frozenset(places))  # Under counts of millions, rounding can lead in a circle.
        rest = [i for i in range(len(places)) if i != old]
        places = [places[i] for i in rest] + new
        covariances = np.vstack([covariances[rest], candidates.covariances(new)])


def _deviance_changes(
    candidates: Scores, scores: Floats, covariances: Floats, places: list[int]
) -> tuple[Floats, Floats]:
    """Return the loss from dropping each term, and the gain from adding each candidate.

    The gains have a row for each term that is dropped first, and a last row for dropping none.
    """
    inverse = np.linalg.inv(covariances[:, places])
    slopes, coefficients = inverse @ covariances, inverse @ scores[places]
    precisions = 1 / inverse.diagonal()
    left = scores - coefficients @ covariances
    left = np.vstack([left + slopes * (coefficients * precisions)[:, None], left])
    variances = candidates.variances - np.vecdot(slopes.T, covariances.T)
    variances = np.vstack([variances + slopes**2 * precisions[:, None], variances])
    is_new = variances > candidates.floors + COLLINEAR * candidates.variances
    is_new[:, places] = False
    return coefficients**2 * precisions, left**2 / np.where(is_new, variances, np.inf)
