"""Stepwise regression in the dictionary.

Each round draws up a shortlist, and then adds, drops and exchanges terms under a quadratic model of
the loss, while that lowers the deviance by more than the terms cost. A term costs 2·log(N), which
is about what the best of N useless ones would gain by chance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ...data.arrays import Floats, Rows
from ...data.rounding import TINY
from ..logistic import logistic_loss, logistic_regression, ridge_hessian
from ..thresholds import LEAST_GAIN, TIE
from .dictionary import Dictionary, Factors
from .term import Term

#: Most searches end after three or four rounds.
MAX_ROUNDS = 8
#: No term costs less than one that was named beforehand would, at the 5% level.
LEAST_COST = 4.0
#: An outcome's terms cost this much less: a missed one is a bias, and a needless one only noise.
#: A ratio that is to predict pays as much more for its first, so that a linear one seldom gets any.
CAUTION = 5.0
#: The ridge on a standardised feature and on a term, whose range is about 1: weak normal priors.
FEATURE_RIDGE, TERM_RIDGE = 1.0, 0.02
#: A candidate that the model explains but for this share of its variance is a part of it.
COLLINEAR = 1e-3
#: An outcome that the model explains but for this share of its variance needs no more terms.
LEAST_UNEXPLAINED = 1e-4


class Regression(NamedTuple):
    """A fit's coefficients and twice its loss, and for each row the loss's two derivatives.

    `noise` is the variance of each residual, which equals the curvature for rows of equal weight.
    """

    coefficients: Floats
    deviance: float
    residuals: Floats
    curvatures: Floats
    noise: Floats


class Loss(NamedTuple):
    """The logistic loss of the samples' labels, or the squared loss of a standardised outcome.

    The first has the same δ as problem (8), but no row can take a large weight in it. The `weights`
    are in effective rows, and `shares` is that of each single row where a row counts as several.
    """

    role: Literal["ratio", "outcome"]
    y: Floats
    weights: Floats
    shares: Floats
    #: A sparse matrix that marks each cluster's rows, if some are not independent.
    clusters: Rows | None

    def fit(self, design: Floats, ridge: Floats, start: Floats) -> Regression:
        role, y, weights, shares, _ = self
        found: Any
        if role == "ratio":
            found, log_odds, residuals, curvatures, _ = logistic_regression(
                design, y, weights, ridge, start, least_gain=LEAST_GAIN
            )
            deviance = 2 * logistic_loss(log_odds, y, weights) + float(ridge @ found**2)
            return Regression(found, deviance, residuals, curvatures, curvatures * shares)
        found = np.linalg.solve(ridge_hessian(design, weights, ridge), (weights * y) @ design)
        errors, n = y - design @ found, weights.sum()
        unexplained = weights @ errors**2 / n + LEAST_UNEXPLAINED
        curvatures = weights / (unexplained * n / max(n - len(found), 1))
        # Half of each row's own square, so that a few large outcomes do not pass for a shape.
        noise = curvatures * shares * (1 + errors**2 / unexplained) / 2
        return Regression(found, n * math.log(unexplained), curvatures * errors, curvatures, noise)


class Scores(NamedTuple):
    """K candidates, each less its regression on the features, under a fit's curvatures.

    Adding one would lower the deviance by about its score squared, over its variance. It is new
    to the model if that is over its `floor`. Chance makes the gain `inflation` times a χ².
    """

    values: Floats
    curvatures: Floats
    scores: Floats
    variances: Floats
    floors: Floats
    inflations: Floats

    @classmethod
    def of(
        cls, centred: Floats, features: Floats, fit: Regression, clusters: Rows | None
    ) -> Scores:
        """Score candidates, given a row of centred values for each, which is overwritten."""
        hessian = ridge_hessian(features, fit.curvatures, FEATURE_RIDGE)
        curvatures, residuals, noise = (
            x.astype(centred.dtype) for x in (fit.curvatures, fit.residuals, fit.noise)
        )
        features = features.astype(centred.dtype)
        covariances = centred @ (features * curvatures[:, None])
        slopes = np.linalg.solve(hessian, covariances.T).T
        centred -= slopes.astype(centred.dtype) @ features.T
        squares = np.square(centred) @ np.column_stack([curvatures, noise])
        variances, noises = squares.T.astype(float) + TERM_RIDGE
        if clusters is not None:
            alone = np.square(centred) @ (noise * (clusters.sum(axis=0) == 0))
            observed = alone + _noise_of_clusters(centred, fit, variances, clusters)
            noises = np.maximum(noises + _noise_of_shared_errors(centred, fit, clusters), observed)
        floors = COLLINEAR * np.vecdot(slopes, covariances) + 2 * TERM_RIDGE
        floors += 2 * FEATURE_RIDGE * np.vecdot(slopes, slopes)  # What the ridge alone leaves.
        return cls(centred, curvatures, centred @ residuals, variances, floors, noises / variances)

    def covariances(self, rows: list[int]) -> Floats:
        """Return the covariance of some candidates with all."""
        result = ((self.values[rows] * self.curvatures) @ self.values.T).astype(float)
        result[np.arange(len(rows)), rows] = self.variances[rows]
        return result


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


def _noise_of_shared_errors(centred: Floats, fit: Regression, clusters: Rows) -> Floats:
    """Return what each score's variance gains if every cluster has an error of one variance.

    Unlike the clusters' own residuals, that holds for a candidate that varies in few of them.
    """
    residuals, curvatures, noise = (
        clusters @ x for x in (fit.residuals, fit.curvatures, fit.noise)
    )
    shared = max(residuals @ residuals - noise.sum(), 0) / max(curvatures @ curvatures, TINY)
    return np.asarray(shared * np.square((clusters * fit.curvatures) @ centred.T).sum(axis=0))


def _noise_of_clusters(
    centred: Floats, fit: Regression, variances: Floats, clusters: Rows
) -> Floats:
    """Return the clusters' part of each score's variance, by leaving out one at a time.

    A candidate that varies in ν clusters has a score like Student's t. The variance is enlarged so
    that t² becomes ν·log(1 + t²/ν), which chance exceeds about as often as it does a χ².
    """
    scores, own = centred @ fit.residuals, (clusters * fit.residuals) @ centred.T
    leverage = (clusters * fit.curvatures) @ np.square(centred).T / variances
    left = (own - leverage * scores) / (1 - leverage).clip(COLLINEAR)
    noise = np.square(left).sum(axis=0) + TERM_RIDGE
    excess = (scores**2 / noise * np.square(leverage).sum(axis=0)).clip(COLLINEAR)  # t²/ν
    return np.asarray(noise * excess / np.log1p(excess))
