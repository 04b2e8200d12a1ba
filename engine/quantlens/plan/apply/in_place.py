"""Steering clear of a fault in LiteRT's memory planner.

Reshaping operators share their input's memory, and some operators then overwrite their input. The
planner checks that nothing else reads the first and the last tensor of such a chain, but not those
between, whose later readers then get garbage. A conversion can put a chain that was safe in float
into that position, so a copy is made where the chain branches.
"""

from collections.abc import Iterator
from dataclasses import replace

from quantlens.graph import Graph, Operator, OperatorId, Subgraph, Tensor
from quantlens.ops import OPERATORS, spec_for


def with_safe_chains(graph: Graph) -> Graph:
    return graph.with_subgraphs(_guarded(graph, subgraph) for subgraph in graph.subgraphs)


def _guarded(graph: Graph, subgraph: Subgraph) -> Subgraph:
    exposed = set(_exposed(graph, subgraph))
    if not exposed:
        return subgraph
    operators, copies = [], []
    for operator in subgraph.operators:
        if operator in exposed:
            shared = graph.tensors[str(operator.inputs[0])]
            copy = replace(shared, id=f"{operator.outputs[0]}/copy", name=f"{shared.name}_copy")
            operators.append(_copying(f"{operator.id}/copy", shared, copy))
            operator = replace(operator, inputs=(copy.id, *operator.inputs[1:]))
            copies.append(copy)
        operators.append(operator)
    return subgraph.rewritten(operators, copies)


def _copying(id: OperatorId, source: Tensor, copy: Tensor) -> Operator:
    if source.is_float:
        return Operator(id, "CAST", (source.id,), (copy.id,))
    version = OPERATORS["QUANTIZE"].kernels[source.dtype].version
    return Operator(id, "QUANTIZE", (source.id,), (copy.id,), version=version)


def _exposed(graph: Graph, subgraph: Subgraph) -> Iterator[Operator]:
    """The reshaping operators through which a tensor with later readers would be overwritten."""
    order = {operator.id: index for index, operator in enumerate(subgraph.operators)}
    for operator in subgraph.operators:
        if not spec_for(operator).shares_memory:
            continue
        shared = graph.tensors[str(operator.inputs[0])]
        if not (shared.is_quantized or shared.is_float) or not _borrows_memory(graph, shared):
            continue
        last = operator
        while spec_for(last).shares_memory and len(readers := graph.readers(last.outputs[0])) == 1:
            last = readers[0]
        later = any(order[reader.id] > order[last.id] for reader in graph.readers(shared.id))
        if later and spec_for(last).overwrites_input:
            yield operator


def _borrows_memory(graph: Graph, tensor: Tensor) -> bool:
    writer = graph.writers.get(tensor.id)
    if writer is None or not (spec_for(writer).shares_memory or spec_for(writer).overwrites_input):
        return False
    return any(
        id in graph.writers and len(graph.uses(id)) == 1 and graph.tensors[id].size == tensor.size
        for id in filter(None, writer.inputs)
    )
