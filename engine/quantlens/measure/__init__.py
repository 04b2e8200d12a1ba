"""Calibration: running the samples and keeping statistics of every tensor."""

from quantlens.measure.calibrate import calibrate, measurable

__all__ = ["calibrate", "measurable"]
