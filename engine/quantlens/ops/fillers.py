"""How operators treat fillers: huge values, such as a mask's -1e9, that stand for "not this one".

A row's `filler_limit` says what a filler must still reach for the operator to ignore it, or None if
it does not ignore one of that sign. Its `unmask` carries that limit back to the operand with the
filler.
"""

import math

from quantlens.graph import Operator
from quantlens.graph.ranges import Range

_FLAT_FROM = 12.0  # Where a sigmoid is within half an int16 step of its end.


def exponential_limit(operator: Operator, length: int, real: Range, filler: float) -> float | None:
    """Far enough that all the masked entries together stay under half an output step."""
    beta = float(operator.option("beta", 1.0))
    return real.low - math.log(512 * max(length, 2)) / beta if filler < 0 < beta else None


def maximum_limit(operator: Operator, length: int, real: Range, filler: float) -> float | None:
    return real.low if filler < 0 else None


def minimum_limit(operator: Operator, length: int, real: Range, filler: float) -> float | None:
    return real.high if filler > 0 else None


def sigmoid_limit(operator: Operator, length: int, real: Range, filler: float) -> float | None:
    return math.copysign(_FLAT_FROM, filler)


def unmask_sum(slot: int, limit: float, other: Range, least: float) -> float:
    return limit - (other.high if limit < 0 else other.low)


def unmask_difference(slot: int, limit: float, other: Range, least: float) -> float:
    if slot == 0:
        return limit + (other.low if limit < 0 else other.high)
    return (other.high if limit < 0 else other.low) - limit


def unmask_product(slot: int, limit: float, other: Range, least: float) -> float | None:
    """Only for a factor that is a switch or a constant: `least` is its smallest that is not 0."""
    if other.low < 0 < other.high or not 0 < other.magnitude <= 4 * least:
        return None
    return limit / math.copysign(least, other.low + other.high)
