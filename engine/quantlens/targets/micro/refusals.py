"""What TFLite Micro will not load, or would compute wrongly, in a finished export."""

import math
from collections.abc import Iterator

from quantlens.graph import Graph, Operator
from quantlens.ops import lstm
from quantlens.ops.spec import present
from quantlens.ops.table import spec_for
from quantlens.targets.micro.faults import int4_fault, integer_fault, per_channel_fault
from quantlens.targets.micro.moves import has_too_many_axes, pads_its_batches
from quantlens.targets.micro.operators import KERNELS, LSTM_INPUTS, SEQUENCE_LSTM, resolver_method
from quantlens.targets.target import Objection, has_scales, is_computed, operand, tensors_of

# The slots that it reads while it lays out memory.
_CONSTANT_SLOTS = {
    **dict.fromkeys(("FILL", "SPLIT"), (0,)),
    **dict.fromkeys(("BROADCAST_TO", "EXPAND_DIMS", "PAD", "PADV2", "TRANSPOSE"), (1,)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (1,)),
    "SPLIT_V": (2,),
    "STRIDED_SLICE": (1, 2, 3),
}
# The most axes that its kernel takes, in any type.
_MOST_AXES = {
    **dict.fromkeys(("BATCH_MATMUL", "L2_NORMALIZATION", "STRIDED_SLICE"), 4),
    **dict.fromkeys(("BROADCAST_TO", "MIRROR_PAD", "PAD", "PADV2", "SLICE", "TRANSPOSE"), 5),
    **dict.fromkeys(("PACK", "RESHAPE"), math.inf),
}
_USUAL_MOST_AXES = 6
_TANH = 4
_LSTM_CONSTANTS = range(lstm.INPUT_WEIGHTS, lstm.PROJECTION)

_UNROLL = "Train a plain cell, or unroll this one."
_REPLACE = "Replace it in the model, or register a kernel of your own."
_FROM_FLOAT = "Start from the float model, in mode=int8."
FIX_SHAPES = "Convert the model again with fixed shapes."


def lstm_extras(operator: Operator) -> str | None:
    """What a sequence LSTM has beyond the plain cell, which is all that small devices run."""
    if operator.kind != SEQUENCE_LSTM:
        return None
    extras = {
        "coupled gates": operator.input(lstm.INPUT_WEIGHTS) is None,
        "peepholes": present(operator, lstm.PEEPHOLES.values()),
        "a projection": operator.input(lstm.PROJECTION),
        "layer norm": operator.input(lstm.NORM_WEIGHTS + 1),
    }
    return next((name for name, has in extras.items() if has), None)


def placeholders(operator: Operator, graph: Graph) -> Iterator[Objection]:
    """A converter stores 1 for a size that it does not know, which shows where sizes add up."""
    sizes = [each.size for each in tensors_of(operator, graph)]
    parts = {"RESHAPE": sizes[:1], "CONCATENATION": sizes[:-1]}.get(operator.kind)
    if parts and sum(parts) != sizes[-1]:
        yield Objection("the stored shapes around it are only placeholders", FIX_SHAPES)


def refusal(operator: Operator, graph: Graph) -> Objection | None:
    if resolver_method(operator) is None:
        return Objection("it has no kernel for that operator", _REPLACE)
    if operator.custom_name:
        return None
    return next(_by_form(operator, graph), None) or next(_by_type(operator, graph), None)


def _by_form(operator: Operator, graph: Graph) -> Iterator[Objection]:
    kind = operator.kind
    if extra := lstm_extras(operator):
        yield Objection(f"its LSTM cannot have {extra}", _UNROLL)
    if kind == SEQUENCE_LSTM and len(operator.inputs) != LSTM_INPUTS:
        yield Objection(f"its LSTM takes {LSTM_INPUTS} inputs", "Convert the model again.")
    if kind == SEQUENCE_LSTM and any(
        is_computed(operator, slot, graph) for slot in _LSTM_CONSTANTS
    ):
        yield Objection("its LSTM takes only constant weights and biases", _FROM_FLOAT)
    if kind == SEQUENCE_LSTM and operator.option("fusedActivationFunction") != _TANH:
        yield Objection("its LSTM uses tanh whatever the cell's activation is", _UNROLL)
    if pads_its_batches(operator, graph):
        yield Objection("its padding would hold stale values", "Pad before it, with PAD.")
    if any(is_computed(operator, slot, graph) for slot in _CONSTANT_SLOTS.get(kind, ())):
        yield Objection("its sizes or axes are worked out as the model runs", FIX_SHAPES)
    tensors = tensors_of(operator, graph)
    rank = max((len(each.shape) for each in tensors), default=0)
    if rank > _MOST_AXES.get(kind, _USUAL_MOST_AXES) or has_too_many_axes(operator, graph):
        yield Objection(f"its kernel does not take {rank} axes", "Merge some in the model.")
    yield from placeholders(operator, graph)
    edges = graph.subgraphs[0].inputs
    if any(each.id in edges and -1 in each.free_shape[1:] for each in tensors):
        yield Objection("it reads an input of a free size, and nothing can be resized", FIX_SHAPES)


def _by_type(operator: Operator, graph: Graph) -> Iterator[Objection]:
    kind, spec, tensors = operator.kind, spec_for(operator), tensors_of(operator, graph)
    for tensor in tensors:
        if tensor.sparsity or tensor.dtype == "float16":
            yield Objection("it unpacks no float16 or sparse values", "Turn fold_constants on.")
        elif tensor.dtype in ("string", "variant", "float64", "complex64"):
            yield Objection(f"it has no {tensor.dtype} tensors", _REPLACE)
    if kind == "QUANTIZE":
        types = {each.dtype for each in tensors}
        if "uint8" in types and types != {"int8", "uint8"}:
            yield Objection("it makes uint8 only from int8", "Give that input or output int8.")
    unpacks = kind in ("DEQUANTIZE", "EMBEDDING_LOOKUP")
    if unpacks and any(has_scales(each) or each.dtype == "int4" for each in tensors):
        yield Objection("it unpacks only whole bytes at one scale", _FROM_FLOAT)
    slots = spec.activation_slots(operator)
    activations = [operand(operator, slot, graph) for slot in slots]
    for tensor in activations:
        if tensor.is_quantized and tensor.dtype not in (*KERNELS[kind], "int32", "int64"):
            yield Objection(f"it has no {tensor.dtype} kernel for that operator", _FROM_FLOAT)
    is_integer = activations and activations[0].is_quantized
    if is_integer and (fault := integer_fault(operator, graph, activations[0].dtype)):
        yield Objection(fault, _FROM_FLOAT)
    if kind == "RELU6" and tensors[0].encoding != tensors[-1].encoding:
        yield Objection("its kernel ignores the output's scale", _FROM_FLOAT)
    for weights in (operand(operator, slot, graph) for slot in present(operator, spec.weights)):
        dtype = activations[0].dtype
        if weights.is_quantized and dtype == "float32":
            yield Objection("it has no hybrid kernels", _FROM_FLOAT)
        is_int4 = weights.dtype == "int4"
        if is_int4 and int4_fault(operator, graph, dtype):
            yield Objection("it takes no 4-bit weights of this form", _FROM_FLOAT)
        if has_scales(weights) and per_channel_fault(operator, dtype, is_int4):
            yield Objection("it takes only one scale for weights of this form", _FROM_FLOAT)
        if kind == "BATCH_MATMUL" and weights.dtype != dtype:
            yield Objection("it needs both operands in one type", _FROM_FLOAT)
