"""Scales at which kernels abort, wrap around or are refused, as floors and guards for the table."""

import math
from collections.abc import Sequence

from quantlens.graph import Operator
from quantlens.numerics.ranges import Range
from quantlens.ops.spec import Floor, Operand
from quantlens.reasons import Reason
from quantlens.reasons.operators import COMPARISON_SCALE, STEEP_NEAR_ZERO

# XNNPACK refuses a model in which a layer multiplies its sums by 256 or more.
LARGEST_MULTIPLIER = 255.0
_TOLERATED_SHARE = 0.01


def largest_over(ratio: float) -> Floor:
    return lambda scales: max(scales) / ratio


def product_floor(scales: Sequence[float]) -> float:
    return math.prod(scales) / LARGEST_MULTIPLIER


def square_floor(scales: Sequence[float]) -> float:
    """SQUARED_DIFFERENCE aborts unless 4 * scale² / (2¹⁴ * output scale) is well below 1."""
    return max(scales) ** 2 / LARGEST_MULTIPLIER


def comparison_guard(operator: Operator, operands: Sequence[Operand]) -> Reason | None:
    scale = max(operand.params.largest_scale for operand in operands)
    return COMPARISON_SCALE(operator=operator.label, scale=scale) if scale >= 1 else None


def steep_near_zero(operator: Operator, operands: Sequence[Operand]) -> Reason | None:
    tensor, params, stats = operands[0]
    if stats is None:
        return None
    step = params.largest_scale
    share = 1 - stats.count_outside(Range(-step, step)) / stats.count
    if share <= _TOLERATED_SHARE:
        return None
    return STEEP_NEAR_ZERO([tensor], operator=operator.label, share=share, scale=step)
