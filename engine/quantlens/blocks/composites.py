"""Blocks that arrive as one operator: a composite, or a builtin or custom operator."""

from collections.abc import Sequence

from quantlens.blocks import walk
from quantlens.blocks.block import Block
from quantlens.graph import Graph, Operator

_KINDS = {
    "odml.rms_norm": "rms_norm",
    "odml.layer_norm": "layer_norm",
    "odml.scaled_dot_product_attention": "attention",
    # Circle's own operators.
    "RMS_NORM": "rms_norm",
    "ROPE": "rotary_embedding",
    "ATTENTION": "attention",
}


def single_operator_block(
    graph: Graph, operator: Operator, inside: Sequence[Block]
) -> Block | None:
    """`inside` has the blocks of a composite's decomposition, which tell what an unknown one is."""
    kind = _KINDS.get(operator.composite_name or operator.display_kind)
    if not kind and inside:
        largest = max(inside, key=lambda block: len(block.operators))
        rest = (
            each
            for each in graph.subgraphs[operator.callees[0]].operators
            if each.id not in largest.operators
        )
        if not any(each.kind in ("FULLY_CONNECTED", "CONV_2D") for each in rest):
            kind = largest.kind
    if not kind or not operator.outputs or not operator.input(0):
        return None
    constants = [each.id for id in operator.inputs if (each := walk.constant(graph, id))]
    gain, offset, *_ = (*constants, None, None) if kind.endswith("_norm") else (None, None)
    return Block(
        kind=kind,
        operators=(operator.id,),
        input=(walk.activations(graph, operator) or [str(operator.inputs[0])])[0],
        output=operator.outputs[0],
        is_composite=True,
        gain=gain,
        offset=offset,
    )
