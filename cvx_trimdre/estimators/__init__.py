"""Density ratio estimators with scikit-learn's interface."""

from .rbf import RBFFeatures
from .robust import RobustDensityRatio
from .summary import Summary
from .trimmed import TrimmedDensityRatio

__all__ = ["RBFFeatures", "RobustDensityRatio", "Summary", "TrimmedDensityRatio"]
