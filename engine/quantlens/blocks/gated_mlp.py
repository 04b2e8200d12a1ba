"""Gated MLPs, such as SwiGLU: `down(curve(gate(x)) * up(x))`."""

from typing import NamedTuple

from quantlens.blocks import walk
from quantlens.blocks.block import Block
from quantlens.graph import Graph, Operator, TensorId

_CURVES = frozenset({"LOGISTIC", "GELU", "TANH", "RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH"})
# GELU is often written out, with a cube and a TANH.
_ELEMENTWISE = walk.MOVES | walk.ARITHMETIC | _CURVES | {"POW", "SQUARE", "MAXIMUM", "MINIMUM"}


class _Branch(NamedTuple):
    """One factor of the product, and the layer that it is computed from."""

    start: TensorId  # The layer's output, or the half of it that this branch takes.
    layer: Operator
    operators: tuple[Operator, ...]
    is_curved: bool


def gated_mlp_at(graph: Graph, product: Operator) -> Block | None:
    factors = walk.activations(graph, product)
    down = walk.following_layer(graph, product.outputs[0]) if len(factors) == 2 else None
    branches = [found for id in factors if down and (found := _branch(graph, id))]
    if not down or len(branches) != 2:
        return None
    gate, up = branches
    inputs = {walk.back(graph, str(each.layer.inputs[0])).end for each in branches}
    if gate.start == up.start or gate.is_curved == up.is_curved or len(inputs) != 1:
        return None
    operators = (product, *gate.operators, *up.operators, *down.operators)
    return Block(
        kind="gated_mlp",
        operators=walk.ids(operators),
        input=str(gate.layer.inputs[0]),
        output=down.end,
    )


def _branch(graph: Graph, id: TensorId) -> _Branch | None:
    operators, starts = walk.cone(graph, id, _is_elementwise)
    if len(starts) != 1:
        return None
    trail = walk.back(graph, starts[0], _is_cut_or_bias)
    layer = graph.writers.get(trail.end)
    if not layer or not walk.is_layer(graph, layer):
        return None
    passed = (*operators, *trail.operators, layer)
    is_curved = any(
        each.kind in _CURVES or each.callees or each.option("fusedActivationFunction")
        for each in passed
    )
    return _Branch(starts[0], layer, passed, is_curved)


def _is_elementwise(graph: Graph, operator: Operator) -> bool:
    if operator.kind == "STABLEHLO_COMPOSITE":
        inside = graph.subgraphs[operator.callees[0]].operators
        return all(each.kind in _ELEMENTWISE for each in inside)
    return operator.kind in _ELEMENTWISE


def _is_cut_or_bias(graph: Graph, operator: Operator) -> bool:
    return operator.kind in walk.CUTS or walk.is_move_or_constant_arithmetic(graph, operator)
