"""The working memory that CMSIS-NN's kernels take beyond the reference ones, on any core."""

import math

from quantlens.graph import Graph, Operator
from quantlens.ops import lstm
from quantlens.targets.micro import windows
from quantlens.targets.micro.operators import SEQUENCE_LSTM
from quantlens.targets.target import operand

_SUM = 4  # Bytes in an accumulator.
_VECTOR = 16
_HELIUM_BLOCK = 124  # The channels that its depthwise kernel takes at a time.
_RECORD, _LSTM_RECORD = 32, 512  # What a kernel keeps of its parameters, and padding.
_WITH_RECORDS = (
    "AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED MAX_POOL_2D SOFTMAX "
    "SVDF TRANSPOSE_CONV"
)


def extra_bytes(graph: Graph) -> int:
    """An upper bound. Kernels share their scratch memory, since one runs at a time."""
    operators = [each for each in graph.operators.values() if each.outputs]
    scratch = max((_scratch(each, graph) for each in operators), default=0)
    return scratch + sum(_lasting(each, graph) for each in operators)


def _lasting(operator: Operator, graph: Graph) -> int:
    """Mostly sums of weights, which are worked out once."""
    kind, output = operator.kind, graph.tensors[operator.outputs[0]]
    channels = math.prod(output.shape[-1:]) if output.dtype == "int8" else 0
    if kind == SEQUENCE_LSTM:
        matrices = lstm.PEEPHOLES[0] - lstm.INPUT_WEIGHTS
        return _LSTM_RECORD + matrices * _SUM * channels
    if kind == "FULLY_CONNECTED":
        return _RECORD + _SUM * channels
    if kind == "SVDF":
        return _RECORD + _SUM * math.prod(operand(operator, 1, graph).shape[:1])
    return _RECORD if kind in _WITH_RECORDS.split() else 0


def _scratch(operator: Operator, graph: Graph) -> int:
    kind, output = operator.kind, graph.tensors[operator.outputs[0]]
    if not output.is_quantized or not output.shape:
        return 0
    if kind in ("AVERAGE_POOL_2D", "BATCH_MATMUL"):
        return _SUM * output.shape[-1]
    if kind == "FULLY_CONNECTED" and len(output.shape) > 2:
        return _columns(operand(operator, 1, graph).shape[-1])
    is_convolution = kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
    if not is_convolution or not (axes := windows.axes_of(operator, graph)):
        return 0
    (height, width), weights = axes, operand(operator, 1, graph)
    taps = height.taps * width.taps
    if kind == "CONV_2D":
        bytes_each = 2 if output.dtype == "int16" else 1
        return bytes_each * _columns(taps * operand(operator, 0, graph).shape[3])
    if output.dtype != "int8":
        return 0
    if kind == "DEPTHWISE_CONV_2D":
        return taps * max(4 * _HELIUM_BLOCK, 2 * output.shape[3])
    if windows.by_rows(operator, graph):
        needed = _SUM * max(height.taps, height.stride) * width.uncropped * output.shape[3]
    else:
        needed = weights.size + _columns(taps * weights.shape[3])
    return max(needed - _SUM * output.size, 0)  # The reference kernel holds every sum.


def _columns(values: int) -> int:
    """Windows laid out flat: four in bytes with Helium, or else two in 16 bits."""
    return 4 * _VECTOR * math.ceil(values / _VECTOR)
