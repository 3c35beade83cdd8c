"""The answers as frozen records, each with text and HTML forms, plain values and a plot."""

from .estimate import Estimate
from .networks import NetworkComparison
from .samples import ColumnChange, NewLevel, SampleComparison

__all__ = ["ColumnChange", "Estimate", "NetworkComparison", "NewLevel", "SampleComparison"]
