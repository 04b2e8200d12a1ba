"""KV caches: the inputs and outputs that are one tensor to the application, in every signature."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from quantlens.blocks import walk
from quantlens.blocks.find import find_blocks
from quantlens.graph import Graph, Operator, Subgraph, TensorId
from quantlens.graph.memo import per_graph
from quantlens.graph.union_find import UnionFind

Caches = Mapping[TensorId, Sequence[TensorId]]


@per_graph
def find_caches(graph: Graph) -> Caches:
    """For each float input or output that is an end of a cache, all of that cache's ends."""
    names = _names(graph)
    updates = [pairs for entry in graph.entries if (pairs := _updates(graph, entry))]
    joined: UnionFind[Hashable] = UnionFind()
    for input, output in (pair for pairs in updates for pair in pairs):
        joined.join(input, output)

    # The application goes by names. Where a converter only numbered them, the order must tell.
    named = {frozenset(names.get(input, input) for input, _ in pairs) for pairs in updates}
    if len(named) == 1:
        for id, name in names.items():
            joined.join(id, (name, graph.tensors[id].free_shape))
    elif len({tuple(graph.tensors[id].shape for id, _ in pairs) for pairs in updates}) == 1:
        for pairs in updates:
            for place, (input, _) in enumerate(pairs):
                joined.join(input, place)

    roots = {joined.find(input) for pairs in updates for input, _ in pairs}
    ends = defaultdict(list)
    for entry in graph.entries:
        for id in dict.fromkeys((*entry.inputs, *entry.outputs)):
            if joined.find(id) in roots and graph.tensors[id].is_float:
                ends[joined.find(id)].append(id)
    return {id: group for group in ends.values() for id in group}


def _names(graph: Graph) -> dict[TensorId, str]:
    found: dict[TensorId, str] = {}
    for _, index, inputs, outputs in graph.signatures:
        subgraph = graph.subgraphs[index]
        for positions, ids in (outputs, subgraph.outputs), (inputs, subgraph.inputs):
            found |= {ids[position]: name for name, position in positions.items()}
    return found


def _updates(graph: Graph, entry: Subgraph) -> list[tuple[TensorId, TensorId]]:
    """Each input that comes out again with new entries, and that output; in running order."""
    inputs, outputs = set(entry.inputs), {walk.back(graph, id).end: id for id in entry.outputs}
    return [
        (input, outputs[result])
        for operator in entry.operators
        if not outputs.keys().isdisjoint(operator.outputs)
        for old, result in _updated_by(graph, operator)
        if (input := walk.back(graph, old).end) in inputs
        and result in outputs
        and graph.tensors[input].is_float
    ]


def _updated_by(graph: Graph, operator: Operator) -> Iterator[tuple[TensorId, TensorId]]:
    """Each operand that an operator adds entries to, and the result."""
    if operator.kind == "DYNAMIC_UPDATE_SLICE":
        yield str(operator.inputs[0]), operator.outputs[0]
    elif operator.kind == "CONCATENATION":
        block = find_blocks(graph).innermost.get(operator.id)
        if block and block.kind == "attention":
            yield str(operator.inputs[0]), operator.outputs[0]
    elif operator.kind == "STABLEHLO_COMPOSITE":
        inside = graph.subgraphs[operator.callees[0]]
        outside = dict(zip(inside.inputs, operator.inputs, strict=False))
        outside |= zip(inside.outputs, operator.outputs, strict=False)
        for input, output in _updates(graph, inside):
            if (old := outside.get(input)) and (result := outside.get(output)):
                yield old, result
