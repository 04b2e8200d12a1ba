"""Calibration: running the samples and keeping statistics of every tensor."""

from quantlens.measure.calibrate import measurable
from quantlens.measure.measured import Measured

__all__ = ["Measured", "measurable"]
