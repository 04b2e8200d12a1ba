"""Finding all the blocks of a graph, and naming them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from quantlens.blocks import walk
from quantlens.blocks.attention import attention_at, with_projections
from quantlens.blocks.block import Block, Blocks
from quantlens.blocks.composites import single_operator_block
from quantlens.blocks.gated_mlp import gated_mlp_at
from quantlens.blocks.norms import ROOTS, norm_at
from quantlens.blocks.rotary import rotation_by_halves, rotation_by_swapping
from quantlens.graph import Graph, Operator, Subgraph
from quantlens.graph.memo import per_graph

# Each search starts from the one operator that every block of its kind has.
_SEARCHES: Mapping[str, Callable[[Graph, Operator], Block | None]] = {
    **dict.fromkeys(ROOTS, norm_at),
    **dict.fromkeys(walk.JOINS, rotation_by_halves),
    "ADD": rotation_by_swapping,
    "MUL": gated_mlp_at,
    "SOFTMAX": attention_at,
}


@per_graph
def find_blocks(graph: Graph) -> Blocks:
    """The blocks of a graph, before or after any pass."""
    return Blocks(tuple(_named(graph)))


def _named(graph: Graph) -> Iterator[Block]:
    found = {
        subgraph: blocks
        for subgraph in graph.subgraphs
        if subgraph.index not in graph.decompositions and (blocks := _in_subgraph(graph, subgraph))
    }
    keys = {signature.subgraph: signature.key for signature in graph.signatures}
    for subgraph, blocks in found.items():
        scope = keys.get(subgraph.index, f"subgraph_{subgraph.index}") if len(found) > 1 else ""
        numbers = Counter[str]()
        for block in blocks:
            numbers[block.kind] += 1
            yield replace(block, number=numbers[block.kind], scope=scope)


def _in_subgraph(graph: Graph, subgraph: Subgraph) -> list[Block]:
    blocks: list[Block] = []
    taken: set[str] = set()
    for operator in subgraph.operators:
        block = _block_at(graph, operator)
        if block and taken.isdisjoint(block.operators):
            blocks.append(block)
            taken.update(block.operators)
    if not blocks:
        return []

    nested = {each.output: each for each in blocks if each.kind not in ("attention", "gated_mlp")}
    places = {operator.id: place for place, operator in enumerate(subgraph.operators)}

    def completed(block: Block) -> Block:
        if block.kind == "attention":
            block = with_projections(graph, block, nested)
        operators = tuple(sorted(block.operators, key=places.__getitem__))
        layers = tuple(id for id in operators if walk.is_layer(graph, graph.operators[id]))
        return replace(block, operators=operators, layers=layers)

    return [completed(block) for block in blocks]


def _block_at(graph: Graph, operator: Operator) -> Block | None:
    if search := _SEARCHES.get(operator.kind):
        return search(graph, operator)
    is_composite = operator.kind == "STABLEHLO_COMPOSITE"
    inside = _in_subgraph(graph, graph.subgraphs[operator.callees[0]]) if is_composite else []
    return single_operator_block(graph, operator, inside)
