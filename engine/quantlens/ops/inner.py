"""Tensors for the values that an operator computes but does not show, such as an LSTM's gates."""

from dataclasses import replace

from quantlens.graph import Graph, Operator, Subgraph, Tensor
from quantlens.ops.table import spec_for


def with_inner_tensors(graph: Graph) -> Graph:
    """Add the missing intermediates. An export keeps them only where a kernel is integer."""
    if not any(_lacks_inner(graph, operator) for operator in graph.operators.values()):
        return graph
    return graph.with_subgraphs(_exposed(graph, subgraph) for subgraph in graph.subgraphs)


def _lacks_inner(graph: Graph, operator: Operator) -> bool:
    has_inner = spec_for(operator).inner(operator) and not operator.intermediates
    return bool(has_inner) and graph.tensors[operator.outputs[0]].is_float


def _exposed(graph: Graph, subgraph: Subgraph) -> Subgraph:
    operators, tensors = [], []
    for operator in subgraph.operators:
        if _lacks_inner(graph, operator):
            output = graph.tensors[operator.outputs[0]]
            inner = [
                Tensor(f"{output.id}/{each.name}", f"{output.name}/{each.name}", "float32", (0,))
                for each in spec_for(operator).inner(operator)
            ]
            operator = replace(operator, intermediates=tuple(tensor.id for tensor in inner))
            tensors += inner
        operators.append(operator)
    return subgraph.rewritten(operators, tensors)
