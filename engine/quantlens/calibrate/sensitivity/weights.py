"""Which of a layer's weights matter: those that join a strong input to a sensitive output."""

import numpy as np

from quantlens.calibrate.sensitivity.values import Sensitivities, Sensitivity
from quantlens.graph import Array, Graph, TensorId
from quantlens.ops.linear import as_linear

_MOST_VALUES = 1 << 18  # Of more, evenly spaced output channels are taken.


def sensitivity_of_weights(graph: Graph, id: TensorId, known: Sensitivities) -> Sensitivity | None:
    """For the first layer that reads them, from the sensitivities of its input and its output."""
    layer = next((each for each in graph.readers(id) if each.input(1) == id), None)
    if layer is None or (linear := as_linear(layer, graph)) is None:
        return None
    input, output = (known.tensors.get(str(each)) for each in (layer.inputs[0], layer.outputs[0]))
    if input is None or output is None:
        return None
    matrices = linear.matrices(graph.tensors[id].values())
    groups, outputs, inputs = matrices.shape
    powers = _by_group(input.channel_powers, groups, inputs)
    gains = _by_group(output.channel_weights, groups, outputs)
    kept = slice(None, None, -(-matrices.size // _MOST_VALUES))
    values = matrices[:, kept].ravel()
    weights = (gains[:, kept, None] * powers[:, None, :]).ravel()
    order = np.argsort(values)
    total = weights.sum(keepdims=True)
    return Sensitivity(total, np.ones(1), values[order].astype(np.float64), weights[order])


def _by_group(channels: Array, groups: int, count: int) -> Array:
    """Groups × count. A convolution's patch repeats its group's channels for each tap."""
    if channels.size % groups or count % (channels.size // groups):
        return np.full((groups, count), channels.mean())
    own = channels.reshape(groups, -1)
    return np.tile(own, count // own.shape[1])
