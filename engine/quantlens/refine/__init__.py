"""The accuracy methods that have to run the model: slow, and done in the child process."""

from quantlens.refine.targets import SLOW_METHODS, WEIGHT_METHODS, needs_refining, refining_obstacle
from quantlens.refine.walk import refine

__all__ = ["SLOW_METHODS", "WEIGHT_METHODS", "needs_refining", "refine", "refining_obstacle"]
