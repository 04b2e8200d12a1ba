"""The exponent with which a result follows an operand, such as 0.5 for SQRT, if it is not 1."""

from collections.abc import Mapping

from quantlens.graph import Graph, Operator
from quantlens.graph.weights import constant_range
from quantlens.ops.spec import Powers

# A logarithm is the limit of ever smaller powers. It and all lower ones are infinite at 0.
LOGARITHM = 0.0


def fixed_power(power: float, *slots: int) -> Powers:
    return lambda operator, graph: dict.fromkeys(slots, power)


def product_powers(operator: Operator, graph: Graph) -> Mapping[int, float]:
    is_square = operator.inputs[0] == operator.inputs[1]
    return {0: 2.0, 1: 2.0} if is_square else {}


def pow_powers(operator: Operator, graph: Graph) -> Mapping[int, float]:
    """Of several exponents the least is the steepest, and a computed one may be anything."""
    exponent = graph.operand(operator, 1)
    if not exponent.has_values:
        return {0: LOGARITHM}
    least = constant_range(exponent).low
    return {0: least} if least else {}
