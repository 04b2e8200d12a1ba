"""Roughly how long an operator takes, in nanoseconds, from constants alone.

No plan may depend on a timing, so plans use this. LiteRT's rates were measured on one x86 core, one
operator at a time. XNNPACK's 8-bit products are set to half of float's time, as on a processor
with 8-bit dot products. A device's rates only put its kernels in the right order.
"""

import math
from typing import NamedTuple

from quantlens.graph import Graph, Operator
from quantlens.ops import HYBRID, spec_for
from quantlens.ops.arithmetic import products
from quantlens.targets import xnnpack


class Rates(NamedTuple):
    """For each kind of kernel."""

    float32: float
    int8: float
    int16: float
    hybrid: float = 0.0

    def of(self, kernel: str) -> float:
        if kernel == HYBRID:
            return self.hybrid or self.float32
        return {"int8": self.int8, "uint8": self.int8, "int16": self.int16}.get(
            kernel, self.float32
        )


CALL = 50.0  # For any operator, however small.
PARTITION = 300.0  # For entering XNNPACK.
_DECLINED = 5  # How much slower a builtin kernel is, where XNNPACK has one but declines the form.

# For each multiply-accumulate.
_PRODUCT = Rates(0.022, 0.011, 0.5, 0.012)
_BUILTIN_PRODUCT = Rates(0.06, 0.2, 0.5, 0.25)
_DEPTHWISE = Rates(0.055, 0.04, 2.7, 0.05)
_RECURRENT = Rates(0.09, 0.09, 0.5, 0.04)
_DEVICE_PRODUCT = Rates(40, 8, 16)
# For each weight. With few rows, a layer waits for memory.
_WEIGHT = Rates(0.08, 0.025, 0.025, 0.025)
# For each value of a layer's result.
_LAYER_RESULT = Rates(0.1, 0.3, 12, 0.5)
_RECURRENT_RESULT = Rates(35, 350, 350, 40)
# For each value of the largest operand or result.
_MOVE = Rates(0.15, 0.07, 0.2)
_CONVERSION = Rates(0.08, 0.08, 0.17)
_RESCALING = Rates(0.08, 0.06, 4)
_DEVICE_VALUE = Rates(60, 60, 80)
_VALUE = {
    kind: rates
    for kinds, rates in {
        "ADD SUB": Rates(0.2, 0.15, 4),
        "MUL": Rates(0.2, 0.25, 4),
        "SQUARED_DIFFERENCE": Rates(0.2, 8.5, 8.5),
        "ABS HARD_SWISH PRELU RELU RELU6 RELU_N1_TO_1": Rates(0.12, 4, 4),
        "LEAKY_RELU": Rates(0.12, 0.07, 3.5),
        "ELU LOGISTIC TANH": Rates(0.3, 0.15, 2.4),
        "EXP GELU LOG": Rates(0.4, 0.4, 1.4),
        "SQRT": Rates(0.2, 2.6, 2.6),
        "RSQRT": Rates(0.15, 70, 2),
        "SOFTMAX": Rates(0.7, 2.4, 6.7),
        "LOG_SOFTMAX": Rates(1.7, 1.6, 1.6),
        "L2_NORMALIZATION": Rates(0.8, 4.7, 4.7),
        "AVERAGE_POOL_2D": Rates(0.1, 1, 3),
        "MAX_POOL_2D": Rates(0.15, 0.06, 2.6),
        "MEAN": Rates(0.08, 0.08, 8),
        "RESIZE_BILINEAR": Rates(0.3, 0.3, 3.5),
        "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": Rates(0.15, 2.3, 0.1),
        "MIRROR_PAD POW": Rates(8, 8, 8),
    }.items()
    for kind in kinds.split()
}


def time_on_litert(operator: Operator, graph: Graph, kernel: str, is_declined: bool) -> float:
    """`kernel` is the type of its activations, or HYBRID."""
    kind, spec = operator.display_kind, spec_for(operator)
    results = sum(graph.tensors[id].size for id in operator.outputs[:1])
    work = products(operator, graph)
    if spec.states:
        return CALL + work * _RECURRENT.of(kernel) + results * _RECURRENT_RESULT.of(kernel)
    if work:
        rate = (_DEPTHWISE if kind == "DEPTHWISE_CONV_2D" else _PRODUCT).of(kernel)
        rate = max(rate, _BUILTIN_PRODUCT.of(kernel)) if is_declined else rate
        loading = graph.tensors[str(operator.inputs[1])].size * _WEIGHT.of(kernel)
        return CALL + max(work * rate, loading) + results * _LAYER_RESULT.of(kernel)
    time = _values(operator, graph) * _VALUE.get(kind, _MOVE).of(kernel)
    is_unusual = is_declined and kernel in xnnpack.TYPES.get(kind, ())
    return CALL + time * (_DECLINED if is_unusual else 1)


def conversion_time(values: int, source: str, target: str) -> float:
    """Of a QUANTIZE or a DEQUANTIZE on LiteRT, between two types."""
    rates = _CONVERSION if "float32" in (source, target) else _RESCALING
    return CALL + values * max(rates.of(source), rates.of(target))


def time_on_device(operator: Operator, graph: Graph, kernel: str) -> float:
    """On a microcontroller's own core."""
    work = products(operator, graph) * _DEVICE_PRODUCT.of(kernel)
    return work + _values(operator, graph) * _DEVICE_VALUE.of(kernel)


def _values(operator: Operator, graph: Graph) -> int:
    """How many it touches. Of the input of a slice or a lookup, that is only the part it picks."""
    spec = spec_for(operator)
    if spec.shares_memory or operator.callees or operator.kind == "SHAPE":
        return 0
    slots = [] if spec.cuts or spec.table else spec.activation_slots(operator)
    inputs = (math.prod(graph.tensors[str(operator.inputs[slot])].shape) for slot in slots)
    return max([sum(graph.tensors[id].size for id in operator.outputs), *inputs])
