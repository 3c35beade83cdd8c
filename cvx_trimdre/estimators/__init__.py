"""Density ratio estimators with scikit-learn's interface."""

from .loading import load
from .model_file import ModelFileError
from .rbf import RBFFeatures
from .robust import RobustDensityRatio
from .summary import Summary
from .trimmed import TrimmedDensityRatio

__all__ = [
    "ModelFileError",
    "RBFFeatures",
    "RobustDensityRatio",
    "Summary",
    "TrimmedDensityRatio",
    "load",
]
