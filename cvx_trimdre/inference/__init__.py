"""Answers with error bars: a mean, an effect, and what differs between two samples."""

from .arguments import InsufficientDataError
from .estimates import estimate_effect, estimate_mean
from .networks import compare_networks
from .results import Estimate, NetworkComparison, SampleComparison
from .samples import compare_samples

__all__ = [
    "Estimate",
    "InsufficientDataError",
    "NetworkComparison",
    "SampleComparison",
    "compare_networks",
    "compare_samples",
    "estimate_effect",
    "estimate_mean",
]
