"""Replace a PReLU that is written as basic operators with PRELU.

Keras writes `relu(x) - alpha * relu(-x)`, and converters from ONNX write
`relu(x) + alpha * (x - abs(x)) / 2` or `max(x, 0) + alpha * min(x, 0)`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array, Graph, Operator, Tensor, TensorId
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.operands import (
    ACTIVATION,
    as_kind,
    derived_constant,
    of_kind,
    private_writer,
    sizes,
    with_constant,
)
from quantlens.reasons.cleanup import PRELU_FUSED

_FUSED_RELU = 1
_MOST_AXES = 4  # That the kernel broadcasts.
_MOST_STEPS = 4


class _Half(NamedTuple):
    """A term of the sum: `sign` times the constants, times min(x, 0)."""

    x: TensorId
    sign: float
    constants: tuple[Tensor, ...]
    operators: tuple[Operator, ...]


def _find(graph: Graph) -> Iterator[Edit]:
    for total in of_kind(graph, "ADD", "SUB"):
        orders = [(0, 1), (1, 0)] if total.kind == "ADD" else [(0, 1)]
        for first, second in () if total.option(ACTIVATION) else orders:
            relu = private_writer(graph, total.input(first))
            x = relu and _clamped_at_zero(graph, relu, "MAXIMUM")
            half = x and _negative_half(graph, total.input(second), _MOST_STEPS)
            if relu and half and half.x == x and _fits(graph, half):
                yield _fused(total, relu, half)


def _number(graph: Graph, operator: Operator, value: float) -> TensorId | None:
    """The other operand, if one is a single constant of this value that adds no axis."""
    if not (operands := with_constant(graph, operator)):
        return None
    x, constant = operands
    is_single = constant.size == 1 and len(constant.shape) <= len(graph.tensors[x].shape)
    return x if is_single and constant.values().item() == value else None


def _clamped_at_zero(graph: Graph, operator: Operator, kind: str) -> TensorId | None:
    if operator.kind == "RELU" and kind == "MAXIMUM":
        return operator.inputs[0]
    return _number(graph, operator, 0) if operator.kind == kind else None


def _negated(graph: Graph, operator: Operator) -> TensorId | None:
    if operator.kind == "NEG":
        return operator.inputs[0]
    return _number(graph, operator, -1) if operator.kind == "MUL" else None


def _negative_half(graph: Graph, id: TensorId | None, steps: int) -> _Half | None:
    if not steps or not (last := private_writer(graph, id)):
        return None
    if last.option(ACTIVATION):
        x = _negated(graph, last) if last.option(ACTIVATION) == _FUSED_RELU else None
        return _Half(x, -1, (), (last,)) if x else None
    if x := _clamped_at_zero(graph, last, "MINIMUM"):
        return _Half(x, 1, (), (last,))
    if negative := _clamped_at_zero(graph, last, "MAXIMUM"):
        neg = private_writer(graph, negative)
        x = _negated(graph, neg) if neg and not neg.option(ACTIVATION) else None
        return _Half(x, -1, (), (neg, last)) if neg and x else None
    if last.kind == "SUB":
        absolute = private_writer(graph, last.inputs[1])
        if absolute and absolute.kind == "ABS" and absolute.inputs[0] == last.inputs[0]:
            return _Half(str(last.inputs[0]), 2, (), (absolute, last))
    if last.kind == "NEG" and (half := _negative_half(graph, last.inputs[0], steps - 1)):
        return half._replace(sign=-half.sign, operators=(*half.operators, last))
    operands = with_constant(graph, last) if last.kind == "MUL" else None
    if operands and (half := _negative_half(graph, operands[0], steps - 1)):
        constants = (*half.constants, operands[1])
        return half._replace(constants=constants, operators=(*half.operators, last))
    return None


def _fits(graph: Graph, half: _Half) -> bool:
    """Whether there is a slope, and it does not make the result larger than the input."""
    shape, rank = sizes(graph, half.x), len(graph.tensors[half.x].shape)
    return (
        bool(half.constants)
        and all(len(each.shape) <= rank <= _MOST_AXES for each in half.constants)
        and all(
            size in (1, own)
            for each in half.constants
            for size, own in zip(each.shape[::-1], shape[::-1], strict=False)
        )
    )


def _fused(total: Operator, relu: Operator, half: _Half) -> Edit:
    def slopes() -> Array:
        product = np.array(half.sign if total.kind == "ADD" else -half.sign, np.float32)
        for constant in half.constants:
            product = product * constant.values()
        return product

    shape = np.broadcast_shapes((1,), *(each.shape for each in half.constants))
    largest = max(half.constants, key=lambda each: each.size)
    alpha = derived_constant(largest, f"slope_of_{total.outputs[0]}", shape, slopes)
    inside = (relu, *half.operators)
    return Edit(
        operators=(*(each.id for each in inside), total.id),
        reason=PRELU_FUSED(operators=len(inside) + 1),
        added=(as_kind(total, "PRELU", (half.x, alpha.id)),),
        tensors=(alpha,),
        merged={each.outputs[0]: total.outputs[0] for each in inside}
        | {each.id: alpha.id for each in half.constants},
    )


FUSE_PRELU = edit_pass("fuse_prelu", _find)
