"""Conversions in two steps, where the runtime lacks the QUANTIZE that would take one."""

from collections.abc import Mapping
from dataclasses import replace

from quantlens.graph import FLOAT, Graph, Subgraph
from quantlens.graph.ranges import retyped
from quantlens.ops.releases import parse_release
from quantlens.ops.versions import WIDENING_RELEASE

# By the types of a conversion's input and output, the type that it passes through.
_Detours = Mapping[tuple[str, str], str]
# ONE's QUANTIZE goes from float to uint8, and between uint8 and int8. From float to int8 it clamps
# as for uint8, and it refuses to rescale within a type.
_ON_ONE = {("float32", "int8"): "uint8", ("int8", "int8"): "uint8", ("uint8", "uint8"): "int8"}
_WITHOUT_WIDENING = {("int8", "int16"): "float32"}
_INT8_DEQUANTIZE_VERSION = 2


def with_detours(graph: Graph, min_runtime: str) -> Graph:
    if graph.format == "circle":
        detours = _ON_ONE
    elif min_runtime != "auto" and parse_release(min_runtime) < WIDENING_RELEASE:
        detours = _WITHOUT_WIDENING
    else:
        return graph
    return graph.with_subgraphs(_in_steps(each, detours) for each in graph.subgraphs)


def _in_steps(subgraph: Subgraph, detours: _Detours) -> Subgraph:
    operators, stops = [], []
    for operator in subgraph.operators:
        if operator.kind == "QUANTIZE":
            source = subgraph.tensors[str(operator.inputs[0])]
            result = subgraph.tensors[operator.outputs[0]]
            if result.params and (through := detours.get((source.dtype, result.dtype))):
                dtype, params = FLOAT if through == "float32" else retyped(result.encoding, through)
                id, name = f"{result.id}/detour", f"{result.name}_{dtype}"
                stops.append(
                    replace(result, id=id, name=name, dtype=dtype, params=params, is_variable=False)
                )
                first = replace(operator, id=f"{operator.id}/detour", outputs=(id,))
                if params is None:
                    version = _INT8_DEQUANTIZE_VERSION
                    first = replace(first, kind="DEQUANTIZE", options=None, version=version)
                operators.append(first)
                operator = replace(operator, inputs=(id,))
        operators.append(operator)
    return subgraph.rewritten(operators, stops) if stops else subgraph
