"""A fit's weighted mean of an outcome, and each row's influence on it.

With β the weighted regression of the denominator's outcome y on the features, a denominator row
moves the weighted mean μ by π_j·(y_j − μ − β·f̃_j), and a numerator row by a_i·β·f̃_i.
`weighting.influence` has the notation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...data.arrays import Floats, Indices
from ...data.rounding import EPSILON
from ...data.weights import normalised, with_absent_rows
from ...penalties import SquaredL2
from ...tables.table import Table, moments, pooled, zero_for_missing
from ...weighting.balancing import SLACK
from ...weighting.imputation import Imputed
from ...weighting.influence import LEAST_RIDGE, Influence, WeightedRows
from ...weighting.prepared import Prepared
from ...weighting.thresholds import ESTIMATE_ROWS, LEVEL_LEVERAGE, MAX_LEVERAGE

#: A term that was searched for is as uncertain as this many given ones, since its shape and place
#: are estimated too. With none, intervals on real tables with curved confounders covered 91%.
FREEDOM_PER_TERM = 4


class Contrast(NamedTuple):
    """A weighted mean, or the difference of two. A pair has the numerator's rows first.

    The `weights` of each sample sum to 1, and are 0 in the rows that were not kept. `influences`
    say how far each row, with all its repeats, moves the estimate. The `bias` comes of what is left
    unbalanced, and the `remainder` of the terms being only near the true shapes.
    """

    estimate: float
    weights: Sequence[Floats]
    influences: Sequence[Floats]
    bias: float
    remainder: float


def weighted_mean(rows: Prepared, influence: Influence, outcome: Floats) -> Contrast:
    """Return the denominator's mean of an outcome, under the weights of a fit to these rows."""
    p, q, y = influence.numerator, influence.denominator, outcome[rows.kept[1]]
    beta, residuals = influence.regression(y)
    of_p = p.influences(p.deviations(beta), p.shares)
    of_q = q.influences(residuals, influence.leverage.clip(None, MAX_LEVERAGE))
    weights = list(map(with_absent_rows, (p.weights, q.weights), rows.kept))
    of_p, of_q = map(with_absent_rows, (of_p, of_q), rows.kept)
    of_p = of_p + _through_imputation(rows.imputed[0], beta, weights[0])
    of_q = of_q - _through_imputation(rows.imputed[1], beta, weights[1])
    if (clusters := rows.samples.clusters[1]) is not None:
        of_q[rows.kept[1]] *= _cluster_factors(influence, clusters[rows.kept[1]])
    bias = _bias(influence, rows.tables[1], y, beta)
    remainder = _remainder(rows, float(q.weights @ residuals**2))
    return Contrast(float(q.weights @ y), weights, (of_p, of_q), bias, remainder)


def _through_imputation(parts: Sequence[Imputed], beta: Floats, weights: Floats) -> Floats | float:
    shares = np.split(weights, np.cumsum([len(x.rows) for x in parts]))
    found = [
        with_absent_rows(part.influences(beta, own[part.rows]), part.rows)
        for part, own in zip(parts, shares, strict=False)
    ]
    return np.concatenate(found) if found else 0.0


def _cluster_factors(influence: Influence, codes: Indices) -> Floats:
    """Return what enlarges influences by the leverage of their clusters, in place of their own.

    The features fit a cluster better than any one of its rows, most of all those that it has in
    common, and so its residuals are too small.
    """
    rows, places = influence.denominator, np.unique(codes, return_inverse=True)[1]
    shares = np.bincount(places, rows.weights).clip(EPSILON, 1 - EPSILON)
    averaging = sparse.csr_array((rows.weights / shares[places], (places, np.arange(len(places)))))
    means = rows._replace(features=averaging @ rows.features)
    leverage = (shares * means.distances(influence.inverse) / (1 - shares)).clip(0, LEVEL_LEVERAGE)
    own = influence.leverage.clip(None, MAX_LEVERAGE)
    return np.asarray((1 - own) / (1 - rows.shares) / (1 - leverage[places]))


def _bias(influence: Influence, q: Table, y: Floats, beta: Floats) -> float:
    """Return what the imbalance adds to the mean, if the outcome has the slopes β."""
    bias = -float(beta @ influence.imbalance)
    if np.abs(influence.imbalance).max() > SLACK:
        # Weights that strain for a balance fall on too few rows to show the outcome's slopes.
        rows = WeightedRows.of(influence.denominator.features, q.weights, q)
        even = replace(influence, denominator=rows, free=rows.weights)
        bias = max(bias, -float(even.regression(y)[0] @ influence.imbalance), key=abs)
    return bias


def _remainder(rows: Prepared, variance: float) -> float:
    """Return the product of the errors in the outcome's shape and in the log ratio's.

    An estimate is biased by what both miss, which is at most that. A regression with k free
    coefficients misses its target by √(k/n) deviations. `variance` is that of the residuals.
    A term that varies between clusters counts as much as one would among the clusters.
    """
    terms, (n_p, n_q) = rows.design.terms, (min(x.size, ESTIMATE_ROWS) for x in rows.tables)
    k_ratio = sum(x.inflation for x in terms if x.role == "ratio")
    k_outcome = sum(x.inflation if x.role == "outcome" else 1 for x in terms)
    return FREEDOM_PER_TERM * math.sqrt(variance * k_outcome / n_q * k_ratio * (1 / n_p + 1 / n_q))


def with_tail(rows: Prepared, mean: Contrast, outcome: Floats) -> Contrast:
    """Count the numerator's rows that were set aside though they join its ordinary ones.

    They may be an honest tail that the denominator seldom reaches. Only a straight line in the
    numbers can then say what their outcomes would be.
    """
    samples, screen, q = rows.samples, rows.design.screen, rows.tables[1]
    x, categories = samples.values[0], samples.encoding.categories
    in_tail = ~rows.kept[0] & (samples.weights[0] > 0) & ~np.isin(rows.reasons[0], categories)
    for region in (own for own in rows.profile.fenced.regions if not own.is_tail):
        in_tail &= ~region.holds(x)
    if not in_tail.any():
        return mean
    tails = {region for region in screen.regions if region.is_tail}
    values = np.where(in_tail[:, None], x, screen.values(x, tails)), screen.values(q.values, tails)
    f_p, f_q = (np.delete(own, categories, axis=1) for own in values)
    a, pi = mean.weights[0], mean.weights[1][rows.kept[1]]
    centre, scale = pooled(*[moments(f_q, pi)] * 2)
    f_p, f_q = (zero_for_missing((f - centre) / scale) for f in (f_p, f_q))
    line = Influence.of((q, q), (f_q, f_q), pi, pi < 0, SquaredL2(LEAST_RIDGE))
    slopes, residuals = line.regression(outcome[rows.kept[1]])
    weights = normalised(samples.weights[0] * (rows.kept[0] | in_tail))
    predicted, distance = f_p @ slopes, (weights - a) @ f_p
    of_p = weights * (predicted - weights @ predicted) - a * (predicted - a @ predicted)
    of_q = pi * residuals * line.denominator.deviations(line.inverse @ distance)
    return mean._replace(
        estimate=mean.estimate + float(distance @ slopes),
        weights=(weights, mean.weights[1]),
        influences=(
            mean.influences[0] + of_p,
            mean.influences[1] + with_absent_rows(of_q, rows.kept[1]),
        ),
    )


def on_treated(y: Floats, counts: Floats, mean: Contrast) -> Contrast:
    """Take the denominator's weighted mean from the numerator's own."""
    weights, y = mean.weights[0], np.nan_to_num(y)
    own = float(weights @ y)
    moves = weights * (y - own) / (1 - weights / counts.clip(1))
    influences = moves - mean.influences[0], -mean.influences[1]
    return mean._replace(estimate=own - mean.estimate, influences=influences, bias=-mean.bias)


def difference(treated: Contrast, controls: Contrast) -> Contrast:
    """A row moves the target of both means, and its own sample's mean as a weighted row too."""
    n_p, n_q = len(treated.weights[1]), len(controls.weights[1])
    of_target = treated.influences[0] - controls.influences[0]
    p, q = np.split(np.pad(of_target, (0, n_p + n_q - len(of_target))), [n_p])
    return Contrast(
        treated.estimate - controls.estimate,
        (treated.weights[1], controls.weights[1]),
        (p + treated.influences[1], q - controls.influences[1]),
        treated.bias - controls.bias,
        math.hypot(treated.remainder, controls.remainder) / 2,  # Each counts both searches' terms.
    )
