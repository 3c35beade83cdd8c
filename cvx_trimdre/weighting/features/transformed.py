"""The output of a user's scikit-learn transformer as features."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.arrays import Floats, Rows
from ...data.validation import check_table
from .base import FeatureMap, Inputs, require_room_for_features


@dataclass(frozen=True, eq=False, kw_only=True)
class Transformed(FeatureMap):
    """A fitted transformer, and the names of its outputs."""

    transformer: Any
    outputs: tuple[str, ...]

    has_domain = True

    @classmethod
    def fit(cls, inputs: Inputs) -> tuple[Self, Rows, Rows]:
        """Take the samples' features from `fit_transform`, as a pipeline does.

        A transformer that learns from the labels cross-fits there, so that no row's features
        depend on its own label.
        """
        from sklearn.base import clone
        from sklearn.pipeline import make_pipeline

        p, q, transformer = inputs.numerator, inputs.denominator, clone(inputs.option)
        labels = np.repeat([1, 0], [len(p), len(q)])
        stacked = pd.DataFrame(np.vstack([p, q]), columns=list(inputs.names))
        output = _checked(make_pipeline(transformer).fit_transform(stacked, labels), len(labels))
        names = tuple(f"f{j}" for j in range(output.shape[1]))
        with suppress(AttributeError):  # A pipeline has this method only if each step does.
            names = tuple(map(str, transformer.get_feature_names_out()))
        fitted = cls(inputs.names, transformer=transformer, outputs=names)
        return fitted, output[: len(p)], output[len(p) :]

    def __call__(self, x: Rows) -> Floats:
        frame = pd.DataFrame(x, columns=list(self.inputs), copy=True)  # It may be overwritten.
        return _checked(self.transformer.transform(frame), len(x))

    @property
    def names(self) -> list[str]:
        return list(self.outputs)


def _checked(output: Any, n: int) -> Floats:
    if sparse.issparse(output):
        require_room_for_features(*output.shape)
        output = output.toarray()
    features = np.require(check_table("the output of features", output), float, "W")
    if len(features) != n:
        raise ValueError(f"features turned {n} rows into {len(features)}")
    return features
