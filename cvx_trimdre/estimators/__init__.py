"""Density ratio estimators with scikit-learn's interface."""

from ..model_file.saving import ModelFileError
from ..weighting.diagnostics.summary import Summary
from .loading import load
from .rbf import RBFFeatures
from .robust import RobustDensityRatio
from .trimmed import TrimmedDensityRatio

__all__ = [
    "ModelFileError",
    "RBFFeatures",
    "RobustDensityRatio",
    "Summary",
    "TrimmedDensityRatio",
    "load",
]
