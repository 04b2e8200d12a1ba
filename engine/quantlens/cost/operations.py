"""Counting a model's arithmetic."""

import math

from quantlens.graph import Graph
from quantlens.ops import spec_for


def multiply_accumulates(graph: Graph) -> int:
    """Roughly, for one sample."""
    total = 0
    for operator in graph.operators.values():
        spec = spec_for(operator)
        for slot in () if spec.table else spec.weight_slots(operator, graph):
            places = math.prod(graph.tensors[operator.outputs[0]].shape[:-1])
            total += graph.tensors[str(operator.inputs[slot])].size * places
    return total
