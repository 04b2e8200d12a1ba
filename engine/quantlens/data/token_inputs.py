"""What each input of a text model is for, told by how the graph uses it.

Converters often name inputs args_0 and args_1, so names settle only what the graph leaves open.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from quantlens.graph import Graph, Operator, Subgraph, Tensor, TensorId

Role = Literal["ids", "types", "positions", "mask", "additive mask"]

_MOVES = {
    *("BROADCAST_TO", "CAST", "DEQUANTIZE", "EXPAND_DIMS", "QUANTIZE", "RESHAPE", "SLICE"),
    *("SQUEEZE", "STRIDED_SLICE", "TILE", "TRANSPOSE"),
}
# Converters wrap negative indices, clamp them, and add offsets, before a lookup.
_INDEX_STEPS = _MOVES | {"ADD", "CONCATENATION", "MAXIMUM", "MINIMUM", "PACK", "FLOOR_MOD"}
_INDEX_STEPS |= {"SELECT", "SELECT_V2"}
_ANGLE_STEPS = _MOVES | {"BATCH_MATMUL", "CONCATENATION", "DIV", "FULLY_CONNECTED", "MUL"}
_MASK_STEPS = _MOVES | {"CONCATENATION"}
_TABLE_SLOTS = {"EMBEDDING_LOOKUP": 1, "GATHER": 0, "GATHER_ND": 0}
_MOST_TYPES = 16
_NAMES: dict[Role, str] = {"mask": "mask", "types": "type|segment", "positions": "pos"}


class TokenInputs(NamedTuple):
    ids: Tensor
    vocabulary: int  # The rows of the embedding table.
    width: int  # Its columns.
    roles: dict[Tensor, Role]  # An input that has nothing to do with tokens is left out.

    @property
    def length(self) -> int | None:
        """How many tokens the model takes, or None if it takes any number."""
        length = self.ids.free_shape[-1] if self.ids.shape else 1
        return length if length > 0 else None


def token_inputs(graph: Graph, entry: Subgraph) -> TokenInputs | None:
    """None unless an input of one or two dimensions is looked up in an embedding table."""
    inputs = [graph.tensors[id] for id in entry.inputs]
    tables = {each: max(_table_shapes(graph, each.id), default=(0, 0)) for each in inputs}
    rows = {each: shape[0] for each, shape in tables.items()}
    lookups = [each for each in inputs if rows[each] and len(each.shape) <= 2]
    if not lookups:
        return None
    # A small vocabulary can have fewer rows than the table of positions.
    ids = max(
        lookups,
        key=lambda each: (
            not _named_role(graph, each),
            not _are_positions(graph, each),
            rows[each],
        ),
    )
    roles: dict[Tensor, Role] = {ids: "ids"}
    for each in inputs:
        if each is not ids and (role := _role(graph, each, ids, rows[each])):
            roles[each] = role
    return TokenInputs(ids, *tables[ids], roles)


def _role(graph: Graph, input: Tensor, ids: Tensor, rows: int) -> Role | None:
    if "float" in input.dtype or input.is_quantized:
        if _is_added_to_scores(graph, input):
            return "additive mask"
    elif input.dtype == "bool" and len(input.shape) > 2:
        return "mask"
    if [side for side in input.shape if side != 1] != [side for side in ids.shape if side != 1]:
        return None
    if _are_positions(graph, input):
        return "positions"
    named = _named_role(graph, input)
    if rows:
        return named or ("types" if rows <= _MOST_TYPES else "positions")
    return named or ("mask" if graph.uses(input.id) else "types")


def _named_role(graph: Graph, input: Tensor) -> Role | None:
    names = " ".join(name for name, ids in graph.names.items() if input.id in ids).lower()
    return next((role for role, words in _NAMES.items() if re.search(words, names)), None)


def _table_shapes(graph: Graph, id: TensorId) -> Iterator[tuple[int, int]]:
    """The rows and columns of each table of reals in which a tensor's values are looked up."""
    for reader, slot in readers_through(graph, id, _INDEX_STEPS):
        if reader.kind == "ONE_HOT" and slot == 0 and graph.operand(reader, 1).has_values:
            yield int(graph.operand(reader, 1).values().item()), 0
        elif _TABLE_SLOTS.get(reader.kind) == 1 - slot:
            table = graph.stored_form(graph.operand(reader, 1 - slot).id)
            is_real = "float" in table.dtype or table.is_quantized
            if table.data and is_real and len(table.shape) > 1:
                yield table.shape[0], table.shape[-1]


def _are_positions(graph: Graph, input: Tensor) -> bool:
    """Whether it gives the angles of a rotary embedding, or the place to write in a cache."""
    angles = (reader.kind for reader, _ in readers_through(graph, input.id, _ANGLE_STEPS))
    places = (
        (reader.kind, slot) for reader, slot in readers_through(graph, input.id, _INDEX_STEPS)
    )
    return "COS" in angles or ("DYNAMIC_UPDATE_SLICE", 2) in places


def _is_added_to_scores(graph: Graph, input: Tensor) -> bool:
    sums = (
        reader
        for reader, _ in readers_through(graph, input.id, _MASK_STEPS)
        if reader.kind == "ADD"
    )
    return any(
        reader.kind == "SOFTMAX"
        for each in sums
        for reader, _ in readers_through(graph, each.outputs[0], _MOVES)
    )


def readers_through(
    graph: Graph, start: TensorId, through: set[str]
) -> Iterator[tuple[Operator, int]]:
    """Each operator and slot that a tensor reaches through these kinds, and into composites."""
    pending, seen = [start], {start}
    while pending:
        for use in graph.uses(pending.pop()):
            if not (reader := graph.operators.get(use.reader)):
                continue
            yield reader, use.slot
            following: Sequence[TensorId] = ()
            if reader.kind == "STABLEHLO_COMPOSITE":
                following = graph.subgraphs[reader.callees[0]].inputs[use.slot : use.slot + 1]
            elif reader.kind in through and (use.slot == 0 or reader.kind not in _MOVES):
                following = reader.outputs
            pending += [id for id in following if id not in seen]
            seen.update(following)
