"""The forms that ONE's runtime, onert, takes on the CPU, as `benchmarks.runtimes` found them.

An operator that is not listed has both 8-bit kernels there, or does not run there in float either.
"""

from dataclasses import replace

from quantlens.graph import Graph, Operator
from quantlens.ops.spec import HYBRID, RESTORED, Kernel
from quantlens.targets.target import operand

_ONLY_UINT8 = {
    "ARG_MIN",
    "BATCH_TO_SPACE_ND",
    "EQUAL",
    "FULLY_CONNECTED",
    "GATHER",
    "GREATER",
    "GREATER_EQUAL",
    "L2_NORMALIZATION",
    "LESS",
    "LESS_EQUAL",
    "LOG_SOFTMAX",
    "LOGISTIC",
    "MAX_POOL_2D",
    "MAXIMUM",
    "MEAN",
    "MINIMUM",
    "NOT_EQUAL",
    "SLICE",
    "SPACE_TO_BATCH_ND",
    "SPACE_TO_DEPTH",
    "SPLIT",
    "TANH",
    "TRANSPOSE",
}
# SUM has a uint8 kernel, which is wrong over the last axis.
_ONLY_FLOAT = {
    "ABS",
    "BATCH_MATMUL",
    "BROADCAST_TO",
    "ELU",
    "EXP",
    "FILL",
    "GELU",
    "LEAKY_RELU",
    "LOG",
    "PACK",
    "REDUCE_MAX",
    "REDUCE_PROD",
    "RELU",
    "RELU6",
    "REVERSE_V2",
    "RSQRT",
    "SELECT",
    "SELECT_V2",
    "SPLIT_V",
    "SQRT",
    "SQUARED_DIFFERENCE",
    "STRIDED_SLICE",
    "SUM",
    "TILE",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "UNPACK",
}
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
# It refuses to load these. They are written as asked, for the format's other tools.
LACKING_MODES = frozenset({"int16x8", "float16"})


def has_only_uint8(operator: Operator) -> bool:
    # Its int8 kernel is wrong with these.
    centred = operator.kind == "RESIZE_BILINEAR" and operator.option("halfPixelCenters")
    return operator.kind in _ONLY_UINT8 or bool(centred)


def restrict_to_one(operator: Operator, graph: Graph, name: str, kernel: Kernel) -> Kernel:
    if name == "int16":
        return kernel
    kernel = kernel.without("int4", "ONE's runtime reads no 4-bit weights")
    if name == RESTORED:
        return kernel.without("per_channel", "DEQUANTIZE takes no more on ONE's runtime")
    if operator.kind in _ONLY_FLOAT or (name == "int8" and has_only_uint8(operator)):
        return kernel.refused(f"ONE's runtime has no sound {name} {operator.kind}")
    if operator.kind in _CONVOLUTIONS:
        return _convolution(operator, graph, name, kernel)
    if name == HYBRID and operator.kind == "FULLY_CONNECTED":
        return kernel.without("per_channel", "its hybrid kernel takes no more on ONE's runtime")
    return kernel


def _convolution(operator: Operator, graph: Graph, name: str, kernel: Kernel) -> Kernel:
    if name == "int8" and not graph.stored_form(str(operator.inputs[1])).data:
        return kernel.refused("ONE's runtime takes only constant weights in an int8 convolution")
    if name != HYBRID:
        return kernel
    if operand(operator, 0, graph).shape[:1] != (1,):  # It overruns a buffer.
        return kernel.refused("ONE's runtime takes only a batch of 1 in a hybrid convolution")
    return replace(kernel, repeats_scale=lambda *_: True)
