"""Attention: `softmax(queries * keys) * values`, and the projections before and after it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from quantlens.blocks import walk
from quantlens.blocks.block import Block
from quantlens.graph import Graph, Operator, OperatorId, TensorId

_REARRANGING = walk.MOVES | walk.CUTS | walk.JOINS
_SELECTS = frozenset({"SELECT", "SELECT_V2"})
# Scores are scaled, masked, and sometimes capped with a TANH.
_ON_SCORES = _REARRANGING | walk.ARITHMETIC | _SELECTS | {"TANH", "MAXIMUM", "MINIMUM"}
_ON_WEIGHTS = _REARRANGING | _SELECTS | {"MUL", "ADD"}


def attention_at(graph: Graph, softmax: Operator) -> Block | None:
    """The attention around a SOFTMAX, without its projections."""
    before = _back_to_products(graph, str(softmax.inputs[0]), walk.LONGEST_PATH // 2, set())
    after = _on_to_products(graph, softmax.outputs[0], walk.LONGEST_PATH // 2, set())
    if not before or not after:
        return None
    output = after[-1].outputs[0]
    if sum(_is_product(graph, each) for each in after) > 1:  # One for each head, or cache.
        moved = walk.forward(graph, output)
        if join := walk.only_reader(graph, moved.end):
            after, output = [*after, *moved.operators, join], join.outputs[0]
    operators = walk.ids([*before, softmax, *after])
    return Block(
        kind="attention", operators=operators, input=str(before[0].inputs[0]), output=output
    )


def with_projections(graph: Graph, core: Block, nested: Mapping[TensorId, Block]) -> Block:
    """Grow attention to the layers that make its queries, keys and values, and read its result.

    `nested` has the norms and rotary embeddings that may lie on the way, by their outputs.
    """
    members = [graph.operators[id] for id in core.operators]
    operands = [
        id
        for each in members
        if core.is_composite or _is_product(graph, each)
        for id in walk.activations(graph, each)[:3]  # A fourth is the mask.
        if graph.writers.get(id) not in members
    ]
    paths = {id: _back_to_layer(graph, id, nested, walk.LONGEST_PATH, {}) for id in operands}
    before = _read_only_by(graph, [each for path in paths.values() for each in path], members)
    after = walk.following_layer(graph, core.output) or walk.Trail(core.output, ())
    queries = next((each for each in paths.get(core.input, ())[:1] if each in before), None)
    return replace(
        core,
        operators=walk.ids([*before, *members, *after.operators]),
        input=str(queries.inputs[0]) if queries else core.input,
        output=after.end,
    )


def _is_product(graph: Graph, operator: Operator) -> bool:
    """Whether it multiplies two matrices, of which neither is a layer's weights."""
    if operator.kind == "STABLEHLO_COMPOSITE":
        inside = graph.subgraphs[operator.callees[0]].operators
        kinds = {each.kind for each in inside}
        return "BATCH_MATMUL" in kinds and "SOFTMAX" not in kinds
    is_matmul = operator.kind in ("BATCH_MATMUL", "FULLY_CONNECTED")
    return is_matmul and not walk.is_layer(graph, operator)


def _back_to_products(
    graph: Graph, id: TensorId, steps: int, seen: set[TensorId]
) -> list[Operator]:
    """The operators from the product of queries and keys to this tensor, the product first."""
    writer = graph.writers.get(id)
    if not writer or not steps or id in seen:
        return []
    seen.add(id)
    if _is_product(graph, writer):
        return [writer]
    found: list[Operator] = []
    for input in walk.activations(graph, writer) if writer.kind in _ON_SCORES else ():
        # Only a join has scores on both sides. Another operand is a mask or a position bias.
        if not found or writer.kind in walk.JOINS:
            found += _back_to_products(graph, input, steps - 1, seen)
    return [*found, writer] if found else []


def _on_to_products(graph: Graph, id: TensorId, steps: int, seen: set[TensorId]) -> list[Operator]:
    """The operators from this tensor to its product with the values, the product last."""
    if not steps or id in seen:
        return []
    seen.add(id)
    found = []
    for reader in graph.readers(id):
        if _is_product(graph, reader):
            found.append(reader)
        elif reader.kind in _ON_WEIGHTS:
            for output in reader.outputs:
                if rest := _on_to_products(graph, output, steps - 1, seen):
                    found += [reader, *rest]
    return found


def _back_to_layer(
    graph: Graph,
    id: TensorId,
    nested: Mapping[TensorId, Block],
    steps: int,
    known: dict[TensorId, list[Operator]],
) -> list[Operator]:
    """The operators from a projection to this tensor, the projection first."""
    writer = graph.writers.get(id)
    if not writer or not steps:
        return []
    if walk.is_layer(graph, writer):
        return [writer]
    if id not in known:
        passed, inputs = [writer], list[TensorId]()
        if id in nested:
            passed = [graph.operators[each] for each in nested[id].operators]
            inputs = [nested[id].input]
        elif _keeps_heads(graph, writer):
            inputs = walk.activations(graph, writer)
        found = [
            op for each in inputs for op in _back_to_layer(graph, each, nested, steps - 1, known)
        ]
        known[id] = list(dict.fromkeys([*found, *passed])) if found else []
    return known[id]


def _keeps_heads(graph: Graph, operator: Operator) -> bool:
    """Whether it only arranges, scales or caches the queries, keys or values."""
    if operator.kind == "STABLEHLO_COMPOSITE":
        inside = graph.subgraphs[operator.callees[0]].operators
        return any(each.kind == "DYNAMIC_UPDATE_SLICE" for each in inside)
    return (
        operator.kind in _REARRANGING
        or operator.kind == "DYNAMIC_UPDATE_SLICE"
        or walk.is_move_or_constant_arithmetic(graph, operator)
    )


def _read_only_by(
    graph: Graph, candidates: Sequence[Operator], members: Sequence[Operator]
) -> list[Operator]:
    """Leave out what other operators depend on too, such as keys that later layers share."""
    kept = list(dict.fromkeys(candidates))
    while True:
        inside: set[OperatorId] = {each.id for each in (*kept, *members)}
        private = [
            each
            for each in kept
            if all(
                reader.id in inside or reader.kind == "SHAPE" or _leads_out(graph, reader)
                for id in each.outputs
                for reader in graph.readers(id)
            )
        ]
        if len(private) == len(kept):
            return kept
        kept = private


def _leads_out(graph: Graph, reader: Operator) -> bool:
    """Whether it only arranges an output of the model, as for the new entries of a cache."""
    return reader.kind in walk.MOVES and not graph.readers(
        walk.forward(graph, reader.outputs[0]).end
    )
