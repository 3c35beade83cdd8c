"""The feature maps that the estimators' `features` can name."""

from __future__ import annotations

from typing import Any

from .base import FeatureMap
from .kernels import KernelOptions, Kernels
from .polynomials import Linear, Products, Quadratic
from .transformed import Transformed

#: Each name's map in the paper's estimator, and in the robust one.
FEATURE_MAPS: dict[str, tuple[type[FeatureMap], type[FeatureMap]]] = {
    "linear": (Linear, Linear),
    "quadratic": (Products, Quadratic),
    "rbf": (Kernels, Kernels),
}


def feature_map_for(features: Any, robust: bool = False) -> type[FeatureMap]:
    if robust and wants_terms(features):
        return Linear
    if isinstance(features, KernelOptions):
        return Kernels
    if hasattr(features, "fit") and hasattr(features, "transform"):
        return Transformed
    if isinstance(features, str) and features in FEATURE_MAPS:
        return FEATURE_MAPS[features][robust]
    names = ("auto", *FEATURE_MAPS) if robust else tuple(FEATURE_MAPS)
    raise ValueError(
        f"features must be one of {names} or a scikit-learn transformer, not {features!r}"
    )


def wants_terms(features: Any) -> bool:
    """Whether `features` asks for the linear ones, and for the terms that the data call for."""
    return isinstance(features, str) and features == "auto"
