"""Stacked rows and their labels, checked in the words that scikit-learn's own checks require."""

from __future__ import annotations

from threading import RLock
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, column_or_1d

from ..data.arrays import Mask, Rows
from ..data.frames import as_pandas
from ..tables.samples import as_table, numerator_class

#: scikit-learn's checks swap the warning filters, and two at once leave the wrong ones in place.
CHECKING = RLock()


def as_stacked(X: Rows) -> Any:
    """Return a pandas frame or a two-dimensional array."""
    X = as_pandas("X", X)
    if isinstance(X, pd.DataFrame) or np.ma.is_masked(X):
        return as_table("X", X)
    with CHECKING:
        return check_array(X, ensure_all_finite=False, input_name="X")


def numerator_rows(y: Any, n: int, chosen: Any) -> Mask:
    """Mark the numerator's among n rows, whose label is `chosen` or else the larger."""
    if y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    y = np.asarray(as_pandas("y", y))
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError("y must hold a label per row; for two samples, call fit_samples")
    with CHECKING:
        labels = column_or_1d(y, warn=True)
    if len(labels) != n:
        raise ValueError(
            f"X has {n} rows and y has {len(labels)}; for two samples, call fit_samples"
        )
    if pd.isna(labels).any():
        raise ValueError(f"y has NaN at row {pd.isna(labels).argmax()}")
    classes = pd.unique(labels).tolist()
    if len(classes) == 1:
        raise ValueError(
            "y has only one class, so a sample is missing; in cross-validation, pass "
            "cv=StratifiedKFold(shuffle=True, random_state=0) to keep both in every fold"
        )
    if len(classes) > 2:
        raise ValueError(
            "Only binary classification is supported: y must have one label for each of "
            f"the two samples, but it is {type_of_target(labels)} with {len(classes)} values"
        )
    return np.asarray(labels == numerator_class(classes, chosen))
