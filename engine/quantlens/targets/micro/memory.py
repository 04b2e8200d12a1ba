"""The working memory that each of TFLite Micro's kernels asks for, in bytes, on a 64-bit host."""

import math
from enum import Enum, auto

from flatbuffers import flexbuffers

from quantlens.graph import Graph, Operator, Tensor
from quantlens.graph.encoding import BITS, stored_size
from quantlens.targets.micro import windows
from quantlens.targets.micro.operators import SEQUENCE_LSTM
from quantlens.targets.target import has_scales, operand

ALIGNMENT = 16
_SUM = 4  # An accumulator, and also a multiplier, a shift or an index.
_HELIUM_BLOCK = 124  # The channels that Helium's depthwise kernel takes at a time.
_LSTM_MATRICES = 8
_SOFTMAX_TABLE = 2 * 513
_TRANSPOSED_COPY = 64  # The record and the shape of BATCH_MATMUL's copy of an operand.
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")

# An operator's parsed options and its kernel's parameters, measured on a build with CMSIS-NN.
# The builtin operators that are not listed have neither.
_RECORDS = {
    kind: size
    for size, kinds in {
        4: "ARG_MAX ARG_MIN RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SHAPE SPLIT SPLIT_V",
        8: "CAST PACK UNPACK",
        16: "LOGISTIC RELU6 SELECT_V2 SPACE_TO_BATCH_ND TANH",
        24: "CALL_ONCE IF L2_NORMALIZATION WHILE",
        32: "ABS DEQUANTIZE EQUAL GATHER_ND GREATER GREATER_EQUAL HARD_SWISH LESS LESS_EQUAL "
        "NOT_EQUAL PRELU QUANTIZE RELU RSQRT VAR_HANDLE",
        36: "DEPTH_TO_SPACE DIV LEAKY_RELU MIRROR_PAD RESHAPE SPACE_TO_DEPTH SQUEEZE",
        40: "GATHER",
        52: "EMBEDDING_LOOKUP LOG_SOFTMAX MEAN MUL REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM",
        56: "CONCATENATION",
        64: "CUMSUM PAD PADV2 SVDF",
        72: "ADD L2_POOL_2D SUB",
        88: "AVERAGE_POOL_2D MAX_POOL_2D",
        100: "SOFTMAX",
        112: "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED SQUARED_DIFFERENCE",
        120: "BATCH_MATMUL STRIDED_SLICE TRANSPOSE_CONV",
        256: "CUSTOM ELU",
        1024: SEQUENCE_LSTM,
    }.items()
    for kind in kinds.split()
}


class Build(Enum):
    """The kernels that firmware is built with."""

    CMSIS_NN = auto()  # Its plain C code.
    CMSIS_NN_SIMD = auto()  # Its code for the DSP extension or for Helium, whichever needs more.
    REFERENCE = auto()


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def tensor_bytes(tensor: Tensor) -> int:
    return stored_size(tensor.dtype, tensor.size) if tensor.dtype in BITS else 0


def persistent_bytes(operator: Operator, graph: Graph, build: Build) -> int:
    """What it keeps for as long as the model is loaded."""
    record = _RECORDS.get(operator.kind, 0)
    return record + sum(map(aligned, _tables(operator, graph, build) if operator.outputs else ()))


def _tables(operator: Operator, graph: Graph, build: Build) -> list[int]:
    kind, output = operator.kind, graph.tensors[operator.outputs[0]]
    per_channel = _SUM * math.prod(output.shape[-1:])
    sums_weights = build is Build.CMSIS_NN_SIMD and output.dtype == "int8"
    if kind in _CONVOLUTIONS:
        is_needed = output.is_quantized or kind == "TRANSPOSE_CONV" or build is Build.REFERENCE
        return [per_channel] * 2 if is_needed else []
    if kind == "FULLY_CONNECTED":
        multipliers = [per_channel] * 2 if has_scales(operand(operator, 1, graph)) else []
        return [*multipliers, per_channel] if sums_weights else multipliers
    if kind == "BATCH_MATMUL":
        is_copied = operator.option("adjX"), not operator.option("adjY")
        copies = (operand(operator, slot, graph) for slot in (0, 1) if is_copied[slot])
        return [_TRANSPOSED_COPY + tensor_bytes(each) for each in copies]
    if kind == SEQUENCE_LSTM and output.is_quantized and build is not Build.REFERENCE:
        return [per_channel * BITS[output.dtype] // 8] * _LSTM_MATRICES
    if kind == "SVDF" and sums_weights:
        return [_SUM * math.prod(operand(operator, 1, graph).shape[:1])]
    return [_SOFTMAX_TABLE] * 2 if kind == "SOFTMAX" and output.dtype == "int16" else []


def scratch_buffers(operator: Operator, graph: Graph, build: Build) -> list[int]:
    """Those that it uses only while it runs, in the order that it asks for them."""
    if not operator.outputs or not operator.inputs:
        return []
    kind, output = operator.kind, graph.tensors[operator.outputs[0]]
    if kind in _CONVOLUTIONS:
        return _for_convolution(operator, graph, build) if output.is_quantized else []
    if kind == "FULLY_CONNECTED":
        return _for_dense(operator, graph, build) if output.dtype == "int8" else []
    if kind in ("AVERAGE_POOL_2D", "BATCH_MATMUL"):
        is_needed = output.is_quantized and build is Build.CMSIS_NN_SIMD
        return [_SUM * math.prod(output.shape[-1:])] if is_needed else []
    if kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL"):
        input, axes = (operand(operator, slot, graph) for slot in (0, 1))
        sums = [_SUM * output.size] if output.is_quantized and kind in ("MEAN", "SUM") else []
        return [*sums, _SUM * len(input.shape), _SUM * axes.size]
    if kind == SEQUENCE_LSTM:
        gates = 3 if output.is_quantized and build is not Build.REFERENCE else 4
        return [tensor_bytes(operand(operator, 19, graph))] * gates
    if kind == "SVDF":
        filters = _SUM * output.size * operator.option("rank")
        return [filters, _SUM * output.size] if output.is_quantized else [filters]
    if kind == "MIRROR_PAD":
        return [_SUM * len(output.shape)] * 2
    if kind == "ADD_N":
        return [8 * len(operator.inputs)]
    is_detection = operator.custom_name == "TFLite_Detection_PostProcess"
    return _for_detection(operator, graph) if is_detection and operator.custom_options else []


def _for_convolution(operator: Operator, graph: Graph, build: Build) -> list[int]:
    if not (axes := windows.axes_of(operator, graph)):
        return []
    (height, width), weights = axes, operand(operator, 1, graph)
    output, taps = graph.tensors[operator.outputs[0]], height.taps * width.taps
    if operator.kind == "TRANSPOSE_CONV":
        if output.dtype == "int16" or build is Build.REFERENCE:  # It holds every sum.
            return [_SUM * tensor_bytes(output)]
        if windows.by_rows(operator, graph):
            columns = (width.steps - 1) * width.stride + max(width.taps, height.stride)
            return [_SUM * max(height.taps, height.stride) * columns * output.shape[3], 0]
        return [_columns(taps * weights.shape[3], build), weights.size]
    if build is Build.REFERENCE:
        return [weights.size] if weights.dtype == "int4" else []  # To unpack them into.
    channels = operand(operator, 0, graph).shape[3]
    if operator.kind == "DEPTHWISE_CONV_2D":
        if build is Build.CMSIS_NN_SIMD and output.dtype == "int8":
            return [taps * max(4 * _HELIUM_BLOCK, 2 * output.shape[3])]
        return [2 * taps * channels] if weights.dtype == "int4" else []
    if output.dtype == "int16":
        return [_columns(taps * channels, build) * (2 if build is Build.CMSIS_NN_SIMD else 1)]
    is_pointwise = taps == 1 and windows.groups_of(operator, graph) == 1
    return [] if is_pointwise and build is Build.CMSIS_NN else [_columns(taps * channels, build)]


def _for_dense(operator: Operator, graph: Graph, build: Build) -> list[int]:
    """CMSIS-NN runs one over several rows as a 1×1 convolution, with a multiplier a channel."""
    weights, output = operand(operator, 1, graph), graph.tensors[operator.outputs[0]]
    if build is Build.REFERENCE or weights.dtype == "int4":
        return [weights.size] if build is Build.REFERENCE and weights.dtype == "int4" else []
    depth = math.prod(weights.shape[-1:])
    if len(output.shape) <= 2 or depth % 4:
        return []
    multipliers = [] if has_scales(weights) else [2 * _SUM * output.shape[-1]]
    return [*multipliers, _columns(depth, build)] if build is Build.CMSIS_NN_SIMD else multipliers


def _columns(values: int, build: Build) -> int:
    """Windows laid out flat: two in 16 bits, or with Helium four in bytes, padded to vectors."""
    return 4 * (aligned(values) if build is Build.CMSIS_NN_SIMD else values + -values % 4)


def _for_detection(operator: Operator, graph: Graph) -> list[int]:
    """A model with unreadable options does not load, so it needs nothing."""
    assert operator.custom_options is not None
    try:
        options = flexbuffers.Loads(operator.custom_options.read().tobytes())
        most, classes = int(options["max_detections"]), int(options["num_classes"])
    except (ValueError, TypeError, LookupError):
        return []
    scores = operand(operator, 1, graph)
    boxes = math.prod(scores.shape[1:2])
    per_box = (4, 1, 1, most, most, 1, most, max(classes, most), min(boxes, most))
    return [boxes, _SUM * scores.size, *(_SUM * boxes * each for each in per_box)]
