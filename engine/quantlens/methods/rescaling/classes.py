"""Which channels of a graph can be scaled without changing what it computes.

A layer can scale each channel that it writes, and undo any scaling of those that it reads. In
between, a channel keeps its factor through every operator that commutes with it. Channels that
meet, as in a residual sum, form one class. Any other operator pins the classes that it touches.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from quantlens.graph import Array, Graph, Operator, TensorId
from quantlens.ops.linear import as_linear
from quantlens.ops.sharing import shared_weights

PINNED = 0
_COMMUTING_FUSED = (0, 1)  # No activation, and RELU.
_DEPTHWISE = "DEPTHWISE_CONV_2D"


@dataclass(frozen=True)
class Classes:
    of: Mapping[TensorId, Array]  # The class of each channel, for the tensors with a free one.
    count: int
    layers: tuple[Operator, ...]  # Those that read or write such a tensor.


def find_classes(graph: Graph, can_scale: Callable[[TensorId], bool]) -> Classes:
    return _Finder(graph, can_scale).find()


def is_scalable_layer(graph: Graph, layer: Operator) -> bool:
    linear = as_linear(layer, graph) if layer.kind != "BATCH_MATMUL" else None
    constants = [graph.tensors[id] for id in layer.inputs[1:] if id]
    owns = all(
        each.is_float and each.has_values and len(graph.uses(each.id)) == 1 for each in constants
    )
    if layer.id in shared_weights(graph):
        return False
    if not linear or not owns or (linear.groups > 1 and layer.kind != _DEPTHWISE):
        return False
    input, output = graph.tensors[str(layer.inputs[0])], graph.tensors[layer.outputs[0]]
    reads = linear.groups if layer.kind == _DEPTHWISE else linear.shape[-1]
    writes = linear.shape[linear.channel_axis]
    biases_fit = all(each.size == writes for each in constants[1:])
    return input.free_shape[-1:] == (reads,) and output.free_shape[-1:] == (writes,) and biases_fit


class _Finder:
    def __init__(self, graph: Graph, can_scale: Callable[[TensorId], bool]) -> None:
        self._graph, self._can_scale = graph, can_scale
        self._parents = [PINNED]  # A union-find, in which the lowest number is a root.
        self._of: dict[TensorId, Array] = {}

    def find(self) -> Classes:
        graph, layers = self._graph, []
        for operator in graph.operators.values():
            commutes = operator.option("fusedActivationFunction") in _COMMUTING_FUSED
            if is_scalable_layer(graph, operator):
                layers.append(operator)
                made = self._new(self._width(operator.outputs[0])) if commutes else None
            else:
                made = self._through(operator) if commutes and len(operator.outputs) == 1 else None
                if made is None or made.size != self._width(operator.outputs[0]):
                    made = None
                    self._pin(*operator.inputs)
            if made is not None:
                self._of[operator.outputs[0]] = made
        self._pin(*(id for each in graph.subgraphs for id in each.outputs))
        self._pin(*(id for id in self._of if not self._can_scale(id)))

        roots = np.array([self._root(each) for each in range(len(self._parents))])
        numbers = np.unique(roots, return_inverse=True)[1]
        free = {id: numbers[own] for id, own in self._of.items() if numbers[own].any()}
        touching = (op for op in layers if op.inputs[0] in free or op.outputs[0] in free)
        return Classes(free, int(numbers.max()) + 1, tuple(touching))

    def _through(self, operator: Operator) -> Array | None:
        """The classes of the result, if the operator commutes with scaling its channels."""
        tensors, kind = self._graph.tensors, operator.kind
        if self._of.keys().isdisjoint(operator.inputs):
            return None
        first, output = tensors[str(operator.inputs[0])], tensors[operator.outputs[0]]
        own, last = self._classes(first.id), len(first.shape) - 1
        if kind in _CHANNELWISE:
            self._pin(*operator.inputs[1:])
            return own
        if kind in ("ADD", "SUB", "MAXIMUM", "MINIMUM"):
            return self._joined(*map(self._classes, map(str, operator.inputs)))
        if kind == "MUL":  # One factor carries the scale, and the other is a gate.
            carrier, gate = sorted(
                map(str, operator.inputs), key=lambda id: (id in self._of, tensors[id].size)
            )[::-1]
            self._pin(gate)
            return self._classes(carrier)
        if kind == "CONCATENATION":
            parts = [self._classes(str(id)) for id in operator.inputs]
            return (
                np.concatenate(parts)
                if operator.option("axis") in (-1, last)
                else self._joined(*parts)
            )
        if kind == "DEPTH_TO_SPACE" and not own.size % output.shape[-1]:
            return self._joined(*own.reshape(-1, output.shape[-1]))
        argument = tensors.get(str(operator.input(1)))
        if not argument or not argument.has_values:
            return None
        if (
            kind in ("MEAN", "SUM", "REDUCE_MAX")
            and not np.isin(argument.values(), (-1, last)).any()
        ):
            return own
        if kind == "PAD":  # Zeros stay zeros at any scale.
            before, after = argument.values().reshape(-1, 2)[-1]
            return np.concatenate([self._new(before), own, self._new(after)])
        return None

    def _width(self, id: TensorId) -> int:
        return max((self._graph.tensors[id].free_shape or (1,))[-1], 0)

    def _classes(self, id: TensorId) -> Array:
        return self._of.get(id, np.full(self._width(id), PINNED))

    def _new(self, width: int) -> Array:
        start = len(self._parents)
        self._parents += range(start, start + width)
        return np.arange(start, start + width)

    def _root(self, each: int) -> int:
        while self._parents[each] != each:
            self._parents[each] = self._parents[self._parents[each]]
            each = self._parents[each]
        return each

    def _joined(self, *parts: Array) -> Array | None:
        if len({each.size for each in parts}) > 1:
            return None
        for meeting in zip(*(each.tolist() for each in parts), strict=True):
            roots = list(map(self._root, meeting))
            for root in roots:
                self._parents[root] = min(roots)
        return parts[0]

    def _pin(self, *ids: TensorId | None) -> None:
        for own in (self._of[id] for id in ids if id in self._of):
            self._joined(own, np.full(own.size, PINNED))


_CHANNELWISE = frozenset(
    {
        *("RELU", "LEAKY_RELU", "PRELU", "MAX_POOL_2D", "AVERAGE_POOL_2D"),
        *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "RESHAPE", "SQUEEZE", "EXPAND_DIMS"),
    }
)
