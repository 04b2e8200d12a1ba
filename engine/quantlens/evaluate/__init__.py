"""Measuring error on the real runtime: at the outputs, and layer by layer."""

from quantlens.evaluate.layers import LayerError, layer_errors, layer_errors_between
from quantlens.evaluate.outputs import Evaluator, OutputError, OutputErrors, Top1

__all__ = [
    "Evaluator",
    "LayerError",
    "OutputError",
    "OutputErrors",
    "Top1",
    "layer_errors",
    "layer_errors_between",
]
