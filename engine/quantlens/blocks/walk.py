"""Following values through the operators that converters put between the ones that matter."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from quantlens.graph import Graph, Operator, Tensor, TensorId

# They hand on all the values of their first input, in another shape, order or type.
MOVES = frozenset(
    {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "BROADCAST_TO", "TILE"}
    | {"CAST", "QUANTIZE", "DEQUANTIZE"}
)
CUTS = frozenset({"SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK", "GATHER"})
JOINS = frozenset({"CONCATENATION", "PACK"})
ARITHMETIC = frozenset({"ADD", "SUB", "MUL", "DIV"})

# No path in a block is longer, so a walk that finds no block ends soon.
LONGEST_PATH = 32


class Trail(NamedTuple):
    """Where a walk ended, and the operators that it passed."""

    end: TensorId
    operators: tuple[Operator, ...]


def constant(graph: Graph, id: TensorId | None) -> Tensor | None:
    """The constant behind a tensor, which may be stored as float16 or as integers."""
    stored = graph.stored_form(id) if id else None
    return stored if stored and stored.data else None


def activations(graph: Graph, operator: Operator) -> list[TensorId]:
    """The inputs that hold computed values, without constants, shapes and conditions."""
    return [
        id
        for id in operator.inputs
        if id
        and (graph.tensors[id].is_float or graph.tensors[id].is_quantized)
        and not constant(graph, id)
    ]


def is_move(graph: Graph, operator: Operator) -> bool:
    return operator.kind in MOVES


def is_move_or_constant_arithmetic(graph: Graph, operator: Operator) -> bool:
    if operator.kind in ARITHMETIC:
        return any(constant(graph, id) for id in operator.inputs)
    return operator.kind in MOVES or operator.kind == "NEG"


def is_layer(graph: Graph, operator: Operator) -> bool:
    """Whether it multiplies each token by a constant matrix."""
    if operator.kind not in ("FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D"):
        return False
    weights = constant(graph, back(graph, str(operator.inputs[1])).end)
    return weights is not None and (operator.kind != "CONV_2D" or weights.shape[1:3] == (1, 1))


Passes = Callable[[Graph, Operator], bool]


def back(graph: Graph, id: TensorId, passes: Passes = is_move) -> Trail:
    """Walk against the flow, through operators that have one computed input."""
    passed: list[Operator] = []
    while len(passed) < LONGEST_PATH and (writer := graph.writers.get(id)):
        if not passes(graph, writer):
            break
        passed.append(writer)
        id = (activations(graph, writer) or [str(writer.inputs[0])])[0]
    return Trail(id, tuple(passed))


def forward(graph: Graph, id: TensorId, passes: Passes = is_move) -> Trail:
    """Walk with the flow, for as long as each tensor has one reader."""
    passed: list[Operator] = []
    while len(passed) < LONGEST_PATH and (reader := only_reader(graph, id)):
        if not passes(graph, reader):
            break
        passed.append(reader)
        id = reader.outputs[0]
    return Trail(id, tuple(passed))


def only_reader(graph: Graph, id: TensorId) -> Operator | None:
    """The one operator that reads a tensor's values, unless the tensor is also an output."""
    readers = [graph.operators.get(use.reader) for use in graph.uses(id)]
    readers = [each for each in dict.fromkeys(readers) if not each or each.kind != "SHAPE"]
    return readers[0] if len(readers) == 1 and readers[0] and readers[0].outputs else None


def writer_of(graph: Graph, id: TensorId, kinds: Collection[str]) -> Operator | None:
    writer = graph.writers.get(id)
    return writer if writer and writer.kind in kinds else None


def cone(
    graph: Graph, id: TensorId, passes: Passes, stop: TensorId | None = None
) -> tuple[list[Operator], list[TensorId]]:
    """The passing operators that a tensor is computed with, and the tensors where they begin."""
    passed: dict[Operator, None] = {}
    starts, waiting = [], [id]
    while waiting:
        id = waiting.pop()
        writer = None if id == stop else graph.writers.get(id)
        if not writer or len(passed) >= 2 * LONGEST_PATH or not passes(graph, writer):
            starts.append(id)
        elif writer not in passed:
            passed[writer] = None
            waiting += activations(graph, writer)
    return list(passed), list(dict.fromkeys(starts))


def following_layer(graph: Graph, id: TensorId) -> Trail | None:
    """The way to the layer that alone reads a tensor, and on past a bias that is added apart."""
    moved = forward(graph, id)
    layer = only_reader(graph, moved.end)
    if not layer or not is_layer(graph, layer):
        return None
    result = forward(graph, layer.outputs[0])
    bias = only_reader(graph, result.end)
    if bias and bias.kind == "ADD" and is_move_or_constant_arithmetic(graph, bias):
        return Trail(bias.outputs[0], (*moved.operators, layer, *result.operators, bias))
    return Trail(layer.outputs[0], (*moved.operators, layer))


def ids(operators: Iterable[Operator]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(operator.id for operator in operators))
