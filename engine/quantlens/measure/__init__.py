"""Calibration: running the samples and keeping statistics of every tensor."""

from quantlens.measure.calibrate import calibrate, measurable
from quantlens.measure.measured import Measured

__all__ = ["Measured", "calibrate", "measurable"]
