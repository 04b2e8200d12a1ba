"""TFLite Micro: its kernels, and the forms of them that it refuses or computes wrongly."""

from collections.abc import Iterator, Mapping

from quantlens.graph import Graph, Operator
from quantlens.ops import lstm
from quantlens.ops.spec import HYBRID, RESTORED, Kernel, present
from quantlens.ops.table import spec_for
from quantlens.ops.targets.target import (
    Objection,
    Target,
    has_scales,
    is_computed,
    operand,
    tensors_of,
)
from quantlens.recipe import Settings

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
LSTM_INPUTS = 24

_BY_TYPES = {
    ("int8", "int16"): """
        ABS ADD ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL BROADCAST_TO CONCATENATION CONV_2D
        DEPTHWISE_CONV_2D DYNAMIC_UPDATE_SLICE EXPAND_DIMS FULLY_CONNECTED LEAKY_RELU LOGISTIC
        MAXIMUM MAX_POOL_2D MEAN MINIMUM MUL PACK PAD PADV2 PRELU READ_VARIABLE RELU RELU6
        RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RSQRT SELECT_V2 SLICE SOFTMAX SPLIT SPLIT_V
        SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV
        UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK""",
    ("int8",): """
        ADD_N ARG_MAX ARG_MIN BATCH_TO_SPACE_ND DEPTH_TO_SPACE DIV ELU EMBEDDING_LOOKUP EQUAL FILL
        GATHER GATHER_ND GREATER GREATER_EQUAL HARD_SWISH L2_NORMALIZATION LESS LESS_EQUAL
        LOG_SOFTMAX MIRROR_PAD NOT_EQUAL REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR SPACE_TO_BATCH_ND
        SPACE_TO_DEPTH SVDF CUMSUM ZEROS_LIKE""",
    ("int8", "int16", "uint8"): "CAST DEQUANTIZE IF QUANTIZE RESHAPE SHAPE WHILE",
    (): """
        BROADCAST_ARGS CALL_ONCE CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG LOGICAL_AND
        LOGICAL_NOT LOGICAL_OR NEG REDUCE_ALL ROUND SIN SQRT SQUARE VAR_HANDLE""",
}
# For each operator that it has, the quantized types in which that gives right results.
KERNELS: Mapping[str, tuple[str, ...]] = {
    kind: types for types, kinds in _BY_TYPES.items() for kind in kinds.split()
}

_SIGNAL_OPERATORS = """
    Delay Energy FftAutoScale FilterBank FilterBankLog FilterBankSpectralSubtraction
    FilterBankSquareRoot Framer Irfft OverlapAdd PCAN Rfft Stacker Window"""
# The custom operators that it ships, with their methods in MicroMutableOpResolver.
_CUSTOM_METHODS = {
    "TFLite_Detection_PostProcess": "AddDetectionPostprocess",
    "CIRCULAR_BUFFER": "AddCircularBuffer",
    "ethos-u": "AddEthosU",
    **{f"Signal{name}": f"Add{name}" for name in _SIGNAL_OPERATORS.split()},
}
_IRREGULAR_METHODS = {
    "BATCH_MATMUL": "AddBatchMatMul",
    "CUMSUM": "AddCumSum",
    "PADV2": "AddPadV2",
    SEQUENCE_LSTM: "AddUnidirectionalSequenceLSTM",
}

# The slots that it reads while it lays out memory.
_CONSTANT_SLOTS = {
    **dict.fromkeys(("FILL", "SPLIT"), (0,)),
    **dict.fromkeys(("BROADCAST_TO", "EXPAND_DIMS", "PAD", "PADV2", "TRANSPOSE"), (1,)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (1,)),
    "SPLIT_V": (2,),
    "STRIDED_SLICE": (1, 2, 3),
}
_INT4 = {"CONV_2D": True, "DEPTHWISE_CONV_2D": True, "FULLY_CONNECTED": False}

_REPLACE = "Replace it in the model, or register a kernel of your own."
_FROM_FLOAT = "Start from the float model, in mode=int8."
FIX_SHAPES = "Convert the model again with fixed shapes."


def resolver_method(operator: Operator) -> str | None:
    if operator.custom_name:
        return _CUSTOM_METHODS.get(operator.custom_name)
    usual = "Add" + operator.kind.title().replace("_", "")
    return _IRREGULAR_METHODS.get(operator.kind, usual) if operator.kind in KERNELS else None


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


def pads_its_batches(operator: Operator, graph: Graph) -> bool:
    """Micro's SPACE_TO_BATCH_ND leaves its padding as the memory happened to be."""
    if operator.kind != "SPACE_TO_BATCH_ND" or operator.input(2) is None:
        return False
    paddings = operand(operator, 2, graph)
    return paddings.has_values and bool(paddings.values().any())


def placeholders(operator: Operator, graph: Graph) -> Iterator[Objection]:
    """A converter stores 1 for a size that it does not know, which shows where sizes add up."""
    sizes = [each.size for each in tensors_of(operator, graph)]
    parts = {"RESHAPE": sizes[:1], "CONCATENATION": sizes[:-1]}.get(operator.kind)
    if parts and sum(parts) != sizes[-1]:
        yield Objection("the stored shapes around it are only placeholders", FIX_SHAPES)


def restrict(
    operator: Operator, graph: Graph, name: str, kernel: Kernel, settings: Settings
) -> Kernel:
    one_scale, no_int4 = "TFLite Micro takes no more in this form", "TFLite Micro has no such form"
    if name in (HYBRID, RESTORED):
        if name == HYBRID and not spec_for(operator).table:
            return kernel.refused("TFLite Micro has no hybrid kernels")
        kernel = kernel.without("per_channel", one_scale).without("int4", no_int4)
        return kernel.without("blockwise", "the target has no blocks")
    if name not in KERNELS.get(operator.kind, ()):
        return kernel.refused(f"TFLite Micro has no {name} kernel for it")
    if operator.kind == "BATCH_MATMUL" and name == "int16" and not is_computed(operator, 1, graph):
        return kernel.refused("TFLite Micro's int16 kernel for it takes no 8-bit weights")
    if name != "int8" or operator.kind not in _INT4:
        return kernel.without("int4", no_int4)
    if settings.weight_bits == 4 and kernel.int4 and not _INT4[operator.kind]:
        return kernel.without("per_channel", one_scale)
    return kernel


def refusal(operator: Operator, graph: Graph) -> Objection | None:
    if resolver_method(operator) is None:
        return Objection("it has no kernel for that operator", _REPLACE)
    if operator.custom_name:
        return None
    return next(_by_form(operator, graph), None) or next(_by_type(operator, graph), None)


def _by_form(operator: Operator, graph: Graph) -> Iterator[Objection]:
    kind = operator.kind
    if extra := lstm_extras(operator):
        yield Objection(f"its LSTM cannot have {extra}", "Train a plain cell, or unroll this one.")
    if kind == SEQUENCE_LSTM and len(operator.inputs) != LSTM_INPUTS:
        yield Objection(f"its LSTM takes {LSTM_INPUTS} inputs", "Convert the model again.")
    if pads_its_batches(operator, graph):
        yield Objection("its padding would hold stale values", "Pad before it, with PAD.")
    if any(is_computed(operator, slot, graph) for slot in _CONSTANT_SLOTS.get(kind, ())):
        yield Objection("its sizes or axes are worked out as the model runs", FIX_SHAPES)
    tensors = tensors_of(operator, graph)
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
    if kind == "RELU6" and tensors[0].encoding != tensors[-1].encoding:
        yield Objection("its kernel ignores the output's scale", _FROM_FLOAT)
    for weights in (operand(operator, slot, graph) for slot in present(operator, spec.weights)):
        dtype = activations[0].dtype
        if weights.is_quantized and dtype == "float32":
            yield Objection("it has no hybrid kernels", _FROM_FLOAT)
        takes_int4 = dtype == "int8" and kind in _INT4 and (_INT4[kind] or not has_scales(weights))
        if weights.dtype == "int4" and not takes_int4:
            yield Objection("it takes no 4-bit weights of this form", _FROM_FLOAT)
        if kind == "BATCH_MATMUL" and weights.dtype != dtype:
            yield Objection("it needs both operands in one type", _FROM_FLOAT)


MICRO = Target(
    is_micro=True,
    modes={"uint8": "int8", "float16": "float"},
    restrict=restrict,
    same_scale={"RELU6"},
    refusal=refusal,
)
