"""Running the float and the quantized model one operator at a time, for the slow methods."""

from quantlens.methods.layerwise.walk import Visit, Visitor, layerwise_obstacle, refine

__all__ = ["Visit", "Visitor", "layerwise_obstacle", "refine"]
