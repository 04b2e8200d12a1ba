"""What was seen of a tensor's values: exact extremes, and a histogram."""

from quantlens.stats.collector import Collector
from quantlens.stats.constants import constant_stats
from quantlens.stats.histogram import Histogram
from quantlens.stats.tensor_stats import Stats, TensorStats, merge

__all__ = ["Collector", "Histogram", "Stats", "TensorStats", "constant_stats", "merge"]
