"""Layer norms and RMS norms written as basic operators.

Converters order the arithmetic in many ways. All take the root of a mean of squares, and scale the
input by it, so the search starts at the root and goes back to the input and on to the result.
"""

import math
from typing import NamedTuple

from quantlens.blocks import walk
from quantlens.blocks.block import Block
from quantlens.graph import Graph, Operator, Tensor, TensorId
from quantlens.graph.values import decode

ROOTS = frozenset({"RSQRT", "SQRT", "POW"})

_REDUCTIONS = frozenset({"MEAN", "SUM"})
_SQUARES = frozenset({"SQUARE", "POW", "MUL", "SQUARED_DIFFERENCE"})
_ELEMENTWISE = walk.MOVES | walk.ARITHMETIC | _SQUARES | {"NEG", "MAXIMUM", "MINIMUM", "RELU"}
_PARTS = _ELEMENTWISE | _REDUCTIONS | ROOTS


class _Variance(NamedTuple):
    input: TensorId
    reduction: Operator
    is_centered: bool


def norm_at(graph: Graph, root: Operator) -> Block | None:
    if root.kind == "POW" and _scalar(graph, root.inputs[1]) not in (0.5, -0.5):
        return None
    variance = _variance(graph, str(root.inputs[0]))
    output = variance and _normalized(graph, root, variance)
    if not variance or not output:
        return None
    output = _past_constant(graph, _past_constant(graph, output, "MUL"), "ADD")
    operators, starts = walk.cone(graph, output, _is_part, stop=variance.input)
    if starts != [variance.input]:
        return None

    reduction = variance.reduction
    features = graph.operand(reduction, 0).size // max(graph.tensors[reduction.outputs[0]].size, 1)
    if reduction.kind == "SUM" and not _divides_by(graph, operators, features):
        return None  # It scales to a length of 1.
    input = _past_leading_moves(graph, variance.input, operators)
    gain = _vector(graph, operators, ("MUL",))
    # Instance, group and batch norms take their statistics over other axes than their gain's.
    widths = [gain.size] if gain else [*graph.tensors[input].shape[-1:]]
    if features not in widths:
        return None
    offset = _vector(graph, operators, ("ADD", "SUB"))
    return Block(
        kind="layer_norm" if variance.is_centered else "rms_norm",
        operators=walk.ids([*operators, *(() if gain else _side_gain(graph, output, features))]),
        input=input,
        output=output,
        gain=gain.id if gain else None,
        offset=offset.id if offset else None,
    )


def _is_part(graph: Graph, operator: Operator) -> bool:
    return operator.kind in _PARTS


def _variance(graph: Graph, id: TensorId) -> _Variance | None:
    """What a tensor is the mean square of: of x, of x - mean, or of x less the squared mean."""
    _, starts = walk.cone(graph, id, lambda _, each: each.kind in _ELEMENTWISE)
    for start in starts:
        reduction = walk.writer_of(graph, start, _REDUCTIONS)
        if not reduction:
            return None
        square = walk.writer_of(graph, walk.back(graph, str(reduction.inputs[0])).end, _SQUARES)
        if not square:
            continue
        sides = [walk.back(graph, each).end for each in walk.activations(graph, square)]
        if square.kind == "SQUARED_DIFFERENCE":
            input = _centered(graph, square)
            return _Variance(input, reduction, True) if input else None
        if len(set(sides)) == 1 and _is_square(graph, square, len(sides)):
            difference = walk.writer_of(graph, sides[0], ("SUB", "ADD"))
            input = _centered(graph, difference) if difference else None
            return _Variance(input or sides[0], reduction, bool(input) or len(starts) > 1)
    return None


def _is_square(graph: Graph, operator: Operator, computed_inputs: int) -> bool:
    if operator.kind == "POW":
        return _scalar(graph, operator.inputs[1]) == 2
    return operator.kind == "SQUARE" or computed_inputs == 2


def _centered(graph: Graph, difference: Operator) -> TensorId | None:
    """The tensor that an operator takes with its own mean."""
    sides = walk.activations(graph, difference)
    for value, mean in (sides, sides[::-1]) if len(sides) == 2 else ():
        reduced = walk.back(graph, mean, walk.is_move_or_constant_arithmetic).end
        if reduction := walk.writer_of(graph, reduced, _REDUCTIONS):
            input = walk.back(graph, value).end
            if walk.back(graph, str(reduction.inputs[0])).end == input:
                return input
    return None


def _normalized(graph: Graph, root: Operator, variance: _Variance) -> TensorId | None:
    """The input once the root has scaled it and, in a layer norm, the mean has been taken off."""
    scales = [root.outputs[0]]
    for scale in scales:
        for reader in graph.readers(scale):
            if walk.is_move_or_constant_arithmetic(graph, reader):
                scales.append(reader.outputs[0])
            elif reader.kind in ("MUL", "DIV"):
                other = str(reader.inputs[1] if reader.inputs[0] == scale else reader.inputs[0])
                _, starts = walk.cone(
                    graph, other, lambda _, each: each.kind in _ELEMENTWISE, stop=variance.input
                )
                if variance.input not in starts:
                    continue  # This is the product with the mean.
                if not variance.is_centered or len(starts) > 1:
                    return reader.outputs[0]
                shift = walk.only_reader(graph, walk.forward(graph, reader.outputs[0]).end)
                return shift.outputs[0] if shift and shift.kind in ("ADD", "SUB") else None
    return None


def _past_constant(graph: Graph, id: TensorId, kind: str) -> TensorId:
    """The result of the gain or the offset that follows a tensor, or else the tensor."""
    reader = walk.only_reader(graph, walk.forward(graph, id).end)
    if reader and (vector := _vector(graph, [reader], (kind,))) and vector.size in vector.shape:
        return reader.outputs[0]
    return id


def _side_gain(graph: Graph, normalized: TensorId, features: int) -> list[Operator]:
    """The gain and offset that remain for a residual, where layers have folded them in."""
    for reader in graph.readers(normalized):
        if (gain := _vector(graph, [reader], ("MUL",))) and gain.size == features:
            result = _past_constant(graph, reader.outputs[0], "ADD")
            return walk.cone(graph, result, _is_part, stop=normalized)[0]
    return []


def _past_leading_moves(graph: Graph, input: TensorId, operators: list[Operator]) -> TensorId:
    """Drop the moves that come before the whole norm, and return what it then reads."""
    while True:
        readers = [each for each in graph.readers(input) if each in operators]
        if len(readers) != 1 or readers[0].kind not in walk.MOVES:
            return input
        operators.remove(readers[0])
        input = readers[0].outputs[0]


def _vector(graph: Graph, operators: list[Operator], kinds: tuple[str, ...]) -> Tensor | None:
    """The last constant of several values that an operator of these kinds reads."""
    operands = (id for each in operators if each.kind in kinds for id in each.inputs)
    constants = (walk.constant(graph, id) for id in operands)
    return next((each for each in constants if each and each.size > 1), None)


def _divides_by(graph: Graph, operators: list[Operator], count: int) -> bool:
    wanted = {"MUL": 1 / max(count, 1), "DIV": count}
    return any(
        math.isclose(_scalar(graph, id) or 0, wanted[each.kind], rel_tol=0.01)
        for each in operators
        if each.kind in wanted
        for id in each.inputs
    )


def _scalar(graph: Graph, id: TensorId | None) -> float | None:
    tensor = walk.constant(graph, id)
    if not tensor or tensor.size != 1 or not tensor.has_values:
        return None
    return float(decode(tensor.values().reshape(1), tensor.encoding.params)[0])
