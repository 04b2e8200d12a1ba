"""Scales at which kernels abort, wrap around or are refused, as floors and guards for the table."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from quantlens._util import text
from quantlens.graph import Graph, Operator
from quantlens.graph.weights import channel_summary
from quantlens.ops.spec import Floor, Operand, OpSpec, present
from quantlens.reasons import Reason
from quantlens.reasons.operators import COMPARISON_SCALE, KERNEL_FAULT

Terms = Callable[[Operator, Graph], int]
Fault = Callable[[Operator, Graph], str | None]

ACCUMULATOR_LIMIT = 2**31
_LARGEST_WEIGHT = 127
_LARGEST_ROW_SUM = 7 * 2**15  # Less than eight lanes hold, since they fill unevenly.
# XNNPACK refuses a model in which a layer multiplies its sums by 256 or more.
LARGEST_MULTIPLIER = 255.0
# The int16 kernel multiplies its input by 3 * 2¹² * scale, in 32 bits.
_LARGEST_SIGMOID_SCALE = 2**16 / (3 * 2**12)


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


def sum_fault(dtype: str, largest_term: int, terms_of: Terms) -> Fault:
    """For a kernel that sums in 32 bits, and has no weights whose scale could make room."""

    def fault(operator: Operator, graph: Graph) -> str | None:
        terms = terms_of(operator, graph)
        if terms * largest_term <= ACCUMULATOR_LIMIT:
            return None
        return f"its {dtype} kernel could overflow on a sum of {terms:,} values"

    return fault


def row_sum_fault(operator: Operator, graph: Graph, spec: OpSpec) -> str | None:
    """On x86, LiteRT's hybrid kernels sum each row of weights in eight lanes of 16 bits."""
    for slot in present(operator, spec.weights):
        weights = graph.operand(operator, slot)
        axis = spec.channel_axis(operator, graph) or 0
        is_readable = weights.is_float and weights.has_values and weights.size
        if not is_readable or len(weights.shape) <= axis:
            continue
        if weights.size // weights.shape[axis] * _LARGEST_WEIGHT > _LARGEST_ROW_SUM:
            lows, highs, sums = channel_summary(weights, axis)
            if (np.abs(sums) * _LARGEST_WEIGHT > _LARGEST_ROW_SUM * np.maximum(-lows, highs)).any():
                return "a hybrid kernel of LiteRT would overflow on such long rows of one sign"
    return None


def reduced_terms(operator: Operator, graph: Graph) -> int:
    """How many values a pool or a reduction sums for each result."""
    input, output = graph.operand(operator, 0), graph.tensors[operator.outputs[0]]
    window: int = operator.option("filterWidth") * operator.option("filterHeight")
    return window or input.size // max(output.size, 1)


def last_axis_terms(operator: Operator, graph: Graph) -> int:
    return math.prod(graph.operand(operator, 0).shape[-1:])


def sigmoid_guard(operator: Operator, operands: Sequence[Operand]) -> Reason | None:
    scale = operands[0].params.largest_scale
    if operands[0].dtype != "int16" or scale < _LARGEST_SIGMOID_SCALE:
        return None
    why = f"its int16 kernel overflows at an input scale of {text.number(scale)}"
    return KERNEL_FAULT(operator=operator.label, why=why)


def comparison_guard(operator: Operator, operands: Sequence[Operand]) -> Reason | None:
    scale = max(operand.params.largest_scale for operand in operands)
    return COMPARISON_SCALE(operator=operator.label, scale=scale) if scale >= 1 else None
