"""Stepwise regression in the dictionary.

Each round draws up a shortlist, and then adds, drops and exchanges terms under a quadratic model of
the loss, while that lowers the deviance by more than the terms cost. A term costs 2·log(N), which
is about what the best of N useless ones would gain by chance.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Rows
from ..regressors import Regressors, with_columns
from .dictionary import Dictionary, Factors
from .losses import LogisticLoss, SquaredLoss
from .scores import COLLINEAR, FEATURE_RIDGE, TERM_RIDGE, Scores
from .term import Term

#: Most searches end after three or four rounds.
MAX_ROUNDS = 8
#: A round's quadratic model holds for a few new terms only.
ADDED_PER_ROUND = 8
#: The first term costs this much more, so that a linear ratio seldom gets any.
FIRST_TERM = 5.0
#: No term costs less than one that was named beforehand would, at the 5% level.
LEAST_COST = 4.0
#: A move must gain this much, so that rounding does not decide it.
LEAST_GAIN = 0.5
#: Equivalent candidates differ by rounding. Each costs this much more than the one before it.
TIE_BREAK = 1e-3


class Goal(NamedTuple):
    """A loss, and how much less a term costs."""

    loss: LogisticLoss | SquaredLoss
    discount: float
    max_terms: int
    clusters: Rows | None


class Found(NamedTuple):
    """The terms, the clearest first, and each row's value under the regression that has them.

    `freedom` is their number, with each multiplied by its inflation. So a term that varies between
    clusters counts as much among the rows as one would among the clusters.
    """

    terms: list[Term]
    fitted: Floats
    freedom: float = 0.0


def search(dictionary: Dictionary, features: Regressors, goal: Goal) -> Found:
    """Return the terms that improve on the features, of which one must be a constant."""
    m, chosen, design = features.shape[1], list[Factors](), features
    ridge = np.repeat([FEATURE_RIDGE, TERM_RIDGE], [m, goal.max_terms])
    fit, freedom = goal.loss.fit(features, ridge[:m], np.zeros(m)), 0.0
    for _ in range(MAX_ROUNDS):
        if not (pool := dictionary.shortlist(chosen, fit.residuals, fit.curvatures)):
            break
        scores = Scores.of(dictionary.centred(pool, fit.curvatures), features, fit, goal.clusters)
        costs = chance_gains(dictionary, pool, scores, goal.discount)
        fitted = fit.coefficients[m:]
        places = _stepwise(scores, costs, fitted, goal.max_terms)
        if not places or sorted(places) == list(range(len(chosen))):
            break
        proposal = [pool[i] for i in places]
        wider = with_columns(features, dictionary.centred(proposal, fit.curvatures).T)
        start = np.append(
            fit.coefficients[:m], [fitted[i] if i < len(chosen) else 0 for i in places]
        )
        better = goal.loss.fit(wider, ridge[: len(start)], start)
        first = FIRST_TERM * scores.inflations[places[0]]
        paid = costs[: len(chosen)].sum() if chosen else -first
        if fit.deviance - better.deviance < costs[places].sum() - paid:
            break
        chosen, design, fit = proposal, wider, better
        freedom = float(scores.inflations[places].clip(1).sum())
    terms = [dictionary.term(candidate) for candidate in chosen]
    return Found(terms, design @ fit.coefficients, freedom)


def chance_gains(
    dictionary: Dictionary, pool: Sequence[Factors], scores: Scores, discount: float = 0.0
) -> Floats:
    """Return about the most that chance gives any candidate as simple as each of these.

    A needless term adds noise as its variance is inflated, so the discount does not grow with that.
    """
    log_counts = np.array([dictionary.log_count(candidate) for candidate in pool])
    gains = (2 * log_counts - discount / scores.inflations.clip(1)).clip(LEAST_COST)
    return np.asarray(gains * scores.inflations + TIE_BREAK * np.arange(len(pool)))


def _stepwise(candidates: Scores, costs: Floats, fitted: Floats, most: int) -> list[int]:
    """Return the best places in the shortlist, whose first few have `fitted` coefficients."""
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
            return [places[i] for i in np.argsort(-dropped, kind="stable")]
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
