"""The operands that each kind of operator must have, as LiteRT's kernels demand."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from quantlens import text
from quantlens.formats.refusals import Damage
from quantlens.graph import Graph, Operator

_MANY = 2**31


class Operands(NamedTuple):
    inputs: Container[int]  # How many there may be.
    outputs: Container[int] = (1,)
    optional: Container[int] = ()  # The slots that may be omitted.
    ranks: Mapping[int, Container[int]] = {}  # Of constants, by slot.


def _each(kinds: str, operands: Operands) -> dict[str, Operands]:
    return dict.fromkeys(kinds.split(), operands)


def _ranks(**slots: tuple[int, ...] | range) -> dict[int, Container[int]]:
    return {
        slot: {"vectors": (1,), "matrices": (2,)}[name] for name in slots for slot in slots[name]
    }


_SOME, _ANY = range(1, _MANY), range(_MANY)
_LSTM = Operands(
    (20, 24),
    optional=(1, 5, 9, 10, 11, 12, 16, 17, 20, 21, 22, 23),
    ranks={
        **_ranks(matrices=(1, 2, 3, 4, 16), vectors=(*range(9, 16), 17, *range(20, 24))),
        **dict.fromkeys(range(5, 9), (1, 2)),  # Recurrent weights may be diagonal.
    },
)
_BASIC_LSTM = Operands((5,), (4,), ranks=_ranks(matrices=(2,), vectors=(3,)))

OPERANDS: Mapping[str, Operands] = {
    **_each(
        """ABS CAST DENSIFY DEPTH_TO_SPACE DEQUANTIZE ELU EXP GELU HARD_SWISH L2_NORMALIZATION
        LEAKY_RELU LOG LOGISTIC LOG_SOFTMAX NEG QUANTIZE RANK READ_VARIABLE RELU RELU6 RELU_0_TO_1
        RELU_N1_TO_1 RSQRT SHAPE SOFTMAX SPACE_TO_DEPTH SQRT SQUEEZE TANH WHERE ZEROS_LIKE
        AVERAGE_POOL_2D MAX_POOL_2D""",
        Operands((1,)),
    ),
    **_each(
        """ADD ARG_MAX ARG_MIN BROADCAST_TO DIV EQUAL EXPAND_DIMS FILL GATHER GATHER_ND GREATER
        GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND MAXIMUM MEAN MINIMUM MIRROR_PAD MUL NOT_EQUAL
        PRELU REDUCE_MAX REDUCE_MIN REDUCE_PROD RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2
        SQUARED_DIFFERENCE SUB SUM TILE TRANSPOSE""",
        Operands((2,)),
    ),
    **_each(
        "BATCH_TO_SPACE_ND DYNAMIC_UPDATE_SLICE SCATTER_ND SELECT SELECT_V2 SLICE SPACE_TO_BATCH_ND",
        Operands((3,)),
    ),
    **_each("CONCATENATION PACK", Operands(_SOME)),
    **_each("PAD PADV2", Operands((2, 3), optional=(2,))),
    "RESHAPE": Operands((1, 2), optional=(1,)),
    "SPLIT": Operands((2,), _SOME),
    "SPLIT_V": Operands((3,), _SOME),
    "STRIDED_SLICE": Operands((4,)),
    "TOPK_V2": Operands((2,), (2,)),
    "UNPACK": Operands((1,), _SOME),
    # Layers.
    **_each("CONV_2D DEPTHWISE_CONV_2D", Operands((2, 3), optional=(2,), ranks={1: (4,)})),
    "BATCH_MATMUL": Operands((2,), ranks=dict.fromkeys((0, 1), range(2, _MANY))),
    "CONV_3D": Operands((2, 3), optional=(2,), ranks={1: (5,)}),
    "CONV_3D_TRANSPOSE": Operands((3, 4), optional=(3,), ranks={1: (5,)}),
    "EMBEDDING_LOOKUP": Operands((2,), ranks={1: range(2, _MANY)}),
    "FULLY_CONNECTED": Operands((2, 3), (1, 2), optional=(2,), ranks={1: (2,)}),
    "TRANSPOSE_CONV": Operands((3, 4), optional=(3,), ranks={1: (4,)}),
    # Recurrent layers.
    **_each("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", _LSTM),
    **_each(
        "RNN UNIDIRECTIONAL_SEQUENCE_RNN",
        Operands((5,), ranks=_ranks(matrices=(1, 2), vectors=(3,))),
    ),
    "BIDIRECTIONAL_SEQUENCE_LSTM": Operands(
        (48,),
        (1, 2),
        optional=(1, 5, *range(9, 13), *range(16, 19), 22, *range(26, 30), 33, 34, *range(39, 48)),
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": Operands((12,), (1, 2), optional=(9, 10, 11)),
    "SVDF": Operands((5,), optional=(3,), ranks=_ranks(matrices=(1, 2))),
    # Control flow and variables.
    "ASSIGN_VARIABLE": Operands((2,), (0,)),
    "IF": Operands(_SOME, _ANY),
    "VAR_HANDLE": Operands((0,)),
    "WHILE": Operands(_ANY, _ANY),
}


def check_operands(operator: Operator, graph: Graph) -> None:
    """A kind without a row is only ever carried through, so it may have any."""
    is_basic = operator.kind == "LSTM" and operator.option("kernelType")
    operands = _BASIC_LSTM if is_basic else OPERANDS.get(operator.kind)
    if operands and (fault := _fault(operator, operands, graph)):
        raise Damage(f"{operator.label} {fault}")


def _fault(operator: Operator, operands: Operands, graph: Graph) -> str | None:
    if len(operator.inputs) not in operands.inputs:
        return f"cannot have {text.count(len(operator.inputs), 'input')}"
    if len(operator.outputs) not in operands.outputs:
        return f"cannot have {text.count(len(operator.outputs), 'output')}"
    for slot, id in enumerate(operator.inputs):
        if id is None:
            if slot not in operands.optional:
                return f"lacks its input {slot}"
        elif slot in operands.ranks:
            stored = graph.stored_form(id)
            if stored.data and len(stored.shape) not in operands.ranks[slot]:
                return f"cannot take the shape {text.shape(stored.shape)} as its input {slot}"
    return None
