"""Seeing through the operators that only change how a value is stored."""

from quantlens.graph.model import Graph
from quantlens.graph.tensor import TensorId

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "DENSIFY")


def origin(graph: Graph, id: TensorId) -> TensorId:
    """The tensor that this one is a converted copy of, or else itself."""
    while (writer := graph.writers.get(id)) and writer.kind in CONVERSIONS:
        id = str(writer.inputs[0])
    return id
