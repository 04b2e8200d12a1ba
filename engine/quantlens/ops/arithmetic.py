"""How many multiply-accumulates an operator does, by the shapes that the model stores."""

import math

from quantlens.graph import Graph, Operator
from quantlens.ops.table import spec_for

# The axis of the weights along which the result has its channels. Each value of the result is a
# sum over the other axes.
_OUTPUT_AXIS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0, "CONV_3D": 4}
# The slot of the input. Each of its values is multiplied by all the weights of its channel.
_TRANSPOSED = {"TRANSPOSE_CONV": 2, "CONV_3D_TRANSPOSE": 2, "Convolution2DTransposeBias": 0}


def products(operator: Operator, graph: Graph) -> int:
    """Those of convolutions and matrix products. Elementwise arithmetic does not count."""

    def shape(slot: int) -> tuple[int, ...]:
        id = operator.input(slot)
        return graph.tensors[id].shape if id else ()

    kind, spec = operator.display_kind, spec_for(operator)
    results = sum(graph.tensors[id].size for id in operator.outputs[:1])
    if kind in _OUTPUT_AXIS:
        others = (size for axis, size in enumerate(shape(1)) if axis != _OUTPUT_AXIS[kind])
        return results * math.prod(others)
    if kind in _TRANSPOSED:
        return math.prod(shape(_TRANSPOSED[kind])) * math.prod(shape(1)[:-1])
    if kind == "BATCH_MATMUL":
        return results * math.prod(shape(0)[-2:-1] if operator.option("adjX") else shape(0)[-1:])
    if spec.states:  # Each matrix is used once for each step of each sequence.
        matrices = (shape(slot) for slot in spec.weights if len(shape(slot)) == 2)
        return math.prod(shape(0)[:-1]) * sum(map(math.prod, matrices))
    return 0
