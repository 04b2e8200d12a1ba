"""The Ethos-U55 and U65, by the constraints of Vela 5.2. What they leave runs on TFLite Micro."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from quantlens._util import text
from quantlens.graph import Graph, Operator
from quantlens.ops.spec import Kernel, present
from quantlens.ops.table import spec_for
from quantlens.targets import micro
from quantlens.targets.micro import refusals
from quantlens.targets.micro.operators import SEQUENCE_LSTM
from quantlens.targets.stand_in import Rewrite, StandIn
from quantlens.targets.target import (
    Npu,
    Objection,
    Target,
    has_scales,
    integers,
    is_computed,
    operand,
    tensors_of,
)

if TYPE_CHECKING:
    from quantlens.recipe import Recipe, Settings

_ANY_WIDTH = """
    ABS ADD ARG_MAX AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D EXP EXPAND_DIMS
    FULLY_CONNECTED HARD_SWISH LEAKY_RELU LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL
    NEG PACK PAD PADV2 PRELU QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1
    RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SLICE SOFTMAX SPLIT SPLIT_V
    SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM TANH TILE TRANSPOSE TRANSPOSE_CONV
    UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK"""
# For each operator that the NPU has, the types of its activations. Vela lists REVERSE_V2
# too, but takes it over no axis.
KERNELS: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(_ANY_WIDTH.split(), ("int8", "uint8", "int16")),
    **dict.fromkeys(("LOG", "RSQRT"), ("int8", "int16")),
    **dict.fromkeys(("BATCH_MATMUL", "ELU"), ("int8",)),
    "GELU": ("int8", "uint8"),
}
_MOVE_INDICES = ("EXPAND_DIMS", "MIRROR_PAD", "RESHAPE", "SQUEEZE", "TRANSPOSE")
_CONSTANT_SLOTS = {
    **dict.fromkeys(("MEAN", "MIRROR_PAD", "PAD", "PADV2", "TRANSPOSE"), (1,)),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), (1, 2, 3)),
}
# In float, any of these stops Vela.
_NEVER_FLOAT = frozenset({"ARG_MAX", "HARD_SWISH", SEQUENCE_LSTM})
_VALID = 1
_LONGEST_STRIDE = 3

Limit = Callable[[Operator, Graph], Iterator[str]]


def _shapes(operator: Operator, graph: Graph, slot: int = 0) -> tuple[tuple[int, ...], ...]:
    """Of the input and the output, with four axes or more."""
    ends = operand(operator, slot, graph), graph.tensors[operator.outputs[0]]
    return tuple((1,) * (4 - len(each.shape)) + each.shape for each in ends)


def _axes(operator: Operator, graph: Graph) -> set[int]:
    rank = len(operand(operator, 0, graph).shape)
    return {axis % rank for axis in integers(operator, 1, graph) if rank}


def _strides(operator: Operator) -> tuple[int, int]:
    return operator.option("strideH", 1), operator.option("strideW", 1)


def _strided(operator: Operator, graph: Graph) -> Iterator[str]:
    dilated = max(operator.option(f"dilation{axis}Factor", 1) for axis in "HW") > 1
    plain = operator.option("padding") == _VALID and not dilated
    if max(_strides(operator)) > _LONGEST_STRIDE:
        if operator.kind == "DEPTHWISE_CONV_2D":
            yield "a stride over 3"
        elif not plain:
            yield "a stride over 3 with padding or dilation"


def _pool(operator: Operator, graph: Graph) -> Iterator[str]:
    yield from _strided(operator, graph)
    height, width = operator.option("filterHeight"), operator.option("filterWidth")
    if height > 256 or height * width > 256**2:
        yield "a window over 256 high, or of over 65,536 values"
    padded_average = operator.kind == "AVERAGE_POOL_2D" and operator.option("padding") != _VALID
    if padded_average and max(height, width) > 8:
        yield "a padded window over 8×8"


def _transposed(operator: Operator, graph: Graph) -> Iterator[str]:
    strides, kernel = _strides(operator), _shapes(operator, graph, 1)[0][1:3]
    before, after = (shape[1:3] for shape in _shapes(operator, graph, 2))
    flat = [size == taps == 1 for size, taps in zip(before, kernel, strict=True)]
    allowed = {(1, 1): True, (2, 2): True, (1, 2): flat[0], (2, 1): flat[1]}
    if not allowed.get(strides):
        yield "strides other than 1×1 and 2×2"
    for size, result, stride, taps in zip(before, after, strides, kernel, strict=True):
        if result != size * stride + (max(taps - stride, 0) if operator.option("padding") else 0):
            yield "an output size that its stride does not give"


def _resize(operator: Operator, graph: Graph) -> Iterator[str]:
    before, after = (shape[1:3] for shape in _shapes(operator, graph))
    if before in ((1, 1), after):
        return
    corner = int(operator.option("alignCorners"))
    pairs = (pair for pair in zip(before, after, strict=True) if pair != (1, 1))
    factors = {(new - corner) / max(old - corner, 1) for old, new in pairs}
    if len(factors) > 1 or not factors <= {2, 4, 8}:
        yield "a factor other than 2, 4 or 8, alike for height and width"
    elif operator.kind == "RESIZE_BILINEAR" and operator.option("halfPixelCenters"):
        yield from ["half-pixel centres at a factor other than 2"] * (factors != {2})


def _mean(operator: Operator, graph: Graph) -> Iterator[str]:
    shape, axes = operand(operator, 0, graph).shape, _axes(operator, graph)
    if len(shape) > 3 and shape[0] != 1:
        yield "a batch other than 1"
    if any(shape[axis] > 4096 for axis in axes):
        yield "an axis of over 4,096 values"
    if len(shape) > 2 and len(shape) - 1 in axes and 1 not in shape[-3:]:
        yield "a mean over the channels of an image"


def _arg_max(operator: Operator, graph: Graph) -> Iterator[str]:
    shape = operand(operator, 0, graph).shape
    if _axes(operator, graph) != {len(shape) - 1} or shape[-1] > 127:
        yield "any axis but the last, or over 127 values in it"


def _softmax(operator: Operator, graph: Graph) -> Iterator[str]:
    if math.prod(_shapes(operator, graph)[0][-3:-1]) > 2**16:
        yield "over 65,536 rows"


def _slice(operator: Operator, graph: Graph) -> Iterator[str]:
    strides = integers(operator, 3, graph)
    if any(each < 0 for each in strides) or any(each != 1 for each in strides[:-3] + strides[-1:]):
        yield "a stride backwards, or across the batch or the channels"


def _lstm(operator: Operator, graph: Graph) -> Iterator[str]:
    yield from filter(None, [refusals.lstm_extras(operator)])


# Each yields what the operator has that the NPU does not take.
_LIMITS: Mapping[str, Limit] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), _strided),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), _pool),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _resize),
    "ARG_MAX": _arg_max,
    "MEAN": _mean,
    "SOFTMAX": _softmax,
    "STRIDED_SLICE": _slice,
    "TRANSPOSE_CONV": _transposed,
    SEQUENCE_LSTM: _lstm,
}


def _by_form(operator: Operator, graph: Graph) -> Iterator[Objection]:
    """What no choice of types can mend."""
    kind, tensors = operator.kind, tensors_of(operator, graph)
    if any(-1 in each.free_shape[1:] for each in tensors):
        yield Objection("the NPU needs fixed shapes", refusals.FIX_SHAPES)
    if any(not each.shape and not each.data for each in tensors):
        yield Objection("the NPU computes no scalars", "Keep an axis of size 1 in the model.")
    if any(is_computed(operator, slot, graph) for slot in _CONSTANT_SLOTS.get(kind, ())):
        yield Objection("its sizes or axes are worked out as the model runs", refusals.FIX_SHAPES)
    for what in _LIMITS[kind](operator, graph) if kind in _LIMITS else ():
        yield Objection(f"the NPU does not take {what}", "Change that in the model.")


def _by_type(operator: Operator, graph: Graph) -> Iterator[Objection]:
    kind, spec, tensors = operator.kind, spec_for(operator), tensors_of(operator, graph)
    if any("float" in each.dtype for each in tensors):
        yield Objection("it computes in float", "Give it an integer mode, and its tensors ranges.")
    slots = spec.activation_slots(operator)
    for tensor in (operand(operator, slot, graph) for slot in slots):
        if not tensor.is_quantized and (kind not in _MOVE_INDICES or tensor.dtype != "int32"):
            yield Objection("it computes with plain indices or flags", "Move that to the firmware.")
        elif tensor.is_quantized and tensor.dtype not in KERNELS[kind]:
            yield Objection(f"the NPU does not take it in {tensor.dtype}", "Give it mode=int8.")
        elif has_scales(tensor):
            yield Objection("it has a scale for each channel", "Start from the float model.")
    for slot in present(operator, spec.weights):
        if operand(operator, slot, graph).dtype not in ("int8", "uint8"):
            yield Objection("the NPU takes only 8-bit weights", "Start from the float model.")
    if kind in ("MAXIMUM", "MINIMUM") and len({each.encoding for each in tensors}) > 1:
        yield Objection("its operands differ in scale", "Start from the float model.")


def on_cpu(operator: Operator, graph: Graph) -> Objection | None:
    kind, tensors = operator.kind, tensors_of(operator, graph)
    if kind in ("QUANTIZE", "DEQUANTIZE") and any(each.is_float for each in tensors):
        fix = "It goes once the operator, input or output on its float side is integer."
        return Objection("the NPU converts no floats", fix)
    if kind == "BROADCAST_TO" and tensors[-1].is_variable:
        return Objection("the NPU cannot set an LSTM's state", "Leave the LSTM unrolled.")
    if kind not in KERNELS:
        return Objection("the NPU has no such operator", "Replace it in the model.")
    return next(_by_form(operator, graph), None) or next(_by_type(operator, graph), None)


def _npu_takes(operator: Operator, graph: Graph, dtype: str) -> bool:
    return dtype in KERNELS.get(operator.kind, ()) and not any(_by_form(operator, graph))


def _only_on_cpu(rewrite: Rewrite) -> Rewrite:
    def narrowed(operator: Operator, graph: Graph) -> StandIn | None:
        if stand_in := rewrite(operator, graph):
            stand_in.needed_in = {
                dtype for dtype in stand_in.needed_in if not _npu_takes(operator, graph, dtype)
            }
        return stand_in

    return narrowed


def _restrict(
    operator: Operator, graph: Graph, name: str, kernel: Kernel, settings: "Settings"
) -> Kernel:
    kernel = kernel.without("int4", "the NPU takes no 4-bit weights")
    if _npu_takes(operator, graph, name):
        return kernel
    on_micro = micro.MICRO.restrict(operator, graph, name, kernel, settings)
    if on_micro.obstacle:
        return kernel.refused(f"the NPU does not take it, and {on_micro.obstacle}")
    return on_micro


def _refusal(operator: Operator, graph: Graph) -> Objection | None:
    if operator.kind in _NEVER_FLOAT and not operand(operator, 0, graph).is_quantized:
        why = "it compiles no model in which that operator is not quantized"
        return Objection(why, "Give it mode=int8.", "Vela")
    main = graph.subgraphs[0]
    flags = (each.id for each in tensors_of(operator, graph) if each.dtype == "bool")
    if any(id in main.inputs or id in main.outputs for id in flags):
        why = "it compiles no model that has a bool input or output"
        return Objection(why, "Use an integer type for it in the model.", "Vela")
    if objection := next(refusals.placeholders(operator, graph), None):
        return objection._replace(tool="Vela")
    return on_cpu(operator, graph) and refusals.refusal(operator, graph)


def _warnings(target: Target, recipe: "Recipe", graph: Graph) -> Iterator[str]:
    yield from micro.mode_warnings(target, recipe)
    kinds = target.only_int8 & {each.kind for each in graph.operators.values()}
    if "int16x8" in recipe.modes and kinds:
        yield f"For Vela's sake, {text.listing(sorted(kinds))} gets mode=int8 in place of int16x8."


_NEEDS_VELA = (
    "This array has not been through Vela, so none of it runs on the NPU. Export a .tflite, and "
    "embed what Vela makes of that."
)

ETHOS_U = replace(
    micro.MICRO,
    only_int8=_NEVER_FLOAT | {"PRELU"},  # Vela fails on the 8-bit slopes of an int16 PRELU.
    restrict=_restrict,
    integer_edges=True,  # An NPU has no floats, so converting them would fall to the CPU.
    same_scale=frozenset(),
    refusal=_refusal,
    rewrites=(*micro.FOR_ANY_KERNELS, *map(_only_on_cpu, micro.FOR_CPU_KERNELS)),
    warnings=_warnings,
    firmware=micro.FIRMWARE._replace(runs_on_micro=False, array_warnings=(_NEEDS_VELA,)),
    npu=Npu(on_cpu, "ethos-u", "resolver.AddEthosU();"),
)
