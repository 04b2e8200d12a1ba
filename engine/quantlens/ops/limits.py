"""Scales at which kernels abort, wrap around or are refused, as floors and guards for the table."""

import math
from collections.abc import Sequence

from quantlens import text
from quantlens.graph import Graph, Operator
from quantlens.numerics.ranges import Range
from quantlens.ops.spec import Floor, Operand
from quantlens.reasons import Reason
from quantlens.reasons.operators import COMPARISON_SCALE, KERNEL_FAULT, STEEP_NEAR_ZERO

# XNNPACK refuses a model in which a layer multiplies its sums by 256 or more.
LARGEST_MULTIPLIER = 255.0
# The int16 kernel multiplies its input by 3 * 2¹² * scale, in 32 bits.
_LARGEST_SIGMOID_SCALE = 2**16 / (3 * 2**12)
_TOLERATED_SHARE = 0.01


def largest_over(ratio: float) -> Floor:
    return lambda scales: max(scales) / ratio


def product_floor(scales: Sequence[float]) -> float:
    return math.prod(scales) / LARGEST_MULTIPLIER


def square_floor(scales: Sequence[float]) -> float:
    """SQUARED_DIFFERENCE aborts unless 4 * scale² / (2¹⁴ * output scale) is well below 1."""
    return max(scales) ** 2 / LARGEST_MULTIPLIER


def relu6_floor(scales: Sequence[float]) -> float:
    """The kernel holds 6 / scale in 32 bits."""
    return max(max(scales) / LARGEST_MULTIPLIER, 2.0**-27)


def int16_sum_fault(operator: Operator, graph: Graph) -> str | None:
    """For pools and reductions."""
    input, output = (graph.tensors[str(ids[0])] for ids in (operator.inputs, operator.outputs))
    window = operator.option("filterWidth") * operator.option("filterHeight")
    terms = window or input.size // max(output.size, 1)
    return (
        f"its int16 kernel would overflow on a sum of {terms:,} values" if terms > 2**16 else None
    )


def sigmoid_guard(operator: Operator, operands: Sequence[Operand]) -> Reason | None:
    scale = operands[0].params.largest_scale
    if operands[0].dtype != "int16" or scale < _LARGEST_SIGMOID_SCALE:
        return None
    why = f"its int16 kernel overflows at an input scale of {text.number(scale)}"
    return KERNEL_FAULT(operator=operator.label, why=why)


def comparison_guard(operator: Operator, operands: Sequence[Operand]) -> Reason | None:
    scale = max(operand.params.largest_scale for operand in operands)
    return COMPARISON_SCALE(operator=operator.label, scale=scale) if scale >= 1 else None


def steep_near_zero(operator: Operator, operands: Sequence[Operand]) -> Reason | None:
    tensor, _, params, stats = operands[0]
    if stats is None:
        return None
    step = params.largest_scale
    share = 1 - stats.count_outside(Range(-step, step)) / stats.count
    if share <= _TOLERATED_SHARE:
        return None
    return STEEP_NEAR_ZERO([tensor], operator=operator.label, share=share, scale=step)
