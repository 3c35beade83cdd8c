"""The measure of balance that the estimators' tests use."""

import numpy as np


def imbalance(p, q, weights):
    """The largest standardised difference between p's mean and q's weighted mean."""
    p, q = np.asarray(p, float), np.asarray(q, float)
    difference = np.nanmean(p, axis=0) - np.average(q, axis=0, weights=weights)
    return np.max(np.abs(difference) / np.sqrt((np.nanvar(p, axis=0) + q.var(axis=0)) / 2))
