"""Multiplying the channels of some tensors, by changing the layers that write and read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantlens.graph import Array, ComputedConstant, Graph, Operator, Tensor, TensorId
from quantlens.graph.encoding import stored_size
from quantlens.passes.base import Match, Rewritten
from quantlens.reasons import Reason

_DEPTHWISE = "DEPTHWISE_CONV_2D"


@dataclass(frozen=True, eq=False, kw_only=True)
class Scaling(Match):
    factors: Mapping[TensorId, Array]  # For each channel of each tensor.
    layers: tuple[Operator, ...]  # Those that write or read these tensors.


def rescaled(graph: Graph, scalings: Sequence[Scaling], label: str) -> Rewritten:
    """A scaled tensor holds other values, so its id and its name gain the label."""
    tensors = dict(graph.tensors)
    renamed: dict[TensorId, TensorId] = {}
    changed: dict[TensorId, Reason] = {}
    for scaling in scalings:
        for layer in scaling.layers:
            weights, bias = layer.inputs[1], layer.input(2)
            steps = []
            if (written := scaling.factors.get(layer.outputs[0])) is not None:
                steps += [
                    (weights, written, -1 if layer.kind == _DEPTHWISE else 0),
                    (bias, written, -1),
                ]
            if (read := scaling.factors.get(str(layer.inputs[0]))) is not None:
                steps.append((weights, 1 / read, -1))
            for id, factors, axis in steps:
                if id:
                    tensors[id], changed[id] = _scaled(tensors[id], factors, axis), scaling.reason
        for id in scaling.factors:
            new = renamed[id] = f"{id}/{label}"
            tensors[id] = replace(
                tensors[id], id=new, name=f"{tensors[id].name}/{label}", stored_range=None
            )
            changed[new] = scaling.reason

    def rewired(operator: Operator) -> Operator:
        inputs = tuple(id and renamed.get(id, id) for id in operator.inputs)
        return replace(
            operator, inputs=inputs, outputs=tuple(renamed.get(id, id) for id in operator.outputs)
        )

    result = graph.with_subgraphs(
        subgraph.rewritten(
            map(rewired, subgraph.operators), (tensors[id] for id in subgraph.tensors)
        )
        for subgraph in graph.subgraphs
    )
    return Rewritten(result, {id: (new,) for id, new in renamed.items()}, changed)


def _scaled(tensor: Tensor, factors: Array, axis: int) -> Tensor:
    shape = [1] * len(tensor.shape)
    shape[axis] = -1
    # A depth multiplier gives each input channel several outputs.
    factors = np.repeat(factors, tensor.shape[axis] // factors.size).reshape(shape)
    data = ComputedConstant(
        stored_size("float32", tensor.size), lambda: [tensor.values() * factors]
    )
    return replace(tensor, data=data)
