"""Conversions in the steps that ONE's runtime takes.

Its QUANTIZE goes from float to uint8, and between uint8 and int8. From float to int8 it clamps as
for uint8, and it refuses to rescale within a type. The twin type holds the same values, so a step
through it loses nothing.
"""

from dataclasses import replace

from quantlens.graph import Graph, Subgraph
from quantlens.numerics.ranges import retyped

# By the types of a conversion's input and output, the type that it has to pass through.
_THROUGH = {("float32", "int8"): "uint8", ("int8", "int8"): "uint8", ("uint8", "uint8"): "int8"}


def with_conversions_for_one(graph: Graph) -> Graph:
    return graph.with_subgraphs(map(_in_steps, graph.subgraphs))


def _in_steps(subgraph: Subgraph) -> Subgraph:
    operators, twins = [], []
    for operator in subgraph.operators:
        if operator.kind == "QUANTIZE":
            source = subgraph.tensors[str(operator.inputs[0])]
            result = subgraph.tensors[operator.outputs[0]]
            if result.params and (through := _THROUGH.get((source.dtype, result.dtype))):
                twin = replace(
                    result,
                    id=f"{result.id}/twin",
                    name=f"{result.name}_{through}",
                    dtype=through,
                    params=retyped(result.encoding, through).params,
                    is_variable=False,
                )
                twins.append(twin)
                operators.append(replace(operator, id=f"{operator.id}/twin", outputs=(twin.id,)))
                operator = replace(operator, inputs=(twin.id,))
        operators.append(operator)
    return subgraph.rewritten(operators, twins) if twins else subgraph
