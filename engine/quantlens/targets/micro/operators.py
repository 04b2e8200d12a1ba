"""The operators that TFLite Micro has, and how firmware registers them."""

import re
from collections.abc import Mapping

from quantlens.graph import Operator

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


def resolver_method(operator: Operator) -> str | None:
    if operator.custom_name:
        return _CUSTOM_METHODS.get(operator.custom_name)
    usual = "Add" + operator.kind.title().replace("_", "")
    return _IRREGULAR_METHODS.get(operator.kind, usual) if operator.kind in KERNELS else None


def registration(operator: Operator) -> str:
    """A line of C++."""
    if method := resolver_method(operator):
        return f"resolver.{method}();"
    name = _c_string(operator.display_kind)
    if operator.custom_name:
        return f"// resolver.AddCustom({name}, your_registration);"
    return f"// TFLite Micro has no {name}."


def _c_string(words: str) -> str:
    """With nothing left in it that could end a string, a line or a comment."""
    escaped = re.sub(rb"[^\w .-]", lambda found: b"\\%03o" % found[0][0], words.encode())
    return f'"{escaped.decode()}"'
