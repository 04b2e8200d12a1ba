"""The operands that each kind of operator must have. LiteRT's kernels refuse any others."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from quantlens._util import text
from quantlens.formats.refusals import Damage
from quantlens.graph import Graph, Operator, Tensor

_SOME, _ANY = range(1, 2**31), range(2**31)


class Operands(NamedTuple):
    inputs: Container[int]  # How many there may be.
    outputs: Container[int] = (1,)
    optional: Container[int] = ()  # The slots that may be omitted.
    # For constants, by slot: a letter for each axis, and equal letters for equal sizes. A bias's
    # "*o" is any shape with that many elements, and "|" stands between alternatives.
    shapes: Mapping[int, str] = {}
    companions: Mapping[tuple[int, ...], tuple[int, ...]] = {}  # Given these slots, it needs those.
    intermediates: Container[int] = _ANY
    data: Container[int] = (0,)  # The slots in which float32 makes the first output float32.


def _each(kinds: str, operands: Operands) -> dict[str, Operands]:
    return dict.fromkeys(kinds.split(), operands)


def _layer(inputs: int, weights: str) -> Operands:
    """The weights are second, and a bias may come after the other inputs."""
    shapes = {1: weights, inputs: "*o"}
    data = 0 if inputs == 2 else 2  # A transposed convolution starts with its output's shape.
    return Operands((inputs, inputs + 1), optional=(inputs,), shapes=shapes, data=(data,))


_LSTM = Operands(
    (20, 24),
    optional=(1, 5, 9, 10, 11, 12, 16, 17, 20, 21, 22, 23),
    shapes={
        **dict.fromkeys(range(1, 5), "ci"),
        **dict.fromkeys(range(5, 9), "co|c"),
        **dict.fromkeys((*range(9, 16), *range(20, 24)), "c"),
        16: "oc",
        17: "o",
    },
    companions={
        **dict.fromkeys([(1,), (5,), (12,)], (1, 5, 12)),  # The input gate.
        (17,): (16,),  # The projection.
        (20,): (1, 21),  # Layer norm.
        (21,): (22, 23),
        (1, 21): (20,),
    },
    intermediates=(0, 5, 12),
)
_BASIC_LSTM = Operands((5,), (4,), shapes={2: "gi", 3: "g"})
_RNN = Operands((5,), shapes={1: "oi", 2: "oo", 3: "o"})
_BIDIRECTIONAL_OPTIONAL = (1, 5, 9, 10, 11, 12, 16, 17, 18, 22, 26, 27, 28, 29, 33, 34)

OPERANDS: Mapping[str, Operands] = {
    **_each(
        """ABS AVERAGE_POOL_2D DENSIFY DEPTH_TO_SPACE DEQUANTIZE ELU EXP GELU HARD_SWISH
        L2_NORMALIZATION LEAKY_RELU LOG LOGISTIC LOG_SOFTMAX MAX_POOL_2D NEG RELU RELU6
        RELU_0_TO_1 RELU_N1_TO_1 RSQRT SOFTMAX SPACE_TO_DEPTH SQRT SQUARE SQUEEZE TANH
        ZEROS_LIKE""",
        Operands((1,)),
    ),
    **_each("CAST QUANTIZE RANK READ_VARIABLE SHAPE WHERE", Operands((1,), data=())),
    **_each(
        "ADD BATCH_MATMUL DIV LOGICAL_AND MAXIMUM MINIMUM MUL POW PRELU SQUARED_DIFFERENCE SUB",
        Operands((2,), data=(0, 1)),
    ),
    **_each(
        """BROADCAST_TO EXPAND_DIMS GATHER GATHER_ND MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN
        REDUCE_PROD RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SUM TILE TRANSPOSE""",
        Operands((2,)),
    ),
    **_each("EMBEDDING_LOOKUP FILL", Operands((2,), data=(1,))),
    **_each(
        "ARG_MAX ARG_MIN EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL",
        Operands((2,), data=()),
    ),
    **_each("BATCH_TO_SPACE_ND DYNAMIC_UPDATE_SLICE SLICE SPACE_TO_BATCH_ND", Operands((3,))),
    **_each("SELECT SELECT_V2", Operands((3,), data=(1, 2))),
    **_each("CONCATENATION PACK", Operands(_SOME, data=_ANY)),
    **_each("PAD PADV2", Operands((2, 3), optional=(2,))),
    "RESHAPE": Operands((1, 2), optional=(1,)),
    "SCATTER_ND": Operands((3,), data=(1,)),
    "SPLIT": Operands((2,), _SOME, data=(1,)),
    "SPLIT_V": Operands((3,), _SOME),
    "STRIDED_SLICE": Operands((4,)),
    "TOPK_V2": Operands((2,), (2,)),
    "UNPACK": Operands((1,), _SOME),
    # Layers.
    "CONV_2D": _layer(2, "ohwi"),
    "CONV_3D": _layer(2, "dhwio"),
    "CONV_3D_TRANSPOSE": _layer(3, "dhwoi"),
    "DEPTHWISE_CONV_2D": _layer(2, "nhwo"),
    "FULLY_CONNECTED": _layer(2, "oi")._replace(outputs=(1, 2)),  # Shuffled weights add a scratch.
    "TRANSPOSE_CONV": _layer(3, "ohwi"),
    # Recurrent layers.
    "BIDIRECTIONAL_SEQUENCE_LSTM": Operands(
        (48,), (1, 2), optional=(*_BIDIRECTIONAL_OPTIONAL, *range(39, 48))
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": Operands((12,), (1, 2), optional=(9, 10, 11)),
    "LSTM": _LSTM,
    "RNN": _RNN,
    "SVDF": Operands((5,), optional=(3,), shapes={1: "fi", 2: "fm", 3: "o"}),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _LSTM,
    "UNIDIRECTIONAL_SEQUENCE_RNN": _RNN,
    # Control flow and variables.
    "ASSIGN_VARIABLE": Operands((2,), (0,), data=()),
    "IF": Operands(_SOME, _ANY, data=()),
    "VAR_HANDLE": Operands((0,)),
    "WHILE": Operands(_ANY, _ANY, data=()),
}


def check_operands(operator: Operator, graph: Graph) -> None:
    """Raise Damage for wrong operands. A kind that OPERANDS does not list is not checked."""
    is_basic = operator.kind == "LSTM" and operator.option("kernelType")
    operands = _BASIC_LSTM if is_basic else OPERANDS.get(operator.kind)
    if operands is None:
        return
    if fault := (
        _count_fault(operator, operands)
        or _type_fault(operator, operands, graph)
        or _shape_fault(operator, operands, graph)
    ):
        raise Damage(f"{operator.label} {fault}")


def _count_fault(operator: Operator, operands: Operands) -> str | None:
    if len(operator.inputs) not in operands.inputs:
        return f"cannot have {text.count(len(operator.inputs), 'input')}"
    if len(operator.outputs) not in operands.outputs:
        return f"cannot have {text.count(len(operator.outputs), 'output')}"
    if len(operator.intermediates) not in operands.intermediates:
        return f"cannot have {text.count(len(operator.intermediates), 'intermediate')}"
    needed = {
        slot
        for given, slots in operands.companions.items()
        if all(map(operator.input, given))
        for slot in slots
    }
    for slot, id in enumerate(operator.inputs):
        if id is None and (slot in needed or slot not in operands.optional):
            return f"lacks its input {slot}"
    return None


def _type_fault(operator: Operator, operands: Operands, graph: Graph) -> str | None:
    data = (graph.tensors[use.tensor] for use in operator.uses() if use.slot in operands.data)
    if any(each.is_float for each in data):
        output = graph.tensors[operator.outputs[0]]
        return None if output.is_float else f"cannot turn float32 into {output.dtype}"
    return None


def _shape_fault(operator: Operator, operands: Operands, graph: Graph) -> str | None:
    sizes: dict[str, int] = {}
    for slot, pattern in operands.shapes.items():
        id = operator.input(slot)
        if id and (stored := graph.stored_form(id)).data and not _fits(stored, pattern, sizes):
            return f"cannot take the shape {text.shape(stored.shape)} as its input {slot}"
    return None


def _fits(tensor: Tensor, pattern: str, sizes: dict[str, int]) -> bool:
    """Whether the shape matches. `sizes` maps the letters seen so far, and is added to."""
    shape = (tensor.size,) if pattern.startswith("*") else tensor.shape
    for axes in pattern.removeprefix("*").split("|"):
        if len(axes) == len(shape):
            return all(
                sizes.setdefault(axis, size) == size for axis, size in zip(axes, shape, strict=True)
            )
    return False
