"""The rules of the operators that work on each value by itself, with broadcasting."""

import math
from collections.abc import Callable

import numpy as np

from quantlens.calibrate.gradients.call import Call, Rule, finite, summed_to, within
from quantlens.graph import Array

_GELU_FACTOR, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715

# These jump or stay level, or give only flags and indices.
_FLAT = (
    *("FLOOR", "CEIL", "ROUND", "SIGN", "FLOOR_DIV", "ZEROS_LIKE", "ONE_HOT"),
    *("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"),
    *("ARG_MAX", "ARG_MIN", "WHERE", "SHAPE", "RANK"),
)


def _curve(slope: Callable[[Array, Array], Array]) -> Rule:
    """From the slope at an input and its output."""
    return lambda call, slot: call.g * slope(call.x, call.y)


def _with_pole(slope: Callable[[Array, Array], Array]) -> Rule:
    return lambda call, slot: finite(call.g * slope(call.x, call.y))


def _clamp(low: float, high: float) -> Rule:
    return _curve(lambda x, y: within(x, low, high))


def _binary(*by_slot: Callable[[Array, Array, Array], Array]) -> Rule:
    """From each input's gradient, given the output's and both inputs."""

    def rule(call: Call, slot: int) -> Array:
        gradient = by_slot[slot](call.g, call.inputs[0], call.inputs[1])
        return summed_to(gradient, call.inputs[slot].shape)

    return rule


def _logistic(call: Call, slot: int) -> Array:
    gradient = 1 - call.y
    gradient *= call.y
    gradient *= call.g
    return gradient


def _hard_swish(x: Array, y: Array) -> Array:
    return (x / 3 + 0.5) * within(x, -3, 3) + (x >= 3)


def _leaky(g: Array, x: Array, alpha: Array | float) -> Array:
    positive = x > 0
    return np.asarray(g * (positive + ~positive * np.asarray(alpha, np.float32)))


def _gelu(call: Call, slot: int) -> Array:
    x = call.x
    # The output is x times a distribution function, which saves computing erf.
    below = np.where(np.abs(x) > 1e-6, call.y / x, 0.5)
    if call.option("approximate"):
        density = 2 * below * (1 - below) * _GELU_FACTOR * (1 + 3 * _GELU_CUBIC * x * x)
    else:
        density = np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return np.asarray(call.g * (below + x * density))


def _selected(call: Call, slot: int) -> Array:
    flags = call.inputs[0]
    if call.operator.kind == "SELECT" and flags.ndim == 1:  # It then picks whole rows.
        flags = flags.reshape(-1, *[1] * (call.g.ndim - 1))
    return summed_to(call.g * (flags if slot == 1 else ~flags), call.inputs[slot].shape)


def _straight_through(call: Call, slot: int) -> Array:
    return call.g


ELEMENTWISE: dict[str, Rule] = {
    "ADD": _binary(lambda g, a, b: g, lambda g, a, b: g),
    "SUB": _binary(lambda g, a, b: g, lambda g, a, b: -g),
    "MUL": _binary(lambda g, a, b: g * b, lambda g, a, b: g * a),
    "DIV": _binary(lambda g, a, b: finite(g / b), lambda g, a, b: finite(-g * (a / b) / b)),
    "POW": _binary(
        lambda g, a, b: finite(g * b * a ** (b - 1)), lambda g, a, b: finite(g * a**b * np.log(a))
    ),
    "FLOOR_MOD": _binary(lambda g, a, b: g, lambda g, a, b: finite(-g * np.floor(a / b))),
    "ATAN2": _binary(
        lambda g, a, b: finite(g * b / (a * a + b * b)),
        lambda g, a, b: finite(-g * a / (a * a + b * b)),
    ),
    "SQUARED_DIFFERENCE": _binary(lambda g, a, b: 2 * g * (a - b), lambda g, a, b: 2 * g * (b - a)),
    "MAXIMUM": _binary(lambda g, a, b: g * (a >= b), lambda g, a, b: g * (a < b)),
    "MINIMUM": _binary(lambda g, a, b: g * (a <= b), lambda g, a, b: g * (a > b)),
    "PRELU": _binary(_leaky, lambda g, x, alpha: g * np.minimum(x, 0)),
    "SELECT": _selected,
    "SELECT_V2": _selected,
    "RELU": _clamp(0, np.inf),
    "RELU6": _clamp(0, 6),
    "RELU_N1_TO_1": _clamp(-1, 1),
    "RELU_0_TO_1": _clamp(0, 1),
    "LEAKY_RELU": lambda call, slot: _leaky(call.g, call.x, call.option("alpha")),
    "HARD_SWISH": _curve(_hard_swish),
    "ELU": _curve(lambda x, y: np.minimum(y, 0) + 1),
    "GELU": _gelu,
    "LOGISTIC": _logistic,
    "TANH": _curve(lambda x, y: 1 - y * y),
    "ABS": _curve(lambda x, y: np.sign(x)),
    "NEG": lambda call, slot: -call.g,
    "SQUARE": _curve(lambda x, y: 2 * x),
    "SIN": _curve(lambda x, y: np.cos(x)),
    "COS": _curve(lambda x, y: -np.sin(x)),
    "EXP": _with_pole(lambda x, y: y),
    "LOG": _with_pole(lambda x, y: 1 / x),
    "SQRT": _with_pole(lambda x, y: 0.5 / y),
    "RSQRT": _with_pole(lambda x, y: -0.5 * y / x),
    # The gradient of a complex value is that of its real part, plus i times that of the other.
    "COMPLEX_ABS": _with_pole(lambda x, y: x / y),
    "IMAG": lambda call, slot: call.g * 1j,
    **dict.fromkeys(
        ("ADD_N", "REAL", "CAST", "QUANTIZE", "DEQUANTIZE", "FAKE_QUANT"), _straight_through
    ),
    **dict.fromkeys(_FLAT, lambda call, slot: None),
}
