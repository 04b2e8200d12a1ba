"""Calibration: running the samples, and the statistics that are kept of every tensor.

Only the statistics are exported here, so that the planner can use them without the runtime.
"""

from quantlens.calibrate.stats.collector import Collector
from quantlens.calibrate.stats.constants import constant_stats
from quantlens.calibrate.stats.histogram import Histogram
from quantlens.calibrate.stats.tensor_stats import Stats, TensorStats, merge

__all__ = ["Collector", "Histogram", "Stats", "TensorStats", "constant_stats", "merge"]
