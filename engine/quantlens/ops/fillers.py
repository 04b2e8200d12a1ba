"""How operators treat fillers: huge values, such as a mask's -1e9, that stand for "not this one".

A row's `filler_margin` says how far below the real values a filler must lie to be ignored, given
the length of the last axis. Its `unmask` carries that limit back to the operand with the filler.
"""

import math

from quantlens.numerics.ranges import Range


def softmax_margin(length: int) -> float:
    """Far enough that all the masked entries together stay under half an output step."""
    return math.log(512 * max(length, 2))


def maximum_margin(length: int) -> float:
    return 0.0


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
