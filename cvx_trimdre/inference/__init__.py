"""Answers with error bars: a mean, an effect, and what differs between two samples."""

from .arguments import InsufficientDataError
from .drift.compare import compare_samples
from .drift.result import SampleComparison
from .effects.analysis import Analysis
from .effects.estimates import estimate_effect, estimate_mean
from .effects.result import Estimate, Estimates
from .networks.compare import compare_networks
from .networks.result import NetworkComparison

__all__ = [
    "Analysis",
    "Estimate",
    "Estimates",
    "InsufficientDataError",
    "NetworkComparison",
    "SampleComparison",
    "compare_networks",
    "compare_samples",
    "estimate_effect",
    "estimate_mean",
]
