"""Which operators the XNNPACK delegate of LiteRT 2.4 takes. The rest run on the builtin kernels."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from quantlens._util import text
from quantlens.graph import Graph, Operator, Tensor
from quantlens.ops import spec_for
from quantlens.targets.micro import windows
from quantlens.targets.target import has_scales, integers, operand, tensors_of


class Declined(NamedTuple):
    why: str  # A clause.
    fix: str = ""  # A sentence.


Check = Callable[[Operator, Graph], Declined | None]

_MOST_AXES = 6
_BLOCK = 32
_CLAMPS = range(4)  # The fused activations NONE, RELU, RELU_N1_TO_1 and RELU6.
_SPARSE_VERSION = 8
_ATTENTION = "odml.scaled_dot_product_attention"
_LONG_STRIDE = "it takes no stride that is longer than the window"
_TO_FLOAT = "A rule with mode=float for the operator lets XNNPACK run it."

_ONLY_FLOAT = (
    "ABS AVERAGE_POOL_2D CEIL COS DIV EXP FLOOR GELU HARD_SWISH LOG MAXIMUM MINIMUM NEG PRELU RELU "
    "RELU6 RELU_N1_TO_1 ROUND RSQRT SIN SOFTMAX SQRT SQUARE SQUARED_DIFFERENCE "
    f"Convolution2DTransposeBias MaxPoolingWithArgmax2D MaxUnpooling2D {_ATTENTION}"
)
_ALSO_8_BITS = (
    "ADD ASSIGN_VARIABLE BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE "
    "DEQUANTIZE FULLY_CONNECTED LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN MUL PAD QUANTIZE "
    "READ_VARIABLE REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR SLICE SPACE_TO_DEPTH "
    "SPLIT STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV"
)
# The types of activations that it takes for each kind of operator.
TYPES: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(_ONLY_FLOAT.split(), ("float32",)),
    **dict.fromkeys(_ALSO_8_BITS.split(), ("float32", "int8", "uint8")),
    "ELU": ("float32", "int8"),
}
_CONSTANT_SLOTS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "SLICE"), (1, 2)),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), (1,)),
    **dict.fromkeys(("PAD", "PRELU", "RESHAPE", "RESIZE_BILINEAR", "TRANSPOSE"), (1,)),
    "SPLIT": (0,),
    "STRIDED_SLICE": (1, 2, 3),
    "TRANSPOSE_CONV": (0, 1, 3),
}


def declined(operator: Operator, graph: Graph) -> Declined | None:
    """Why XNNPACK leaves an operator to the builtin kernels, if it does."""
    kind = operator.display_kind
    if kind not in TYPES:
        return Declined("it has no kernel for this operator", _without_kernel(operator, graph))
    for check in _types, _operands, *_CHECKS.get(kind, ()):
        if found := check(operator, graph):
            return found
    return None


def unpacks_once(operator: Operator, graph: Graph) -> bool:
    """Whether it unpacks a constant in a way that XNNPACK can do when the model is loaded."""
    if operator.kind not in ("DEQUANTIZE", "DENSIFY"):
        return False
    packed = operand(operator, 0, graph)
    is_known = operator.kind == "DENSIFY" or packed.dtype in ("float16", "int8")
    return is_known and _is_constant(packed, graph)


def _without_kernel(operator: Operator, graph: Graph) -> str:
    """The fix, if a builtin kernel of another type is much faster."""
    if operator.kind.endswith("LSTM") and operand(operator, 0, graph).is_quantized:
        return "A rule with mode=dynamic makes an LSTM as fast as float, and keeps it as small."
    return ""


def _is_constant(tensor: Tensor, graph: Graph) -> bool:
    writer = graph.writers.get(tensor.id)
    return unpacks_once(writer, graph) if writer else tensor.data is not None


def _activations(operator: Operator, graph: Graph) -> list[Tensor]:
    slots = spec_for(operator).activation_slots(operator)[:1]
    ids = [operator.inputs[slot] for slot in slots]
    if operator.kind.endswith("_VARIABLE"):
        ids = list(operator.inputs[1:])
    return [graph.tensors[id] for id in (*ids, *operator.outputs[:1]) if id]


def _types(operator: Operator, graph: Graph) -> Declined | None:
    types = TYPES[operator.display_kind]
    for tensor in _activations(operator, graph):
        if tensor.dtype not in types or not (tensor.is_float or tensor.params):
            if not tensor.is_quantized:
                return Declined(f"it takes no plain {tensor.dtype} values")
            is_conversion = operator.kind.endswith("QUANTIZE")
            fix = "" if is_conversion else _TO_FLOAT
            return Declined(f"it has no {tensor.dtype} kernel for this operator", fix)
        if has_scales(tensor):
            return Declined("it takes only one scale for an activation")
    return None


def _operands(operator: Operator, graph: Graph) -> Declined | None:
    if any(len(each.shape) > _MOST_AXES or 0 in each.shape for each in tensors_of(operator, graph)):
        return Declined(f"it takes no tensor that is empty or has over {_MOST_AXES} axes")
    if operator.option("fusedActivationFunction") not in _CLAMPS:
        return Declined("it takes no fused activation but the ReLUs")
    for slot in _CONSTANT_SLOTS.get(operator.kind, ()):
        if operator.input(slot) and not _is_constant(operand(operator, slot, graph), graph):
            return Declined(f"it needs input {slot} to be a constant")
    return None


def _weights(operator: Operator, graph: Graph) -> Declined | None:
    kind, weights = operator.kind, operand(operator, 1, graph)
    input, bias = _activations(operator, graph)[0], operator.input(2)
    if kind.endswith("CONV_2D") and (bias is None or len(input.shape) != 4):
        return Declined("it needs a convolution to have a bias, and an input of known shape")
    if weights.dtype == "int4" and kind != "FULLY_CONNECTED":
        return Declined("it takes 4-bit weights only in FULLY_CONNECTED", "Use weight_bits=8.")
    if input.is_float and weights.is_quantized and kind == "DEPTHWISE_CONV_2D":
        fix = "With a rule that gives it mode=weight_only, XNNPACK runs it in float."
        return Declined("it has no hybrid kernel for this operator", fix)
    return None


def _dense(operator: Operator, graph: Graph) -> Declined | None:
    weights = operand(operator, 1, graph)
    if operator.version == _SPARSE_VERSION or operator.option("weightsFormat"):
        return Declined("it takes neither sparse nor shuffled weights")
    if weights.dtype == "int4" and math.prod(weights.shape[-1:]) % 2:
        return Declined("it needs an even number of 4-bit weights in a row", "Use weight_bits=8.")
    if weights.details and weights.details.fields.get("blockSize", 0) % _BLOCK:
        return Declined(f"it needs blocks of a multiple of {_BLOCK}", f"Use block_size={_BLOCK}.")
    return None


def _matrices(operator: Operator, graph: Graph) -> Declined | None:
    first, second = (operand(operator, slot, graph) for slot in (0, 1))
    if first.params and second.params and second.params.zero_point.any():
        return Declined("it needs the second operand's zero point to be 0", _TO_FLOAT)
    if min(len(first.shape), len(second.shape)) < 2:
        return Declined("it needs operands of known shape")
    return None


def _scale_ratios(operator: Operator, graph: Graph) -> list[float]:
    """Of each input to the output. There are none unless all are quantized."""
    params = [each.params for each in tensors_of(operator, graph) if each.is_quantized]
    *inputs, output = [each.largest_scale for each in params if each] or [0.0]
    is_integer = len(inputs) == len(operator.inputs) and output > 0
    if is_integer and operator.kind == "MUL":
        inputs = [math.prod(inputs)]
    return [each / output for each in inputs] if is_integer else []


def _ratios_within(least: float, most: float) -> Check:
    def check(operator: Operator, graph: Graph) -> Declined | None:
        ratios = _scale_ratios(operator, graph)
        if operator.kind == "LEAKY_RELU":
            ratios += [abs(each * operator.option("alpha")) for each in ratios]
        for ratio in ratios:
            if not least <= ratio <= most:
                return Declined(
                    f"it cannot rescale by {text.number(ratio)}, only by {text.number(least)} to "
                    f"{most:g}",
                    "" if operator.kind == "QUANTIZE" else _TO_FLOAT,
                )
        return None

    return check


def _unless(why: str, is_fine: Callable[[Operator, Graph], object]) -> Check:
    return lambda operator, graph: None if is_fine(operator, graph) else Declined(why)


def _keeps_type(operator: Operator, graph: Graph) -> bool:
    return len({each.dtype for each in tensors_of(operator, graph) if each.is_quantized}) == 1


def _is_plain_slice(operator: Operator, graph: Graph) -> bool:
    masks = ("ellipsisMask", "newAxisMask", "shrinkAxisMask")
    strides = integers(operator, 3, graph)
    is_whole = strides == [1] * len(operand(operator, 0, graph).shape)
    return is_whole and not any(map(operator.option, masks))


def _has_shape(operator: Operator, graph: Graph) -> bool:
    shape = integers(operator, 1, graph) or list(operator.option("newShape", []))
    return shape not in ([-1], [0])


def _pools_densely(operator: Operator, graph: Graph) -> bool:
    sizes = map(operator.option, ("filterWidth", "filterHeight", "strideW", "strideH"))
    width, height, *strides = sizes
    return bool(strides[0] <= width and strides[1] <= height)


def _covers_its_strides(operator: Operator, graph: Graph) -> bool:
    axes = windows.axes_of(operator, graph) or ()
    return all(each.taps >= each.stride or not each.is_padded for each in axes)


_INT32 = _unless(
    "it takes axes and paddings only as int32",
    lambda operator, graph: operand(operator, 1, graph).dtype == "int32",
)
_CHECKS: Mapping[str, tuple[Check, ...]] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), (_weights,)),
    "TRANSPOSE_CONV": (_weights, _unless(_LONG_STRIDE, _covers_its_strides)),
    "FULLY_CONNECTED": (_dense,),
    "BATCH_MATMUL": (_weights, _matrices),
    **dict.fromkeys(("ADD", "SUB"), (_ratios_within(2**-10, 256),)),
    "MUL": (_ratios_within(2**-16, 256),),
    "LEAKY_RELU": (
        _ratios_within(2**-8, 128),
        _unless("it takes no slope of 0", lambda operator, _: operator.option("alpha")),
    ),
    "QUANTIZE": (
        _unless("it does not convert between int8 and uint8", _keeps_type),
        _ratios_within(2**-8, 128),
    ),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "PAD"), (_INT32,)),
    **dict.fromkeys(
        ("AVERAGE_POOL_2D", "MAX_POOL_2D"),
        (_unless(_LONG_STRIDE, _pools_densely),),
    ),
    "CONCATENATION": (
        _unless("it joins only 2 to 5 tensors", lambda operator, _: 2 <= len(operator.inputs) <= 5),
    ),
    "SPLIT": (
        _unless("it makes only 2 to 4 parts", lambda operator, _: 2 <= len(operator.outputs) <= 4),
    ),
    "SLICE": (
        _unless(
            "it takes no size of -1", lambda operator, graph: -1 not in integers(operator, 2, graph)
        ),
    ),
    "STRIDED_SLICE": (
        _unless("it takes only strides of 1, and neither adds nor drops an axis", _is_plain_slice),
    ),
    "RESHAPE": (_unless("it does not reshape to [-1]", _has_shape),),
    "SOFTMAX": (
        _unless("it takes only a beta of 1", lambda operator, _: operator.option("beta") == 1),
    ),
    "READ_VARIABLE": (
        _unless(
            "it reads no variable that is a scalar",
            lambda operator, graph: graph.tensors[operator.outputs[0]].shape,
        ),
    ),
}
